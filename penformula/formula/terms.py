"""Expanding the right-hand side of a formula into terms and annotations.

formulaic parses the operators, and this module applies them. An *annotation* is a call that says
how terms are treated: group(), collapse(), free(), offset(), strata(), cluster() or Error().
"""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser, DefaultOperatorResolver
from formulaic.parser.algos.tokenize import tokenize
from formulaic.parser.types import ASTNode, Operator, Token

from ..errors import FormulaError, LimitError, listing
from ..limits import MAX_CELLS, MAX_TERMS
from .syntax import (
    DOT,
    Cells,
    Expression,
    Source,
    Variable,
    as_written,
    columns_of,
    split_outside_brackets,
)

Key = frozenset[Variable]  # a term's identity, so that a:b is b:a; the intercept is the empty set
Terms = dict[Key, tuple[Variable, ...]]  # each term's variables, in the order written

# The keyword options that each annotation accepts.
_OPTIONS = {
    "group": ("name", "weight", "sparse"),
    "collapse": ("ordered",),
    "free": (),
    "offset": (),
    "strata": (),
    "cluster": (),
    "Error": (),
}
# The annotations whose arguments do not become terms of the model.
ASIDES = ("offset", "strata", "cluster", "Error")
_CALL = re.compile(rf"({'|'.join(_OPTIONS)})\((.*)\)", re.DOTALL)
_FRAILTY = re.compile(r"frailty(\.\w+)?\(")
_RANDOM_INTERCEPT = re.compile(r"(?<![\w.])\(\s*1\s*\|(?!\|)")  # the start of lme4's (1 | id)


class _Operators(DefaultOperatorResolver):
    """formulaic's operators, except that %in% binds more tightly than * and /, as in R."""

    @property
    def operators(self) -> list[Operator]:
        others = [operator for operator in super().operators if operator.symbol != "in"]
        return [*others, Operator("in", arity=2, precedence=250, associativity="left")]


_PARSER = DefaultFormulaParser(operator_resolver=_Operators(), feature_flags=set())


def single(variable: Variable) -> Terms:
    """Return the Terms that hold only this variable's main effect."""
    return {frozenset([variable]): (variable,)}


def by_degree(terms: Terms) -> Terms:
    """Return the terms sorted by their number of variables, and otherwise in the same order."""
    return {key: terms[key] for key in sorted(terms, key=len)}


@dataclass
class Annotation:
    """One call of an annotation, such as group() or offset(), in a formula."""

    kind: str  # the function's name
    written: str  # the call's text, for labels and messages
    terms: Terms  # the positional arguments, expanded
    options: dict[str, Any]  # the keyword arguments


