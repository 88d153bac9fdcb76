"""A kernel that weighs the concordant pairs of survival data in O(n log n)."""

from ..arrays import Floats, Indices, Mask
from .compiling import inner, kernel


@inner
def _add(tree: Floats, rank: int, weight: float) -> None:
    """Add weight at a rank of a Fenwick tree, whose node j sums the j & -j ranks below j."""
    node = rank + 1
    while node < len(tree):
        tree[node] += weight
        node += node & -node


@inner
def _weight_below(tree: Floats, rank: int) -> float:
    """Return the weight that a Fenwick tree holds at the ranks below `rank`."""
    total = 0.0
    while rank > 0:
        total += tree[rank]
        rank -= rank & -rank
    return total


@kernel
def weigh_pairs(
    ranks: Indices, weights: Floats, is_event: Mask, tree: Floats
) -> tuple[float, float]:
    """Return the weights of the concordant pairs, with ties as a half, and of all pairs.

    The arrays describe steps backwards in time. A step has a rank and a weight. It either pairs an
    event with the rows at risk, or adds its weight, which may be negative, to those at risk. `tree`
    must be zero, with an element for each rank and one more.
    """
    concordant = comparable = at_risk = 0.0
    for k in range(len(ranks)):
        if is_event[k]:
            below = _weight_below(tree, ranks[k]) + _weight_below(tree, ranks[k] + 1)
            concordant += weights[k] * below / 2
            comparable += weights[k] * at_risk
        else:
            _add(tree, ranks[k], weights[k])
            at_risk += weights[k]
    return concordant, comparable
