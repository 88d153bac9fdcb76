"""The score test of proportional hazards (Grambsch and Therneau 1994), as in R's cox.zph.

For each column x of the model, the test asks whether the time-varying covariate x g(t) should be
added. The transform g is one minus the Kaplan-Meier curve of all rows.
"""

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from ..arrays import Floats, Indices, read_only
from ..errors import FitError, OptionError
from ..families.kaplan_meier import KaplanMeier
from ..families.outcome import Outcome
from ..fitting.likelihood.fit import UnpenalizedFit
from ..fitting.likelihood.significance import quadratic_form
from ..results.fit import Fit
from ..solver.losses.evaluate import derivatives_at, hessian_products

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


def check_hazards(fit: Fit) -> pd.DataFrame:
    """Return the test of proportional hazards for each term in the model, and the global test.

    Let U and I be the score and the information, and let 1 index the columns x and 2 the columns x
    g(t). The statistic is U' V^- U, with U = U2 - I21 I11^- U1 and V = I22 - I21 I11^- I12.
    """
    design = fit.design
    outcome = design.outcome
    if not outcome.family.has_follow_up:
        raise OptionError("check_hazards() is for Cox models.")
    x, terms = _columns(fit)
    if not len(terms):
        raise FitError("The fit selected nothing, so there are no hazard ratios to check.")
    refit = UnpenalizedFit(design, fit.structure)
    eta = design.eta(refit.with_priors()[0])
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
