"""Seeded generators of simulated data. Each frame's `attrs` holds the true model."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

from ..arrays import Floats
from ..errors import check_choice


def _correlated(
    random: np.random.Generator, n: int, n_sets: int, size: int, correlation: float
) -> Floats:
    """Draw n rows of standard normal columns, in `n_sets` independent sets of `size` columns.

    Any two columns of one set have the given correlation.
    """
    shared = np.repeat(random.standard_normal((n, n_sets)), size, axis=1)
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
    """Simulate a response and 60 predictors in six groups of ten, of which three groups matter.

    The coefficients of the first 30 predictors are drawn uniformly from -2 to 2, and the others
    are 0. The manual's misgrouping study uses these data.

    Parameters
    ----------
    n : int, default 500
        The number of rows.
    family : {"gaussian", "binomial"}, default "gaussian"
        The distribution of the response: linear with standard normal noise, or 0/1 from a logistic
        model.
    correlation : float, default 0.6
        The correlation between any two predictors of one group, which are drawn as standard normal
        variables. The groups are independent.
    mixed : bool, default True
        Whether to cut the last four predictors of each group into categories. Two become 0/1
        variables. The other two become factors, whose equally likely levels "a", "b" and "c" enter
        the true model as 0, -1 and 1.
    seed : int, default 0
        The seed for drawing the data and the coefficients.

    Returns
    -------
    DataFrame
        The response `y`, and the predictors `x1` to `x60`. ``attrs["groups"]`` maps each group's
        name to its columns, as the option `groups` of `glm` expects. ``attrs["coefficients"]`` maps
        each predictor to its true coefficient.

    Examples
    --------
    >>> import penformula as pf
    >>> pf.datasets.make_grouped(seed=1).attrs["groups"]["g1"][:3]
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
    """Simulate censored survival times and the expression of 1,000 genes.

    The genes are standard normal, in ten independent sets of 100. Survival times are exponential,
    with proportional hazards. The log hazard ratios are 0.01 for the first 100 genes, run evenly
    from -0.5 to 0.05 for the next 100, and are 0 for the rest. The manual's Cox study uses these
    data.

    Parameters
    ----------
    n : int, default 100
        The number of patients.
    correlation : float, default 0.8
        The correlation between any two genes of one set.
    censored : float, default 0.2
        The expected share of patients who are censored. The censoring times are exponential, and
        independent of survival.
    seed : int, default 0
        The seed for drawing the data.

    Returns
    -------
    DataFrame
        The follow-up `time`, the indicator `event` (1 for a death, 0 if censored), and the genes
        `g1` to `g1000`. ``attrs["coefficients"]`` holds the true log hazard ratios, in the order of
        the genes.

    Examples
    --------
    >>> import penformula as pf
    >>> pf.datasets.make_genes(n=50).shape
    (50, 1002)
    """
    from scipy.optimize import brentq

    random = np.random.default_rng(seed)
    x = _correlated(random, n, 10, 100, correlation)
    coefficients = np.concatenate([np.full(100, 0.01), np.linspace(-0.5, 0.05, 100), np.zeros(800)])
    eta = x @ coefficients
    censoring_rate = 1e-300  # so small that nobody is censored
    if censored:
        # With exponential times, a patient is censored with probability expit(log rate - eta).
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
    """Simulate a balanced factorial experiment, in which some levels may have equal effects.

    The response is the sum of the factors' effects, plus standard normal noise. The manual's
    collapsing study uses these data.

    Parameters
    ----------
    *means : sequence of float
        One sequence for each factor, with the true effect of each of its levels.
    rows : int, default 10
        The number of rows for each combination of levels.
    seed : int, default 0
        The seed for drawing the noise.

    Returns
    -------
    DataFrame
        The response `y`, and the factors `f1`, `f2` and so on, whose levels are numbered from 0.
        ``attrs["partition"]`` maps each factor to its true clusters of levels, in the form that
        `Results.partition` returns.

    Examples
    --------
    >>> import penformula as pf
    >>> pf.datasets.make_levels([9.5, 9.5, 10]).attrs["partition"]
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
