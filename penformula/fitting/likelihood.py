"""Maximum likelihood for one structure."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpstrf

from ..arrays import Floats, Indices, read_only
from ..errors import FitError, listing
from ..formula.design import Coefficients, Design
from ..limits import MAX_ACTIVE
from ..penalties.coordinates import ABSENT, UNPENALIZED, assemble
from ..penalties.prior import prior_precision
from ..penalties.scaling import ALIASED, Scaling
from ..solver.blocks.data import HELD
from ..solver.driver import DONE, SEPARATED
from .estimate import Estimate, Structure
from .path import ENDINGS
from .problem import Problem, maximize
from .separation import find_separation

_MOST_ALIASING = 3  # columns per row: beyond that, too few could be aliased for a fit to exist


def _not_found(status: int) -> FitError:
    return FitError(f"The unpenalized fit was not found: {ENDINGS[status]}.")


def _explained(hessian: Floats, cross: Floats) -> Floats:
    """C' H^- C, for an H that may be singular."""
    root = np.sqrt(np.maximum(hessian.diagonal(), 1e-300))
    factor, order, rank, _ = dpstrf(hessian / root / root[:, None], tol=ALIASED, lower=True)
    kept = order[:rank] - 1  # LAPACK counts from 1
    half = solve_triangular(factor[:rank, :rank], cross[kept] / root[kept, None], lower=True)
    return half.T @ half


class Likelihood:
    """The unpenalized fit of a structure. Aliased columns are held at zero, the later ones first.

    Under separation there is no fit. Then `loss` is the bound that the mean loss approaches,
    `limit` is a point near it, and `separation` names the cause.
    """

    def __init__(
        self, design: Design, structure: Structure, scaling: Scaling | None = None
    ) -> None:
        self.design = design
        outcome = design.outcome
        scaling = scaling or Scaling(design)
        columns = structure.columns
        owners = np.full(len(columns), UNPENALIZED)
        problem = Problem(assemble(scaling, structure.clusters, [], owners, columns))
        self._problem = problem
        self._solver = problem.new_solver()
        self._constant = columns[scaling.sd[columns] == 0]

        rank = problem.parameters
        if rank <= min(_MOST_ALIASING * outcome.nobs, MAX_ACTIVE):
            self._kept = problem.independent(self._solver, problem.free.leader)
            rank = int(self._kept.sum())
        if rank > outcome.family.most_parameters(outcome):
            raise self._too_many()
        if rank > MAX_ACTIVE:
            raise FitError(
                f"An unpenalized fit is limited to {MAX_ACTIVE:,} columns, not {rank:,}."
            )
        self.df = rank - design.has_constant

        self._blocks = problem.restricted(np.where(self._kept, problem.free.leader, HELD))
        status = maximize(self._solver, self._blocks, problem.null, final=True).status
        if status not in (DONE, SEPARATED):
            raise _not_found(status)
        self.separation = find_separation(problem, self._solver) if status == SEPARATED else None
        self.loss = self._solver.loss
        self._theta = self._solver.theta

    def _too_many(self) -> FitError:
        return FitError(
            f"The unpenalized fit does not exist: it has {self._problem.parameters:,} parameters "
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
        if self._problem.parameters >= self.design.outcome.nobs and not self.separation.partial:
            raise self._too_many()
        names = self.design.layout.term_names(self.separation.terms)
        raise FitError(
            f"The unpenalized fit does not exist: {ENDINGS[SEPARATED]} (separation, by "
            f"{listing(names)}). Penalize those terms, or merge rare levels."
        )

    @cached_property
    def limit(self) -> Floats:
        """The coefficients; under separation, those at which the solver gave up."""
        return read_only(self._problem.vector(self._theta))

    @property
    def coefficients(self) -> Floats:
        self.require()
        return self.limit

    @cached_property
    def dispersion(self) -> float:
        outcome = self.design.outcome
        if not outcome.family.has_dispersion:
            return 1.0
        parameters = self.df + self.design.has_constant
        return outcome.family.dispersion(outcome, self.design.eta(self.coefficients), parameters)

    def _with_priors(self) -> tuple[Floats, tuple[int, ...]]:
        """The fit with a weak prior on each term that would run away, and those terms."""
        self.require(allow_partial=True)
        if self.separation is None:
            return self.limit, ()
        problem = self._problem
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

    def _information(self) -> tuple[Indices, Floats]:
        """The kept columns and their Fisher information, per unit of weight and of dispersion."""
        problem = self._problem
        solver = self._solver
        expected = self.design.outcome.family.fisher_loss(problem.loss)
        if expected is not problem.loss:  # whose Hessian is the same everywhere
            solver = problem.new_solver(expected)
            problem.independent(solver, problem.free.leader)
        columns, hessian = solver.hessian()
        order = np.argsort(columns)
        order = order[self._kept[columns[order]]]
        return columns[order], hessian[order][:, order]

    @cached_property
    def root(self) -> Coefficients:
        """R such that R @ R.T is the covariance of the coefficients."""
        self.require()
        columns, information = self._information()
        factor = np.linalg.cholesky(information)
        inverse = solve_triangular(factor, np.eye(len(columns)), lower=True)
        variance = self.dispersion / self.design.outcome.total
        root = Coefficients(columns, inverse.T * np.sqrt(variance))
        return self._problem.coordinates.coefficients(root)

    def level_information(self, term: int, eta: Floats) -> tuple[Floats, Floats]:
        """The Hessian at eta on a factor's clusters, with the other columns profiled out.

        Second comes its diagonal before that.
        """
        problem = self._problem
        solver = self._solver
        if not problem.loss.quadratic:
            solver = problem.solver_at(eta)
        columns, hessian = solver.hessian()
        levels = problem.coordinates.levels[term]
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
        coordinates = self._problem.coordinates
        matrix = coordinates.matrix
        lost = np.flatnonzero(~self._kept & (self._problem.free.leader != HELD))
        places = [*self._constant, *matrix.variable[matrix.pointer[lost[lost >= matrix.coded]]]]
        for term, columns in coordinates.levels.items():
            places += list(layout.places(term)[np.isin(columns, lost)])
        if not every and layout.constant is not None and not layout.is_collapsed(layout.constant):
            places = [j for j in places if j != layout.terms[layout.constant].stop - 1]
        return tuple(sorted(map(int, places)))

    def estimate(self, method: str, classical: bool = False) -> Estimate:
        """With `classical`, maximum likelihood itself and its covariance, or an error."""
        layout = self.design.layout
        root = self.root if classical else None
        coefficients, separating = self._with_priors()
        inside = set(layout.nonzero_terms(coefficients))
        active = tuple(
            b
            for b, block in enumerate(layout.blocks)
            if block.role != "free" and not inside.isdisjoint(block.terms)
        )
        return Estimate(
            method,
            coefficients,
            active,
            self.df,
            aliased=self.aliased(),
            separating=separating,
            root=root,
        )
