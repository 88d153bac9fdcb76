"""The score test of proportional hazards (Grambsch and Therneau 1994), as R's cox.zph has it.

Each column x is joined by x g(t), where g is one minus the Kaplan-Meier curve of all rows.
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

_NO_INFORMATION = 1e-9  # of a direction, beside that of the columns that it is made of


def _transformed_times(outcome: Outcome) -> Floats:
    """By slot: g just before its time, less its mean over the events."""
    g = 1 - KaplanMeier.of(outcome, np.ones(len(outcome.y))).at(outcome.follow_up.times, "left")
    return g - np.average(g, weights=outcome.loss.slots["events"])


def _columns(fit: Fit) -> tuple[Floats, Indices]:
    """Those of the selected structure, as rows, centred; and the term of each."""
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


def _sums(outcome: Outcome, eta: Floats, x: Floats, g: Floats) -> tuple[Floats, Floats]:
    """The score and the information of the columns x, with each event time counted g times."""
    slots = outcome.loss.slots.copy()
    slots["weight"] *= g
    loss = outcome.loss._replace(slots=read_only(slots))
    derivatives = derivatives_at(loss, eta)
    observed = outcome.share * outcome.y * g[outcome.follow_up.leaves]
    return x @ (observed - derivatives.diagonal), x @ hessian_products(loss, derivatives, x).T


def check_hazards(fit: Fit) -> pd.DataFrame:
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
    constant_score, constant = _sums(outcome, eta, x, np.ones(len(g)))
    score, cross = _sums(outcome, eta, x, g)
    _, varying = _sums(outcome, eta, x, g**2)
    explained = cross @ np.linalg.pinv(constant, _NO_INFORMATION, hermitian=True)
    score -= explained @ constant_score  # which is 0, unless a prior keeps a term finite
    information = varying - explained @ cross

    size = outcome.total
    if outcome.frequencies is not None:  # which cluster() has scaled to a mean of 1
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
