"""What the solver's operations cost, in multiply-adds. Its choices between methods rest on these.

They are rough timings, and change how fast a solution is reached, never which one.
"""

BUDGET = 1e9  # about a third of a second: the work between chances for Python to notice Ctrl-C

# Per row of the data.
LOSS_EVALUATION = 80.0  # an exp, a log and a division, and the passes that store and compare them
DIAGONAL_CURVATURE = 5.0  # multiplying one column by a diagonal Hessian, which memory holds back
NONDIAGONAL_CURVATURE = 25.0  # the same for Cox, with its scattered sums over risk sets
HESSIAN_ROW = 8.0  # a typical such product, where the family does not matter

# Level-3 BLAS does several multiply-adds in the time of one in a loop.
MATRIX_PRODUCT_SPEEDUP = 4.0
WHOLE_HESSIAN_SPEEDUP = 6.0  # that, and only about two thirds of the square is computed
CHOLESKY_SPEEDUP = 30.0  # against the cube of the size, of which it needs a sixth

SPARSE_CELL = 20.0  # a multiply-add whose operands are looked up by index
BLOCK_STEP = 60.0  # a block's threshold: a division and some branches
FUSION_PAIR = 40.0  # the minimum cuts of a collapsed factor, per pair of levels
NEWTON_SWEEPS = 8.0  # setting up a Newton step and its line search, in sweeps
GAUSSIAN_ROWS_PER_LAM = 30  # rows of the Hessian that cost as much as one lam's column sweeps
