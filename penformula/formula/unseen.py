"""Choosing the training level that stands in for an unseen level of an ordered factor."""

from typing import Any

import numpy as np

from ..data.factors import level_number
from ..data.table import Table
from .syntax import Variable, label_of

AVERAGE = -1  # the code of an unseen level that is given the mean effect of all levels


def declared_order(variable: Variable, table: Table) -> tuple[Any, ...]:
    """Return all levels of the variable's column if their order is meaningful, or else ().

    The order is meaningful if a Categorical sets it, or if the levels are numeric bands.
    """
    name = label_of(variable)
    if name not in table.places or not table.factor(name).arranged:
        return ()
    return table.factor(name).levels


def nearest_level(level: Any, known: tuple[Any, ...], orders: list[tuple[Any, ...]]) -> int:
    """Return the index in `known` of the level nearest to `level`, or AVERAGE if none can be.

    Distance is measured by the levels' numbers or, failing that, by position in the first of
    `orders` that has all the levels. A tie goes to the earlier level.
    """
    places = [level_number(own) for own in (level, *known)]
    if None in places or len(set(places[1:])) < len(known):
        order = next((order for order in orders if {level, *known} <= set(order)), None)
        if order is None:
            return AVERAGE
        places = [order.index(own) for own in (level, *known)]
    own, *others = np.array(places, float)
    return int(np.argmin(np.abs(np.array(others) - own)))
