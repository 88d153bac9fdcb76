"""Refusing predictors that contain a summary of the response, and so leak held-out outcomes."""

import ast
from collections import Counter

from ..errors import FormulaError
from ..formula.expressions import Learnt
from ..formula.syntax import Expression, Variable, columns_of, leaves_of
from ..formula.variables import Reader


def _mentions(code: str, learnt: Learnt) -> Counter[str]:
    """Count how often the code names each column."""
    columns = learnt.expression.columns
    names = (node.id for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Name))
    return Counter(columns[name] for name in names if name in columns)


def check_leaks(outcomes: list[Variable], predictors: list[Variable], reader: Reader) -> None:
    """Refuse a predictor that draws on other rows' outcomes.

    If an outcome is computed from several columns, as in I(after - before), a column that a
    predictor uses row by row is taken to be a baseline value, and may be summarized.
    """
    summarized: dict[Expression, set[str]] = {}  # columns that an expression reads across rows
    used_by_row = set()
    for variable in leaves_of(predictors):
        if not isinstance(variable, Expression):
            used_by_row.add(variable)
            continue
        learnt = reader.learnt[variable]
        outside_summaries = _mentions(learnt.source, learnt) if learnt.by_row else Counter()
        used_by_row.update(outside_summaries)
        summarized[variable] = set(_mentions(variable.code, learnt) - outside_summaries)
    outcome_columns = set()
    for outcome in outcomes:
        names = set(columns_of(outcome))
        outcome_columns |= names - used_by_row if len(names) > 1 else names
    for variable, names in summarized.items():
        if leaked := names & outcome_columns:
            name = min(leaked)
            raise FormulaError(
                f"{variable} draws on other rows' values of {name!r}, the response. Tuning, "
                "validation and tests would then score rows that it has seen. Use the predictors "
                "themselves: for a mean by group, that is the factor, as in C(g) or collapse(g)."
            )
