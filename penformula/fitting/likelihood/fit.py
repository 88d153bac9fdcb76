"""Maximum likelihood for one structure."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpstrf

from ...arrays import Floats, Indices, read_only
from ...design.design import Coefficients, Design
from ...errors import FitError, listing
from ...limits import MAX_ACTIVE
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
from .covariance import Covariance
from .estimability import Runaway, null_space
from .overdispersion import overdispersion
from .runaway import find_runaway
from .sandwich import Sandwich

_MOST_ALIASING = 3  # columns per row: beyond that, too few could be aliased for a fit to exist
_JITTER = 1e-13  # on the information of a separated fit, beside the null model's


def _not_found(status: int) -> FitError:
    return FitError(f"The unpenalized fit was not found: {ENDINGS[status]}.")


def _explained(hessian: Floats, cross: Floats) -> Floats:
    """C' H^- C, for an H that may be singular."""
    root = np.sqrt(np.maximum(hessian.diagonal(), 1e-300))
    factor, order, rank, _ = dpstrf(hessian / root / root[:, None], tol=ALIASED, lower=True)
    kept = order[:rank] - 1  # LAPACK counts from 1
    half = solve_triangular(factor[:rank, :rank], cross[kept] / root[kept, None], lower=True)
    return half.T @ half


class UnpenalizedFit(Optimizer):
    """The unpenalized fit of a structure. Aliased columns are held at zero, the later ones first.

    Under separation there is no fit. Then `loss` is the bound that the mean loss approaches,
    `limit` is a point near it, and `separation` names the cause. A family's shape is estimated too,
    unless `adapt` is False, and `design` has that estimate.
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
        if rank <= min(_MOST_ALIASING * outcome.nobs, MAX_ACTIVE):
            self._kept = problem.independent(self.solver, problem.free.leader)
            rank = int(self._kept.sum())
        if rank > outcome.family.most_parameters(outcome):
            raise self._too_many()
        if rank > MAX_ACTIVE:
            raise FitError(
                f"An unpenalized fit is limited to {MAX_ACTIVE:,} columns, not {rank:,}."
            )
        self.df = rank - design.has_constant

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

    def without(self, terms: Iterable[int]) -> UnpenalizedFit:
        """The fit of the other terms, with the same shape."""
        structure = self.structure.without(self.design.layout, terms)
        return UnpenalizedFit(self.design, structure, self._scaling, adapt=False)

    def with_shape_of(self, other: UnpenalizedFit) -> UnpenalizedFit:
        """This structure's fit, with a deviance that can be set against the other's."""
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
        """The terms that run away, if the rest of the model is ordinary."""
        return self.separation.terms if self.separation and self.separation.partial else ()

    def require(self, allow_partial: bool = False) -> None:
        """Refuse a fit that does not exist, unless allowed and only a few terms separate."""
        if self.separation is None or (allow_partial and self.separation.partial):
            return
        if self.problem.parameters >= self.design.outcome.nobs and not self.separation.partial:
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
    def limit(self) -> Floats:
        """The coefficients; under separation, those at which the solver gave up."""
        return read_only(self.problem.vector(self._theta))

    @property
    def coefficients(self) -> Floats:
        self.require()
        return self.limit

    @property
    def eta(self) -> Floats:
        return self.design.eta(self.limit)

    @cached_property
    def dispersion(self) -> float:
        """The family's own."""
        outcome = self.design.outcome
        return outcome.family.dispersion(outcome, self.eta, self.df + self.design.has_constant)

    @cached_property
    def test_dispersion(self) -> float:
        """What a fall in deviance is divided by. Counts may be overdispersed too."""
        if not self.design.outcome.needs_overdispersion:
            return self.dispersion
        return self.dispersion * overdispersion(self.design, self.eta, self.df)

    def with_priors(self) -> tuple[Floats, tuple[int, ...]]:
        """The fit with a weak prior on each term that would run away, and those terms."""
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
        """The kept columns and their Fisher information, per unit of weight and of dispersion."""
        columns, hessian = self._hessian(eta, self.design.outcome.fisher_loss(eta))
        order = np.argsort(columns)
        order = order[self._kept[columns[order]]]
        return columns[order], hessian[order][:, order]

    @cached_property
    def basis(self) -> Coefficients:
        """Coefficient vectors that span the model, and are orthonormal in that information."""
        columns, information = self._information(self.eta)
        if self.separation:  # some of it has vanished, perhaps to below rounding error
            information += _JITTER * self.design.outcome.curvature * np.eye(len(columns))
        factor = np.linalg.cholesky(information)
        inverse = solve_triangular(factor, np.eye(len(columns)), lower=True)
        return self.problem.coordinates.coefficients(Coefficients(columns, inverse.T))

    @cached_property
    def runaway(self) -> Runaway | None:
        """Describe a partial separation. It is an error if that leaves nothing to estimate."""
        self.require(allow_partial=True)
        if self.separation is None:
            return None
        try:
            runaway = find_runaway(
                self.problem, self._scaling, self.separation, self.limit, self._information
            )
        except ValueError as error:  # some rows have run so far that their information overflows
            raise self._separated() from error
        if runaway.directions.shape[1] >= self.df:
            raise self._separated()
        return runaway

    @cached_property
    def open_directions(self) -> Floats:
        """As columns, the directions of the coefficients that the rows do not determine."""
        parts: list[Floats] = [np.empty((self.design.layout.size, 0))]
        if self.aliased():
            parts.append(null_space(self.design))
        if self.runaway:
            parts.append(self.runaway.directions)
        return np.hstack(parts)

    @cached_property
    def sandwich(self) -> Sandwich:
        return Sandwich.of(self.design, self.eta, self.basis)

    @cached_property
    def covariance(self) -> Covariance:
        """Under separation, it holds for the terms that do not run away."""
        outcome = self.design.outcome
        df = residual_df(self.design, self.df)
        if outcome.robust:
            return Covariance.robust(outcome, self.sandwich, df)
        root = self.basis.values * np.sqrt(self.dispersion / outcome.total)
        df = df if outcome.family.has_dispersion else np.inf
        return Covariance(Coefficients(self.basis.rows, root), df)

    def level_information(self, term: int, eta: Floats) -> tuple[Floats, Floats]:
        """The Hessian at eta on a factor's clusters, with the other columns profiled out.

        Second comes its diagonal before that.
        """
        columns, hessian = self._hessian(eta, self.problem.loss)
        levels = self.problem.coordinates.levels[term]
        order = np.argsort(columns)
        own = order[np.isin(columns[order], levels[levels != ABSENT])]
        rest = np.setdiff1d(order, own)
        block = hessian[np.ix_(own, own)]
        explained = _explained(hessian[np.ix_(rest, rest)], hessian[np.ix_(rest, own)])
        return block - explained, block.diagonal()

    def aliased(self, every: bool = False) -> tuple[int, ...]:
        """The coefficients that the rows cannot tell from the others.

        After `0 +`, one is aliased only with the intercept that stands in; `every` counts it too.
        """
        layout = self.design.layout
        coordinates = self.problem.coordinates
        matrix = coordinates.matrix
        lost = np.flatnonzero(~self._kept & (self.problem.free.leader != HELD))
        places = [*self._constant, *matrix.variable[matrix.pointer[lost[lost >= matrix.coded]]]]
        for term, columns in coordinates.levels.items():
            places += list(layout.places(term)[np.isin(columns, lost)])
        if not every and layout.constant is not None and not layout.is_collapsed(layout.constant):
            places = [j for j in places if j != layout.terms[layout.constant].stop - 1]
        return tuple(sorted(map(int, places)))
