"""The test of proportional hazards and its residuals (Grambsch and Therneau 1994), as in cox.zph.

For each column x of the model, the test asks whether the time-varying covariate x g(t) should be
added. The transform g is one minus the Kaplan-Meier curve of all rows.
"""

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from ..arrays import Floats, Indices
from ..design.completion import completed_tables
from ..design.design import Design
from ..errors import FitError, OptionError
from ..families.cox import schoenfeld_residuals, with_slot_weights
from ..families.kaplan_meier import kaplan_meier
from ..families.outcome import Outcome
from ..fitting.draws.draw import with_draws
from ..fitting.likelihood.covariance import f_tail
from ..fitting.likelihood.estimability import estimable
from ..fitting.likelihood.fit import UnpenalizedFit
from ..fitting.likelihood.rubin import pooled_df
from ..fitting.likelihood.significance import quadratic_form
from ..fitting.structure import Structure
from ..results.contrasts import choose_references, is_curve, term_contrasts
from ..results.fit import Fit
from ..solver.losses.evaluate import derivatives_at, hessian_products
from .table import level_label, term_label

_NO_INFORMATION = 1e-9  # a direction with less relative information than this counts as aliased


def _transformed_times(outcome: Outcome) -> Floats:
    """Return g just before the event time of each risk-set slot, centred over the events."""
    g = 1 - kaplan_meier(outcome, np.ones(len(outcome.y))).at(outcome.follow_up.times, "left")
    return g - np.average(g, weights=outcome.loss.slots["events"])


def _columns(design: Design, structure: Structure) -> tuple[Floats, Indices]:
    """Return the selected structure's centred design, as columns by rows, and each column's term.

    A collapsed factor has an indicator for each of its fused sets but the first.
    """
    layout = design.layout
    parts = [design.matrix(structure.columns)]
    terms = layout.term_at[structure.columns].tolist()
    for b, labels in structure.partitions.items():
        t = layout.collapsed[b]
        parts.append(labels[design.codes[t]] == np.unique(labels)[1:, None])
        terms += [t] * len(parts[-1])
    x = np.vstack(parts)
    return x - x.mean(axis=1, keepdims=True), np.array(terms, int)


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


def _refit(fit: Fit, design: Design) -> tuple[UnpenalizedFit, Floats]:
    """Return the unpenalized fit of the selected terms, and its coefficients kept finite."""
    if not fit.nonzero_terms:
        raise FitError("The fit selected nothing, so there are no hazard ratios to check.")
    refit = UnpenalizedFit(design, fit.structure)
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
    refit, coefficients = _refit(fit, fit.design)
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


def _efficient_score(fit: Fit, design: Design) -> tuple[Floats, Floats, Indices]:
    """Return the score U for the columns x g(t), its variance V, and each column's term.

    Let U and I be the score and the information, and let 1 index the columns x and 2 the columns x
    g(t). Then U = U2 - I21 I11^- U1 and V = I22 - I21 I11^- I12, both per unit of weight.
    """
    outcome = design.outcome
    eta = design.eta(_refit(fit, design)[1])
    x, terms = _columns(design, fit.structure)
    x /= np.maximum(x.std(axis=1, keepdims=True), 1e-300)
    g = _transformed_times(outcome)
    constant_score, constant = _score_and_information(outcome, eta, x, np.ones(len(g)))
    score, cross = _score_and_information(outcome, eta, x, g)
    _, varying = _score_and_information(outcome, eta, x, g**2)
    explained = cross @ np.linalg.pinv(constant, _NO_INFORMATION, hermitian=True)
    score -= explained @ constant_score  # U1 is 0, unless a prior keeps a term finite
    return score, varying - explained @ cross, terms


def _sample_size(outcome: Outcome) -> float:
    """Return the size of the sample, per unit of which the score and the information are given."""
    if outcome.frequencies is not None:  # cluster() may have rescaled the weights, so count people
        return float(outcome.people.sum())
    if outcome.robust:  # sampling weights say nothing of how many events there are
        weights = outcome.weights * outcome.y
        return float(outcome.total * weights.sum() / (weights @ weights))
    return outcome.total


def _score_test(outcome: Outcome, scores: Floats, variance: Floats) -> tuple[float, int, float]:
    """Return the statistic U' V^- U, its df and its p-value.

    `scores` has a row for each completed table. Several are pooled, as Wald's tests are.
    """
    size = _sample_size(outcome)
    least = _NO_INFORMATION * outcome.curvature
    mean = scores.mean(axis=0)
    statistic, df = quadratic_form(mean, variance, least)
    chisq = size * statistic
    m = len(scores)
    if not df or m == 1:
        return chisq, df, chdtrc(df, chisq) if df else np.nan
    between = size * sum(quadratic_form(own - mean, variance, least)[0] for own in scores) / (m - 1)
    r = (1 + 1 / m) * between / df
    chisq /= 1 + r
    return chisq, df, float(f_tail(chisq / df, df, pooled_df(r, m, np.inf, df)))


def check_hazards(fit: Fit) -> pd.DataFrame:
    """Return the test of proportional hazards for each term in the model, and the global test."""
    outcome = fit.design.outcome
    if not outcome.family.has_follow_up:
        raise OptionError("check_hazards() is for Cox models.")
    design = fit.drawn if fit.estimate.pooling else with_draws(fit.design, 0, fit.structure)
    each = [_efficient_score(fit, table) for table in completed_tables(design)]
    scores = np.array([score for score, _, _ in each])
    variance = np.mean([variance for _, variance, _ in each], axis=0)
    terms = each[0][2]
    tested = {fit.layout.terms[t].name: terms == t for t in sorted(set(terms.tolist()))}
    rows = [
        _score_test(outcome, scores[:, own], variance[np.ix_(own, own)])
        for own in [*tested.values(), terms >= 0]
    ]
    return pd.DataFrame(rows, [*tested, "GLOBAL"], ["chisq", "df", "p"])
