"""The procedure that `Model.fit` runs when it is given no arguments."""

from ..design.build import Training
from ..design.design import Design
from ..errors import FitError
from ..penalties.options import PenaltyOptions
from .likelihood.term_tests import TermTests
from .penalized.procedure import Penalized
from .selection.by_tests import SelectionByTests

# Tests at 0.05 would keep five of this many terms by chance, and each test needs a refit.
_MOST_TESTED = 100


def _can_be_tested(design: Design) -> bool:
    """Return whether the full model exists, and has few enough terms to select by tests."""
    layout = design.layout
    if layout.n_selectable > _MOST_TESTED or layout.n_dense > design.outcome.nobs / 2:
        return False
    try:
        TermTests(design)
    except FitError:
        return False
    return True


def _needs_tests(design: Design) -> bool:
    """Return whether the model has error strata, or has collapsed factors that can be tested."""
    return bool(design.outcome.error_strata or (design.layout.collapsed and _can_be_tested(design)))


def default_procedure(training: Training, options: PenaltyOptions) -> Penalized | SelectionByTests:
    """Return selection by tests if the model looks for clusters of levels, and otherwise CV.

    Cross-validation aims at prediction, tells apart levels that hardly differ, and cannot allow for
    error strata. It remains the default if the user chose a penalty other than the lasso, since
    tests would ignore that choice.
    """
    design = training.design
    has_usual_penalty = options.is_lasso and options.network is None
    if training.anova or (has_usual_penalty and _needs_tests(design)):
        return SelectionByTests(options)
    return Penalized(options, None, "cv")