@dataclass
class RightSide:
    """An expander of a formula's right-hand side, which records the annotations that it meets."""

    source: Source
    dot: list[str] = field(default_factory=list)  # columns that `.` stands for
    annotations: list[Annotation] = field(default_factory=list)
    spoken_for: set[str] = field(default_factory=set)  # columns that `.` leaves out
    named: set[str] = field(default_factory=set)  # columns that `groups=` names
    removed: set[Key] = field(default_factory=set)  # terms that the formula subtracts

    def expand(self, text: str, intercept: bool = False) -> Terms:
        """Return the terms of masked text, leaving out the intercept unless `intercept` is True."""
        calls: dict[str, str] = {}
        try:
            words = []
            for token in tokenize(_RANDOM_INTERCEPT.sub("Error(", text)):
                word = token.token
                if _FRAILTY.match(word) or (token.kind is Token.Kind.OPERATOR and "|" in word):
                    raise FormulaError(
                        "Random slopes, as in (x | id), and frailty(id) are not supported. A "
                        "gaussian model takes random intercepts, as (1 | id) or Error(id). In any "
                        "model, cluster(id) allows for rows that are correlated in any way."
                    )
                if token.kind is Token.Kind.PYTHON:  # formulaic would refuse group(a:b)
                    word = f"_pfcall{len(calls)}_"
                    calls[word] = token.token
                words.append("%in%" if word == "in" and token.kind is Token.Kind.OPERATOR else word)
            tree = _PARSER.get_ast(" ".join(words))
        except FormulaicError as error:
            reason = re.sub(r"_pfcall\d+_", lambda word: calls[word[0]], str(error).split("\n")[0])
            raise FormulaError(
                self.source.unmask(f"Cannot read {text.strip()!r} in the formula: {reason}")
            ) from None
        terms = self._evaluate(tree, calls)
        return terms if intercept else {key: term for key, term in terms.items() if key}

    def _evaluate(self, node: Any, calls: dict[str, str]) -> Terms:
        """Return the terms of a node of formulaic's tree. `calls` holds each masked call's text."""
        pending = []  # a long sum nests to the left, too deep for recursion
        while isinstance(node, ASTNode) and node.operator.arity == 2:
            left, right = node.args
            pending.append((node.operator.symbol, right))
            node = left
        if isinstance(node, ASTNode):
            terms = self._evaluate(next(iter(node.args)), calls)
            terms = terms if node.operator.symbol == "+" else {}
        else:
            terms = self._leaf(node, calls)
        for symbol, right in reversed(pending):
            if symbol in ("**", "^"):
                terms = self._power(terms, right)
            else:
                terms = self._combine(symbol, terms, self._evaluate(right, calls))
        return terms

    def _refuse_power(self, terms: Terms, exponent: str) -> None:
        """Refuse a single term that is crossed with itself, as in age * age or age**2.

        The result would be just age, whereas the user almost certainly means a power.
        """
        (term,) = terms.values()
        if not term or self.dot == [term[0]]:  # `.` may stand for a single column
            return
        names = [as_written(variable) for variable in term]
        base = names[0] if len(names) == 1 else f"({' * '.join(names)})"
        raise FormulaError(
            f"In a formula, {':'.join(names)} crossed with itself is the same term again. "
            f"For its power, write I({base}**{exponent})."
        )

    def _combine(self, symbol: str, left: Terms, right: Terms) -> Terms:
        """Return the terms of `left symbol right`, for + - * / : or in. `left` may be changed."""
        if symbol == "+":
            for key, term in right.items():
                left.setdefault(key, term)
            return left
        if symbol == "-":
            self.removed.update(right)
            return {key: term for key, term in left.items() if key not in right}
        if len(left) == len(right) == 1:
            for variable in frozenset.intersection(*left, *right):
                self._refuse_power(single(variable), "2")
        # a / b is a + a:b, and b %in% a is b:a. If a is a sum, its variables all go into one term.
        outer = [sum(left.values(), ())] if symbol == "/" else list(left.values())
        inner = [sum(right.values(), ())] if symbol == "in" else list(right.values())
        products = self._products(itertools.product(outer, inner), len(outer) * len(inner))
        if symbol in (":", "in"):
            return products
        return self._combine("+", left | right if symbol == "*" else left, products)

    def _power(self, terms: Terms, exponent: Any) -> Terms:
        """Return (a + b + ...)**k: the terms, and all their interactions of up to k at a time."""
        if not (isinstance(exponent, Token) and re.fullmatch(r"[1-9][0-9]*", exponent.token)):
            raise FormulaError("** takes a positive whole number. For a power, write I(x**0.5).")
        if len(terms) == 1 and exponent.token != "1":
            self._refuse_power(terms, exponent.token)
        degrees = range(1, min(int(exponent.token), len(terms), 40) + 1)
        choices = (itertools.combinations(terms.values(), degree) for degree in degrees)
        count = sum(math.comb(len(terms), degree) for degree in degrees)
        return self._products(itertools.chain.from_iterable(choices), count)

    def _products(self, choices: Iterable[tuple[tuple[Variable, ...], ...]], count: int) -> Terms:
        """Return one interaction for each choice, which is a tuple of terms to multiply.

        `count` is the number of choices, so that the limits can be checked before any is expanded.
        """
        rows = len(self.source.table)
        if count > MAX_TERMS or count * rows > MAX_CELLS:
            raise LimitError(
                f"The formula expands to {count:,} terms on {rows:,} rows; the limits are "
                f"{MAX_TERMS:,} terms and {MAX_CELLS:,} cells. Name the interactions you need."
            )
        terms: Terms = {}
        for choice in choices:
            term = tuple(dict.fromkeys(itertools.chain.from_iterable(choice)))
            terms.setdefault(frozenset(term), term)
        return terms

    def _leaf(self, token: Token, calls: dict[str, str]) -> Terms:
        """Return the terms of one operand: 1, `.`, a column, an annotation or an expression."""
        word = token.token
        if word == "1":
            return {frozenset(): ()}
        if word == DOT:
            return {frozenset((name,)): (name,) for name in self.dot}
        if token.kind is Token.Kind.VALUE:
            raise FormulaError(f"{word} is not a term. Write a column of that name as `{word}`.")
        if word not in calls:
            return single(self.source.column_or_expression(word))
        if call := _CALL.fullmatch(calls[word]):
            return self._annotate(call[1], call[2])
        variable = self.source.variable(calls[word])
        if isinstance(variable, Expression) and variable.is_factor:
            self.spoken_for.update(columns_of(variable))
        return single(variable)

    def _annotate(self, kind: str, inside: str) -> Terms:
        """Record the annotation `kind(inside)`, and return the terms that take its place."""
        terms: Terms = {}
        options = {}
        arguments = [part.strip() for part in split_outside_brackets(inside, ",") if part.strip()]
        written = self.source.unmask(f"{kind}({', '.join(arguments)})")
        for argument in arguments:
            if option := re.fullmatch(r"(\w+)\s*=(?!=)(.*)", argument, re.DOTALL):
                if option[1] not in _OPTIONS[kind]:
                    known = listing(_OPTIONS[kind]) or "none"
                    raise FormulaError(f"{written} has no option {option[1]!r}; it has {known}.")
                options[option[1]] = self.source.literal(option[2])
            elif kind in ASIDES and kind != "Error":  # as in R, the argument is arithmetic
                terms |= single(self.source.variable(argument))
            else:
                terms |= self.expand(argument)
        if len(options) == len(arguments):
            raise FormulaError(f"{written} needs at least one term.")
        if kind == "collapse":
            cells = (Cells(term) if len(term) > 1 else term[0] for term in terms.values())
            terms = {frozenset([variable]): (variable,) for variable in cells}
        for term in terms.values():
            self.spoken_for.update(name for variable in term for name in columns_of(variable))
        self.annotations.append(Annotation(kind, written, terms, options))
        return single(_Aside(written)) if kind in ASIDES else dict(terms)


