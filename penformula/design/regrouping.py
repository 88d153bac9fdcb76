"""Copies of a design with its terms regrouped or ungrouped, to show what the grouping adds."""

from dataclasses import replace

from .design import Design
from .layout import Block, Layout


def group_members(layout: Layout) -> dict[int, list[int]]:
    """Return the terms of each of the user's groups, keyed by the group's block."""
    return {b: list(block.terms) for b, block in enumerate(layout.blocks) if block.grouped}


def _with_groups(design: Design, groups: list[Block]) -> Design:
    """Return the design with these blocks in place of its groups."""
    layout = design.layout
    blocks = [block for block in layout.blocks if not block.grouped] + groups
    blocks.sort(key=lambda block: min(block.terms))
    return replace(design, layout=replace(layout, blocks=blocks))


def regrouped(design: Design, members: dict[int, list[int]]) -> Design:
    """Return the design with new terms in each group. A group that has no terms is dropped.

    `members` has the form that `group_members` returns.
    """
    blocks = design.layout.blocks
    groups = [blocks[b]._replace(terms=tuple(terms)) for b, terms in members.items() if terms]
    return _with_groups(design, groups)


def ungrouped(design: Design) -> Design:
    """Return the design with each grouped term as a penalized block of its own."""
    layout = design.layout
    terms = sorted(set().union(*group_members(layout).values()))
    return _with_groups(design, [Block(layout.terms[t].name, (t,)) for t in terms])
