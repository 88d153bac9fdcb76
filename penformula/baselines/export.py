"""A fit's selected structure, handed to statsmodels or lifelines for their diagnostics."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from ..errors import FitError, OptionError
from ..estimate import Structure
from ..fitted import Fitted
from ..likelihood import Likelihood, has_constant


def structure_frame(fit: Fitted) -> pd.DataFrame:
    """The refit's design at full rank, with sum-to-zero contrasts among the clusters."""
    design, layout = fit._design, fit._layout
    structure = Structure.of_fit(layout, fit._estimate.coefficients)
    refit = Likelihood(design, structure)
    refit.require()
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
    return pd.DataFrame(columns, fit._built.sample.index)


def to_statsmodels(fit: Fitted) -> Any:
    import statsmodels.api as sm

    outcome, exog = fit._design.outcome, structure_frame(fit)
    weighted, offset = (
        (outcome.weights != 1).any(),
        outcome.offset if outcome.offset.any() else None,
    )
    endog = pd.Series(outcome.y, exog.index, name=fit._built.response)
    if risk := outcome.risk:
        if weighted:
            raise OptionError("statsmodels' Cox model takes no weights; use to_lifelines().")
        # PHReg counts a row as at risk at its entry time; here it is at risk only after it.
        entry = None if risk.start is None else np.nextafter(risk.start, np.inf)
        strata = risk.stratum if risk.stratum.any() else None
        ties, time = (
            "efron" if risk.efron else "breslow",
            pd.Series(risk.stop, exog.index, name=str(fit._built.left[-2])),
        )
        return sm.PHReg(time, exog, outcome.y, entry, strata, offset, ties).fit()
    if outcome.family == "gaussian":
        endog -= outcome.offset
        return (sm.WLS(endog, exog, outcome.weights) if weighted else sm.OLS(endog, exog)).fit()
    families = sm.families
    family = {
        "binomial": families.Binomial(),
        "poisson": families.Poisson(),
        "gamma": families.Gamma(families.links.Log()),
    }
    if (trials := outcome.trials) is None:
        return sm.GLM(
            endog, exog, family[outcome.family], offset, var_weights=outcome.weights
        ).fit()
    counts = pd.DataFrame(
        np.column_stack([outcome.y, 1 - outcome.y]) * trials[:, None],
        exog.index,
        list(map(str, fit._built.left)),
    )
    return sm.GLM(
        counts, exog, family["binomial"], offset, var_weights=outcome.weights / trials
    ).fit()


def to_lifelines(fit: Fitted) -> Any:
    outcome, risk = fit._design.outcome, fit._design.outcome.risk
    if risk is None:
        raise OptionError("to_lifelines() is for Cox models; use to_statsmodels().")
    if outcome.offset.any():
        raise OptionError("lifelines takes no offset; use to_statsmodels().")
    if not risk.efron and outcome.loss.ties.max() > 1:
        raise OptionError(
            'lifelines has only Efron\'s ties. Fit with ties="efron", or use to_statsmodels().'
        )
    try:
        from lifelines import CoxPHFitter
    except ImportError:
        raise ImportError("to_lifelines() needs lifelines: pip install lifelines") from None

    frame = structure_frame(fit)
    *start, stop, event = map(str, fit._built.left)
    strata = fit._built.encoder.strata
    roles = {"duration_col": (stop, risk.stop), "event_col": (event, outcome.y)}
    if risk.start is not None:
        roles["entry_col"] = (start[0], risk.start)
    if strata is not None:
        levels = pd.Index(fit._built.encoder.levels[strata], tupleize_cols=False)
        roles["strata"] = (
            str(strata),
            (levels.map(str) if len(strata.parts) > 1 else levels)[risk.stratum],
        )
    if (outcome.weights != 1).any():
        roles["weights_col"] = ("weights", outcome.weights)
    options = {role: name + "_" * (name in frame) for role, (name, _) in roles.items()}
    frame = frame.assign(**{options[role]: values for role, (_, values) in roles.items()})
    if (
        not frame.index.is_unique or frame.index.nlevels > 1
    ):  # lifelines' residuals need plain labels
        frame = frame.reset_index(drop=True)
    fitter = CoxPHFitter().fit(frame, **options)
    fitter.training_data = frame
    return fitter
