"""Read the units of a formula's Error() terms, such as blocks and the plots within them."""

from dataclasses import replace

from ..data.factors import determines
from ..data.table import Table
from ..errors import DataError, FormulaError, listing
from ..families.observations import ErrorStratum
from ..families.outcome import Outcome
from ..formula.syntax import Variable, label_of
from ..formula.variables import Reader


def _distinct(terms: list[tuple[Variable, ...]], table: Table) -> list[ErrorStratum]:
    """Return a stratum for each term that divides the rows in a new way, from the widest units in.

    A term with a unit for each row is the residual, and so gets no stratum.
    """
    strata: list[ErrorStratum] = []
    for term in terms:
        cells = Reader().cells(term, table)
        name = ":".join(map(label_of, term))
        if len(cells.levels) < 2:
            raise DataError(f"Error({name}) has one unit, so its variance cannot be estimated.")
        is_repeat = any(
            determines(own.units, cells.codes) and determines(cells.codes, own.units)
            for own in strata
        )
        if len(cells.levels) < len(table) and not is_repeat:
            strata.append(ErrorStratum(name, cells.codes))
    if not strata:
        raise DataError(
            f"Each unit of Error({name}) has one row, so its variance is the residual variance. "
            "Leave the term out, or name a unit that has several rows."
        )
    return sorted(strata, key=lambda own: own.units.max())


def with_error_strata(outcome: Outcome, terms: list[tuple[Variable, ...]], table: Table) -> Outcome:
    """Return the outcome with the strata of these Error() terms.

    The outermost units become the clusters of rows, which resamples keep together.
    """
    if not terms:
        return outcome
    if not outcome.family.least_squares:
        raise FormulaError(
            f"Random effects, as in Error(id) or (1 | id), are for gaussian models, not "
            f"{outcome.family.name} ones. For rows that are correlated, write cluster(id)."
        )
    if outcome.robust:
        raise FormulaError(
            "Error() models the correlation of the rows, whereas cluster() and robust=True use "
            "sandwich errors. Choose one."
        )
    outermost, *inner = _distinct(terms, table)
    if crossed := [own.name for own in inner if not determines(own.units, outermost.units)]:
        raise FormulaError(
            f"The units of {listing(crossed)} are crossed with those of {outermost.name}, and "
            "crossed random effects are not supported: one unit must contain all the others. If "
            "the labels of plots are used again in each block, write Error(block/plot). If the "
            "units are truly crossed, make one of them a factor of the model, in free()."
        )
    return replace(outcome.in_clusters(outermost.units), error_strata=(outermost, *inner))
