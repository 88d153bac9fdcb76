"""Time every public method, for each kind of model, on three tables and at ten times their size.

    python benchmarks/methods.py [--kinds cox ...] [--tables tall ...] [--every]

The calls that are listed take over 0.2 s, and either grow by over 20 times, or take over ten times
as long as the tuned fits that they make. --every lists all calls.
"""

import argparse
import inspect
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import penformula as pf

# The rows and the numeric columns, and then the same at ten times the size.
TABLES = {
    "small": [(150, 6), (1_500, 6)],
    "wide": [(90, 300), (90, 3_000)],
    "tall": [(2_400, 12), (24_000, 12)],
}
# About how many tuned fits a method makes with the arguments below. Any other makes at most one.
FITS = {
    "validate": 5,
    "compare": 18,
    "stability": 4,
    "infer": 10,
    "misgrouping": 6,
    "plot_calibration": 5,
    "plot_decision_curve": 5,
    "plot_risk_groups": 5,
    "fit": 20,
}


def simulate(kind: str, rows: int, columns: int) -> pd.DataFrame:
    """Draw skewed, correlated numbers, a factor f, and the response that a kind of model takes."""
    random = np.random.default_rng(27)
    x = random.gamma(4, 0.5, (rows, columns)) + 0.4 * random.normal(size=(rows, 1))
    level = np.arange(rows) % 6
    eta = (x[:, :4] - 2) @ [0.7, -0.5, 0.3, 0.2] + 0.5 * (level // 2)
    frame = pd.DataFrame(x).add_prefix("x").assign(f=np.array(list("abcdef"))[level])
    if kind == "imputed":
        frame.iloc[:, :3] = frame.iloc[:, :3].mask(random.random((rows, 3)) < 0.1)
    if kind in ("cox", "competing", "fine-gray"):
        rates = [np.full(rows, 0.5), np.exp(eta), np.full(rows, 0.5)]
        times = random.exponential(1 / np.array(rates[: 2 if kind == "cox" else 3]))
        return frame.assign(time=times.min(axis=0), status=times.argmin(axis=0))
    latent = eta + random.logistic(size=rows)
    unit = np.arange(rows) // 6
    responses = {
        "binomial": latent > 1,
        "clustered": latent > 1,
        "imputed": latent > 1,
        "negbin": random.poisson(random.gamma(2, np.exp(eta / 2))),
        "ordinal": np.digitize(latent, [-1, 0.5, 2]),
        "multinomial": np.digitize(latent, [-1, 0.5, 2]),
        "matched": pd.Series(latent).groupby(unit).rank() > 4,
    }
    frame = frame.assign(y=responses.get(kind, latent))
    return frame.assign(id=unit) if kind in ("clustered", "matched", "error strata") else frame


GROUPS = {"first": ["x0", "x1"], "second": ["x2", "x3"], "third": ["x4", "x5"]}
LOGISTIC = partial(pf.glm, family="binomial")
KINDS: dict[str, Callable[[pd.DataFrame], pf.Model]] = {
    "gaussian": partial(pf.glm, "y ~ ."),
    "group MCP": partial(pf.glm, "y ~ .", groups=GROUPS, penalty="mcp"),
    "binomial": partial(LOGISTIC, "y ~ ."),
    "clustered": partial(LOGISTIC, "y ~ . - id + cluster(id)"),
    "imputed": partial(LOGISTIC, "y ~ .", missing="impute"),
    "matched": partial(LOGISTIC, "y ~ . - id + strata(id)"),
    "negbin": partial(pf.glm, "y ~ .", family="negbin"),
    "ordinal": partial(pf.glm, "y ~ .", family="ordinal"),
    "multinomial": partial(pf.glm, "y ~ .", family="multinomial"),
    "cox": partial(pf.cox, "Surv(time, status) ~ ."),
    "competing": partial(pf.cox, "Surv(time, status == 1) ~ ."),
    "fine-gray": partial(pf.cox, "Surv(time, status == 1) ~ .", competing="fine-gray"),
    "anova": partial(pf.anova, "y ~ f + x0 + x1"),
    "error strata": partial(pf.anova, "y ~ f + x0 + Error(id)"),
}


def calls_on(fit: pf.Results, frame: pd.DataFrame, file: Path) -> dict[str, Callable[[], Any]]:
    """Return a call of every public method and property, and of those that take other data."""
    when = 0.3 if "time" in frame else None
    arguments: dict[str, dict[str, Any]] = {
        "contrast": {"x0": (1, 2)},
        "validate": {"repeats": 1, "times": when},
        "stability": {"repeats": 4},
        "infer": {"repeats": 10},
        "misgrouping": {"rates": [0, 0.2], "repeats": 3},
        "save": {"path": file, "small_cells": True},
    }
    for name in ("effects", "partition", "means", "posthoc"):
        arguments[name] = {"factor": "f"}
    for name in ("plot_calibration", "plot_decision_curve"):
        arguments[name] = {"time": when}
    arguments["predict"] = {"new": frame}
    arguments["predict_interval"] = {"new": frame, "time": when}
    for name in ("predict_risk", "predict_survival_function"):
        arguments[name] = {"new": frame, "times": [0.1, 0.3]}

    calls = {}
    for name, member in inspect.getmembers(type(fit)):
        if inspect.isfunction(member) and not name.startswith("_"):
            calls[name] = partial(member, fit, **arguments.get(name, {}))
        elif not name.startswith("_"):
            calls[name] = partial(getattr, fit, name)
    for name in ("validate", "compare"):
        calls[f"{name}(data=)"] = partial(getattr(fit, name), data=frame, times=when)
    for name in ("plot_calibration", "plot_decision_curve", "plot_risk_groups"):
        calls[f"{name}(data=)"] = partial(calls[name], data=frame)
    calls["stability(false=)"] = partial(fit.stability, repeats=4, false=1)
    calls["load"] = partial(pf.load, file)
    return calls


def timed(call: Callable[[], Any]) -> tuple[Any, float]:
    """Return the result and the seconds, or None and NaN if the call does not apply."""
    start = time.perf_counter()
    try:
        result = call()
    except (pf.PenformulaError, AttributeError, FileNotFoundError):
        return None, np.nan
    finally:
        plt.close("all")
    return result, time.perf_counter() - start


def timings(kind: str, rows: int, columns: int) -> Iterator[tuple[str, float]]:
    """Yield the seconds of each call. Those on the unpenalized fit start with "unpenalized"."""
    frame = simulate(kind, rows, columns)
    model, seconds = timed(partial(KINDS[kind], frame))
    yield "model", seconds
    yield "fit(repeats=1)", timed(partial(model.fit, repeats=1))[1]
    yield "fit_path", timed(model.fit_path)[1]
    yield "fit_stepwise", timed(model.fit_stepwise)[1]
    yield 'fit(select="ebic")', timed(partial(model.fit, select="ebic"))[1]
    for prefix, method in (("", model.fit), ("unpenalized ", model.fit_unpenalized)):
        fit, seconds = timed(method)
        yield f"{prefix}fit", seconds
        with tempfile.TemporaryDirectory() as folder:
            calls = calls_on(fit, frame, Path(folder) / "model.json") if fit else {}
            for name, call in calls.items():
                if not (prefix and name in ("compare", "infer", "stability(false=)")):
                    yield prefix + name, timed(call)[1]


def report(kind: str, table: str, every: bool) -> None:
    smaller, larger = (pd.Series(dict(timings(kind, *size))) for size in TABLES[table])
    fits = larger.index.map(lambda name: FITS.get(name.removeprefix("unpenalized "), 1))
    in_fits = larger / larger["fit(repeats=1)"]
    stands_out = (larger > 0.2) & ((larger > 20 * smaller) | (in_fits > 10 * fits))
    for name in larger.dropna().index if every else larger.index[stands_out]:
        numbers = f"{smaller.get(name, np.nan):.3f} | {larger[name]:.3f} | {in_fits[name]:.1f}"
        print(f"| {kind} | {table} | {name} | {numbers} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--every", action="store_true")
    options = parser.parse_args()
    plt.switch_backend("agg")
    warnings.simplefilter("ignore")
    print("| Model | Table | Call | Seconds | At ten times the size | In tuned fits |")
    print("|---|---|---|--:|--:|--:|")
    with threadpool_limits(1):
        for kind in options.kinds:
            dict(timings(kind, 120, 6))  # loads the modules and the compiled code
            for table in options.tables:
                report(kind, table, options.every)
