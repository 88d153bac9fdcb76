"""Sizes past which a model is refused. docs/limits.md explains each."""

MAX_TERMS = 500_000
MAX_LEVELS = 2_000
MAX_COLLAPSED_LEVELS = 1_000
MAX_CELLS = 500_000_000  # rows times columns of a design that has to be built: 4 GB
MAX_ACTIVE = 10_000  # columns in play at once; their Hessian takes 0.8 GB
MAX_BASIS = 1_000  # columns of a spline
MAX_DEGREE = 50  # of a polynomial, or of a spline's pieces
