"""What the training rows taught about each variable, so that new rows are coded the same way."""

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
    reader: Reader
    levels: dict[Variable, tuple[Any, ...]]  # of every factor, and of the strata
    parts: dict[int, list[Part]]  # by term; plain numeric columns have none
    codings: dict[tuple[Variable, bool], Coding]
    means: dict[Variable, Floats]  # of the numeric variables in `parts`
    centred: dict[int, list[Variable]]  # by interaction: the variables taken less their means
    orders: dict[Variable, tuple[Any, ...]]  # of the ordered factors; they may have more levels

    def term_codings(self, term: int) -> list[list[Coding]]:
        return [[self.codings[key] for key in part] for part in self.parts[term]]

    def products(self, term: int, values: dict[Variable, Numbers | Factor]) -> list[Product]:
        """Return the term's parts at these values, which are centred where the term has them so."""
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
        """A variable on new rows, which must be of the kind that training saw.

        So must its levels be, if `strict`. Otherwise a new one gets the code AVERAGE, or in an
        ordered factor, that of the nearest level.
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
