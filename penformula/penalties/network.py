"""A network among the variables, and the Laplacian term that it adds to the penalty."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..errors import OptionError, nearest
from ..formula.design import Layout
from ..solver.blocks.data import Blocks
from .coordinates import Coordinates

_FORMS = (
    "network must be a list or frame of edges (a, b) or (a, b, weight), or a square frame of "
    "weights with the variables as its index and columns."
)


def _edges(network: Any) -> list[tuple[Any, ...]]:
    if not isinstance(network, pd.DataFrame):
        return [tuple(edge) if not isinstance(edge, str) else () for edge in network]
    if set(network.index) != set(network.columns):
        return list(network.itertuples(index=False, name=None))
    weights = network[network.index].to_numpy(float)
    return [(network.index[j], network.index[k], weights[j, k]) for j, k in zip(*weights.nonzero())]


def adjacency(network: Any, layout: Layout) -> sparse.csr_array:
    """The symmetric weights among the dense columns. An edge may be listed either way, or both."""
    owners, columns, _, _ = layout.penalized
    known = {layout.blocks[b].name: int(j) for b, j in zip(owners, columns)}
    weights: dict[tuple[int, int], float] = {}

    def _name(label: Any) -> str:
        return str(label) if str(label) in known else str(label).strip()

    try:
        edges = [(_name(a), _name(b), float(*(rest or [1]))) for a, b, *rest in _edges(network)]
    except (TypeError, ValueError):
        raise OptionError(_FORMS) from None
    for a, b, weight in edges:
        for name in {a, b} - known.keys():
            raise OptionError(
                f"The network names {name!r}, which is not an ungrouped, penalized term of one "
                f"column. {nearest(name, known)}"
            )
        pair = min(known[a], known[b]), max(known[a], known[b])
        if not np.isfinite(weight) or not np.isclose(weights.setdefault(pair, weight), weight):
            raise OptionError(f"The edge between {a!r} and {b!r} needs one finite weight.")
    weights = {(j, k): weight for (j, k), weight in weights.items() if j != k and weight}
    if not weights:
        raise OptionError("The network has no edges.")
    upper = sparse.csr_array((list(weights.values()), tuple(zip(*weights))), (layout.dense,) * 2)
    return upper + upper.T


def laplacian(blocks: Blocks, coordinates: Coordinates, weights: sparse.csr_array) -> Blocks:
    """Add (1/2) sum over edges |a| (u_j - sign(a) u_k)^2, with u on the penalty's scale."""
    scale = (coordinates.transform != 0) @ sparse.diags_array(coordinates.stretch)
    present = sparse.diags_array((scale.sum(axis=1) > 0).astype(float))
    weights = present @ weights @ present  # a constant column has no coefficient to be near
    form = sparse.csr_array(
        scale.T @ (sparse.diags_array(abs(weights).sum(axis=1)) - weights) @ scale
    )
    return blocks.plus(form)
