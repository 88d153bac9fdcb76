"""The classical analysis of variance or deviance, and the test of equal variances."""

import numpy as np
import pandas as pd

from ..arrays import Indices, as_counts
from ..design.layout import Layout
from ..errors import UnavailableError
from ..fitting.likelihood.pooled import Maximized
from ..fitting.likelihood.reml import RandomIntercepts
from ..fitting.likelihood.significance import Test, small_sample_factor
from ..fitting.likelihood.term_tests import TermTests
from ..fitting.likelihood.unequal import brown_forsythe
from ..results.fit import Fit


def _name(layout: Layout, block: int) -> str:
    """Return a block's label in the table: the name of its group, or else of its one term."""
    own = layout.blocks[block]
    return own.name if own.grouped else layout.terms[own.terms[0]].name


def _test_name(tests: TermTests) -> str:
    """Return the name of the tests, as a paper would give it."""
    design = tests.design
    name = "F" if design.outcome.has_f_tests else "LR chi-squared"
    if design.outcome.robust:
        name = "sandwich F"
    elif design.outcome.error_strata:
        name = "Satterthwaite's F"
    elif tests.full.components:
        name = "Welch's F"
    if small_sample_factor(design, tests.full.df) > 1:
        name = f"corrected {name}"
    if len(tests.full.each) > 1:  # a pooled test is always an F test
        name = "pooled " + name.replace("chi-squared", "F")
    return name


def _table(tests: TermTests, results: list[Test]) -> pd.DataFrame:
    """Return the table of `anova()`, given the test of each block."""
    layout = tests.design.layout
    rows: list[tuple[float, float, float, float, str]] = []
    for test in results:
        if test.df == 0:
            rows.append((0, np.nan, np.nan, np.nan, "aliased"))
        elif np.isinf(test.denominator_df):
            rows.append((test.df, np.nan, test.statistic, test.pvalue, ""))
        elif np.isnan(test.denominator_df):
            rows.append((test.df, np.nan, np.nan, np.nan, "too few clusters of rows"))
        else:
            f = test.statistic / test.df
            rows.append((test.numerator_df, test.denominator_df, f, test.pvalue, ""))
    names = [_name(layout, b) for b in range(len(layout.blocks))]
    table = pd.DataFrame(rows, names, ["df", "df_resid", "statistic", "p", "note"])
    for column in ("df", "df_resid"):
        table[column] = as_counts(table[column].to_numpy(float))
    table = table.rename_axis(columns=_test_name(tests))
    return table if any(table["note"]) else table.drop(columns="note")


def anova_table(tests: TermTests) -> pd.DataFrame:
    """Return the table of type II tests, with a row for each block.

    The statistic is F, or chi-squared where `df_resid` is NaN. The name of the columns' axis names
    the test. If a block has no test, a `note` column says why.
    """
    return _table(tests, tests.of_every_block())


def anova_with_squares(tests: TermTests) -> pd.DataFrame:
    """Return a linear model's table of type II tests in the textbook's layout.

    If the tests are exact, the table has sums of squares, and the residual df have a row of their
    own.
    """
    outcome = tests.design.outcome
    results = tests.of_every_block()
    table = _table(tests, results).rename(columns={"statistic": "F"})
    if not tests.are_exact:
        return table
    table.insert(0, "sum_sq", [test.deviance if test.df else np.nan for test in results])
    residual = {"sum_sq": [2 * outcome.total * tests.full.loss], "df": [tests.residual_df]}
    table = pd.concat([table.drop(columns="df_resid"), pd.DataFrame(residual, ["Residual"])])
    return table.fillna({"note": ""}).rename_axis(columns=_test_name(tests))


def anova(fit: Fit) -> pd.DataFrame:
    """Return the table of `anova()`, or raise an error if the fit was not chosen by such tests."""
    if not fit.estimate.is_classical and fit.estimate.alpha is None:
        raise UnavailableError(
            "Ordinary tests of terms are not valid after selection or shrinkage. "
            "Use infer(), or the model's fit_unpenalized().anova()."
        )
    return anova_table(TermTests(fit.drawn))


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


def _strata_notes(strata: RandomIntercepts) -> list[str]:
    """Return notes on how error strata were fitted and tested."""
    variances = strata.variances
    *names, _ = variances
    notes = [
        f"The units of {', '.join(names)} have random intercepts, fitted by REML. Tests and "
        "intervals have Satterthwaite's degrees of freedom. They assume one variance per stratum, "
        "and so one correlation for all the rows of a unit."
    ]
    if zero := [name for name in names if variances[name] == 0]:
        if strata.mean_squares:
            tests = "The design is balanced, so the tests keep each stratum's own mean square."
        else:
            tests = "The tests pool those units' degrees of freedom with the next stratum's."
        notes.append(f"The variance of {', '.join(zero)} is estimated as 0. {tests}")
    return notes


def variance_notes(full: Maximized) -> list[str]:
    """Return notes on any error strata or unequal variances that the tests allow for."""
    if full.design.outcome.error_strata:
        return _strata_notes(full.each[0].random_intercepts)
    components = full.components
    if components is None:
        return []
    labels = [full.design.layout.factors[t].label for t in components.factors]
    kind = "level" if len(labels) == 1 else "cell"
    note = (
        f"Tests and intervals allow each {kind} of {':'.join(labels)} its own variance, with "
        "Welch's degrees of freedom."
    )
    if components.borrows:
        note += f" A {kind} with few rows, or a constant response, borrows from the others."
    return [note]


def equal_variances(fit: Fit, full: Maximized, cells: Indices) -> pd.DataFrame:
    """Return the Brown-Forsythe test that the residuals have the same variance in every cell.

    Rows with an imputed value are left out.
    """
    holes = fit.design.holes
    rows = ~holes.predictors.incomplete if holes else slice(None)
    residuals = sum(own.weighted_residuals[rows] for own in full.each) / len(full.each)
    result = brown_forsythe(np.asarray(residuals), cells[rows])
    return pd.DataFrame([result], ["Brown-Forsythe"], ["F", "p"])
