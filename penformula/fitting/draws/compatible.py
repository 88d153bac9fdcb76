"""Draws that agree with the model's own interactions and curves (Bartlett and others 2015).

A regression of a column on the outcome is linear, so its draws would flatten any interaction or
curve in that column. Here a value is drawn from the product of two densities: the column's, given
the other predictors, and the outcome's, under the model itself. Candidates come from the first, and
one of them is picked by the second.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from ...arrays import Indices
from ...design.completion import by_table, with_donors
from ...design.design import Design
from ...design.holes import Holes
from ...solver.losses.evaluate import mean_loss
from ..criteria import pearson_dispersion
from ..likelihood.fit import UnpenalizedFit
from ..structure import Structure
from .chains import Chains
from .columns import ChainColumn

_CANDIDATES = 20  # for each missing value, besides its current one
_PATIENCE = 3  # the chains have settled when so many sweeps have failed to lower the loss
_MOST_SWEEPS = 50


class _DrawnModel:
    """A random draw of the model's parameters, given one chain's completed table.

    The draw is the fit to randomly weighted rows (Rubin's Bayesian bootstrap), which includes any
    dispersion, shape or baseline hazard, and allows for clusters of rows.
    """

    def __init__(self, table: Design, structure: Structure, random: np.random.Generator) -> None:
        outcome = table.outcome
        if outcome.clusters is None:
            copies = np.maximum(outcome.copies, 1)
            multipliers = random.gamma(copies) / copies
        else:
            multipliers = random.exponential(size=outcome.clusters.max() + 1)[outcome.clusters]
        weights = outcome.weights * multipliers
        fit = UnpenalizedFit(
            table.with_outcome(weights=weights / (outcome.share @ multipliers)), structure
        )
        self._coefficients = fit.with_priors()[0]
        self._outcome = fit.design.outcome
        self._fitted = fit.design.eta(self._coefficients)
        self.loss = mean_loss(outcome.loss, self._fitted)
        self._eta = self._fitted.copy()  # follows the chain's current values
        precision = outcome.weights / np.maximum(outcome.copies, 1)
        if outcome.robust and outcome.trials is None:  # a sampling weight is no precision
            precision = np.full(len(weights), outcome.total / outcome.nobs)
        dispersion = fit.dispersion
        if outcome.family.may_be_overdispersed(outcome):
            dispersion = max(pearson_dispersion(fit.design, self._fitted, fit.df) or 1.0, 1.0)
        self._precision = precision / max(dispersion, 1e-300)

    def pick(
        self,
        holes: Holes,
        column: ChainColumn,
        rows: Indices,
        options: Indices,
        donors: Mapping[str, Indices],
        random: np.random.Generator,
    ) -> Indices:
        """Return a code for each of `rows`, picked from its `options` by the outcome's likelihood.

        `options` is rows by codes, and starts with each row's current code. `donors` are the
        chain's, for all rows.
        """
        spec = holes.spec
        repeated = np.repeat(rows, options.shape[1])
        trial = {
            name: donors[name][repeated] for name in spec.columns_of(column.terms) if name in donors
        }
        trial[column.name] = column.donors[options.ravel()]
        values = {v: holes.donated(v, repeated, trial) for v in spec.variables_of(column.terms)}
        part = np.zeros((spec.layout.n_equations, len(repeated)))
        for t in column.terms:
            part += spec.term_part(t, spec.products(t, values), self._coefficients)
        part = (
            part.reshape(-1, *options.shape) if spec.family.classes else part.reshape(options.shape)
        )
        eta = self._eta[..., rows, None] + part - part[..., :1]
        with np.errstate(all="ignore"):
            deviances = self._outcome.family.row_deviances(self._outcome, self._fitted, rows, eta)
        loglike = -np.nan_to_num(deviances, nan=np.inf) * self._precision[rows, None] / 2
        # The largest sum with Gumbel noise falls on each option in proportion to its likelihood.
        picked = np.argmax(loglike + random.gumbel(size=options.shape), axis=1)
        every = np.arange(len(rows))
        self._eta[..., rows] = eta[..., every, picked]
        return options[every, picked]


def _sweep(chains: Chains, design: Design, structure: Structure) -> float:
    """Draw the parameters of the model `structure` for each chain, and then each column again.

    The result is the model's mean loss in the tables that the sweep began with. A column with one
    value in each cluster of rows is drawn by regression, because the likelihood takes a cluster's
    rows as independent.
    """
    holes = design.holes
    assert holes is not None
    random = chains.random
    columns = chains.equations.columns
    by_row = [j for j in chains.equations.incomplete if columns[j].units is None]
    for j in sorted(set(chains.equations.incomplete).difference(by_row)):
        chains.redraw(j)
    donors = chains.donors(design)
    by_chain = by_table(donors)
    models = [_DrawnModel(with_donors(design, own), structure, random) for own in by_chain]
    used = np.flatnonzero(design.outcome.rows)
    for j in by_row:
        column = columns[j]
        rows = used[column.missing]
        current = chains.codes[j][:, column.missing, None]
        options = np.concatenate([current, chains.candidates(j, _CANDIDATES)], axis=2)
        picked = np.array(
            [
                model.pick(holes, column, rows, own_options, own_donors, random)
                for model, own_options, own_donors in zip(models, options, by_chain)
            ]
        )
        chains.assign(j, picked)
        donors[column.name][:, rows] = column.donors[picked]
    return float(np.mean([model.loss for model in models]))


def make_compatible(chains: Chains, design: Design, structure: Structure) -> None:
    """Sweep until the chains' values agree with the model `structure`.

    The loss falls while the interactions and curves that regressions had flattened come back.
    """
    least = np.inf
    failures = 0
    for _ in range(_MOST_SWEEPS):
        loss = _sweep(chains, design, structure)
        failures += loss >= least
        least = min(loss, least)
        if failures == _PATIENCE:
            return
