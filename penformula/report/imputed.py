"""What a summary says about imputed values: how many there are, and how they were imputed."""

from __future__ import annotations

import pandas as pd

from ..inference.wald import params_table
from ..results.fit import Fit
from ..results.tallies import TermRows
from .tables import Section

_MOST_COLUMNS = 30  # the most columns in the table of imputed values


def imputed_entries(fit: Fit) -> dict[str, str]:
    """Return the overview's entries about imputation, if any value was imputed."""
    holes = fit.training.design.holes
    if holes is None:
        return {}
    incomplete = holes.predictors.incomplete
    entries = {"Rows imputed": f"{incomplete.sum():,}"}
    if fit.estimate.pooling:
        entries["Imputations"] = f"{holes.imputations:,}"
    return entries


def imputed_sections(fit: Fit) -> list[Section]:
    """Return the table of the columns with most imputed values, if there are any."""
    holes = fit.training.design.holes
    if holes is None:
        return []
    counts = pd.Series(holes.predictors.counts).sort_values(ascending=False, kind="stable")
    caption = f"Imputed values: {counts.sum():,}"
    if len(counts) > _MOST_COLUMNS:
        caption += f" in {len(counts):,} columns, of which these have most"
    counts = counts[:_MOST_COLUMNS]
    shares = counts / fit.design.outcome.nobs
    return [(caption, pd.DataFrame({"imputed": counts, "of rows": shares.map("{:.1%}".format)}))]


def _pooling_notes(fit: Fit, imputations: int) -> list[str]:
    """Return notes on the draws behind a pooled fit, and on what they assume."""
    outcome = "the outcome"
    if fit.design.outcome.family.has_follow_up:
        outcome = "the outcome, as the event and the cumulative hazard"
    notes = [
        f"Missing predictors were drawn {imputations} times by chained equations, given the other "
        f"predictors and {outcome}. That assumes that they are missing at random. The fits are "
        "pooled by Rubin's rules, with Barnard and Rubin's df. The log-likelihood, AIC, BIC and "
        "R-squared are means over the imputations."
    ]
    if fit.estimate.is_classical:
        note = "fmi is the fraction of the information on a coefficient that is missing."
        # White, Royston and Wood (2011) advise an imputation for each per cent.
        wanted = 100 * params_table(fit)["fmi"].max()
        if wanted > 2 * imputations:
            note += " For figures that hardly depend on the seed, pass imputations=100."
        notes.append(note)
    return notes


def imputation_notes(fit: Fit, tested: bool) -> list[str]:
    """Return notes on how missing values were imputed.

    `tested` says whether the summary has an ANOVA table.
    """
    if fit.training.spec.imputer is None:
        return []
    expectation = (
        "a missing predictor is replaced by its expectation, or its likeliest level, given the "
        "row's other predictors and never the outcome."
    )
    holes = fit.training.design.holes
    if holes is None:
        return [f"No value had to be imputed. In new rows, {expectation}"]
    if fit.estimate.pooling:
        notes = [*_pooling_notes(fit, holes.imputations), f"In predictions, {expectation}"]
    else:
        notes = [f"In this fit and its predictions, {expectation}"]
        if tested:
            notes.append(f"The full model's tests are pooled over {holes.imputations} imputations.")
    rows = TermRows(fit.training)
    if any(rows.imputed(t).any() for t in fit.without_rows.listed) or fit.layout.collapsed:
        notes.append("The counts of a level or of a 0/1 value leave out the imputed rows.")
    return notes
