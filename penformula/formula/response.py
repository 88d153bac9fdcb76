"""The left-hand side of a formula, checked against the family."""

import re
from dataclasses import dataclass

import numpy as np

from ..design import Factor
from ..errors import DataError, FormulaError, listing
from ..outcome import Outcome, RiskSets
from ..solver.arrays import Array
from .syntax import Source, Variable, split_outside_brackets
from .table import Table, observed, quoted
from .variables import Reader

_WORDS = {"yes": 1, "true": 1, "1": 1, "1.0": 1, "no": 0, "false": 0, "0": 0, "0.0": 0}


def read_left_side(source: Source, text: str, family: str) -> list[Variable]:
    """The response's variables: y; successes and failures; or Surv's arguments."""
    written = source.unmask(text).strip()
    surv = re.fullmatch(r"\s*Surv\((.*)\)\s*", text, re.DOTALL)
    if surv and family != "cox":
        raise FormulaError(f"{written} is a survival response: use penformula.cox.")
    if family == "cox":
        parts = split_outside_brackets(surv[1], ",") if surv else []
        if len(parts) not in (2, 3):
            raise FormulaError(
                f"A Cox response is Surv(time, event) or Surv(start, stop, event), not {written!r}."
            )
        return [source.variable(part) for part in parts]
    parts = [part.strip() for part in split_outside_brackets(text, "+")]
    if not all(parts) or len(parts) > (2 if family == "binomial" else 1):
        raise FormulaError(
            f"The response {written!r} must be one column, I(...) for arithmetic, or with "
            'family="binomial" successes + failures.'
        )
    return [
        source.column(part)
        if re.fullmatch(r"[\w.]+", part)
        else source.variable(re.sub(r"^{(.*)}$", r"\1", part))
        for part in parts
    ]


@dataclass
class Response:
    """Reads the outcome from the rows in use. `event` then says what counts as one."""

    variables: list[Variable]
    table: Table
    reader: Reader
    event: str | None = None

    def _refuse(self, faults: Array, what: str) -> None:
        if faults.any():
            raise DataError(f"{what}: see {self.table.at(faults)}.")

    def _binary(self, variable: Variable, cure: str) -> Array:
        name = str(variable)
        plain = isinstance(variable, str)
        factor = self.table.factor(name) if plain else self.reader.factor(variable, self.table)
        factor = observed(factor)
        meanings = [_WORDS.get(str(level).casefold()) for level in factor.levels]
        if None in meanings:
            test = f"{quoted(name) if plain else name} == {factor.levels[-1]!r}"
            raise DataError(
                f"{name!r} holds {listing(factor.levels)}, not 0/1, yes/no or true/false. "
                f"Say which value is the event, as in {cure.replace('?', test)}"
            )
        events = [level for level, meaning in zip(factor.levels, meanings) if meaning]
        shown = (
            f"{events[0]:g}"
            if events and isinstance(events[0], float)
            else "".join(map(str, events[:1]))
        )
        self.event = f"{name} = {shown}" if plain else re.sub(r"^I\((.*)\)$", r"\1", name)
        return np.array(meanings, float)[factor.codes]

    def survival(self, weights: Array, offset: Array, strata: Factor | None, ties: str) -> Outcome:
        *times, status = self.variables
        names = [quoted(v) if isinstance(v, str) else str(v) for v in times]
        values = [self.reader.vector(v, self.table, "The time") for v in times]
        event = self._binary(status, f"Surv({', '.join(names)}, ?).")
        for name, value in zip(names, values):
            self._refuse(value < 0, f"The time {name} is negative")
        start, stop = values[0] if len(values) == 2 else None, values[-1]
        if start is not None:
            self._refuse(start >= stop, f"The start {names[0]} is not before the stop {names[1]}")
        if not event.any():
            raise DataError(f"There are no events: {str(status)!r} is 0 or false in every row.")
        stratum = strata.codes.astype(np.int64) if strata else np.zeros(len(stop), np.int64)
        risk = RiskSets.of(start, stop, event, stratum, ties == "efron")
        return Outcome("cox", event, weights, offset, risk=risk)

    def glm(self, family: str, weights: Array, offset: Array, weighted: bool) -> Outcome:
        name, trials = " + ".join(map(str, self.variables)), None
        if len(self.variables) == 2:
            wins, losses = (self.reader.vector(v, self.table, "The count") for v in self.variables)
            trials = wins + losses
            self._refuse((wins < 0) | (losses < 0), f"A count in {name} is negative")
            y, weights, self.event = wins / trials, weights * trials, str(self.variables[0])
        elif family == "binomial":
            y = self._proportion() if weighted else None
            y = (
                self._binary(self.variables[0], "I(?) ~ ..., or write successes + failures ~ ...")
                if y is None
                else y
            )
        else:
            y = self.reader.vector(
                self.variables[0], self.table, f"For family={family!r}, the response"
            )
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

    def _proportion(self) -> Array | None:
        """A share of successes, whose weights are the trials, as R allows."""
        variable = self.variables[0]
        if isinstance(variable, str) and isinstance(self.table.column(variable), Factor):
            return None
        y = self.reader.vector(variable, self.table, "The response")
        self.event = str(variable)
        return y if ((y >= 0) & (y <= 1)).all() and ((y > 0) & (y < 1)).any() else None
