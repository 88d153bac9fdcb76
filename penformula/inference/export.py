"""A fit's selected structure, handed to statsmodels or lifelines for their diagnostics."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Array
from ..errors import FitError, OptionError, listing
from ..families.baseline import log_cumulative_hazards
from ..fitting.estimate import Structure
from ..fitting.likelihood import Likelihood, has_constant
from ..results.fit import Fitted


class _Refit(NamedTuple):
    """The unshrunken fit, as another library needs it."""

    exog: pd.DataFrame
    params: Array  # to start from: from zero, Newton's method can diverge on a skewed column
    eta: Array


def _refit(fit: Fitted) -> _Refit:
    design = fit._design
    structure = Structure.of_fit(fit._layout, fit._estimate.coefficients)
    likelihood = Likelihood(design, structure)
    if likelihood.runaway and likelihood.runaway.partial:
        names = listing(fit._layout.term_names(likelihood.runaway.terms))
        raise FitError(
            f"The outcome is separated by {names}, so there is no maximum-likelihood fit to "
            "export. refit() gives a fit with a weak ridge."
        )
    eta = design.eta(likelihood.coefficients)
    exog = _structure_frame(fit, structure, likelihood)
    x = exog.to_numpy()
    target = eta - design.outcome.offset
    if design.outcome.risk:  # its linear predictor is known only up to a constant
        x = x - x.mean(axis=0)
        target = target - target.mean()
    scale = np.linalg.norm(x, axis=0)
    return _Refit(exog, np.linalg.lstsq(x / scale, target, rcond=None)[0] / scale, eta)


def _structure_frame(fit: Fitted, structure: Structure, refit: Likelihood) -> pd.DataFrame:
    """The refit's design at full rank, with sum-to-zero contrasts among the clusters."""
    design, layout = fit._design, fit._layout
    aliased = refit.aliased(every=True)
    columns = {"Intercept": np.ones(len(design.x))} if has_constant(design) else {}
    for b, labels in structure.clusters.items():
        t = layout.collapsed[b]
        factor, lost = (
            layout.factors[t].factor,
            np.isin(np.arange(layout.size)[layout.span(t)], aliased),
        )
        labels = np.where(lost, labels[0], labels)
        *clusters, last = dict.fromkeys(labels.tolist())
        for cluster in clusters:
            name = "+".join(str(factor.levels[k]) for k in np.flatnonzero(labels == cluster))
            contrast = (labels == cluster) * 1.0 - (labels == last)
            columns[f"{layout.terms[t].name}[S.{name}]"] = contrast[factor.codes]
    columns |= {layout.labels[j]: design.x[:, j] for j in structure.columns if j not in aliased}
    if not columns:
        raise FitError("The fit selected nothing, and that library has no model without terms.")
    return pd.DataFrame(columns, fit._built.sample.index, copy=True)


def to_statsmodels(fit: Fitted) -> Any:
    """Every array is a copy, so that nothing done to the export can reach the model."""
    import statsmodels.api as sm

    outcome = fit._design.outcome
    weights = outcome.weights.copy()
    weighted = (weights != 1).any()
    if outcome.risk and weighted:
        raise OptionError("statsmodels' Cox model takes no weights; use to_lifelines().")
    exog, start, _ = _refit(fit)
    offset = outcome.offset.copy() if outcome.offset.any() else None
    if risk := outcome.risk:
        # PHReg counts a row as at risk at its entry time; here it is at risk only after it.
        entry = None if risk.start is None else np.nextafter(risk.start, np.inf)
        strata = risk.stratum.copy() if risk.stratum.any() else None
        ties = "efron" if risk.efron else "breslow"
        time = pd.Series(risk.stop, exog.index, name=str(fit._built.left[-2]), copy=True)
        model = sm.PHReg(time, exog, outcome.y.copy(), entry, strata, offset, ties)
        return model.fit(start_params=start)
    endog = pd.Series(outcome.y, exog.index, name=fit._built.response, copy=True)
    if outcome.family == "gaussian":
        endog = endog - outcome.offset
        return (sm.WLS(endog, exog, weights) if weighted else sm.OLS(endog, exog)).fit()
    if outcome.trials is not None:
        counts = {"successes": outcome.y, "failures": 1 - outcome.y}
        endog = pd.DataFrame(counts, exog.index).mul(outcome.trials, axis=0)
        if len(fit._built.left) == 2:
            endog.columns = list(map(str, fit._built.left))
        weights /= outcome.trials
    family = {
        "binomial": sm.families.Binomial(),
        "poisson": sm.families.Poisson(),
        "gamma": sm.families.Gamma(sm.families.links.Log()),
    }[outcome.family]
    return sm.GLM(endog, exog, family, offset, var_weights=weights).fit(start)


def _allow_for_entry(fitter: Any, fit: Fitted, refit: _Refit, strata: pd.Index | None) -> None:
    """lifelines' baseline counts a row as at risk before it enters. Put ours in its place."""
    baseline = fitter.baseline_cumulative_hazard_
    hazards = log_cumulative_hazards(fit._design.outcome, refit.eta, baseline.index.to_numpy(float))
    if strata is not None:
        hazards = hazards[:, strata.get_indexer(baseline.columns)]
    cumulative = np.exp(hazards + refit.eta.mean())  # its baseline is that of the mean row
    baseline.iloc[:, :] = cumulative
    fitter.baseline_hazard_.iloc[:, :] = np.diff(cumulative, axis=0, prepend=0)
    fitter.baseline_survival_.iloc[:, :] = np.exp(-cumulative)


def to_lifelines(fit: Fitted) -> Any:
    outcome, risk = fit._design.outcome, fit._design.outcome.risk
    if risk is None:
        raise OptionError("to_lifelines() is for Cox models; use to_statsmodels().")
    if outcome.offset.any():
        raise OptionError("lifelines takes no offset; use to_statsmodels().")
    if not risk.efron and outcome.loss.slots["events"].max() > 1:
        raise OptionError(
            'lifelines has only Efron\'s ties. Fit with ties="efron", or use to_statsmodels().'
        )
    try:
        from lifelines import CoxPHFitter
    except ImportError:
        raise ImportError("to_lifelines() needs lifelines: pip install lifelines") from None

    refit = _refit(fit)
    *start, stop, event = map(str, fit._built.left)
    roles = {"duration_col": (stop, risk.stop), "event_col": (event, outcome.y)}
    if risk.start is not None:
        roles["entry_col"] = (start[0], risk.start)
    strata = None
    if cells := fit._built.encoder.strata:
        levels = fit._built.encoder.levels[cells]
        mixed = len(cells.parts) > 1 or len(set(map(type, levels))) > 1  # lifelines sorts them
        strata = pd.Index(list(map(str, levels)) if mixed else levels)
        roles["strata"] = (str(cells), strata[risk.stratum])
    if (outcome.weights != 1).any():
        roles["weights_col"] = ("weights", outcome.weights)
    frame = refit.exog.copy()
    options = {}
    for role, (name, values) in roles.items():
        while name in frame:
            name += "_"
        options[role] = name
        frame[name] = np.array(values)
    if not frame.index.is_unique or frame.index.nlevels > 1:  # its residuals need plain labels
        frame = frame.reset_index(drop=True)
    standardized = refit.params * refit.exog.std().to_numpy()
    fitter = CoxPHFitter().fit(frame, initial_point=standardized, **options)
    if risk.start is not None:
        _allow_for_entry(fitter, fit, refit, strata)
    fitter.training_data = frame
    return fitter
