"""The test of proportional hazards and its residuals (Grambsch and Therneau 1994), as in cox.zph.

For each column x of the model, the test asks whether the time-varying covariate x g(t) should be
added. The transform g is one minus the Kaplan-Meier curve of all rows.
"""

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from ..arrays import Floats, Indices, read_only
from ..errors import FitError, OptionError
from ..families.cox import schoenfeld_residuals
from ..families.kaplan_meier import KaplanMeier
from ..families.outcome import Outcome
from ..fitting.likelihood.estimability import estimable
from ..fitting.likelihood.fit import UnpenalizedFit
from ..fitting.likelihood.significance import quadratic_form
from ..results.contrasts import choose_references, is_curve, term_contrasts
from ..results.fit import Fit
from ..solver.losses.evaluate import derivatives_at, hessian_products
from .table import level_label, term_label

_NO_INFORMATION = 1e-9  # a direction with less relative information than this counts as aliased


def _transformed_times(outcome: Outcome) -> Floats:
    """Return g just before the event time of each risk-set slot, centred over the events."""
    g = 1 - KaplanMeier.of(outcome, np.ones(len(outcome.y))).at(outcome.follow_up.times, "left")
    return g - np.average(g, weights=outcome.loss.slots["events"])


def _columns(fit: Fit) -> tuple[Floats, Indices]:
    """Return the selected structure's centred design, as columns by rows, and each column's term.

    A collapsed factor has an indicator for each of its fused sets but the first.
    """
    layout = fit.layout
    structure = fit.structure
    parts = [fit.design.matrix(structure.columns)]
    terms = layout.term_at[structure.columns].tolist()
    for b, labels in structure.partitions.items():
        t = layout.collapsed[b]
        parts.append(labels[fit.design.codes[t]] == np.unique(labels)[1:, None])
        terms += [t] * len(parts[-1])
    x = np.vstack(parts)
    return x - x.mean(axis=1, keepdims=True), np.array(terms, int)


def _score_and_information(
    outcome: Outcome, eta: Floats, x: Floats, g: Floats
) -> tuple[Floats, Floats]:
    """Return the score and the information of the columns x, with event times weighted by g.

    `x` is columns by rows, and `g` has a value for each slot. Both results are divided by W.
    """
    slots = outcome.loss.slots.copy()
    slots["weight"] *= g
    loss = outcome.loss._replace(slots=read_only(slots))
    derivatives = derivatives_at(loss, eta)
    observed = outcome.share * outcome.y * g[outcome.follow_up.leaves]
    return x @ (observed - derivatives.diagonal), x @ hessian_products(loss, derivatives, x).T


def _refit(fit: Fit) -> tuple[UnpenalizedFit, Floats]:
    """Return the unpenalized fit of the selected terms, and its coefficients kept finite."""
    if not fit.nonzero_terms:
        raise FitError("The fit selected nothing, so there are no hazard ratios to check.")
    refit = UnpenalizedFit(fit.design, fit.structure)
    return refit, refit.with_priors()[0]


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
    refit, coefficients = _refit(fit)
    outcome = fit.design.outcome
    basis = refit.basis
    labels, contrasts = _labelled_effects(fit, terms)
    estimates = pd.Series(contrasts @ coefficients, labels)
    kept = (estimates != 0) & ~estimates.duplicated() & estimable(contrasts, refit.open_directions)
    if not kept.any():
        raise FitError("None of these hazard ratios is estimable.")
    columns = fit.design.linear(basis) - outcome.offset
    events = outcome.y > 0
    r = schoenfeld_residuals(outcome, outcome.loss, fit.design.eta(coefficients), columns)[
        :, events
    ]
    # V is B B' / W for the basis B, and d / W is the weighted share of rows with an event.
    deviations = contrasts[kept][:, basis.rows] @ basis.values @ r * outcome.average
    estimates = estimates[kept]
    return outcome.follow_up.stop[events], estimates, estimates.to_numpy()[:, None] + deviations


def check_hazards(fit: Fit) -> pd.DataFrame:
    """Return the test of proportional hazards for each term in the model, and the global test.

    Let U and I be the score and the information, and let 1 index the columns x and 2 the columns x
    g(t). The statistic is U' V^- U, with U = U2 - I21 I11^- U1 and V = I22 - I21 I11^- I12.
    """
    design = fit.design
    outcome = design.outcome
    if not outcome.family.has_follow_up:
        raise OptionError("check_hazards() is for Cox models.")
    eta = design.eta(_refit(fit)[1])
    x, terms = _columns(fit)
    x /= np.maximum(x.std(axis=1, keepdims=True), 1e-300)
    g = _transformed_times(outcome)
    constant_score, constant = _score_and_information(outcome, eta, x, np.ones(len(g)))
    score, cross = _score_and_information(outcome, eta, x, g)
    _, varying = _score_and_information(outcome, eta, x, g**2)
    explained = cross @ np.linalg.pinv(constant, _NO_INFORMATION, hermitian=True)
    score -= explained @ constant_score  # U1 is 0, unless a prior keeps a term finite
    information = varying - explained @ cross

    size = outcome.total  # the score and the information are per unit of this sample size
    if outcome.frequencies is not None:  # cluster() may have rescaled the weights, so count people
        size = float(outcome.people.sum())
    elif outcome.robust:  # sampling weights say nothing of how many events there are
        weights = outcome.weights * outcome.y
        size *= weights.sum() / (weights @ weights)
    tested = {fit.layout.terms[t].name: terms == t for t in sorted(set(terms.tolist()))}
    rows = []
    for own in [*tested.values(), terms >= 0]:
        least = _NO_INFORMATION * outcome.curvature
        statistic, df = quadratic_form(score[own], information[np.ix_(own, own)], least)
        chisq = size * statistic
        rows.append((chisq, df, chdtrc(df, chisq) if df else np.nan))
    return pd.DataFrame(rows, [*tested, "GLOBAL"], ["chisq", "df", "p"])
