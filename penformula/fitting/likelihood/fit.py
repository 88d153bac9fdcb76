"""The maximum-likelihood fit of one structure, with its aliasing, separation and covariance."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpstrf

from ...arrays import Floats, Indices, read_only
from ...design.design import Coefficients, Design
from ...errors import FitError, listing
from ...limits import MAX_ACTIVE, check_cells
from ...penalties.coordinates import ABSENT, UNPENALIZED, assemble
from ...penalties.prior import prior_precision
from ...penalties.scaling import ALIASED, Scaling
from ...solver.blocks.data import HELD
from ...solver.driver import DONE, SEPARATED
from ...solver.losses.data import Loss
from ..criteria import residual_df
from ..problem import ENDINGS, Optimizer, Problem, maximize
from ..separation import find_separation
from ..structure import Structure
from .components import VarianceComponents
from .covariance import Covariance
from .estimability import Runaway, undetermined
from .overdispersion import overdispersion
from .reml import RandomIntercepts
from .runaway import find_runaway
from .sandwich import Sandwich
from .unequal import unequal_variances

# With more columns per row than this, a fit is refused without a search for aliased columns,
# because too few are likely to be aliased for the fit to exist.
_MOST_ALIASING = 3
_NO_LOSS = 1e-24  # a mean loss up to this share of the response's variance is a perfect fit
EXACT_FIT = "The model fits the response exactly, so there is no variance to test against."
_JITTER = 1e-13  # added to a separated fit's information, relative to the null model's curvature


def _not_found(status: int) -> FitError:
    return FitError(f"The unpenalized fit was not found: {ENDINGS[status]}.")


def _explained(hessian: Floats, cross: Floats) -> Floats:
    """Return C' H^- C, for C = `cross` and a generalized inverse of H = `hessian`."""
    root = np.sqrt(np.maximum(hessian.diagonal(), 1e-300))
    factor, order, rank, _ = dpstrf(hessian / root / root[:, None], tol=ALIASED, lower=True)
    kept = order[:rank] - 1  # LAPACK counts from 1
    half = solve_triangular(factor[:rank, :rank], cross[kept] / root[kept, None], lower=True)
    return half.T @ half


