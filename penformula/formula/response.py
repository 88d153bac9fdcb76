"""The left-hand side of a formula, checked against the family."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Floats, Mask, all_whole
from ..data.factors import Factor, event_meaning, is_binary, level_counts, observed
from ..data.table import Table, quoted
from ..data.text import is_placeholder
from ..errors import DataError, FormulaError, PenformulaError, listing
from ..families import Family
from ..families.outcome import Outcome
from ..families.risk_sets import RiskSets, tie_close_times
from .syntax import Source, Variable, columns_of, split_outside_brackets
from .variables import Reader

_MOST_CHOICES = 6  # of an event's values, that an error spells out
_SURV_ORDER = {"time": 0, "time2": 1, "event": 2}


def event_question(written: str, levels: Sequence[Any], template: str) -> str:
    """Ask which value is the event. Every value is offered, since none can be guessed."""
    values = [repr(level) for level in levels] if len(levels) <= _MOST_CHOICES else ["..."]
    choices = " or ".join(template.replace("?", f"{written} == {value}") for value in values)
    return (
        f"holds {listing(levels)}, not 0/1, yes/no or true/false. "
        f"Say which value is the event: {choices}."
    )


def _written(variable: Variable) -> str:
    return quoted(variable) if isinstance(variable, str) else str(variable)


@dataclass(frozen=True)
class LeftSide:
    variables: list[Variable]  # y; successes and failures; or Surv's arguments
    written: str
    family: Family
    weighted: bool

    @property
    def name(self) -> str:
        return " + ".join(map(str, self.variables))

    @property
    def columns(self) -> set[str]:
        return {name for variable in self.variables for name in columns_of(variable)}

    @property
    def outcomes(self) -> list[Variable]:
        """The variables that say how a row fared. The start of its follow-up does not."""
        return self.variables[-2:]

    @property
    def event_template(self) -> str:
        """The response, with ? in the place of its event."""
        if self.family.response == "survival":
            return f"Surv({', '.join(map(_written, self.variables[:-1]))}, ?)"
        return "I(?)"

    def event(self, table: Table) -> Variable | None:
        """The variable that has to be 0 or 1, if there is one."""
        last = self.variables[-1]
        if self.family.response == "survival":
            return last
        if self.family.response != "binary" or len(self.variables) == 2:
            return None
        if isinstance(last, str) and not isinstance(values := table.column(last), Factor):
            return None if ((values > 0) & (values < 1)).any() else last
        return last

    def has_trials(self, table: Table, reader: Reader) -> Mask:
        """False for a row of no successes and no failures, which weighs nothing."""
        if self.family.response != "binary" or len(self.variables) == 1:
            return np.ones(len(table), bool)
        wins, losses = (reader.vector(v, table, "The count") for v in self.variables)
        return (wins != 0) | (losses != 0)

    def classes(self, table: Table) -> dict[str, Mask]:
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
        if self.family.response == "survival":
            return {"event": events, "censored row": others}
        return {"row of the class 1 (yes)": events, "row of the class 0 (no)": others}


def _surv_arguments(inside: str) -> list[str]:
    """In Surv's own order, if some are given by name."""
    positional = []
    named = {}
    for part in split_outside_brackets(inside, ","):
        if keyword := re.fullmatch(r"\s*(time|time2|event)\s*=(?!=)(.*)", part, re.DOTALL):
            named[_SURV_ORDER[keyword[1]]] = keyword[2]
        else:
            positional.append(part)
    for place in sorted(named):
        positional.insert(place, named[place])
    return positional


def read_left_side(source: Source, text: str, family: Family, weighted: bool) -> LeftSide:
    written = source.unmask(text).strip()
    surv = re.fullmatch(r"\s*Surv\((.*)\)\s*", text, re.DOTALL)
    if surv and family.response != "survival":
        raise FormulaError(f"{written} is a survival response: use penformula.cox.")
    if family.response == "survival":
        parts = _surv_arguments(surv[1]) if surv else []
        if len(parts) not in (2, 3):
            raise FormulaError(
                f"A Cox response is Surv(time, event) or Surv(start, stop, event), not {written!r}."
            )
        return LeftSide([source.variable(part) for part in parts], written, family, weighted)
    bound = re.fullmatch(r"\s*cbind\((.*)\)\s*", text, re.DOTALL)
    parts = split_outside_brackets(bound[1], ",") if bound else split_outside_brackets(text, "+")
    parts = [part.strip() for part in parts]
    if not all(parts) or len(parts) > (2 if family.response == "binary" else 1):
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
    return LeftSide(variables, written, family, weighted)


def _refuse(faults: Mask, what: str, table: Table) -> None:
    if faults.any():
        raise DataError(f"{what}: see {table.at(faults)}.")


