"""Confidence intervals for an unpenalized Cox fit's absolute risks, by the delta method.

The time up to the horizon is cut into *spans*. A subject's risk F depends on each cause's
coefficients, and on the rise of each cause's baseline hazard over each span. With one cause, a
single span is exact. With several, F depends on their order in time, which a few spans capture well
enough for a standard error. Intervals are formed on the scale of log(-log(1 - F)).
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from ..arrays import Floats, Indices, Mask
from ..data.table import Table
from ..design.design import Coefficients, Design
from ..errors import OptionError
from ..families.cox import with_slot_weights
from ..families.outcome import Outcome
from ..fitting.likelihood.covariance import critical_value
from ..fitting.likelihood.estimability import estimable, undetermined
from ..fitting.likelihood.rubin import pooled_df
from ..fitting.likelihood.sandwich import by_cluster
from ..results.fit import Fit
from ..results.predictor import read_times
from ..solver.losses.evaluate import derivatives_at

_SPANS = 25  # the most spans, if there are several causes


class _Hazard(NamedTuple):
    """One cause's model in one completed table, with the sources of its uncertainty.

    In the coordinates of `basis`, the coefficients have the model-based covariance I / W.
    """

    outcome: Outcome
    coefficients: Floats
    basis: Coefficients
    rises: Floats  # spans by rows: each row's part of its stratum's baseline hazard
    # The same rises, but shared among the rows at risk in proportion to their hazards.
    expected: Floats
    z: Floats  # the design, as coordinates by rows
    scores: Floats | None  # each row's effect on the coordinates, if the sandwich is used

    @classmethod
    def of(cls, design: Design, coefficients: Floats, basis: Coefficients, ends: Floats) -> _Hazard:
        """Return the parts of a fit's uncertainty, for the spans that end at the times `ends`."""
        outcome = design.outcome
        loss = outcome.loss
        eta = design.eta(coefficients)
        sums = derivatives_at(loss, eta).sums
        has_events = loss.slots["events"] > 0
        jumps = sums["hazard"] * np.exp(-np.where(has_events, sums["top"], 0.0))
        span = np.searchsorted(ends, outcome.follow_up.times)
        leaves = outcome.follow_up.leaves
        per_weight = jumps / np.where(has_events, loss.slots["weight"], 1.0)
        own = outcome.weights * outcome.y * per_weight[leaves]
        expected = []
        for b in range(len(ends)):
            within = with_slot_weights(loss, jumps * (span == b))
            expected.append(derivatives_at(within, eta).diagonal * outcome.total)
        rises = own * (span[leaves] == np.arange(len(ends))[:, None])
        z = design.changes(basis)
        scores = -outcome.family.scores(outcome, eta, z) if outcome.robust else None
        return cls(outcome, coefficients, basis, rises, np.array(expected), z, scores)

    def root(self, rows: Mask) -> Floats:
        """Return R, such that R'R is the covariance of a stratum's rises and the coordinates.

        With the sandwich, R has a row for each cluster. `rows` marks the stratum.
        """
        outcome = self.outcome
        if self.scores is not None:
            influence = np.vstack([(self.rises - self.expected) * rows, self.scores])
            return by_cluster(outcome, influence)
        variances = self.rises[:, rows] ** 2 @ (1 / outcome.weights[rows])
        return np.diag(np.sqrt(np.append(variances, np.full(len(self.z), 1 / outcome.total))))

    def gradient(self, rows: Mask, x: Floats, slopes: Floats) -> Floats:
        """Return the derivatives of subjects' risks in the parameters of `root`, as its columns.

        `x` is the subjects' design, and `slopes` holds the derivatives in the rises, as spans by
        subjects. The baseline falls as the coefficients raise the hazards of the rows at risk.
        """
        own = (x[:, self.basis.rows] @ self.basis.values).T * (self.rises @ rows @ slopes)
        at_risk = self.z[:, rows] @ self.expected[:, rows].T @ slopes
        return np.vstack([slopes, own - at_risk])


def _tables(fit: Fit, ends: Floats) -> Iterator[_Hazard]:
    """Yield a cause's model in each completed table, or endlessly the model without terms."""
    if not fit.estimate.is_classical:
        no_terms = Coefficients(np.empty(0, int), np.empty((0, 0)))
        yield from repeat(_Hazard.of(fit.design, fit.estimate.coefficients, no_terms, ends))
    for own in fit.full_model().each:
        yield _Hazard.of(own.design, own.limit, own.basis, ends)


def _cumulative_hazard(hazards: Floats) -> tuple[Floats, Floats]:
    """Return H = -log(1 - F), and its derivatives in `hazards`: causes by spans by subjects."""
    total = hazards.sum(axis=0)
    event_free = np.exp(-np.cumsum(total, axis=0) + total)  # at the start of each span
    gains = event_free * -np.expm1(-total) * hazards / np.maximum(total, 1e-300)
    risk = gains[0].sum(axis=0)
    others = gains[1:].sum(axis=0)
    spared = np.maximum(np.exp(-total.sum(axis=0)) + others.sum(axis=0), 1e-300)  # 1 - F
    # More of a competing hazard takes away the risk that is still to come. More of the event's own
    # takes those who would have been spared, unless they have had a competing event already.
    slopes = np.tile(np.cumsum(gains[0], axis=0) - gains[0] / 2 - risk, (len(hazards), 1, 1))
    slopes[0] = spared - np.cumsum(others, axis=0) + others / 2
    cumulative = np.where(risk < 0.5, -np.log1p(-np.minimum(risk, 0.5)), -np.log(spared))
    return cumulative, slopes / spared


