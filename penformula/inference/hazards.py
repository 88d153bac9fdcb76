"""The test of proportional hazards and its residuals (Grambsch and Therneau 1994), as in cox.zph.

For each column x of the model, the test asks whether the time-varying covariate x g(t) should be
added. The transform g is one minus the Kaplan-Meier curve of all rows.
"""

from functools import partial

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..design.design import Design
from ..errors import FitError, OptionError
from ..families.cox import schoenfeld_residuals, with_slot_weights
from ..families.kaplan_meier import kaplan_meier
from ..families.outcome import Outcome
from ..fitting.likelihood.estimability import estimable
from ..results.contrasts import choose_references, is_curve, term_contrasts
from ..results.fit import Fit
from ..solver.losses.evaluate import derivatives_at, hessian_products
from .assumptions import (
    NO_INFORMATION,
    AddedScores,
    score_table,
    selected_refit,
    standardized_columns,
)
from .table import level_label, term_label


def _transformed_times(outcome: Outcome) -> Floats:
    """Return g just before the event time of each risk-set slot, centred over the events."""
    g = 1 - kaplan_meier(outcome, np.ones(len(outcome.y))).at(outcome.follow_up.times, "left")
    return g - np.average(g, weights=outcome.loss.slots["events"])


def _score_and_information(
    outcome: Outcome, eta: Floats, x: Floats, g: Floats
) -> tuple[Floats, Floats]:
    """Return the score and the information of the columns x, with event times weighted by g.

    `x` is columns by rows, and `g` has a value for each slot. Both results are divided by W.
    """
    loss = with_slot_weights(outcome.loss, outcome.loss.slots["weight"] * g)
    derivatives = derivatives_at(loss, eta)
    observed = outcome.share * outcome.y * g[outcome.follow_up.leaves]
    return x @ (observed - derivatives.diagonal), x @ hessian_products(loss, derivatives, x).T


def _labelled_effects(fit: Fit, terms: list[int]) -> tuple[list[str], Floats]:
    """Return the labels and the contrasts of these terms' effects, as `table()` defines them."""
    spec = fit.training.spec
    references = choose_references(fit.predictor)
    labels = []
    parts = []
    for t in terms:
        cells, contrasts, _ = term_contrasts(fit.without_rows, t, references)
        parts.append(contrasts.toarray())
        for k, cell in enumerate(cells, 1):
            level = f"[{level_label(spec, t, cell)}]" if cell else ""
            labels.append(term_label(spec, t) + level + (f" {k}" if is_curve(spec, t) else ""))
    return labels, np.vstack(parts)


def scaled_schoenfeld(fit: Fit, terms: list[int]) -> tuple[Floats, pd.Series, Floats]:
    """Return the event times, these terms' log hazard ratios, and their scaled residuals.

    A scaled residual is b + d V r, for the estimates b with covariance V, the d events, and an
    event's Schoenfeld residual r. Its expectation is the log hazard ratio at that event's time. The
    residuals are effects by events. An effect that is 0, infinite or a repeat is left out.
    """
    refit, coefficients = selected_refit(fit, fit.design)
    outcome = fit.design.outcome
    basis = refit.basis
    labels, contrasts = _labelled_effects(fit, terms)
    estimates = pd.Series(contrasts @ coefficients, labels)
    kept = (estimates != 0) & ~estimates.duplicated() & estimable(contrasts, refit.open_directions)
    if not kept.any():
        raise FitError("None of these hazard ratios is estimable.")
    columns = fit.design.changes(basis)
    events = outcome.y > 0
    r = schoenfeld_residuals(outcome, outcome.loss, fit.design.eta(coefficients), columns)[
        :, events
    ]
    # V is B B' / W for the basis B, and d / W is the weighted share of rows with an event.
    deviations = contrasts[kept][:, basis.rows] @ basis.values @ r * outcome.average
    estimates = estimates[kept]
    return outcome.follow_up.stop[events], estimates, estimates.to_numpy()[:, None] + deviations


def _efficient_score(fit: Fit, design: Design) -> AddedScores:
    """Return the score U for the columns x g(t), its variance V, and each column's term.

    Let U and I be the score and the information, and let 1 index the columns x and 2 the columns x
    g(t). Then U = U2 - I21 I11^- U1 and V = I22 - I21 I11^- I12, both per unit of weight.
    """
    outcome = design.outcome
    eta = design.eta(selected_refit(fit, design)[1])
    x, terms = standardized_columns(design, fit.structure)
    g = _transformed_times(outcome)
    constant_score, constant = _score_and_information(outcome, eta, x, np.ones(len(g)))
    score, cross = _score_and_information(outcome, eta, x, g)
    _, varying = _score_and_information(outcome, eta, x, g**2)
    explained = cross @ np.linalg.pinv(constant, NO_INFORMATION, hermitian=True)
    score -= explained @ constant_score  # U1 is 0, unless a prior keeps a term finite
    return AddedScores(score, varying - explained @ cross, terms)


def _sample_size(outcome: Outcome) -> float:
    """Return the size of the sample, per unit of which the score and the information are given."""
    if outcome.frequencies is not None:  # cluster() may have rescaled the weights, so count people
        return float(outcome.people.sum())
    if outcome.robust:  # sampling weights say nothing of how many events there are
        weights = outcome.weights * outcome.y
        return float(outcome.total * weights.sum() / (weights @ weights))
    return outcome.total


def check_hazards(fit: Fit) -> pd.DataFrame:
    """Return the test of proportional hazards for each term in the model, and the global test."""
    outcome = fit.design.outcome
    if not outcome.family.has_follow_up:
        raise OptionError("check_hazards() is for Cox models.")
    return score_table(fit, partial(_efficient_score, fit), _sample_size(outcome))
