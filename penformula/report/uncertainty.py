"""The notes on a summary's standard errors and p-values, or on why the summary has none."""

from __future__ import annotations

from scipy.special import chdtrc

from ..errors import listing
from ..fitting.criteria import residual_df
from ..results.fit import Fit

_SANDWICH = "Standard errors and tests use the sandwich estimator"
_LARGE_DISPERSION = 1.2  # at this dispersion, standard errors are about a tenth too small


def _sandwich_notes(fit: Fit) -> list[str]:
    """Return a note that standard errors use the sandwich, if they do."""
    outcome = fit.design.outcome
    if not outcome.robust:
        return []
    if cluster := fit.training.spec.cluster:
        return [
            f"Rows with the same {cluster} form a row cluster, and are taken as correlated. "
            f"{_SANDWICH}, and resamples keep such rows together. AIC and BIC do not allow for the "
            "correlation."
        ]
    if fit.training.sample.weighted_by and outcome.trials is None and outcome.frequencies is None:
        return [f"{_SANDWICH}, with the weights scaled to a mean of 1."]
    return [f"{_SANDWICH}."]


def _dispersion_notes(fit: Fit, tested: bool) -> list[str]:
    """Return a note that the ANOVA tests allow for overdispersion, or that Wald errors do not.

    `tested` says whether the summary has an ANOVA table.
    """
    outcome = fit.design.outcome
    df = residual_df(fit.design, fit.estimate.df)
    if outcome.robust or not outcome.family.may_be_overdispersed(outcome) or df < 1:
        return []
    if tested:
        return ["The tests allow for overdispersion."]
    dispersion = fit.dispersion or 0.0
    large = dispersion > _LARGE_DISPERSION and chdtrc(df, df * dispersion) < 0.05
    if not (large and fit.estimate.is_classical):
        return []
    advice = "Pass robust=True"
    if outcome.frequencies is not None:  # robust=True would take the weights as sampling weights
        advice += " with each row repeated as often as its weight"
    if not (outcome.family.has_classes or outcome.family.shape_parameters):
        advice += ', or family="negbin"'
    return [
        f"The dispersion is {dispersion:.3g}, where the model assumes 1, so these errors are too "
        f"small by a factor of about {dispersion**0.5:.2g}, and the p-values are not valid. "
        f"{advice}."
    ]


def _free_term_notes(fit: Fit) -> list[str]:
    """Return a warning that free terms' coefficients can mislead, if there are any."""
    layout = fit.layout
    free = [layout.blocks[b].name for b in layout.blocks_with_role("free")]
    if not free:
        return []
    return [
        f"The coefficient of a free term ({listing(free)}) is not an adjusted effect: its "
        "confounders may be shrunken or left out. infer() gives that estimate and its interval."
    ]


def uncertainty_notes(fit: Fit, corrected: bool, tested: bool) -> list[str]:
    """Return all notes on how far the summary's errors, p-values and R-squared can be trusted.

    `corrected` says whether any interval is corrected for few clusters, and `tested` says whether
    the summary has an ANOVA table.
    """
    notes = _sandwich_notes(fit) + _dispersion_notes(fit, tested)
    if corrected and fit.design.outcome.robust:
        notes.append(
            "Estimates with a df rest on few clusters of rows. Their p and interval use a standard "
            "error corrected for leverage, and Student's t on that df; std err is not corrected."
        )
    if fit.estimate.is_classical:
        ratio = fit.design.outcome.family.ratio
        what = f" They are those of the {ratio}." if ratio else ""
        notes.append(f"p, and the 95% interval from lower to upper, are Wald's.{what}")
    elif fit.estimate.shrunken or not tested:
        notes.append("Ordinary p-values are not valid after selection; see infer().")
        notes += _free_term_notes(fit)
    elif not fit.training.anova:
        notes += _free_term_notes(fit)
    if fit.estimate.active and not fit.estimate.is_classical:
        notes.append(
            "R-squared is in sample, and so is optimistic; validate() gives held-out figures."
        )
    return notes