class UnpenalizedFit(Optimizer):
    """The maximum-likelihood fit of a structure, computed when the instance is made.

    Of columns that are aliased with each other, the later ones are held at zero. `loss` is the mean
    loss, and `df` is the rank without the intercept. The family's shape, such as the negative
    binomial's theta, is estimated too unless `adapt` is False, and `design` holds the estimate.
    Fits to the same rows can share one `scaling`, to save time.

    Under separation the likelihood has no maximum. Then `loss` is the bound that the mean loss
    approaches, `limit` is a coefficient vector near that bound, and `separation` names the cause.
    Otherwise `separation` is None.

    With error strata, the coefficients are those of generalized least squares at the REML
    variances, whereas `loss` and `basis` remain those of ordinary least squares.
    """

    def __init__(
        self,
        design: Design,
        structure: Structure,
        scaling: Scaling | None = None,
        adapt: bool = True,
    ) -> None:
        self.design = design
        self.structure = structure
        outcome = design.outcome
        scaling = scaling or Scaling(design)
        self._scaling = scaling
        columns = structure.columns
        owners = np.full(len(columns), UNPENALIZED)
        problem = Problem(assemble(scaling, structure.partitions, [], owners, columns))
        if scaling.design is not design:
            problem = problem.under(design)
        super().__init__(problem)
        self._constant = columns[scaling.sd[columns] == 0]

        rank = problem.parameters
        if rank <= min(_MOST_ALIASING * outcome.nobs * outcome.family.depth, MAX_ACTIVE):
            self._kept = problem.independent(self.solver, problem.free.leader)
            rank = int(self._kept.sum())
        if rank > outcome.family.most_parameters(outcome):
            raise self._too_many()
        if rank > MAX_ACTIVE:
            raise FitError(
                f"An unpenalized fit is limited to {MAX_ACTIVE:,} columns, not {rank:,}."
            )
        self.df = rank - design.n_constants

        self._blocks = problem.restricted(np.where(self._kept, problem.free.leader, HELD))
        status = self.maximize_from_null(self._blocks, adapt)
        self.design = self.problem.design
        if status not in (DONE, SEPARATED):
            raise _not_found(status)
        self.separation = None
        if status == SEPARATED:
            self.separation = find_separation(self.problem, self.solver)
        self.loss = self.solver.loss
        self._theta = self.solver.theta

    @property
    def each(self) -> list[UnpenalizedFit]:
        """This fit alone, for code that also takes a `PooledFit` of several completed tables."""
        return [self]

    def with_structure(self, structure: Structure, adapt: bool = False) -> UnpenalizedFit:
        """Return the fit of another structure to the same rows, by default at the same shape."""
        return UnpenalizedFit(self.design, structure, self._scaling, adapt)

    def without(self, terms: Iterable[int]) -> UnpenalizedFit:
        """Return the fit without these terms, holding the family's shape fixed."""
        return self.with_structure(self.structure.without(self.design.layout, terms))

    def with_shape_of(self, other: UnpenalizedFit) -> UnpenalizedFit:
        """Return this structure's fit at the family's shape in `other`, to compare deviances."""
        if self.design.outcome.family is other.design.outcome.family:
            return self
        return UnpenalizedFit(other.design, self.structure, self._scaling, adapt=False)

    def _too_many(self) -> FitError:
        return FitError(
            f"The unpenalized fit does not exist: it has {self.problem.parameters:,} parameters "
            f"for {self.design.outcome.nobs:,} rows (p >= n). Use fewer terms, or a penalized fit."
        )

    @property
    def partly_separated_by(self) -> tuple[int, ...]:
        """The terms that diverge under partial separation; empty in every other case."""
        return self.separation.terms if self.separation and self.separation.partial else ()

    def require(self, allow_partial: bool = False) -> None:
        """Raise a FitError under separation, unless it is partial and `allow_partial` is True."""
        if self.separation is None or (allow_partial and self.separation.partial):
            return
        if self.problem.is_wide and not self.separation.partial:
            raise self._too_many()
        raise self._separated()

    def _separated(self) -> FitError:
        assert self.separation is not None
        names = self.design.layout.term_names(self.separation.terms)
        return FitError(
            f"The unpenalized fit does not exist: {ENDINGS[SEPARATED]} (separation, by "
            f"{listing(names)}). Penalize those terms, or merge rare levels."
        )

    @cached_property
    def _solved(self) -> Floats:
        """The coefficient vector that the solver found, which takes the rows as independent."""
        return read_only(self.problem.vector(self._theta))

    @cached_property
    def random_intercepts(self) -> RandomIntercepts:
        """The REML fit of a model with error strata."""
        design = self.design
        outcome = design.outcome
        if self.is_exact:
            raise FitError(EXACT_FIT)
        check_cells(len(outcome.y), design.layout.size)
        columns = design.changes(self.basis)
        return RandomIntercepts(outcome, columns, outcome.y - design.eta(self._solved))

    @cached_property
    def limit(self) -> Floats:
        """The coefficient vector; under separation, the point at which the solver stopped."""
        if not self.design.outcome.error_strata:
            return self._solved
        vector = self._solved.copy()
        # Unlike a matrix product, this sum gives fused levels exactly the same value.
        vector[self.basis.rows] += (self.basis.values * self.random_intercepts.shift).sum(axis=1)
        return read_only(vector)

    @property
    def coefficients(self) -> Floats:
        """The maximum-likelihood coefficient vector. Under separation, this raises a FitError."""
        self.require()
        return self.limit

    @property
    def eta(self) -> Floats:
        return self.design.eta(self.limit)

    @cached_property
    def dispersion(self) -> float:
        """Pearson's estimate of the dispersion, or 1 if the family fixes the dispersion."""
        outcome = self.design.outcome
        if not outcome.family.has_dispersion:  # then eta need not be computed
            return 1.0
        return outcome.family.dispersion(outcome, self.eta, self.df + self.design.n_constants)

    @cached_property
    def test_dispersion(self) -> float:
        """The divisor of a fall in deviance: the dispersion, times any overdispersion factor."""
        if not self.design.outcome.needs_overdispersion:
            return self.dispersion
        return self.dispersion * overdispersion(self.design, self.eta, self.df)

    def with_priors(self) -> tuple[Floats, tuple[int, ...]]:
        """Return the coefficients with a weak prior on each diverging term, and those terms.

        If more terms diverge once the first have priors, they get priors too.
        """
        self.require(allow_partial=True)
        if self.separation is None:
            return self.limit, ()
        problem = self.problem
        blocks = self._blocks
        solver = problem.new_solver()
        terms: set[int] = set()
        added = set(self.separation.terms)
        while added:
            terms |= added
            for t in sorted(added):
                blocks = blocks.plus(prior_precision(problem.coordinates, t))
            status = maximize(solver, blocks, problem.null, final=True).status
            if status == DONE:
                return problem.vector(solver.theta), tuple(sorted(terms))
            if status != SEPARATED:
                break
            added = set(find_separation(problem, solver).terms) - terms
        raise _not_found(status)

    def _hessian(self, eta: Floats, loss: Loss) -> tuple[Indices, Floats]:
        """Return the solver's columns, and the Hessian of `loss` on them at a linear predictor."""
        solver = self.solver if loss.quadratic else self.problem.solver_at(eta, loss)
        return solver.hessian()

    def _information(self, eta: Floats) -> tuple[Indices, Floats]:
        """Return the solver's unaliased columns, and their Fisher information at eta.

        The information is per unit of weight, at a dispersion of 1.
        """
        columns, hessian = self._hessian(eta, self.design.outcome.fisher_loss(eta))
        order = np.argsort(columns)
        order = order[self._kept[columns[order]]]
        return columns[order], hessian[order][:, order]

    @cached_property
    def basis(self) -> Coefficients:
        """Coefficient vectors that span the model, and are orthonormal in its Fisher information.

        With these vectors as the columns of B, the model-based covariance is B B' dispersion / W.
        """
        columns, information = self._information(self.design.eta(self._solved))
        if self.separation:  # some information has vanished, perhaps to below rounding error
            information += _JITTER * self.design.outcome.curvature * np.eye(len(columns))
        factor = np.linalg.cholesky(information)
        inverse = solve_triangular(factor, np.eye(len(columns)), lower=True)
        return self.problem.coordinates.coefficients(Coefficients(columns, inverse.T))

    @cached_property
    def runaway(self) -> Runaway | None:
        """The description of a partial separation, or None if the outcome is not separated.

        This raises a FitError if the separation is complete, or leaves nothing to estimate.
        """
        self.require(allow_partial=True)
        if self.separation is None:
            return None
        try:
            runaway = find_runaway(
                self.problem, self._scaling, self.separation, self.limit, self._information
            )
        except ValueError as error:  # some rows have diverged until their information overflows
            raise self._separated() from error
        if runaway.directions.shape[1] >= self.df + max(self.design.n_constants - 1, 0):
            raise self._separated()
        return runaway

    @cached_property
    def open_directions(self) -> Floats:
        """The directions, as columns, that aliasing or separation leaves undetermined."""
        return undetermined(self.design, bool(self.aliased()), self.runaway)

    @cached_property
    def sandwich(self) -> Sandwich:
        return Sandwich.of(self.design, self.eta, self.basis)

    @property
    def is_exact(self) -> bool:
        """Whether a family with a dispersion fits the response perfectly."""
        outcome = self.design.outcome
        return outcome.family.has_dispersion and self.loss <= _NO_LOSS * outcome.unit**2

    @property
    def weighted_residuals(self) -> Floats:
        """The residuals of the rows in use, multiplied by the square roots of their weights.

        With error strata, the units' predicted effects are removed first.
        """
        outcome = self.design.outcome
        root = np.sqrt(outcome.weights[outcome.rows])
        if outcome.error_strata:
            return root * self.random_intercepts.residuals
        return root * outcome.family.residuals(outcome, self.eta)[outcome.rows]

    @cached_property
    def components(self) -> VarianceComponents | None:
        """A linear model's several variances, or None if it has only the one dispersion."""
        if self.design.outcome.error_strata:
            return self.random_intercepts.components(self.design, self.basis)
        if self.design.outcome.equal_variances or self.is_exact:
            return None
        return unequal_variances(self.design, self.basis, self.weighted_residuals)

    @property
    def variances(self) -> dict[str, float] | None:
        """The variances of any error strata and of the residual, or None outside a linear model."""
        outcome = self.design.outcome
        if outcome.error_strata:
            return self.random_intercepts.variances
        return {"Residual": self.dispersion} if outcome.family.least_squares else None

    @cached_property
    def covariance(self) -> Covariance:
        """The covariance of the coefficients, from the sandwich if the outcome is `robust`.

        Under separation, the covariance is valid only for the terms that do not diverge.
        """
        outcome = self.design.outcome
        df = residual_df(self.design, self.df)
        if outcome.robust:
            return Covariance.robust(outcome, self.sandwich, df)
        if self.components:
            return Covariance.of_components(self.components, df)
        root = self.basis.values * np.sqrt(self.dispersion / outcome.total)
        df = df if outcome.family.has_dispersion else np.inf
        return Covariance(Coefficients(self.basis.rows, root), df)

    def level_information(self, term: int, eta: Floats) -> tuple[Floats, Floats]:
        """Return the information at eta on the effects of a collapsed factor's fused sets.

        The first result is the Hessian of the mean loss with all other columns profiled out (a
        Schur complement). The second is the Hessian's diagonal before the profiling. In a
        multinomial model, each fused set has K - 1 consecutive rows.
        """
        columns, hessian = self._hessian(eta, self.problem.loss)
        levels = self.problem.coordinates.levels[term]
        order = np.argsort(columns)
        own = order[np.isin(columns[order] // self._blocks.depth, levels[levels != ABSENT])]
        rest = np.setdiff1d(order, own)
        block = hessian[np.ix_(own, own)]
        explained = _explained(hessian[np.ix_(rest, rest)], hessian[np.ix_(rest, own)])
        return block - explained, block.diagonal()

    def aliased(self, every: bool = False) -> tuple[int, ...]:
        """Return the positions of the aliased coefficients.

        After `0 +`, a factor spans the constant, but the fit still has an internal intercept. The
        factor's last column is aliased only with that intercept, and is listed only if `every`.
        """
        layout = self.design.layout
        coordinates = self.problem.coordinates.shallow
        matrix = coordinates.matrix
        lost = np.flatnonzero(~self._kept & (self.problem.free.leader != HELD))
        lost = np.unique(lost // self._blocks.depth)
        places = [*self._constant, *matrix.variable[matrix.pointer[lost[lost >= matrix.coded]]]]
        for term, columns in coordinates.levels.items():
            places += list(layout.places(term)[np.isin(columns, lost)])
        if not every and layout.constant is not None and not layout.is_collapsed(layout.constant):
            places = [j for j in places if j != layout.terms[layout.constant].stop - 1]
        return tuple(sorted(map(int, places)))
