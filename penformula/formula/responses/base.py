"""A response of one numeric column, and the steps that every form of response shares."""

import re
from dataclasses import dataclass, replace
from typing import ClassVar, Literal, NamedTuple, Self

import numpy as np

from ...arrays import Floats, Mask, all_whole
from ...data.factors import Factor
from ...data.table import Table
from ...errors import DataError, FormulaError, PenformulaError
from ...families import Family
from ...families.outcome import Outcome
from ..syntax import Source, Variable, columns_of, split_outside_brackets
from ..variables import Reader
from .status import Status, read_status

BINARY_TEMPLATE = "I(?)"  # the `event_template` of a response that is not a survival time


def refuse_rows(faults: Mask, what: str, table: Table) -> None:
    """Raise a DataError that says what is wrong, and names the first rows that `faults` marks."""
    if faults.any():
        raise DataError(f"{what}: see {table.at(faults)}.")


def factor_with_holes(variable: Variable, table: Table) -> Factor | None:
    """Return a response as a factor, with the code -1 in the rows that lack one of its columns.

    None means that it cannot be read. That error is raised later, when the outcome is read.
    """
    known = np.flatnonzero(table.complete(columns_of(variable)))
    try:
        factor = Reader().factor(variable, table.take(known))
    except PenformulaError:
        return None
    codes = np.full(len(table), -1)
    codes[known] = factor.codes
    return replace(factor, codes=codes)


def _frequencies(outcome: Outcome) -> Floats | None:
    """Return each row's frequency weight, or None if the weights are not frequencies or all 1.

    Whole-number weights on events or counts are frequencies. In a family with a dispersion a weight
    is a precision, and so is the exposure of a rate.
    """
    trials = 1.0 if outcome.trials is None else outcome.trials
    frequencies = outcome.weights / trials
    if outcome.family.has_dispersion or (frequencies == 1).all():
        return None
    is_whole = all_whole(frequencies) and all_whole(outcome.y * trials)
    return np.round(frequencies) if is_whole else None


class ReadOutcome(NamedTuple):
    """The outcome of some rows, with the meaning of their response."""

    outcome: Outcome
    event: str | None  # what counts as an event, in words
    status: Status | None  # as in `LeftSide`, with the competing codes of these rows


@dataclass(frozen=True)
class LeftSide:
    """The left side of a formula. This class reads one numeric column; subclasses read others."""

    variables: list[Variable]  # [y], [successes, failures], or the arguments of Surv()
    written: str  # the left side as the user wrote it
    family: Family
    weighted: bool  # the user gave weights
    status: Status | None = None  # a survival response's column of codes, if it has one

    sizes: ClassVar[tuple[int, ...]] = (1,)  # the numbers of variables that this form may have
    role: ClassVar[Literal["number", "term"]] = "number"  # in checks, unless it is the `event`
    no_variation: ClassVar[str] = "is constant"  # how an error describes a constant response

    @classmethod
    def parse(cls, source: Source, text: str, family: Family, weighted: bool) -> Self:
        """Return the left side in this masked text, or refuse text of another form."""
        written = source.unmask(text).strip()
        if re.fullmatch(r"\s*Surv\(.*\)\s*", text, re.DOTALL):
            raise FormulaError(f"{written} is a survival response: use penformula.cox.")
        if cbind := re.fullmatch(r"\s*cbind\((.*)\)\s*", text, re.DOTALL):
            parts = [part.strip() for part in split_outside_brackets(cbind[1], ",")]
        else:
            parts = [part.strip() for part in split_outside_brackets(text, "+")]
        if not all(parts) or len(parts) not in cls.sizes:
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
        return cls(variables, written, family, weighted)

    @property
    def name(self) -> str:
        """The response's name in messages: its variables, joined by +."""
        return " + ".join(map(str, self.variables))

    @property
    def columns(self) -> set[str]:
        return {name for variable in self.variables for name in columns_of(variable)}

    @property
    def outcomes(self) -> list[Variable]:
        """The variables that record the outcome: all but the start of Surv(start, stop, event)."""
        return self.variables[-2:]

    @property
    def barred_terms(self) -> list[Variable]:
        """The variables of the response that may not be predictors too."""
        return self.variables

    @property
    def event_template(self) -> str:
        """The response with ? in the place of its event, for an error that asks for the event."""
        return BINARY_TEMPLATE

    def event(self, table: Table) -> Variable | None:
        """Return the variable that has to be 0 or 1, if the response has one."""
        return None

    def has_trials(self, table: Table, reader: Reader) -> Mask:
        """Mark the rows that hold an observation: all but those with 0 successes and 0 failures."""
        return np.ones(len(table), bool)

    def classes(self, table: Table) -> dict[str, Mask]:
        """Return a mask of the rows in each outcome class, keyed by the class's name in errors.

        The check for missing values uses the masks to see whether a whole class would be dropped.
        """
        return {}

    def _read(
        self, blank: Outcome, table: Table, reader: Reader, strata: Factor | None
    ) -> tuple[Outcome, str | None]:
        """Return `blank` with its response filled in, and what counts as an event, in words."""
        role = f"For family={self.family.name!r}, the response"
        return replace(blank, y=reader.vector(self.variables[0], table, role)), None

    def read_outcome(
        self, table: Table, reader: Reader, weights: Floats, offset: Floats, strata: Factor | None
    ) -> ReadOutcome:
        """Return the checked outcome of the table's rows."""
        blank = Outcome(family=self.family, y=np.empty(0), weights=weights, offset=offset)
        outcome, event = self._read(blank, table, reader, strata)
        outcome = replace(outcome, frequencies=_frequencies(outcome))
        impossible, what = self.family.check(outcome)
        refuse_rows(impossible, what.format(repr(self.name)), table)
        if not self.family.varies(outcome):
            value = outcome.y[0]
            raise DataError(
                f"The response {self.name!r} {self.no_variation}: it is {value:g} in "
                f"{table.at(outcome.y == value)}."
            )
        if self.status is None:
            return ReadOutcome(outcome, event, None)
        status, causes = read_status(self.status, self.variables[-1], table, outcome.y)
        if self.family.is_subdistribution:
            status.require_clear()
        return ReadOutcome(replace(outcome, competing=causes), event, status)
