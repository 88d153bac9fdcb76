"""The export of a fit's selected structure to statsmodels or lifelines, for their diagnostics."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ..arrays import Floats, column
from ..design.design import Coefficients, Design
from ..errors import FitError, OptionError, listing
from ..families.base import Export
from ..families.outcome import Outcome
from ..fitting.likelihood.fit import UnpenalizedFit
from ..results.fit import Fit


def _exog(fit: Fit, refit: UnpenalizedFit) -> pd.DataFrame:
    """Return the refit's design at full rank, with sum-to-zero contrasts among fused sets.

    Aliased columns are dropped, and an aliased level joins the first level's fused set.
    """
    design = fit.design
    layout = fit.layout
    structure = fit.structure
    aliased = refit.aliased(every=True)
    columns: dict[str, Floats] = {}
    if design.has_constant:
        columns["Intercept"] = np.ones(len(fit.index))
    for b, labels in structure.partitions.items():
        t = layout.collapsed[b]
        levels = layout.factors[t].levels
        labels = np.where(np.isin(layout.places(t), aliased), labels[0], labels)
        *fused_sets, last = dict.fromkeys(labels.tolist())
        for fused_set in fused_sets:
            name = "+".join(str(levels[k]) for k in np.flatnonzero(labels == fused_set))
            contrast = (labels == fused_set).astype(float) - (labels == last)
            columns[f"{layout.terms[t].name}[S.{name}]"] = contrast[design.codes[t]]
    for j in structure.columns:
        if j not in aliased:
            columns[layout.labels[j]] = column(design.x, j)
    if not columns:
        raise FitError("The fit selected nothing, and that library has no model without terms.")
    return pd.DataFrame(columns, fit.index, copy=True)


def _refit(fit: Fit) -> UnpenalizedFit:
    """Return the unpenalized fit of the selected structure. Any separation is an error."""
    if fit.design.is_imputed(fit.structure.terms(fit.layout)):
        raise OptionError(
            "A model with imputed values cannot be exported: the other library would take them as "
            'observed. For its diagnostics, fit the complete rows, with missing="drop".'
        )
    refit = UnpenalizedFit(fit.design, fit.structure)
    if refit.partly_separated_by:
        names = listing(fit.layout.term_names(refit.partly_separated_by))
        raise FitError(
            f"The outcome is separated by {names}, so there is no maximum-likelihood fit to "
            "export. refit() gives a fit with a weak ridge."
        )
    refit.require()
    return refit


def _as_params(design: Design, exog: pd.DataFrame, vectors: Coefficients) -> Floats:
    """Re-express coefficient vectors as coefficients of `exog`, with one vector in each column.

    Each vector's linear predictor lies in the span of `exog`, so least squares recovers it exactly.
    """
    x = exog.to_numpy()
    targets = design.changes(vectors).T
    if not design.outcome.family.has_intercept:  # eta is then known only up to a constant
        x = x - x.mean(axis=0)
        targets = targets - targets.mean(axis=0)
    scale = np.linalg.norm(x, axis=0)
    return np.linalg.lstsq(x / scale, targets, rcond=None)[0] / scale[:, None]


def _export(fit: Fit, refit: UnpenalizedFit) -> Export:
    """Return what another library needs to repeat the refit: design, solution and any sandwich."""
    design = fit.design
    exog = _exog(fit, refit)
    sandwich = None
    if design.outcome.robust:
        root = _as_params(design, exog, refit.covariance.root)
        sandwich = root @ root.T
    spec = fit.training.spec
    return Export(
        exog=exog,
        start=_as_params(design, exog, Coefficients.of(refit.coefficients))[:, 0],
        sandwich=sandwich,
        response=spec.response,
        variables=list(map(str, spec.response_variables)),
    )


def to_statsmodels(fit: Fit) -> Any:
    """Return statsmodels' own unpenalized fit of the selected structure."""
    if fit.design.outcome.error_strata:
        raise OptionError("A model with Error() cannot be exported; plot_residuals() checks it.")
    fit.design.outcome.family.refuse_classes("to_statsmodels()", "Fit Model.exog there instead.")
    refit = _refit(fit)
    outcome = refit.design.outcome
    return outcome.family.to_statsmodels(outcome, _export(fit, refit))


def has_efron_likelihood(outcome: Outcome) -> bool:
    """Return whether the partial likelihood equals Efron's, the only kind that lifelines has.

    Breslow's partial likelihood equals Efron's if no event times are tied.
    """
    return bool(outcome.loss.efron or outcome.loss.slots["events"].max() < 2)


