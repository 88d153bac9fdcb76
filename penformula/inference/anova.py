"""The classical analysis of variance or deviance, and the test of equal variances."""

import numpy as np
import pandas as pd

from ..arrays import Indices
from ..design.layout import Layout
from ..fitting.likelihood.fit import UnpenalizedFit
from ..fitting.likelihood.term_tests import TermTests


def _name(layout: Layout, block: int) -> str:
    """Return a block's label in the table: the name of its group, or else of its one term."""
    own = layout.blocks[block]
    return own.name if own.grouped else layout.terms[own.terms[0]].name


def anova_table(tests: TermTests) -> pd.DataFrame:
    """Return the table of type II tests, with a row for each block.

    Least squares has sums of squares in place of deviances, and a row for the residual. A block
    that the other terms span has no test, and is marked "aliased" in a `note` column.
    """
    layout = tests.design.layout
    outcome = tests.design.outcome
    family = outcome.family
    results = [tests.test(b) for b in range(len(layout.blocks))]
    table = pd.DataFrame(results, [_name(layout, b) for b in range(len(layout.blocks))])
    aliased = table["df"] == 0
    table["F"] = table["statistic"] / table["df"]
    table["p"] = table["pvalue"]
    table.loc[aliased, ["deviance", "F", "p"]] = np.nan
    columns = ["deviance", "df", "F", "p"] if outcome.has_f_tests else ["deviance", "df", "p"]
    table = table[columns]
    if family.least_squares:
        residual = {"deviance": [2 * outcome.total * tests.full.loss], "df": [tests.residual_df]}
        table = pd.concat([table, pd.DataFrame(residual, ["Residual"])])
        table = table.rename(columns={"deviance": "sum_sq"})
    if aliased.any():
        table["note"] = np.where(table["df"] == 0, "aliased", "")
    return table


def nesting_notes(tests: TermTests) -> list[str]:
    """Return a note for each nested factor, to say how the factor that contains it was tested."""
    terms = tests.design.layout.terms
    return [
        f"{terms[inner].name} is nested in {terms[outer].name}, which is aliased with it and so is "
        f"tested without it. That test holds for these levels of {terms[inner].name}, and not for "
        "a population of them."
        for outer, nested in tests.nested.items()
        for inner in sorted(nested)
    ]


def equal_variances(full: UnpenalizedFit, codes: Indices) -> pd.DataFrame:
    """Return the Brown-Forsythe test that the residuals have the same variance at every level.

    `codes` gives each row's level. Only levels with more than two rows take part, and the result is
    NaN unless there are at least two such levels.
    """
    from scipy.stats import levene

    outcome = full.design.outcome
    residuals = outcome.family.residuals(outcome, full.design.eta(full.coefficients))
    residuals = residuals * np.sqrt(outcome.weights)
    samples = [residuals[codes == k] for k in np.flatnonzero(np.bincount(codes) > 2)]
    with np.errstate(all="ignore"):
        result = tuple(levene(*samples)) if len(samples) > 1 else (np.nan, np.nan)
    return pd.DataFrame([result], ["Brown-Forsythe"], ["F", "p"])
