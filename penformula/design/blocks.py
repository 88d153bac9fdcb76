"""Divide a formula's terms into blocks, from group(), free(), collapse() and `groups=`."""

from collections import Counter
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from ..data.factors import Factor, check_order
from ..errors import FormulaError, OptionError
from ..formula.syntax import Variable, columns_of
from ..formula.terms import ASIDES, Annotation, Key, RightSide, Terms, by_degree, single
from .layout import Block


def add_groups(groups: Any, terms: Terms, side: RightSide, taken: set[str]) -> Terms:
    """Record the option `groups=` as group() annotations in `side`, and return all the terms.

    A member that is not yet a term is added to `terms`, unless the formula removed it. `taken`
    holds the columns of the response and the weights, which no group may name.
    """
    if not isinstance(groups, Mapping):
        raise OptionError("groups must be a dict from each group's name to its list of columns.")
    by_name: dict[str, Terms] = {}
    for key, term in terms.items():
        if len(term) == 1 and not isinstance(term[0], str):
            used = set(columns_of(term[0]))
            if len(used) == 1:  # "dose" stands for C(dose) or bs(dose)
                by_name.setdefault(used.pop(), {})[key] = term
    by_name |= {":".join(map(str, term)): {key: term} for key, term in terms.items()}
    for name, members in groups.items():
        found: Terms = {}
        for member in map(
            str, members if np.iterable(members) and not isinstance(members, str) else [members]
        ):
            if member not in by_name:
                member = side.source.table.name(member)
            if member in taken:
                raise OptionError(f"Group {name!r} holds {member!r}, the response or the weights.")
            found |= by_name.get(member) or single(member)
        found = {
            key: term for key, term in found.items() if key in terms or key not in side.removed
        }
        side.named.update(c for term in found.values() for v in term for c in columns_of(v))
        side.annotations.append(Annotation("group", f"group {name!r}", found, {"name": name}))
        terms.update(found)
    return by_degree(terms)


def _group(note: Annotation, members: tuple[int, ...]) -> Block:
    """Return the block of a group() annotation, after checking its weight and sparse options."""
    weight = note.options.get("weight", 1.0)
    sparse = note.options.get("sparse", 0.0)
    if not (isinstance(weight, Real) and 0 < float(weight) < np.inf):
        raise FormulaError(f"{note.written}: weight must be positive. For no penalty, use free().")
    if not (isinstance(sparse, Real) and 0 <= float(sparse) <= 1):
        raise FormulaError(f"{note.written}: sparse must be between 0 and 1.")
    name = str(note.options.get("name", note.written))
    return Block(name, members, "penalized", float(weight), float(sparse), grouped=True)


def make_blocks(
    terms: Terms,
    names: list[str],
    annotations: list[Annotation],
    factors: dict[Variable, Factor],
    anova: bool,
) -> list[Block]:
    """Return the model's blocks, in the order of their first terms.

    A term belongs to several blocks only if groups overlap. With `anova`, a main effect that has no
    annotation is collapsed if it is a factor, and is otherwise free.
    """
    place = {key: t for t, key in enumerate(terms)}
    claims: dict[Key, Annotation] = {}  # the first annotation that names each term
    blocks = []
    for note in annotations:
        keys = [key for key in note.terms if key in place]
        if note.kind in ASIDES or not keys:
            continue
        for key in keys:
            if claims.setdefault(key, note).kind != note.kind:
                raise FormulaError(
                    f"{names[place[key]]} stands in both {claims[key].written} and "
                    f"{note.written}; a term is either free, grouped or collapsed."
                )
        if note.kind == "group":
            blocks.append(_group(note, tuple(place[key] for key in keys)))
    for t, (key, term) in enumerate(terms.items()):
        claim = claims.get(key)
        kind = claim.kind if claim else None
        if anova and not claim and len(term) == 1:
            kind = "collapse" if term[0] in factors else "free"
        if kind is None:
            blocks.append(Block(names[t], (t,)))
        elif kind == "free":
            blocks.append(Block(names[t], (t,), "free"))
        elif kind == "collapse":
            ordered = (claim.options if claim else {}).get("ordered", factors[term[0]].ordered)
            if not isinstance(ordered, bool | np.bool_):
                raise FormulaError(f"collapse({names[t]}): ordered must be True or False.")
            if ordered:
                check_order(factors[term[0]], names[t])
            name = f"collapse({names[t]})" if claim else names[t]
            blocks.append(Block(name, (t,), "collapsed", ordered=bool(ordered)))
    if len({block.name for block in blocks}) < len(blocks):
        name, count = Counter(block.name for block in blocks).most_common(1)[0]
        raise FormulaError(f"{count} groups or terms are named {name!r}; rename the group.")
    if claims:  # without annotations, the blocks are already in order
        blocks.sort(key=lambda block: block.terms[0])
    return blocks
