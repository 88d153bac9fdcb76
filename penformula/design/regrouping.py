"""The same design with its terms in other groups, or in none."""

from dataclasses import replace

from .design import Design
from .layout import Block, Layout


def group_members(layout: Layout) -> dict[int, list[int]]:
    """The terms of each block that the user made a group."""
    return {b: list(block.terms) for b, block in enumerate(layout.blocks) if block.grouped}


def _with_groups(design: Design, groups: list[Block]) -> Design:
    layout = design.layout
    blocks = [block for block in layout.blocks if not block.grouped] + groups
    blocks.sort(key=lambda block: min(block.terms))
    return replace(design, layout=replace(layout, blocks=blocks))


def regrouped(design: Design, members: dict[int, list[int]]) -> Design:
    blocks = design.layout.blocks
    groups = [blocks[b]._replace(terms=tuple(terms)) for b, terms in members.items() if terms]
    return _with_groups(design, groups)


def ungrouped(design: Design) -> Design:
    layout = design.layout
    terms = sorted(set().union(*group_members(layout).values()))
    return _with_groups(design, [Block(layout.terms[t].name, (t,)) for t in terms])