class _Response(NamedTuple):
    y: Floats
    event: str | None = None  # what counts as one, in words
    trials: Floats | None = None
    risk_sets: RiskSets | None = None


def _read_binary(left: LeftSide, table: Table, reader: Reader) -> _Response:
    variable = left.variables[-1]
    name = str(variable)
    plain = isinstance(variable, str)
    factor = observed(table.factor(name) if plain else reader.factor(variable, table))
    if not is_binary(factor.levels):
        question = event_question(_written(variable), factor.levels, left.event_template)
        raise DataError(f"{name!r} {question}")
    if plain:
        shown = next((level for level in factor.levels if event_meaning(level)), "")
        event = f"{name} = {shown:g}" if isinstance(shown, float) else f"{name} = {shown}"
    else:
        event = re.sub(r"^I\((.*)\)$", r"\1", name)
    meanings = np.array([event_meaning(level) for level in factor.levels], float)
    return _Response(meanings[factor.codes], event)


def _read_survival(
    left: LeftSide, table: Table, reader: Reader, strata: Factor | None
) -> _Response:
    *variables, status = left.variables
    names = [_written(variable) for variable in variables]
    times = np.array([reader.vector(variable, table, "The time") for variable in variables])
    response = _read_binary(left, table, reader)
    for name, time in zip(names, times):
        _refuse(time < 0, f"The time {name} is negative", table)
    times = tie_close_times(times)
    start = times[0] if len(times) == 2 else None
    stop = times[-1]
    if start is not None:
        _refuse(start >= stop, f"The start {names[0]} is not before the stop {names[1]}", table)
    if not response.y.any():
        raise DataError(f"There are no events: {str(status)!r} is 0 or false in every row.")
    stratum = strata.codes.astype(np.int64) if strata else np.zeros(len(stop), np.int64)
    return response._replace(risk_sets=RiskSets.of(start, stop, response.y, stratum))


def _read_counts(left: LeftSide, table: Table, reader: Reader) -> _Response:
    """Successes and failures."""
    successes, failures = (reader.vector(v, table, "The count") for v in left.variables)
    _refuse((successes < 0) | (failures < 0), f"A count in {left.name} is negative", table)
    trials = successes + failures
    return _Response(successes / trials, str(left.variables[0]), trials)


def _read_share(left: LeftSide, table: Table, reader: Reader, weights: Floats) -> _Response | None:
    """A share of successes, whose weights are the trials, as R allows. None if it is not one."""
    (variable,) = left.variables
    if isinstance(reader.read(variable, table), Factor):
        return None
    y = reader.vector(variable, table, "The response")
    if not ((y > 0) & (y < 1)).any():
        return None
    if not left.weighted:
        raise DataError(
            f"{left.name!r} is a share, not 0/1. Pass its numbers of trials as weights=, "
            "or write successes + failures ~ ..."
        )
    whole = np.array_equal(weights, np.round(weights))
    return _Response(y, left.name, weights if whole else None)


def _frequencies(family: Family, response: _Response, weights: Floats) -> Floats | None:
    """Return the weights if they count like rows, as whole weights on events or counts do.

    With a dispersion, a weight is a precision. So is the exposure that weights a rate.
    """
    trials = 1.0 if response.trials is None else response.trials
    frequencies = weights / trials
    if family.has_dispersion or (frequencies == 1).all():
        return None
    is_whole = all_whole(frequencies) and all_whole(response.y * trials)
    return np.round(frequencies) if is_whole else None


def read_outcome(
    left: LeftSide,
    table: Table,
    reader: Reader,
    weights: Floats,
    offset: Floats,
    strata: Factor | None,
) -> tuple[Outcome, str | None]:
    """The outcome of the rows in use, and what counts as an event."""
    family = left.family
    if family.response == "survival":
        response = _read_survival(left, table, reader, strata)
    elif family.response == "number":
        role = f"For family={family.name!r}, the response"
        response = _Response(reader.vector(left.variables[0], table, role))
    elif len(left.variables) == 2:
        response = _read_counts(left, table, reader)
        weights = weights * np.asarray(response.trials)
    else:
        response = _read_share(left, table, reader, weights) or _read_binary(left, table, reader)
    y = response.y
    outcome = Outcome(
        family=family,
        y=y,
        weights=weights,
        offset=offset,
        trials=response.trials,
        frequencies=_frequencies(family, response, weights),
        risk_sets=response.risk_sets,
    )
    impossible, what = family.check(outcome)
    _refuse(impossible, what.format(repr(left.name)), table)
    if not family.varies(outcome):
        what = "has only one class" if family.response == "binary" else "is constant"
        raise DataError(
            f"The response {left.name!r} {what}: it is {y[0]:g} in {table.at(y == y[0])}."
        )
    return outcome, response.event
