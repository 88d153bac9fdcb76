"""Seeded generators. Each frame's `attrs` holds the truth that it was drawn from."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

from ..arrays import Array
from ..errors import check_choice


def _correlated(
    random: np.random.Generator, n: int, blocks: int, size: int, correlation: float
) -> Array:
    """Standard normal columns, equally correlated within blocks and independent between them."""
    shared = np.repeat(random.standard_normal((n, blocks)), size, axis=1)
    return np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * random.standard_normal(
        shared.shape
    )


def make_grouped(
    n: int = 500,
    family: str = "gaussian",
    *,
    correlation: float = 0.6,
    mixed: bool = True,
    seed: int = 0,
) -> pd.DataFrame:
    """`y` and 60 predictors in 6 groups of 10. The first 30 have coefficients from U(-2, 2).

    With `mixed`, each group's last four are cut from their normal values: two are binary, and two
    are nominal, with levels a, b and c that score 0, -1 and 1. Gaussian noise has sd 1.
    ``attrs`` holds `groups` and `coefficients`.

    Examples
    --------
    >>> make_grouped(seed=1).attrs["groups"]["g1"][:3]
    ['x1', 'x2', 'x3']
    """
    check_choice("family", family, ("gaussian", "binomial"))
    random = np.random.default_rng(seed)
    x, names = _correlated(random, n, 6, 10, correlation), [f"x{j + 1}" for j in range(60)]
    binary, nominal = (mixed & (np.arange(60) % 10 // 2 == kind) for kind in (3, 4))
    x[:, binary] = (x[:, binary] > 0) - 0.5
    x[:, nominal] = np.digitize(x[:, nominal], ndtri([1 / 3, 2 / 3])) - 1
    coefficients = np.append(random.uniform(-2, 2, 30), np.zeros(30))
    eta = x @ coefficients
    y = eta + random.standard_normal(n) if family == "gaussian" else random.binomial(1, expit(eta))
    columns = {
        name: np.array(["a", "c", "b"])[x[:, j].astype(int)]
        if nominal[j]
        else x[:, j] + 0.5 * binary[j]
        for j, name in enumerate(names)
    }
    frame = pd.DataFrame({"y": y} | columns)
    groups = {f"g{g + 1}": names[10 * g : 10 * g + 10] for g in range(6)}
    frame.attrs = {"groups": groups, "coefficients": dict(zip(names, coefficients.tolist()))}
    return frame


def make_genes(
    n: int = 100, *, correlation: float = 0.8, censored: float = 0.2, seed: int = 0
) -> pd.DataFrame:
    """`time`, `event` and 1,000 genes in 10 independent blocks, with exponential survival.

    The first 100 coefficients are 0.01, the next 100 run evenly from -0.5 to 0.05, and the rest
    are 0. Censoring times are exponential and independent, at the rate that censors the share
    `censored` on average. ``attrs`` holds `coefficients`.
    """
    from scipy.optimize import brentq

    random = np.random.default_rng(seed)
    x = _correlated(random, n, 10, 100, correlation)
    coefficients = np.concatenate([np.full(100, 0.01), np.linspace(-0.5, 0.05, 100), np.zeros(800)])
    eta = x @ coefficients
    rate = (
        np.exp(brentq(lambda r: expit(r - eta).mean() - censored, -500, 500))
        if censored
        else 1e-300
    )
    death, loss = random.exponential(np.exp(-eta)), random.exponential(1 / rate, n)
    frame = pd.DataFrame(x, columns=[f"g{j + 1}" for j in range(1000)])
    frame.insert(0, "time", np.minimum(death, loss))
    frame.insert(1, "event", (death <= loss).astype(int))
    frame.attrs = {"coefficients": tuple(coefficients.tolist())}
    return frame


def make_levels(*means: Sequence[float], rows: int = 10, seed: int = 0) -> pd.DataFrame:
    """A balanced factorial with additive effects and unit noise: `y`, and factors `f1`, `f2`, ...

    Each argument gives one factor's effects by level, and each cell has `rows` rows. ``attrs``
    holds each factor's true `partition`.

    Examples
    --------
    >>> make_levels([9.5, 9.5, 10]).attrs["partition"]
    {'f1': [[0, 1], [2]]}
    """
    codes = np.repeat(np.indices([len(own) for own in means]).reshape(len(means), -1), rows, axis=1)
    y = np.random.default_rng(seed).standard_normal(codes.shape[1])
    y += sum(np.asarray(own)[code] for own, code in zip(means, codes))
    frame = pd.DataFrame(
        {"y": y} | {f"f{f + 1}": pd.Categorical(code) for f, code in enumerate(codes)}
    )
    partition = [
        [np.flatnonzero(np.equal(own, value)).tolist() for value in np.unique(own)] for own in means
    ]
    frame.attrs = {"partition": dict(zip(frame.columns[1:], partition))}
    return frame