def _log_hazard(
    causes: Sequence[_Hazard], x: Floats, offset: Floats, stratum: Indices
) -> tuple[Floats, Floats]:
    """Return each subject's log H in one completed table, and its variance."""
    ratios = np.exp([x @ own.coefficients for own in causes])
    ratios[0] *= np.exp(offset)
    values = np.empty(len(x))
    variances = np.empty(len(x))
    for s in np.unique(stratum):
        some = stratum == s
        masks = [own.outcome.strata == s for own in causes]
        rises = np.array([own.rises @ rows for own, rows in zip(causes, masks)])
        cumulative, slopes = _cumulative_hazard(rises[:, :, None] * ratios[:, None, some])
        slopes *= ratios[:, None, some] / cumulative
        gradient = np.vstack(
            [own.gradient(rows, x[some], slope) for own, rows, slope in zip(causes, masks, slopes)]
        )
        roots = [own.root(rows) for own, rows in zip(causes, masks)]
        # A cluster affects every cause at once. Model-based estimates are uncorrelated.
        root = np.hstack(roots) if causes[0].outcome.robust else block_diag(*roots)
        values[some] = np.log(cumulative)
        variances[some] = (gradient * (root.T @ root @ gradient)).sum(axis=0)
    return values, variances


def _span_ends(fits: list[Fit], time: float) -> Floats:
    """Return the times at which the spans end, so that they have similar numbers of events."""
    outcome = fits[0].design.outcome
    times = outcome.follow_up.stop[~outcome.censored]
    spans = _SPANS if len(fits) > 1 else 1
    shares = np.arange(1, spans) / spans
    return np.unique(np.append(np.quantile(np.append(times[times < time], time), shares), time))


def _margins(
    fit: Fit, x: Floats, offset: Floats, stratum: Indices, time: float, alpha: float
) -> Floats:
    """Return half the width of each subject's interval for log H, pooled over any imputations."""
    fits = [fit, *fit.causes]
    ends = _span_ends(fits, time)
    tables = zip(*(_tables(own, ends) for own in fits))
    values, variances = np.stack([_log_hazard(own, x, offset, stratum) for own in tables], axis=1)
    m = len(values)
    variance = variances.mean(axis=0)
    df = np.full(len(x), np.inf)
    outcome = fit.design.outcome
    if outcome.clusters is not None:
        df[:] = outcome.n_independent - 1
        variance *= 1 + 1 / df
    if m > 1:
        increase = (1 + 1 / m) * values.var(axis=0, ddof=1) / variance
        df = pooled_df(increase, m, df)
        variance *= 1 + increase
    return critical_value(alpha, df) * np.sqrt(variance)


def _is_determined(fit: Fit, x: Floats, stratum: Indices) -> Mask:
    """Mark the subjects whose hazards the data determine, despite any aliasing or separation.

    Each is compared with the event of median linear predictor in its stratum, which stays finite.
    """
    directions = undetermined(fit.design, bool(fit.estimate.aliased), fit.estimate.runaway)
    outcome = fit.design.outcome
    events = np.flatnonzero(outcome.y > 0)
    events = events[np.lexsort((fit.eta[events], outcome.strata[events]))]
    counts = np.bincount(outcome.strata[events], minlength=outcome.strata.max() + 1)
    typical = events[np.cumsum(counts) - 1 - counts // 2]
    rows = fit.design.matrix(np.arange(fit.layout.size), typical).T
    return estimable(x - rows[stratum], directions)


def risk_intervals(fit: Fit, new: Any, time: Any, alpha: float) -> pd.DataFrame:
    """Return each new row's `predict_risk()` by one time, with its interval."""
    if np.ndim(time):
        raise OptionError("time must be one number.")
    predictor = fit.risk_predictor
    spec = predictor.spec
    times = read_times(time)
    reached = float(predictor.require_risks().reached_by(times)[0])
    table = Table(new)
    etas = predictor.linear_predictors(table)
    stratum = spec.stratum(table)
    risk = 1 - predictor.survival(etas, stratum, times)[0]
    complete, x = spec.new_rows(table)
    known = complete & (risk > 0) & _is_determined(fit, x, stratum)
    offset = etas[0] - x @ predictor.coefficients
    margin = np.full(len(table), np.nan)
    with np.errstate(all="ignore"):  # a risk may be 1 to within rounding error
        margin[known] = _margins(fit, x[known], offset[known], stratum[known], reached, alpha)
        lower, upper = (-np.expm1(np.log1p(-risk) * np.exp(own)) for own in (-margin, margin))
    return pd.DataFrame({"estimate": risk, "lower": lower, "upper": upper}, table.frame.index)
