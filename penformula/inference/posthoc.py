"""The classical analysis of a factor, set beside a fit's clusters."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array
from ..errors import FitError, LimitError, OptionError, check_choice, listing
from ..fitting.estimate import Structure
from ..fitting.likelihood import Likelihood, full_structure
from ..fitting.significance import tail
from ..formula.design import Design
from ..formula.syntax import columns_of
from ..report.tables import Summary
from ..results.effects import effects_table, residual_df
from ..results.fit import Fitted
from . import pairwise

MAX_LEVELS = {"tukey": 200, "bonferroni": 200, "snk": 50, "dunnett": 50}
_TITLES = {
    "tukey": "Tukey",
    "bonferroni": "Bonferroni",
    "snk": "Student-Newman-Keuls",
    "dunnett": "Dunnett",
}


@dataclass(frozen=True, repr=False)
class Posthoc(Summary):
    """Prints as a summary.

    Attributes
    ----------
    anova, variances, means, pairs : DataFrame
    contradictions : list of tuple
        Levels (a, b, c) where the tests tell a from c, but b from neither.
    """

    contradictions: list[tuple[Any, Any, Any]]

    anova = property(lambda self: self.tables[0])
    variances = property(lambda self: self.tables[1])
    means = property(lambda self: self.tables[2])
    pairs = property(lambda self: self.tables[3])

    def summary(self) -> Summary:
        return self


def _anova_table(design: Design, full: Likelihood) -> pd.DataFrame:
    """Type II sums of squares: each term after all those that do not contain it."""
    layout, scale, whole = design.layout, 2 * design.outcome.loss.total, full_structure(design)

    def without(terms: list[int]) -> Likelihood:
        gone = [j for t in terms for j in range(layout.terms[t].start, layout.terms[t].stop)]
        clusters = {
            b: labels * (layout.collapsed[b] not in terms) for b, labels in whole.clusters.items()
        }
        return Likelihood(design, Structure(np.setdiff1d(whole.columns, gone), clusters))

    left, rows = residual_df(design, full.df), {}
    for t, term in enumerate(layout.terms):
        above = [
            u for u, other in enumerate(layout.terms) if set(term.variables) < set(other.variables)
        ]
        smaller, larger = without([t, *above]), without(above) if above else full
        squares, df = scale * (smaller.loss - larger.loss), larger.df - smaller.df
        ratio = squares / (scale * full.loss / left)
        rows[term.name] = (
            squares,
            df,
            ratio / df if df else np.nan,
            float(tail(design, ratio, df, left)),
        )
    table = pd.DataFrame(
        [*rows.values(), (scale * full.loss, left, np.nan, np.nan)], [*rows, "Residual"]
    )
    return table.set_axis(["sum_sq", "df", "F", "p"], axis=1)


def _mean_contrasts(fit: Fitted, term: int) -> Array:
    """Levels by coefficients. Other factors' levels count equally; covariates are at the mean."""
    layout, encoder = fit._layout, fit._built.encoder
    target, levels = layout.terms[term].variables[0], layout.factors[term].factor.levels
    contrasts = np.tile(
        np.concatenate([fit._design.x.mean(axis=0), np.ones(layout.size - layout.dense)]),
        (len(levels), 1),
    )

    def profile(variable: Any, reduced: bool) -> Array:
        matrix = encoder.codings[variable, reduced].matrix
        if matrix is not None and (columns_of(variable), encoder.levels[variable]) == (
            columns_of(target),
            levels,
        ):
            return matrix
        return np.tile(
            encoder.means[variable] if matrix is None else matrix.mean(axis=0), (len(levels), 1)
        )

    for t, parts in encoder.parts.items():
        span = layout.span(t)
        if t in layout.collapsed.values():
            contrasts[:, span] = np.eye(len(levels)) if t == term else 1 / (span.stop - span.start)
        elif any(variable in encoder.levels for variable in layout.terms[t].variables):
            products = (
                reduce(
                    lambda a, b: (b[:, :, None] * a[:, None]).reshape(len(levels), -1),
                    (profile(*key) for key in part),
                )
                for part in parts
            )
            contrasts[:, span] = np.hstack(list(products))
    return contrasts


def _check_estimable(design: Design, contrasts: Array, name: str) -> None:
    x = design.matrix(np.arange(design.layout.size))
    size = np.maximum(np.linalg.norm(x, axis=1), 1e-300)
    values, vectors = np.linalg.eigh((x / size[:, None]) @ (x / size[:, None]).T)
    differences = (contrasts[1:] - contrasts[0]) / size
    if (
        np.abs(differences @ vectors[:, values < 1e-11]).max(initial=0)
        > 1e-6 * np.abs(differences).max()
    ):
        raise FitError(
            f"The adjusted means of {name!r} are not determined: it is confounded with other "
            "terms, or an interaction has empty cells. Leave those terms out."
        )


