"""The network (Laplacian) penalty of Huang, Ma, Li and Zhang (2011), and the user's edges.

With a_jm the weight of the edge between variables j and m, and `smoothing` = kappa, the penalty is

    (kappa / 2) sum_{j<m} |a_jm| (z_j - sign(a_jm) z_m)^2.

Here z_j is the coefficient of variable j, times the variable's standard deviation if standardized.
"""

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
    """Return the edges of `network=` as tuples (a, b) or (a, b, weight), not yet checked."""
    if not isinstance(network, pd.DataFrame):
        return [() if isinstance(edge, str) else tuple(edge) for edge in network]
    if set(network.index) != set(network.columns):
        return list(network.itertuples(index=False, name=None))
    names = network.index
    weights = network[names].to_numpy(float)
    return [(names[j], names[m], weights[j, m]) for j, m in zip(*weights.nonzero())]


def _column(label: str, known: dict[str, int]) -> int:
    """Return the dense column of the term that an edge names, or raise an OptionError."""
    name = label if label in known else label.strip()
    if name not in known:
        raise OptionError(
            f"The network names {name!r}, which is not an ungrouped, penalized term of one "
            f"column. {nearest(name, known)}"
        )
    return known[name]


def adjacency(network: Any, layout: Layout) -> sparse.csr_array:
    """Return the symmetric matrix of edge weights a_jm among the dense columns.

    `network` is the user's option, in which an edge may be listed in either direction or in both.
    An edge from a variable to itself is ignored.
    """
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
    """Return the matrix Q for which theta'Q theta / 2 is the network penalty.

    `weights` holds kappa a_jm. In terms of z, the matrix is the signed graph Laplacian D - A, where
    A is `weights` and the diagonal matrix D holds the row sums of |A|.
    """
    shallow = coordinates.shallow
    to_z = (shallow.transform != 0) @ sparse.diags_array(shallow.scale)
    present = sparse.diags_array((to_z.sum(axis=1) > 0).astype(float))
    weights = present @ weights @ present  # a constant column has no coefficient, so no edges
    degrees = sparse.diags_array(abs(weights).sum(axis=1))
    return coordinates.at_depth(to_z.T @ (degrees - weights) @ to_z)