def _strata_labels(fit: Fit) -> pd.Index | None:
    """Return a label for each stratum, or None if the model has no strata.

    lifelines sorts the labels, so crossed strata and labels of mixed types are turned into text.
    """
    spec = fit.training.spec
    if spec.strata is None:
        return None
    levels = spec.encoder.levels[spec.strata]
    if len(spec.strata.parts) > 1 or len(set(map(type, levels))) > 1:
        return pd.Index(list(map(str, levels)))
    return pd.Index(levels)


def _lifelines_frame(fit: Fit, export: Export) -> tuple[pd.DataFrame, dict[str, str]]:
    """Return the frame for lifelines, and the arguments of `fit` that name its special columns."""
    outcome = fit.design.outcome
    risk_sets = outcome.follow_up
    *start, stop, event = export.variables
    roles: dict[str, tuple[str, Any]] = {
        "duration_col": (stop, risk_sets.stop),
        "event_col": (event, outcome.y),
    }
    if risk_sets.start is not None:
        roles["entry_col"] = (start[0], risk_sets.start)
    if (strata := _strata_labels(fit)) is not None:
        roles["strata"] = (str(fit.training.spec.strata), strata[risk_sets.stratum])
    if (outcome.weights != 1).any():
        roles["weights_col"] = ("weights", outcome.weights)
    if outcome.clusters is not None:
        roles["cluster_col"] = (str(fit.training.spec.cluster), outcome.clusters)
    frame = export.exog.copy()
    options = {}
    for role, (name, values) in roles.items():
        while name in frame:
            name += "_"
        options[role] = name
        frame[name] = np.array(values)
    # lifelines' residuals need an index that is unique and has one level.
    if not frame.index.is_unique or frame.index.nlevels > 1:
        frame = frame.reset_index(drop=True)
    return frame, options


def _allow_for_entry(fitter: Any, fit: Fit, eta: Floats) -> None:
    """Overwrite lifelines' baseline hazard, which ignores late entry, with penformula's."""
    outcome = fit.design.outcome
    ours = outcome.family.baseline(outcome, eta)
    assert ours is not None
    theirs = fitter.baseline_cumulative_hazard_
    labels = _strata_labels(fit)
    strata = np.zeros(1, int) if labels is None else labels.get_indexer(theirs.columns)
    log_hazards = ours.log_cumulative_at(theirs.index.to_numpy(float), strata)
    cumulative = np.exp(log_hazards + eta.mean())  # lifelines' baseline is for the mean row
    theirs.iloc[:, :] = cumulative
    fitter.baseline_hazard_.iloc[:, :] = np.diff(cumulative, axis=0, prepend=0)
    fitter.baseline_survival_.iloc[:, :] = np.exp(-cumulative)


def _use_sandwich(fitter: Any, covariance: Floats) -> None:
    """Overwrite lifelines' covariance, standard errors and intervals with this sandwich's."""
    errors = np.sqrt(covariance.diagonal())
    margins = np.outer(ndtri(1 - fitter.alpha / 2) * errors, [-1, 1])
    fitter.variance_matrix_.iloc[:, :] = covariance
    fitter.standard_errors_.iloc[:] = errors
    fitter.confidence_intervals_.iloc[:, :] = fitter.params_.to_numpy()[:, None] + margins


def to_lifelines(fit: Fit) -> Any:
    """Return lifelines' own unpenalized Cox fit of the selected structure."""
    outcome = fit.design.outcome
    if not outcome.family.has_follow_up:
        raise OptionError("to_lifelines() is for Cox models; use to_statsmodels().")
    if outcome.family.is_subdistribution:
        raise OptionError("lifelines has no Fine-Gray model. See plot_residuals().")
    if outcome.offset.any():
        raise OptionError("lifelines takes no offset; use to_statsmodels().")
    if not has_efron_likelihood(outcome):
        raise OptionError(
            'lifelines has only Efron\'s ties. Fit with ties="efron", or use to_statsmodels().'
        )
    try:
        from lifelines import CoxPHFitter
    except ImportError:
        raise ImportError("to_lifelines() needs lifelines: pip install lifelines") from None

    refit = _refit(fit)
    export = _export(fit, refit)
    frame, options = _lifelines_frame(fit, export)
    # lifelines takes its starting point as coefficients of standardized columns.
    standardized = export.start * export.exog.std().to_numpy()
    fitter = CoxPHFitter().fit(frame, initial_point=standardized, robust=outcome.robust, **options)
    if outcome.follow_up.start is not None:
        _allow_for_entry(fitter, fit, refit.eta)
    if export.sandwich is not None:
        _use_sandwich(fitter, export.sandwich)
    fitter.training_data = frame
    return fitter
