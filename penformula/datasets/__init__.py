"""Three small public data sets, and seeded generators for the manual's studies."""

from .classic import birthwt, chickwts, pbc
from .simulated import make_genes, make_grouped, make_levels

__all__ = ["birthwt", "chickwts", "make_genes", "make_grouped", "make_levels", "pbc"]
