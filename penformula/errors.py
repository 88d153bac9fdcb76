"""The errors that penformula raises, with helpers that check options and word messages."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from numbers import Real
from typing import Any

import numpy as np


class PenformulaError(ValueError):
    """The base class of penformula's errors, and itself a `ValueError`.

    Catch this class to handle a `FormulaError`, `DataError`, `OptionError`, `LimitError`,
    `FitError` or `FileError` alike.
    """


class FormulaError(PenformulaError):
    """The formula cannot be parsed, has a term that is refused, or does not match the data."""


class DataError(PenformulaError):
    """The data have values that are invalid or ambiguous, such as 999 as a code for "missing"."""


class OptionError(PenformulaError):
    """An argument is invalid, conflicts with another, or does not apply to this kind of fit."""


class LimitError(PenformulaError):
    """The request exceeds a limit on size, such as the number of levels that a factor may have."""


class FitError(PenformulaError):
    """The requested fit does not exist, as under complete separation, or could not be computed."""


class FileError(PenformulaError):
    """The file is not a saved model, is damaged or edited, or has the format of a later release."""


class UnavailableError(OptionError, AttributeError):
    """This kind of fit lacks the requested attribute, as a penalized fit lacks `bse`.

    The error is both an `OptionError` and an `AttributeError`, so `hasattr` returns False.
    """


@contextmanager
def numerical_failures() -> Iterator[None]:
    """Turn numpy's LinAlgError, from a failed factorization, into a FitError with advice."""
    try:
        yield
    except np.linalg.LinAlgError as error:
        raise FitError(
            "The fit is lost in rounding error: some columns are nearly collinear, or the weights "
            "or fitted values span too many orders of magnitude. Use fewer terms, or a larger lam."
        ) from error


def listing(items: Iterable[Any], most: int = 5) -> str:
    """Return the first `most` items, quoted for a message, and a count of the rest."""
    items = [item.item() if hasattr(item, "item") else item for item in items]
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(repr, items[:most])) + rest


def nearest(name: str, names: Iterable[str]) -> str:
    """Return a sentence that suggests the `names` closest to a misspelt `name`, or lists some."""
    folded = {other.casefold(): other for other in names}
    close = difflib.get_close_matches(name.casefold(), folded, cutoff=0.5)
    if close:
        return f"Did you mean {listing(folded[other] for other in close)}?"
    return f"The choices are {listing(folded.values(), 8)}." if folded else "There are none."


def check_choice(option: str, value: Any, choices: Iterable[str]) -> None:
    """Raise an OptionError, which names `option`, unless `value` is one of the `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise OptionError(f"{option} must be one of {listing(choices, 9)}, not {value!r}.")


def check_count(option: str, value: Any, least: int) -> None:
    """Raise an OptionError unless `value` is an integer of at least `least`."""
    if isinstance(value, bool) or not hasattr(value, "__index__") or value < least:
        raise OptionError(f"{option} must be a whole number of at least {least}, not {value!r}.")


def check_alpha(alpha: Any) -> None:
    """Raise an OptionError unless `alpha` is a significance level, strictly between 0 and 1."""
    if not isinstance(alpha, Real) or not 0 < float(alpha) < 1:
        raise OptionError(f"alpha must be between 0 and 1, not {alpha!r}.")


def check_numbers(
    option: str, value: Any, *, at_least: float = -np.inf, above: float = -np.inf
) -> tuple[float, ...]:
    """Return a number or a list of numbers as a tuple, in the given order and without repeats.

    Raises an OptionError unless every number is finite and within the lower bounds.
    """
    try:
        values = np.atleast_1d(np.asarray(value, float))
    except (TypeError, ValueError):
        values = np.empty(0)
    valid = np.isfinite(values) & (values >= at_least) & (values > above)
    if isinstance(value, str | bool) or values.ndim != 1 or not len(values) or not valid.all():
        bound = f"above {above:g}" if above > at_least else f"of at least {at_least:g}"
        raise OptionError(f"{option} must be a number {bound}, or a list of such; got {value!r}.")
    return tuple(dict.fromkeys(values.tolist()))
