"""Seeded generators. Each frame's `attrs` holds the truth that it was drawn from."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

from ..arrays import Floats
from ..errors import check_choice


def _correlated(
    random: np.random.Generator, n: int, blocks: int, size: int, correlation: float
) -> Floats:
    """Standard normal columns, equally correlated within blocks and independent between them."""
    shared = np.repeat(random.standard_normal((n, blocks)), size, axis=1)
    own = random.standard_normal(shared.shape)
    return np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * own


def make_grouped(
    n: int = 500,
    family: str = "gaussian",
    *,
    correlation: float = 0.6,
    mixed: bool = True,
    seed: int = 0,
) -> pd.DataFrame:
    """`y` and 60 predictors in 6 groups of 10. The first 30 have coefficients from U(-2, 2).

    Parameters
    ----------
    n : int
        The number of rows.
    family : {"gaussian", "binomial"}
        The distribution of `y`. Gaussian noise has sd 1.
    correlation : float
        Between the predictors of one group.
    mixed : bool
        Cut each group's last four from their normal values: two are binary, and two are nominal,
        with levels a, b and c that score 0, -1 and 1.
    seed : int
        Fixes the draw.

    Returns
    -------
    pandas.DataFrame
        Its ``attrs`` holds `groups` and `coefficients`.

    Examples
    --------
    >>> make_grouped(seed=1).attrs["groups"]["g1"][:3]
    ['x1', 'x2', 'x3']
    """
    check_choice("family", family, ("gaussian", "binomial"))
    random = np.random.default_rng(seed)
    x = _correlated(random, n, 6, 10, correlation)
    names = [f"x{j + 1}" for j in range(60)]
    place_in_group = np.arange(60) % 10
    binary = mixed & np.isin(place_in_group, (6, 7))
    nominal = mixed & np.isin(place_in_group, (8, 9))
    x[:, binary] = (x[:, binary] > 0) - 0.5
    x[:, nominal] = np.digitize(x[:, nominal], ndtri([1 / 3, 2 / 3])) - 1
    coefficients = np.append(random.uniform(-2, 2, 30), np.zeros(30))
    eta = x @ coefficients
    y = eta + random.standard_normal(n) if family == "gaussian" else random.binomial(1, expit(eta))
    columns: dict[str, Floats] = {"y": y}
    for j, name in enumerate(names):
        if nominal[j]:
            columns[name] = np.array(["b", "a", "c"])[x[:, j].astype(int) + 1]
        elif binary[j]:
            columns[name] = x[:, j] + 0.5
        else:
            columns[name] = x[:, j]
    frame = pd.DataFrame(columns)
    groups = {f"g{g + 1}": names[10 * g : 10 * g + 10] for g in range(6)}
    frame.attrs = {"groups": groups, "coefficients": dict(zip(names, coefficients.tolist()))}
    return frame


def make_genes(
    n: int = 100, *, correlation: float = 0.8, censored: float = 0.2, seed: int = 0
) -> pd.DataFrame:
    """`time`, `event` and 1,000 genes in 10 independent blocks, with exponential survival.

    The first 100 coefficients are 0.01, the next 100 run evenly from -0.5 to 0.05, and the rest
    are 0.

    Parameters
    ----------
    n : int
        The number of patients.
    correlation : float
        Between the genes of one block.
    censored : float
        The share censored, on average, by independent exponential times.
    seed : int
        Fixes the draw.

    Returns
    -------
    pandas.DataFrame
        Its ``attrs`` holds `coefficients`.
    """
    from scipy.optimize import brentq

    random = np.random.default_rng(seed)
    x = _correlated(random, n, 10, 100, correlation)
    coefficients = np.concatenate([np.full(100, 0.01), np.linspace(-0.5, 0.05, 100), np.zeros(800)])
    eta = x @ coefficients
    censoring_rate = 1e-300
    if censored:
        log_rate = brentq(lambda r: expit(r - eta).mean() - censored, -500, 500)
        censoring_rate = np.exp(log_rate)
    death = random.exponential(np.exp(-eta))
    loss = random.exponential(1 / censoring_rate, n)
    frame = pd.DataFrame(x, columns=[f"g{j + 1}" for j in range(1000)])
    frame.insert(0, "time", np.minimum(death, loss))
    frame.insert(1, "event", (death <= loss).astype(int))
    frame.attrs = {"coefficients": tuple(coefficients.tolist())}
    return frame


def make_levels(*means: Sequence[float], rows: int = 10, seed: int = 0) -> pd.DataFrame:
    """A balanced factorial with additive effects and unit noise: `y`, and factors `f1`, `f2`, ...

    Parameters
    ----------
    *means : sequence of float
        For each factor, its effects by level.
    rows : int
        The number in each cell.
    seed : int
        Fixes the draw.

    Returns
    -------
    pandas.DataFrame
        Its ``attrs`` holds each factor's true `partition`.

    Examples
    --------
    >>> make_levels([9.5, 9.5, 10]).attrs["partition"]
    {'f1': [[0, 1], [2]]}
    """
    cells = np.indices([len(effects) for effects in means]).reshape(len(means), -1)
    codes = np.repeat(cells, rows, axis=1)
    noise = np.random.default_rng(seed).standard_normal(codes.shape[1])
    signal = sum(np.asarray(effects)[code] for effects, code in zip(means, codes))
    frame = pd.DataFrame({"y": noise + signal})
    partition = {}
    for f, effects in enumerate(means):
        name = f"f{f + 1}"
        frame[name] = pd.Categorical(codes[f])
        fused_sets = (np.equal(effects, value) for value in np.unique(effects))
        partition[name] = [np.flatnonzero(fused_set).tolist() for fused_set in fused_sets]
    frame.attrs = {"partition": partition}
    return frame
