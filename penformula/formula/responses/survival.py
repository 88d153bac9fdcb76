"""A survival response: Surv(time, event), or Surv(start, stop, event)."""

import re
from dataclasses import replace
from typing import Self

import numpy as np

from ...data.factors import Factor
from ...data.table import Table
from ...errors import DataError, FormulaError
from ...families import Family
from ...families.outcome import Outcome
from ...families.risk_sets import RiskSets, tie_close_times
from ..syntax import Source, Variable, as_written, split_outside_brackets
from ..variables import Reader
from .base import refuse_rows
from .events import EventResponse
from .status import parse_status


def _surv_arguments(inside: str) -> tuple[list[str], str | None]:
    """Return the variables of Surv() in their positional order, and the text of any `censored=`."""
    positional = []
    named = {}
    for part in split_outside_brackets(inside, ","):
        keyword = re.fullmatch(r"\s*(time|time2|event|censored)\s*=(?!=)(.*)", part, re.DOTALL)
        if keyword:
            named[keyword[1]] = keyword[2]
        else:
            positional.append(part)
    for place, name in enumerate(("time", "time2", "event")):
        if name in named:
            positional.insert(place, named[name])
    return positional, named.get("censored")


class SurvivalResponse(EventResponse):
    """A survival response: a follow-up time, an optional entry time, and an event indicator."""

    sizes = (2, 3)
    class_names = ("event", "censored row")

    @classmethod
    def parse(cls, source: Source, text: str, family: Family, weighted: bool) -> Self:
        written = source.unmask(text).strip()
        surv = re.fullmatch(r"\s*Surv\((.*)\)\s*", text, re.DOTALL)
        parts, censored = _surv_arguments(surv[1]) if surv else ([], None)
        if len(parts) not in cls.sizes:
            raise FormulaError(
                f"A Cox response is Surv(time, event) or Surv(start, stop, event), not {written!r}."
            )
        if family.is_subdistribution and len(parts) == 3:
            raise FormulaError(
                'competing="fine-gray" takes Surv(time, event). It has no late entry, and with '
                "covariates that change over time it defines no risk. Use the cause-specific model."
            )
        variables = [source.variable(part) for part in parts]
        status = parse_status(source, variables[-1], censored)
        return cls(variables, written, family, weighted, status)

    @property
    def barred_terms(self) -> list[Variable]:
        """The event variable alone, because a time, such as age at entry, may be a predictor."""
        return self.variables[-1:]

    @property
    def event_template(self) -> str:
        return f"Surv({', '.join(map(as_written, self.variables[:-1]))}, ?)"

    def _read(
        self, blank: Outcome, table: Table, reader: Reader, strata: Factor | None
    ) -> tuple[Outcome, str]:
        *variables, status = self.variables
        names = [as_written(variable) for variable in variables]
        times = np.array([reader.vector(variable, table, "The time") for variable in variables])
        y, event = self._read_events(table, reader)
        for name, time in zip(names, times):
            refuse_rows(time < 0, f"The time {name} is negative", table)
        times = tie_close_times(times)
        start = times[0] if len(times) == 2 else None
        stop = times[-1]
        if start is not None:
            what = f"The start {names[0]} is not before the stop {names[1]}"
            refuse_rows(start >= stop, what, table)
        if not y.any():
            raise DataError(f"There are no events: {str(status)!r} is 0 or false in every row.")
        stratum = strata.codes.astype(np.int64) if strata else np.zeros(len(stop), np.int64)
        return replace(blank, y=y, risk_sets=RiskSets.of(start, stop, y, stratum)), event
