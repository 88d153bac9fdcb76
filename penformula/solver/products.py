"""Products with the working columns, in whichever form the design is stored."""

from ..arrays import Floats
from .compiling import inlined, inner
from .matrix import Matrix, add_levels, column_products, combine_columns, level_sums
from .mixed import mixed_predictor, mixed_products
from .sparse import combine_sparse, sparse_products
from .working import WorkingSet


@inner
def linear_predictor(
    matrix: Matrix, working: WorkingSet, offset: Floats, b: Floats, out: Floats
) -> None:
    """Set `out` to offset + X b, where b holds the working columns' coefficients by position."""
    coded = matrix.coded
    width = working.size.width
    is_mixed = len(matrix.mixing) > 0
    if is_mixed:
        mixed_predictor(matrix, working, b, out)
    elif matrix.density < 1.0:
        combine_sparse(matrix, working.column[coded:width], b[coded:], working.scratch, out)
    else:
        combine_columns(working.z[: width - coded], b[coded:width], out)
    for i in range(len(out)):
        out[i] += offset[i]
    if coded and not is_mixed:
        add_levels(matrix.codes, b, out)


@inlined
def working_products(matrix: Matrix, working: WorkingSet, v: Floats, out: Floats) -> None:
    """Set `out` to X'v for the working columns, by position."""
    coded = matrix.coded
    width = working.size.width
    if len(matrix.mixing):
        mixed_products(matrix, working, v, out)
        return
    level_sums(matrix.codes, v, out[:coded])
    if matrix.density < 1.0:
        sparse_products(matrix, working.column[coded:width], v, working.scratch, out[coded:])
    else:
        column_products(working.z[: width - coded], v, out[coded:width])
