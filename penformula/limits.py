"""The sizes past which a model is refused. docs/limits.md explains each limit."""

from .errors import LimitError

MAX_TERMS = 500_000  # the most terms from an expansion, and columns of a design that is built
MAX_LEVELS = 2_000  # the most levels of a factor
MAX_COLLAPSED_LEVELS = 1_000  # the most levels of a collapsed factor
MAX_JOINTLY_FUSED = 100  # replaces MAX_COLLAPSED_LEVELS in a multinomial model
MAX_CLASSES = 100  # the most classes of an ordinal or multinomial response
MAX_CELLS = 500_000_000  # the most elements of a design that is built, or of survival curves: 4 GB
MAX_ACTIVE = 10_000  # the most columns active at once, or in one term; their Hessian takes 0.8 GB
MAX_BASIS = 1_000  # the most columns of a spline
MAX_DEGREE = 50  # the highest degree of a polynomial, or of a spline's pieces
MAX_IMPUTED_LEVELS = 100  # the most levels of a factor whose missing values are drawn for tests
MAX_IMPUTATIONS = 1_000  # the most completed tables


def check_cells(rows: int, columns: int) -> None:
    """Raise a LimitError if a matrix of this shape is too large to build."""
    if rows * columns > MAX_CELLS:
        raise LimitError(
            f"The design would have {rows:,} rows and {columns:,} columns; the limit is "
            f"{MAX_CELLS:,} cells. Use fewer terms, or collapse() factors with many levels."
        )
