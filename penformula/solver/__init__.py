"""Proximal Newton on a working set, as numba kernels on arrays. `solver.Solver` is its face.

A *column* is a coordinate of the coefficient vector theta. The columns that stand for the levels of
collapsed factors come first. A *block* is a run of columns that the penalty treats together. A
*position* is a column's place in the working set.
"""
