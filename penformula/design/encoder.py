"""The coding of each variable in the training data, kept so that new rows are coded alike."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Floats
from ..data.factors import Factor, recode, respell
from ..data.table import Table
from ..errors import FormulaError
from ..formula.expressions import Numbers
from ..formula.inputs import numbers_as_before, unseen_levels
from ..formula.syntax import Cells, Variable
from ..formula.unseen import AVERAGE, declared_order, nearest_level
from ..formula.variables import Reader, cross
from .coding import Coding, Part, Product


@dataclass(frozen=True, eq=False)
class Encoder:
    """The levels, contrasts and means that turn the values of variables into a term's columns."""

    reader: Reader  # evaluates variables, and keeps what expressions estimated, such as knots
    levels: dict[Variable, tuple[Any, ...]]  # the training levels of each factor, and of the strata
    parts: dict[int, list[Part]]  # each term's parts; a plain numeric column has no entry
    codings: dict[tuple[Variable, bool], Coding]  # keyed by variable and whether it is reduced
    means: dict[Variable, Floats]  # the column means of each numeric variable in `parts`
    centred: dict[int, list[Variable]]  # for an interaction, the variables that are centred in it
    # Each ordered factor's levels in order, including any that the training rows lacked.
    orders: dict[Variable, tuple[Any, ...]]

    def term_codings(self, term: int) -> list[list[Coding]]:
        """Return the codings of the variables in each of a term's parts."""
        return [[self.codings[key] for key in part] for part in self.parts[term]]

    def products(self, term: int, values: dict[Variable, Numbers | Factor]) -> list[Product]:
        """Return a term's parts at these values, after centring its `centred` variables."""
        in_term = {variable: values[variable] for part in self.parts[term] for variable, _ in part}
        for variable in self.centred.get(term, ()):
            own = values[variable]
            assert isinstance(own, Numbers)
            in_term[variable] = Numbers(own.values - self.means[variable][:, None], own.fields)
        return [
            Product(codings, [in_term[variable] for variable, _ in part])
            for part, codings in zip(self.parts[term], self.term_codings(term))
        ]

    def read(self, variable: Variable, table: Table, strict: bool = True) -> Numbers | Factor:
        """Return a variable on new rows, as numbers or as a factor just as in training.

        A level that training never saw raises an error if `strict`. Otherwise the level gets the
        code AVERAGE, or in an ordered factor the code of the nearest known level.
        """
        if variable not in self.levels:
            value = numbers_as_before(self.reader.read(variable, table), str(variable))
            coding = self.codings.get((variable, False))
            if coding and len(coding.names) != len(value.values):
                raise FormulaError(f"{variable} gives other columns than it gave in the fit.")
            return value
        known = self.levels[variable]
        if isinstance(variable, Cells) and len(variable.parts) > 1:
            parts = (self.reader.factor(part, table) for part in variable.parts)
            factor = cross([respell(part, own) for part, own in zip(parts, zip(*known))])
        else:
            factor = respell(self.reader.factor(variable, table), known)
        recoded = recode(factor, known)
        unseen = np.unique(factor.codes[recoded.codes == AVERAGE])
        if strict and len(unseen):
            raise unseen_levels(str(variable), [factor.levels[k] for k in unseen], known)
        if variable in self.orders:
            for k in unseen:
                orders = [self.orders[variable], declared_order(variable, table)]
                recoded.codes[factor.codes == k] = nearest_level(factor.levels[k], known, orders)
        return recoded