def _equal_variances(design: Design, full: Likelihood, codes: Array) -> pd.DataFrame:
    from scipy.stats import levene

    outcome = design.outcome
    residual = outcome.residual(design.eta(full.coefficients)) * np.sqrt(outcome.weights)
    samples = [residual[codes == k] for k in np.flatnonzero(np.bincount(codes) > 2)]
    with np.errstate(all="ignore"):
        result = tuple(levene(*samples)) if len(samples) > 1 else (np.nan, np.nan)
    return pd.DataFrame([result], ["Brown-Forsythe"], ["F", "p"])


def _check_request(
    fit: Fitted, levels: tuple[Any, ...], method: str, control: Any, alpha: float
) -> None:
    check_choice("method", method, MAX_LEVELS)
    if fit.model.family != "gaussian":
        raise OptionError("posthoc() is for gaussian models.")
    if not 0 < alpha < 1 or len(levels) < 2:
        raise OptionError("posthoc() needs at least two levels, and an alpha between 0 and 1.")
    if len(levels) > MAX_LEVELS[method]:
        raise LimitError(
            f"{method} is limited to {MAX_LEVELS[method]} levels; there are {len(levels)}."
        )
    if method == "dunnett" and control not in levels:
        raise OptionError(
            f"Dunnett's test needs control= to be one of {listing(levels, 10)}, not {control!r}."
        )
    if method != "dunnett" and control is not None:
        raise OptionError('control= belongs to method="dunnett".')


def posthoc(fit: Fitted, factor: str, method: str, control: Any, alpha: float) -> Posthoc:
    design, layout, term = fit._design, fit._layout, fit._layout.find_factor(factor)
    levels = layout.factors[term].factor.levels
    _check_request(fit, levels, method, control, alpha)
    full, contrasts = Likelihood(design, full_structure(design)), _mean_contrasts(fit, term)
    if full.loss <= 1e-24 * design.outcome.unit**2:
        raise FitError(
            "The model fits the response exactly, so there is no variance to test against."
        )
    if full.aliased():
        _check_estimable(design, contrasts, factor)
    means, root = (
        contrasts @ full.coefficients + design.outcome.offset.mean(),
        contrasts @ full.root.dense(layout.size),
    )
    a, b = np.triu_indices(len(levels), 1)
    if method == "dunnett":
        b = np.delete(np.arange(len(levels)), levels.index(control))
        a = np.full(len(b), levels.index(control))
    difference, error = means[b] - means[a], np.linalg.norm(root[b] - root[a], axis=1)
    t, df, rank = difference / error, residual_df(design, full.df), means.argsort().argsort()
    if method == "tukey":
        p, reach = pairwise.tukey(t, len(levels), df, alpha)
    elif method == "bonferroni":
        p, reach = pairwise.bonferroni(t, df, alpha)
    elif method == "snk":
        p, reach = pairwise.newman_keuls(
            t, np.minimum(rank[a], rank[b]), np.maximum(rank[a], rank[b]), df
        )
    else:
        unit = (root[b] - root[a]) / error[:, None]
        p, reach = pairwise.dunnett(t, unit @ unit.T, df, alpha)

    ours = effects_table(layout, term, fit._estimate.coefficients)
    cluster = ours["cluster"].to_numpy()
    bounds = (
        {}
        if method == "snk"
        else {"lower": difference - reach * error, "upper": difference + reach * error}
    )
    pairs = pd.DataFrame(
        {
            "level 1": ours.index[a],
            "level 2": ours.index[b],
            "difference": difference,
            "std err": error,
        }
        | bounds
        | {"p": p, "differ": p < alpha, "same cluster": cluster[a] == cluster[b]}
    )
    alike = np.zeros((len(levels),) * 2, bool)
    alike[a, b] = alike[b, a] = p >= alpha
    triples = [
        (levels[i], levels[j], levels[k])
        for i, k in zip(a[p < alpha], b[p < alpha])
        for j in np.flatnonzero(alike[i] & alike[k])
    ]
    notes = [
        f"Contradiction: {i} and {k} differ, but {j} differs from neither."
        for i, j, k in triples[:10]
    ]
    notes += [f"There are {len(triples) - 10:,} more contradictory triples."] * (len(triples) > 10)
    notes += ["These tests hold no contradictory triple."] * (not triples and method != "dunnett")
    table = ours[["n"]].assign(
        **{"mean": means, "std err": np.linalg.norm(root, axis=1), "cluster": cluster}
    )
    sections = [
        ("Analysis of variance (unpenalized, type II)", _anova_table(design, full)),
        ("Equal variances", _equal_variances(design, full, layout.factors[term].factor.codes)),
        ("Adjusted means" if len(layout.terms) > 1 else "Means", table),
        (f"Pairs (level 2 - level 1), alpha = {alpha:g}", pairs),
    ]
    return Posthoc(f"{_TITLES[method]} comparisons of {ours.index.name}", sections, notes, triples)
