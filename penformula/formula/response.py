"""The left-hand side of a formula, checked against the family."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import DataError, FormulaError, PenformulaError, listing
from ..families.outcome import Outcome, RiskSets, tie_close_times
from .design import Factor
from .factors import event_meaning, is_binary, level_counts, observed
from .syntax import Source, Variable, columns_of, split_outside_brackets
from .table import Table, quoted
from .text import is_placeholder
from .variables import Reader

_MOST_CHOICES = 6  # of an event's values, that an error spells out
_SURV_ORDER = {"time": 0, "time2": 1, "event": 2}


def event_question(name: str, written: str, levels: Sequence[Any], template: str) -> str:
    """Ask which value is the event. Every value is offered, since none can be guessed."""
    values = [repr(level) for level in levels] if len(levels) <= _MOST_CHOICES else ["..."]
    choices = " or ".join(template.replace("?", f"{written} == {value}") for value in values)
    return (
        f"{name!r} holds {listing(levels)}, not 0/1, yes/no or true/false. "
        f"Say which value is the event: {choices}."
    )


def _written(variable: Variable) -> str:
    return quoted(variable) if isinstance(variable, str) else str(variable)


@dataclass(frozen=True)
class LeftSide:
    variables: list[Variable]  # y; successes and failures; or Surv's arguments
    family: str
    weighted: bool

    @property
    def columns(self) -> set[str]:
        return {name for variable in self.variables for name in columns_of(variable)}

    @property
    def event_template(self) -> str:
        """The response, with ? in the place of its event."""
        if self.family == "cox":
            return f"Surv({', '.join(map(_written, self.variables[:-1]))}, ?)"
        return "I(?)"

    def event(self, table: Table) -> Variable | None:
        """The variable that has to be 0 or 1, if there is one."""
        last = self.variables[-1]
        if self.family == "cox":
            return last
        if self.family != "binomial" or len(self.variables) == 2:
            return None
        if isinstance(last, str) and not isinstance(values := table.column(last), Factor):
            return None if ((values > 0) & (values < 1)).any() else last
        return last

    def has_trials(self, table: Table) -> Array:
        """False for a row of no successes and no failures, which weighs nothing."""
        if self.family != "binomial" or len(self.variables) == 1:
            return np.ones(len(table), bool)
        wins, losses = (Reader().vector(v, table, "The count") for v in self.variables)
        return (wins != 0) | (losses != 0)

    def classes(self, table: Table) -> dict[str, Array]:
        """The rows of each class of a binary outcome, under the words that an error would use."""
        event = self.event(table)
        if event is None:
            return {}
        known = table.complete(columns_of(event))
        try:
            factor = Reader().factor(event, table.select(known))
        except PenformulaError:  # it is reported when the response is read
            return {}
        codes = np.full(len(table), -1)
        codes[known] = factor.codes
        commonest = np.argsort(-level_counts(factor), kind="stable")
        real = [k for k in commonest if not is_placeholder(factor.levels[k])]
        if not is_binary([factor.levels[k] for k in real]):
            return {f"row in which {event} is {factor.levels[k]!r}": codes == k for k in real[:2]}
        events, others = (
            np.isin(codes, [k for k in real if event_meaning(factor.levels[k]) == meaning])
            for meaning in (1, 0)
        )
        if not others.any():  # a column that marks the events, and is blank otherwise
            others = ~known
        if self.family == "cox":
            return {"event": events, "censored row": others}
        return {"row of the class 1 (yes)": events, "row of the class 0 (no)": others}


def _surv_arguments(inside: str) -> list[str]:
    """In Surv's own order, if some are given by name."""
    positional, named = [], {}
    for part in split_outside_brackets(inside, ","):
        if keyword := re.fullmatch(r"\s*(time|time2|event)\s*=(?!=)(.*)", part, re.DOTALL):
            named[_SURV_ORDER[keyword[1]]] = keyword[2]
        else:
            positional.append(part)
    for place in sorted(named):
        positional.insert(place, named[place])
    return positional


def read_left_side(source: Source, text: str, family: str, weighted: bool) -> LeftSide:
    written = source.unmask(text).strip()
    surv = re.fullmatch(r"\s*Surv\((.*)\)\s*", text, re.DOTALL)
    if surv and family != "cox":
        raise FormulaError(f"{written} is a survival response: use penformula.cox.")
    if family == "cox":
        parts = _surv_arguments(surv[1]) if surv else []
        if len(parts) not in (2, 3):
            raise FormulaError(
                f"A Cox response is Surv(time, event) or Surv(start, stop, event), not {written!r}."
            )
        return LeftSide([source.variable(part) for part in parts], family, weighted)
    bound = re.fullmatch(r"\s*cbind\((.*)\)\s*", text, re.DOTALL)
    parts = split_outside_brackets(bound[1], ",") if bound else split_outside_brackets(text, "+")
    parts = [part.strip() for part in parts]
    if not all(parts) or len(parts) > (2 if family == "binomial" else 1):
        raise FormulaError(
            f"The response {written!r} must be one column, I(...) for arithmetic, or with "
            'family="binomial" successes + failures.'
        )
    variables = [
        source.column_or_expression(part)
        if re.fullmatch(r"[\w.]+", part)
        else source.variable(re.sub(r"^{(.*)}$", r"\1", part))
        for part in parts
    ]
    return LeftSide(variables, family, weighted)


