"""Six small public data sets, and the seeded generators of the manual's simulation studies."""

from .classic import birthwt, chickwts, housing, infert, oats, pbc
from .simulated import make_genes, make_grouped, make_levels

__all__ = [
    "birthwt",
    "chickwts",
    "housing",
    "infert",
    "make_genes",
    "make_grouped",
    "make_levels",
    "oats",
    "pbc",
]
