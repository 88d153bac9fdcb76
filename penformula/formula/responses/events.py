"""Responses that say whether an event happened: 0/1, successes and failures, or a share."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from ...arrays import Floats, Mask
from ...data.factors import Factor, event_meaning, is_binary, level_counts, observed
from ...data.table import Table
from ...data.text import is_placeholder
from ...errors import DataError, listing
from ...families.outcome import Outcome
from ..syntax import Variable, as_written, columns_of
from ..variables import Reader
from .base import BINARY_TEMPLATE, LeftSide, factor_with_holes, refuse_rows

_MOST_CHOICES = 6  # an error spells out at most this many candidates for the event


def event_question(written: str, levels: Sequence[Any], template: str) -> str:
    """Return the text of an error that asks which level is the event, and offers each choice.

    `written` is the variable as written in a formula, and `template` is `LeftSide.event_template`.
    """
    values = [repr(level) for level in levels] if len(levels) <= _MOST_CHOICES else ["..."]
    choices = " or ".join(template.replace("?", f"{written} == {value}") for value in values)
    question = (
        f"holds {listing(levels)}, not 0/1, yes/no or true/false. "
        f"Say which value is the event: {choices}."
    )
    if len(levels) > 2 and template == BINARY_TEMPLATE:
        question += ' To model all the classes, use family="multinomial", or "ordinal" if ordered.'
    return question


class EventResponse(LeftSide):
    """A response whose last variable can say, as 0/1, yes/no or true/false, who had an event."""

    # The words that an error uses for a row with an event, and for a row without an event.
    class_names: ClassVar[tuple[str, str]]

    def event(self, table: Table) -> Variable | None:
        return self.variables[-1]

    def classes(self, table: Table) -> dict[str, Mask]:
        """Return masks of the events and the non-events, keyed by their names in errors.

        If the variable is not binary, its two commonest levels stand in for the classes.
        """
        event = self.event(table)
        if event is None:
            return {}
        factor = factor_with_holes(event, table)
        if factor is None:
            return {}
        codes = factor.codes
        commonest = np.argsort(-level_counts(factor), kind="stable")
        real = [k for k in commonest if not is_placeholder(factor.levels[k])]
        if not is_binary([factor.levels[k] for k in real]):
            return {f"row in which {event} is {factor.levels[k]!r}": codes == k for k in real[:2]}
        events = np.isin(codes, [k for k in real if event_meaning(factor.levels[k]) == 1])
        others = np.isin(codes, real) & ~events
        if not others.any():  # the column marks the events, and is blank in the other rows
            others = ~table.complete(columns_of(event))
        return dict(zip(self.class_names, (events, others)))

    def _read_events(self, table: Table, reader: Reader) -> tuple[Floats, str]:
        """Return the last variable as 0 and 1, and what counts as an event, in words."""
        variable = self.variables[-1]
        name = str(variable)
        is_column = isinstance(variable, str)
        factor = observed(table.factor(name) if is_column else reader.factor(variable, table))
        if not is_binary(factor.levels):
            question = event_question(as_written(variable), factor.levels, self.event_template)
            raise DataError(f"{name!r} {question}")
        if is_column:
            shown = next((level for level in factor.levels if event_meaning(level)), "")
            event = f"{name} = {shown:g}" if isinstance(shown, float) else f"{name} = {shown}"
        else:
            event = re.sub(r"^I\((.*)\)$", r"\1", name)
        meanings = np.array([event_meaning(level) for level in factor.levels], float)
        return meanings[factor.codes], event


def _has_shares(y: Floats) -> bool:
    """Return whether any value is a proportion strictly between 0 and 1."""
    return bool(((y > 0) & (y < 1)).any())


class BinaryResponse(EventResponse):
    """A binomial response: 0/1, successes + failures, or a share with its trials as weights."""

    sizes = (1, 2)
    no_variation = "has only one class"
    class_names = ("row of the class 1 (yes)", "row of the class 0 (no)")

    def event(self, table: Table) -> Variable | None:
        """Return the 0/1 variable, or None if the response is counts or a column of shares."""
        variable, *failures = self.variables
        if failures:
            return None
        if isinstance(variable, str) and not isinstance(values := table.column(variable), Factor):
            return None if _has_shares(values) else variable
        return variable

    def _counts(self, table: Table, reader: Reader) -> Floats:
        """Return a matrix whose two rows are the successes and the failures."""
        return np.array([reader.vector(v, table, "The count") for v in self.variables])

    def has_trials(self, table: Table, reader: Reader) -> Mask:
        if len(self.variables) == 1:
            return super().has_trials(table, reader)
        return np.asarray(self._counts(table, reader).any(axis=0))

    def _read(
        self, blank: Outcome, table: Table, reader: Reader, strata: Factor | None
    ) -> tuple[Outcome, str]:
        variable = self.variables[0]
        if len(self.variables) == 2:
            successes, failures = self._counts(table, reader)
            negative = (successes < 0) | (failures < 0)
            refuse_rows(negative, f"A count in {self.name} is negative", table)
            trials = successes + failures
            outcome = replace(
                blank, y=successes / trials, weights=blank.weights * trials, trials=trials
            )
            return outcome, str(variable)
        is_numeric = not isinstance(reader.read(variable, table), Factor)
        if is_numeric and _has_shares(y := reader.vector(variable, table, "The response")):
            if not self.weighted:
                raise DataError(
                    f"{self.name!r} is a share, not 0/1. Pass its numbers of trials as weights=, "
                    "or write successes + failures ~ ..."
                )
            are_trials = np.array_equal(blank.weights, np.round(blank.weights))
            return replace(blank, y=y, trials=blank.weights if are_trials else None), self.name
        y, event = self._read_events(table, reader)
        return replace(blank, y=y), event
