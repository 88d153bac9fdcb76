"""The linear model with error strata, fitted by restricted maximum likelihood (REML).

Each unit of each stratum has a random intercept. The errors' covariance is sigma^2 V, with

    V = W^-1 + Z Gamma Z'.

W holds the weights, Z has an indicator column for each unit, and the diagonal matrix Gamma holds
each unit's variance relative to sigma^2. V is never formed. Every product with its inverse goes
through the sparse matrix M = I + Gamma Z' W Z, which has a row for each unit.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse.linalg import SuperLU, splu

from ...arrays import Floats, renumbered, triangular_root
from ...design.design import Coefficients, Design
from ...errors import FitError
from ...families.outcome import Outcome
from .components import VarianceComponents, stacked
from .mean_squares import MeanSquares, mean_squares

# The search is over t = log(1 + m gamma) for each stratum, where m is the mean size of its units.
# In a balanced design with one stratum, t is the log of a ratio of mean squares.
_LARGEST_T = 20.0  # a search that reaches this bound has found no residual variance
_DWARFED = 3.0  # a stratum is dwarfed by one inside it whose t is larger by this much
_STEP = 1e-3  # the step of the differences that give the deviance's Hessian
_FLAT = 1e-6  # a smaller curvature of the deviance, or a smaller change in it, counts as none
_SPANNED = 1e-9  # the model's terms determine a stratum's units if they leave less than this share


class RandomIntercepts:
    """The fit of the strata's variances, and of some columns by generalized least squares.

    `columns` has a row for each column, and these rows must be orthonormal under the shares of the
    weight. `residuals` are those of least squares on the columns. The variances maximize the
    restricted likelihood, or the ordinary likelihood if `restricted` is False.
    """

    def __init__(
        self, outcome: Outcome, columns: Floats, residuals: Floats, restricted: bool = True
    ) -> None:
        rows = outcome.rows
        self._outcome = outcome
        self._restricted = restricted
        self._weights = outcome.share[rows] * outcome.nobs  # scaled to a mean of 1
        self._rms = np.sqrt(outcome.share @ residuals**2)
        # The columns, and lastly the residuals. Their cross product in W is the identity.
        self._data = np.vstack([columns, residuals / self._rms]).T[rows] / np.sqrt(outcome.nobs)
        self._df = outcome.nobs - restricted * len(columns)

        # The smallest units come first, so that factoring M adds no entries if the units nest.
        self._strata = outcome.error_strata[::-1]
        self._units = [renumbered(stratum.units[rows]) for stratum in self._strata]
        self._counts = np.array([own.max() + 1 for own in self._units])
        self._starts = np.cumsum(self._counts) - self._counts
        self._sizes = outcome.nobs / self._counts
        places = (np.column_stack(self._units) + self._starts).ravel()
        pointers = np.arange(0, len(places) + 1, len(self._units))
        self._z = sparse.csr_array((np.ones(len(places)), places, pointers))
        weighted = self._z.T * self._weights
        self._zwz = sparse.csc_array(weighted @ self._z).sorted_indices()
        self._m = self._zwz.copy()  # whose entries are replaced for each Gamma
        self._sums = weighted @ self._data
        entry_columns = np.repeat(np.arange(len(self._sums)), np.diff(self._zwz.indptr))
        self._identity = self._zwz.indices == entry_columns
        self._check_replication()
        self._t = self._search()

    def _check_replication(self) -> None:
        """Raise a FitError if the columns span a stratum's indicators, which hides its variance."""
        explained = np.add.reduceat((self._sums[:, :-1] ** 2).sum(axis=1), self._starts)
        for stratum, share in zip(self._strata, explained / self._outcome.nobs):
            if share > 1 - _SPANNED:
                raise FitError(
                    f"The model's terms give each unit of Error({stratum.name}) its own mean, so "
                    "the units' variance cannot be estimated. Each treatment needs several units. "
                    "If the units are blocks, put them either among the terms or in Error(), as in "
                    "block + Error(block:plot) or in Error(block/plot)."
                )

    def _ratios(self, t: Floats) -> Floats:
        """Return gamma for each stratum: its variance, relative to the residual variance."""
        return np.expm1(t) / self._sizes

    def _factor(self, t: Floats) -> tuple[Floats, SuperLU]:
        """Return the diagonal of Gamma as a column, and the LU factorization of M."""
        gamma = np.repeat(self._ratios(t), self._counts)
        zwz = self._zwz
        self._m.data = self._identity + gamma[zwz.indices] * zwz.data
        # M has a few entries in each column, so grouping its columns into panels only costs time.
        lu = splu(self._m, permc_spec="NATURAL", diag_pivot_thresh=0.0, relax=1, panel_size=1)
        return gamma[:, None], lu

    def _parts(self, t: Floats) -> tuple[float, float]:
        """Return the deviance's log determinants, and the least value of r' V^-1 r."""
        gamma, lu = self._factor(t)
        cross = np.eye(self._sums.shape[1]) - self._sums.T @ lu.solve(gamma * self._sums)
        pivots = np.linalg.cholesky(cross).diagonal() ** 2
        determinants = np.log(lu.U.diagonal()).sum() + self._restricted * np.log(pivots[:-1]).sum()
        return determinants, pivots[-1]

    def _deviance(self, t: Floats) -> float:
        """Return -2 times the log-likelihood at the best sigma^2, apart from a constant."""
        determinants, squares = self._parts(t)
        return determinants + self._df * np.log(squares)

    def _descend(self, start: Floats) -> Floats:
        """Return the t at which a descent of the deviance from `start` ends."""
        from scipy.optimize import minimize

        return minimize(
            lambda t: self._deviance(t) / self._counts.max(),
            np.minimum(start, _LARGEST_T),
            method="L-BFGS-B",
            jac="3-point",
            bounds=[(0, _LARGEST_T)] * len(start),
            options={"ftol": 1e-14, "gtol": 1e-8},
        ).x

    def _search(self) -> Floats:
        """Return the t that minimizes the deviance."""
        between = np.add.reduceat(self._sums[:, -1] ** 2 / self._zwz.diagonal(), self._starts)
        within = max(1 - between.max(), np.exp(-_LARGEST_T / 2))
        t = self._descend(np.log1p(between * self._sizes / within / len(between)))
        if t.max() > _LARGEST_T - 1:
            raise FitError(
                f"The response does not vary within the units of Error({self._strata[0].name}), "
                "beyond what the terms explain. Keep one row for each unit."
            )
        # The deviance is almost flat in a variance that an inner one dwarfs. A descent can stall
        # there, short of a larger value or short of 0.
        largest_inside = np.maximum.accumulate(t)
        if (t < largest_inside - _DWARFED).any():
            t = min(t, self._descend(largest_inside), key=self._deviance)
        for k in np.flatnonzero(t):
            without = np.where(np.arange(len(t)) == k, 0.0, t)
            if self._deviance(without) <= self._deviance(t) + _FLAT:
                t = without
        return t

    @cached_property
    def _whitening(self) -> tuple[Floats, Floats]:
        """The products Z' V^-1 D and W^-1 V^-1 D, for the columns and residuals D."""
        gamma, lu = self._factor(self._t)
        by_unit = lu.solve(self._sums, trans="T")
        return by_unit, self._data - self._z @ (gamma * by_unit)

    @cached_property
    def _solution(self) -> tuple[Floats, Floats, float]:
        """The columns' covariance at sigma^2 = 1, their coefficients, and the best sigma^2."""
        cross = (self._data.T * self._weights) @ self._whitening[1]
        inverse = cho_solve(cho_factor(cross[:-1, :-1]), np.eye(len(cross) - 1))
        return inverse, inverse @ cross[:-1, -1], self._parts(self._t)[1] / self._df

    @property
    def shift(self) -> Floats:
        """The change in the columns' coefficients, from ordinary to generalized least squares."""
        return self._solution[1] * self._rms

    @property
    def loglike(self) -> float:
        """The log-likelihood with all its constants, for a fit that is not `restricted`."""
        n = self._outcome.nobs
        constant = n * (np.log(2 * np.pi * self._rms**2) + 1) - np.log(self._weights).sum()
        return float(-(self._deviance(self._t) + constant) / 2)

    @property
    def residuals(self) -> Floats:
        """The residuals of the rows in use, after the units' predicted effects are removed."""
        within = self._whitening[1] @ np.append(-self._solution[1], 1)
        return within * self._rms * np.sqrt(self._outcome.nobs)

    @property
    def variances(self) -> dict[str, float]:
        """The variance of each stratum from the outermost in, and that of a row of weight 1."""
        outcome = self._outcome
        residual = self._solution[2] * self._rms**2 * outcome.nobs
        own = zip(self._strata, residual * self._ratios(self._t))
        by_name = {stratum.name: float(variance) for stratum, variance in reversed(list(own))}
        return by_name | {"Residual": float(residual * outcome.total / outcome.nobs)}

    def _uncertainty(self) -> Floats:
        """Return the covariance of the estimates of t and log sigma^2, from the observed Hessian.

        A variance that is estimated as 0 is taken as known, as in R's lmerTest.
        """
        free = np.flatnonzero(self._t > 0)
        steps = _STEP * np.eye(len(self._t))[free]
        hessian = np.empty((len(free), len(free)))
        for j, k in zip(*np.triu_indices(len(free))):
            both, opposed = (
                self._deviance(self._t + step) + self._deviance(self._t - step)
                for step in (steps[j] + steps[k], steps[j] - steps[k])
            )
            hessian[j, k] = hessian[k, j] = (both - opposed) / (2 * _STEP) ** 2
        if np.linalg.eigvalsh(hessian).min(initial=1) < _FLAT:
            raise FitError(
                "These rows cannot tell the variances of the Error() terms and the residual apart. "
                "Use fewer terms, in the model or in Error()."
            )
        # The best log sigma^2 is log(r' V^-1 r) less a constant, and has variance 2 / df given t.
        slopes = [
            np.log(self._parts(self._t + step)[1] / self._parts(self._t - step)[1]) / (2 * _STEP)
            for step in steps
        ]
        from_free = np.vstack([steps.T / _STEP, slopes])
        covariance = from_free @ (2 * np.linalg.inv(hessian)) @ from_free.T
        covariance[-1, -1] += 2 / self._df
        return covariance

    @cached_property
    def mean_squares(self) -> MeanSquares | None:
        """The mean squares that replace REML's variances in tests, or None if they do not.

        In a balanced design the two agree, unless REML estimates a variance as 0. REML then pools
        two strata because their mean squares are out of order, and its tests reject too often.
        """
        if self._t.all() or np.ptp(self._weights) > 0:
            return None
        return mean_squares(self._units[::-1], self._data)

    def _by_reml(self) -> tuple[Floats, Floats, list[Floats]]:
        """Return the `variances`, `uncertainty` and `roots` of VarianceComponents, by REML."""
        inverse, _, sigma2 = self._solution
        by_unit, by_row = (own[:, :-1] for own in self._whitening)
        parts = [*np.split(by_unit, self._starts[1:]), by_row * np.sqrt(self._weights)[:, None]]
        roots: list[Floats] = [triangular_root(part) @ inverse for part in parts]
        variances = sigma2 * np.append(self._ratios(self._t), 1)
        jacobian = np.diag(np.append(sigma2 * np.exp(self._t) / self._sizes, 0))
        jacobian[:, -1] = variances
        return variances, jacobian @ self._uncertainty() @ jacobian.T, roots

    def components(self, design: Design, basis: Coefficients) -> VarianceComponents:
        """Return the estimates' covariance, given the design and the basis behind the columns."""
        if self.mean_squares:
            variances, df, parts = self.mean_squares
            uncertainty: Floats = np.diag(2 * variances**2 / df)
        else:
            variances, uncertainty, parts = self._by_reml()
        roots, starts = stacked(parts)
        outcome = self._outcome
        x = design.matrix(np.arange(design.layout.size), np.flatnonzero(outcome.rows))
        to_coordinates = (self._data[:, :-1].T * self._weights) @ x.T / np.sqrt(outcome.nobs)
        return VarianceComponents(
            basis, to_coordinates, variances, uncertainty, roots * self._rms, starts, of_strata=True
        )


def at_predictor(outcome: Outcome, eta: Floats, with_constant: bool = False) -> RandomIntercepts:
    """Return the maximum-likelihood fit of the variances, with the linear predictor held at eta.

    If `with_constant`, a constant is fitted too.
    """
    residuals = outcome.y - eta
    residuals = residuals - with_constant * (outcome.share @ residuals)
    columns = np.ones((int(with_constant), len(eta)))
    return RandomIntercepts(outcome, columns, residuals, restricted=False)
