"""The known level that stands in for one that a fit never saw."""

from typing import Any

import numpy as np

from ..data.factors import level_number
from ..data.table import Table
from .syntax import Variable, label_of

AVERAGE = -1  # in place of a level's code: the mean of all levels


def declared_order(variable: Variable, table: Table) -> tuple[Any, ...]:
    """All the categories of its column, if that is a Categorical in an order of the user's."""
    name = label_of(variable)
    if name not in table.places or not table.factor(name).arranged:
        return ()
    return table.factor(name).levels


def nearest_level(level: Any, known: tuple[Any, ...], orders: list[tuple[Any, ...]]) -> int:
    """Its place among `known`: by their numbers, or else in the first order that has them all.

    Of two that are as near, the earlier is taken. If nothing places the level, it is AVERAGE.
    """
    places = [level_number(own) for own in (level, *known)]
    if None in places or len(set(places[1:])) < len(known):
        order = next((order for order in orders if {level, *known} <= set(order)), None)
        if order is None:
            return AVERAGE
        places = [order.index(own) for own in (level, *known)]
    own, *others = np.array(places, float)
    return int(np.argmin(np.abs(np.array(others) - own)))