class _Aside(str):
    """The text of a call of one of the ASIDES, held as a variable during expansion."""


def _without_asides(terms: Terms, side: RightSide) -> Terms:
    """Return the terms without their `_Aside` variables.

    As in R, strata() in an interaction becomes the factor of its cells. An interaction with
    offset(), cluster() or Error() is refused.
    """
    strata: dict[Variable, Variable] = {
        note.written: Cells(tuple(term[0] for term in note.terms.values()))
        for note in side.annotations
        if note.kind == "strata"
    }
    kept: Terms = {}
    for key, term in terms.items():
        asides = [variable for variable in term if isinstance(variable, _Aside)]
        if not asides:
            kept[key] = term
        elif len(term) > 1 and not set(asides) <= strata.keys():
            raise FormulaError(
                f"{':'.join(map(str, term))}: offset(), cluster() and Error() do not interact."
            )
        elif len(asides) < len(term):
            term = tuple(strata[v] if v in asides else v for v in term)
            kept[frozenset(term)] = term
    return kept


def read_right_side(source: Source, text: str, taken: set[str]) -> tuple[Terms, RightSide]:
    """Return a right-hand side's terms, sorted by degree, and the RightSide that expanded them.

    `taken` holds the columns of the response and the weights, which `.` leaves out.
    """
    side = RightSide(source)
    terms = side.expand(text, intercept=True)
    if DOT in text:  # the first pass found the columns that `.` must leave out
        taken = taken | side.spoken_for
        side = RightSide(source, [name for name in source.table.places if name not in taken])
        terms = side.expand(text, intercept=True)
    if not any(note.kind in ASIDES for note in side.annotations):
        return by_degree(terms), side
    used = {str(v) for key in terms for v in key if isinstance(v, _Aside)}
    side.annotations = [
        note for note in side.annotations if note.kind not in ASIDES or note.written in used
    ]
    for note in side.annotations:
        note.terms = _without_asides(note.terms, side)
    return by_degree(_without_asides(terms, side)), side
