"""A network among the variables, and its Laplacian term (Huang, Ma, Li and Zhang 2011)."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..design.layout import Layout
from ..errors import OptionError, nearest
from .coordinates import Coordinates

_FORMS = (
    "network must be a list or frame of edges (a, b) or (a, b, weight), or a square frame of "
    "weights with the variables as its index and columns."
)


def _edges(network: Any) -> list[tuple[Any, ...]]:
    if not isinstance(network, pd.DataFrame):
        return [() if isinstance(edge, str) else tuple(edge) for edge in network]
    if set(network.index) != set(network.columns):
        return list(network.itertuples(index=False, name=None))
    names = network.index
    weights = network[names].to_numpy(float)
    return [(names[j], names[m], weights[j, m]) for j, m in zip(*weights.nonzero())]


def _column(label: str, known: dict[str, int]) -> int:
    name = label if label in known else label.strip()
    if name not in known:
        raise OptionError(
            f"The network names {name!r}, which is not an ungrouped, penalized term of one "
            f"column. {nearest(name, known)}"
        )
    return known[name]


def adjacency(network: Any, layout: Layout) -> sparse.csr_array:
    """The symmetric weights among the dense columns. An edge may be listed either way, or both."""
    singles = layout.singles
    known = {layout.blocks[b].name: int(j) for b, j in zip(singles.blocks, singles.columns)}
    try:
        edges = [(str(a), str(b), float(*(rest or [1]))) for a, b, *rest in _edges(network)]
    except (TypeError, ValueError):
        raise OptionError(_FORMS) from None
    weights: dict[tuple[int, int], float] = {}
    for a, b, weight in edges:
        j, m = sorted([_column(a, known), _column(b, known)])
        if not np.isfinite(weight) or not np.isclose(weights.setdefault((j, m), weight), weight):
            raise OptionError(f"The edge between {a!r} and {b!r} needs one finite weight.")
    weights = {(j, m): weight for (j, m), weight in weights.items() if j != m and weight}
    if not weights:
        raise OptionError("The network has no edges.")
    places = tuple(zip(*weights))
    upper = sparse.csr_array((list(weights.values()), places), (layout.n_dense, layout.n_dense))
    return upper + upper.T


def laplacian(coordinates: Coordinates, weights: sparse.csr_array) -> sparse.csr_array:
    """Q with theta' Q theta = sum over edges |a| (z_j - sign(a) z_k)^2, for z as penalized."""
    to_z = (coordinates.transform != 0) @ sparse.diags_array(coordinates.scale)
    present = sparse.diags_array((to_z.sum(axis=1) > 0).astype(float))
    weights = present @ weights @ present  # a constant column has no coefficient to be near
    degrees = sparse.diags_array(abs(weights).sum(axis=1))
    return sparse.csr_array(to_z.T @ (degrees - weights) @ to_z)
