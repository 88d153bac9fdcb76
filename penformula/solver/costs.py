"""Rough costs of the solver's operations, in multiply-adds, for choosing between methods.

The costs decide how the solver reaches a solution, not the conditions that a solution must meet.
"""

# The work between returns to Python, which can then notice Ctrl-C: about a third of a second.
BUDGET = 1e9

# These costs are per row of the data.
LOSS_EVALUATION = 80.0  # an exp, a log, a division, and the passes that store and compare them
DIAGONAL_CURVATURE = 5.0  # multiplying a column by a diagonal Hessian, limited by memory speed
# Multiplying a column by any other Hessian. The figure is that of Cox's sums over risk sets.
NONDIAGONAL_CURVATURE = 25.0
HESSIAN_ROW = 8.0  # a typical product of a column and the Hessian, whatever the loss

# Level-3 BLAS does several multiply-adds in the time that a plain loop takes for one.
MATRIX_PRODUCT_SPEEDUP = 4.0
WHOLE_HESSIAN_SPEEDUP = 6.0  # larger, since only about two thirds of the square is computed
CHOLESKY_SPEEDUP = 30.0  # divides size^3; the factorization needs size^3 / 6 multiply-adds

SPARSE_CELL = 20.0  # a multiply-add whose operands are looked up by index
BLOCK_STEP = 60.0  # thresholding one block: a division and some branches
FUSION_PAIR = 40.0  # the minimum cuts of a collapsed factor, per pair of levels
NEWTON_SWEEPS = 8.0  # the set-up and line search of a Newton step cost this many sweeps
# For least squares, this many rows of the Hessian cost as much as one lam's columnwise sweeps.
GAUSSIAN_ROWS_PER_LAM = 30
