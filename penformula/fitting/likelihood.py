"""Maximum likelihood for one structure, on the same solver, and the fit statistics of any fit."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular

from ..arrays import Array
from ..errors import FitError, listing
from ..formula.design import Coefficients, Design
from ..limits import MAX_ACTIVE
from ..penalties.coordinates import UNPENALIZED, Scaling
from ..solver.driver import DONE, SEPARATED
from ..solver.losses.data import GAUSSIAN
from ..solver.solver import Solver
from .estimate import Estimate, Structure
from .path import ENDINGS
from .problem import FINAL_TOLERANCE, Problem
from .separation import find_runaway, prior_precision, with_priors


class Likelihood:
    """The unpenalized fit of a structure. Aliased columns are held at zero, the later ones first.

    Under separation there is no fit. Then `loss` is the bound that the mean loss approaches,
    `limit` is a point near it, and `runaway` names the cause.
    """

    def __init__(
        self, design: Design, structure: Structure, scaling: Scaling | None = None
    ) -> None:
        self.design, outcome, columns = design, design.outcome, structure.columns
        scaling = scaling or Scaling(design)
        coordinates = scaling.assemble(
            structure.clusters, [], np.full(len(columns), UNPENALIZED), columns
        )
        self.problem = problem = Problem(coordinates)
        rank = problem.parameters
        if rank <= min(3 * outcome.nobs, MAX_ACTIVE):
            self.kept = problem.independent(problem.free.leader)
            rank = int(self.kept.sum())
        # Counts and proportions have a saturated fit; a variance or a partial likelihood has none.
        counted = outcome.family == "poisson" or outcome.trials is not None
        if rank + bool(outcome.risk) >= outcome.nobs + counted:
            raise self._too_many()
        if rank > MAX_ACTIVE:
            raise FitError(
                f"An unpenalized fit is limited to {MAX_ACTIVE:,} columns, not {rank:,}."
            )
        self.df = rank - (coordinates.intercept is not None)
        self._link = np.where(self.kept, problem.free.leader, -1)
        status = problem.unpenalized(self._link, problem.null, True).status
        if status not in (DONE, SEPARATED):
            raise FitError(f"The unpenalized fit was not found: {ENDINGS[status]}.")
        self.runaway = find_runaway(problem) if status == SEPARATED else None
        self.loss = float(problem.solver.loss)
        self._theta = problem.solver.theta
        self.constant = columns[scaling.sd[columns] == 0]

    def _too_many(self) -> FitError:
        return FitError(
            "The unpenalized fit does not exist: it has "
            f"{self.problem.parameters:,} parameters for "
            f"{self.design.outcome.nobs:,} rows (p >= n). Use fewer terms, or a penalized fit."
        )

    @property
    def separated(self) -> bool:
        return self.runaway is not None

    def require(self, allow_partial: bool = False) -> None:
        """Refuse a fit that does not exist, unless allowed and only a few terms separate."""
        if self.runaway is None or (allow_partial and self.runaway.partial):
            return
        if self.problem.parameters >= self.design.outcome.nobs and not self.runaway.partial:
            raise self._too_many()
        names = self.design.layout.term_names(self.runaway.terms)
        raise FitError(
            f"The unpenalized fit does not exist: {ENDINGS[SEPARATED]} (separation, by "
            f"{listing(names)}). Penalize those terms, or merge rare levels."
        )

    def _in_data_units(self, theta: Array) -> Array:
        coefficients = self.problem.coordinates.coefficients(
            *Coefficients.of(theta), self.problem.shift
        )
        return coefficients.dense(self.design.layout.size)[:, 0]

    @cached_property
    def limit(self) -> Array:
        """The coefficients; under separation, those at which the solver gave up."""
        return self._in_data_units(self._theta)

    @property
    def coefficients(self) -> Array:
        self.require()
        return self.limit

    def _with_priors(self) -> tuple[Array, tuple[int, ...]]:
        """The fit with a weak prior on each term that would run away, and those terms."""
        self.require(allow_partial=True)
        if self.runaway is None:
            return self.limit, ()
        problem = self.problem
        blocks = replace(problem.free, leader=self._link)
        terms: set[int] = set()
        added = set(self.runaway.terms)
        while added:
            terms |= added
            precisions = (prior_precision(problem.coordinates, t) for t in sorted(added))
            blocks = with_priors(blocks, precisions)
            problem.solver.load(blocks, problem.null)
            fit = problem.solver.solve(np.ones(1), np.array([FINAL_TOLERANCE]), strict=True)
            if fit.status == DONE:
                return self._in_data_units(fit.theta(0, len(self._theta))), tuple(sorted(terms))
            added = set(find_runaway(problem).terms) - terms if fit.status == SEPARATED else set()
        raise FitError(f"The unpenalized fit was not found: {ENDINGS[fit.status]}.")

    def _information(self) -> tuple[Array, Array]:
        """The kept columns and their Fisher information, per unit of weight and of dispersion."""
        problem = self.problem
        if self.design.outcome.family == "gamma":  # expected information: that of least squares
            loss = problem.loss._replace(kernel=GAUSSIAN, quadratic=True)
            problem.solver = Solver(problem.coordinates.matrix, loss, problem.free, 1.0)
            problem.independent(problem.free.leader)
        columns, hessian = problem.solver.hessian()
        order = np.argsort(columns)
        order = order[self.kept[columns[order]]]
        return columns[order], hessian[order][:, order]

    @cached_property
    def root(self) -> Coefficients:
        """R such that R @ R.T is the covariance of the coefficients."""
        outcome, eta = self.design.outcome, self.design.eta(self.coefficients)
        columns, hessian = self._information()
        variance = outcome.dispersion(eta, int(self.kept.sum())) / outcome.loss.total
        inverse = solve_triangular(np.linalg.cholesky(hessian), np.eye(len(columns)), lower=True)
        return self.problem.coordinates.coefficients(columns, inverse.T * np.sqrt(variance))

    def aliased(self, every: bool = False) -> tuple[int, ...]:
        """The coefficients that the rows cannot tell from the others.

        After `0 +`, one is aliased only with the intercept that stands in; `every` counts it too.
        """
        layout, coordinates = self.design.layout, self.problem.coordinates
        lost, matrix = (
            np.flatnonzero(~self.kept & (self.problem.free.leader >= 0)),
            coordinates.matrix,
        )
        places = [*self.constant, *matrix.variable[matrix.pointer[lost[lost >= matrix.coded]]]]
        for term, place in coordinates.levels.items():
            places += list(layout.terms[term].start + np.flatnonzero(np.isin(place, lost)))
        if not every and layout.constant is not None and layout.constant not in coordinates.levels:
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


def full_structure(design: Design) -> Structure:
    layout = design.layout
    return Structure.of_blocks(layout, layout.collapsed)._replace(columns=np.arange(layout.dense))


def has_constant(design: Design) -> bool:
    return design.layout.centred and not design.outcome.risk


def information_criteria(
    design: Design, llf: Array | float, df: Array | float
) -> tuple[Array, Array]:
    """AIC and BIC as statsmodels counts them; for Cox, BIC counts events."""
    k = np.add(df, has_constant(design))
    return 2 * k - 2 * llf, k * np.log(max(design.outcome.information, 1)) - 2 * llf


def loglike(design: Design, eta: Array, df: float) -> float:
    return design.outcome.loglike(eta, design.outcome.dispersion(eta, df + has_constant(design)))


@dataclass(frozen=True)
class Statistics:
    llf: float
    llnull: float
    aic: float
    bic: float
    rsquared: float
    rsquared_nagelkerke: float | None

    @classmethod
    def of(cls, design: Design, eta: Array, df: float) -> Statistics:
        outcome, layout = design.outcome, design.layout
        null = outcome.offset + (outcome.null_intercept if has_constant(design) else 0.0)
        if outcome.family == "binomial" and layout.centred and outcome.offset.any():
            empty = Structure.of_blocks(layout, [])._replace(columns=np.empty(0, np.int64))
            null = design.eta(Likelihood(design, empty).coefficients)
        dispersion = outcome.dispersion(eta, df + has_constant(design))
        llf, llnull = outcome.loglike(eta, dispersion), outcome.loglike(null, dispersion)
        aic, bic = information_criteria(design, llf, df)
        # For gaussian this is the ordinary R squared.
        rsquared = -np.expm1(-2 * (llf - llnull) / outcome.nobs) if df else 0.0
        discrete = outcome.family in ("binomial", "poisson", "cox")
        nagelkerke = (
            float(rsquared / -np.expm1(2 * min(llnull, -1e-300) / outcome.nobs))
            if discrete
            else None
        )
        return cls(llf, llnull, float(aic), float(bic), float(rsquared), nagelkerke)