@dataclass
class Response:
    """Reads the outcome from the rows in use. `event` then says what counts as one."""

    left: LeftSide
    table: Table
    reader: Reader
    event: str | None = None

    def _refuse(self, faults: Array, what: str) -> None:
        if faults.any():
            raise DataError(f"{what}: see {self.table.at(faults)}.")

    def _binary(self, variable: Variable) -> Array:
        name = str(variable)
        plain = isinstance(variable, str)
        factor = self.table.factor(name) if plain else self.reader.factor(variable, self.table)
        factor = observed(factor)
        if not is_binary(factor.levels):
            template = self.left.event_template
            raise DataError(event_question(name, _written(variable), factor.levels, template))
        meanings = [event_meaning(level) for level in factor.levels]
        if plain:
            shown = next((level for level in factor.levels if event_meaning(level)), "")
            self.event = f"{name} = {shown:g}" if isinstance(shown, float) else f"{name} = {shown}"
        else:
            self.event = re.sub(r"^I\((.*)\)$", r"\1", name)
        return np.array(meanings, float)[factor.codes]

    def survival(self, weights: Array, offset: Array, strata: Factor | None, ties: str) -> Outcome:
        *times, status = self.left.variables
        names = [_written(variable) for variable in times]
        values = np.array([self.reader.vector(v, self.table, "The time") for v in times])
        event = self._binary(status)
        for name, value in zip(names, values):
            self._refuse(value < 0, f"The time {name} is negative")
        values = tie_close_times(values)
        start = values[0] if len(values) == 2 else None
        stop = values[-1]
        if start is not None:
            self._refuse(start >= stop, f"The start {names[0]} is not before the stop {names[1]}")
        if not event.any():
            raise DataError(f"There are no events: {str(status)!r} is 0 or false in every row.")
        stratum = strata.codes.astype(np.int64) if strata else np.zeros(len(stop), np.int64)
        risk = RiskSets.of(start, stop, event, stratum, ties == "efron")
        return Outcome("cox", event, weights, offset, risk=risk)

    def glm(self, weights: Array, offset: Array) -> Outcome:
        family = self.left.family
        variables = self.left.variables
        name = " + ".join(map(str, variables))
        trials = None
        if len(variables) == 2:
            wins, losses = (self.reader.vector(v, self.table, "The count") for v in variables)
            self._refuse((wins < 0) | (losses < 0), f"A count in {name} is negative")
            trials = wins + losses
            y = wins / trials
            weights = weights * trials
            self.event = str(variables[0])
        elif family != "binomial":
            y = self.reader.vector(variables[0], self.table, f"For family={family!r}, the response")
        elif (share := self._share()) is None:
            y = self._binary(variables[0])
        else:
            y = share
            if np.array_equal(weights, np.round(weights)):
                trials = weights
        if family == "poisson":
            self._refuse(y < 0, f"The count {name!r} is negative")
        if family == "gamma":
            self._refuse(y <= 0, f"The gamma response {name!r} is not positive")
        level = y - offset if family == "gaussian" else y
        varies = np.ptp(level) > 0 or (
            family in ("poisson", "gamma") and y[0] > 0 and np.ptp(offset) > 0
        )
        if not varies:
            what = "has only one class" if family == "binomial" else "is constant"
            raise DataError(
                f"The response {name!r} {what}: it is {y[0]:g} in {self.table.at(y == y[0])}."
            )
        return Outcome(family, y, weights, offset, trials)

    def _share(self) -> Array | None:
        """A share of successes, whose weights are the trials, as R allows."""
        (variable,) = self.left.variables
        value = self.reader.read(variable, self.table)
        if isinstance(value, Factor):
            return None
        y = self.reader.vector(variable, self.table, "The response")
        if not ((y > 0) & (y < 1)).any():
            return None
        self._refuse((y < 0) | (y > 1), f"The share {str(variable)!r} is not between 0 and 1")
        if not self.left.weighted:
            raise DataError(
                f"{str(variable)!r} is a share, not 0/1. Pass its numbers of trials as weights=, "
                "or write successes + failures ~ ..."
            )
        self.event = str(variable)
        return y
