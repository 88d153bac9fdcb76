"""The errors that penformula raises, and the helpers that word them."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from numbers import Real
from typing import Any

import numpy as np


class PenformulaError(ValueError):
    """Base of every error raised by penformula."""


class FormulaError(PenformulaError):
    """The formula cannot be read, or does not fit the data's columns."""


class DataError(PenformulaError):
    """A column holds values that are invalid or ambiguous."""


class OptionError(PenformulaError):
    """An argument is invalid, or makes no sense with the others."""


class LimitError(PenformulaError):
    """The model is larger than a stated limit."""


class FitError(PenformulaError):
    """The requested fit does not exist, or could not be found."""


class FileError(PenformulaError):
    """A file is not a saved model, is damaged, or is from a later version."""


class UnavailableError(OptionError, AttributeError):
    """This kind of fit has no such attribute."""


@contextmanager
def numerical_failures() -> Iterator[None]:
    """Report a factorization that fails as a fit that could not be found."""
    try:
        yield
    except np.linalg.LinAlgError as error:
        raise FitError(
            "The fit is lost in rounding error: some columns are nearly collinear, or the weights "
            "or fitted values span too many orders of magnitude. Use fewer terms, or a larger lam."
        ) from error


def listing(items: Iterable[Any], most: int = 5) -> str:
    """Quote the first few items and count the rest."""
    items = [item.item() if hasattr(item, "item") else item for item in items]
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(repr, items[:most])) + rest


def nearest(name: str, names: Iterable[str]) -> str:
    """A sentence that offers the names most like a misspelt one."""
    folded = {other.casefold(): other for other in names}
    close = difflib.get_close_matches(name.casefold(), folded, cutoff=0.5)
    if close:
        return f"Did you mean {listing(folded[other] for other in close)}?"
    return f"The choices are {listing(folded.values(), 8)}." if folded else "There are none."


def check_choice(option: str, value: Any, choices: Iterable[str]) -> None:
    """Refuse a value that is not one of the choices."""
    if not isinstance(value, str) or value not in choices:
        raise OptionError(f"{option} must be one of {listing(choices, 9)}, not {value!r}.")


def check_count(option: str, value: Any, least: int) -> None:
    """Refuse a value that is not a whole number, or is too small."""
    if isinstance(value, bool) or not hasattr(value, "__index__") or value < least:
        raise OptionError(f"{option} must be a whole number of at least {least}, not {value!r}.")


def check_alpha(alpha: Any) -> None:
    """Refuse what cannot be the level of a test."""
    if not isinstance(alpha, Real) or not 0 < float(alpha) < 1:
        raise OptionError(f"alpha must be between 0 and 1, not {alpha!r}.")


def check_numbers(
    option: str, value: Any, *, at_least: float = -np.inf, above: float = -np.inf
) -> tuple[float, ...]:
    """One finite number or several, as a tuple without repeats."""
    try:
        values = np.atleast_1d(np.asarray(value, float))
    except (TypeError, ValueError):
        values = np.empty(0)
    valid = np.isfinite(values) & (values >= at_least) & (values > above)
    if isinstance(value, str | bool) or values.ndim != 1 or not len(values) or not valid.all():
        bound = f"above {above:g}" if above > at_least else f"of at least {at_least:g}"
        raise OptionError(f"{option} must be a number {bound}, or a list of such; got {value!r}.")
    return tuple(dict.fromkeys(values.tolist()))
