"""The penalty's options, checked once, and the solver's Blocks that they stand for."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..arrays import Array
from ..errors import OptionError, check_choice
from ..formula.design import Layout
from ..solver.blocks.data import COMPOSITE, FREE, FUSED, LASSO, MCP, NORM, SCAD, SPARSE, Blocks
from .coordinates import UNPENALIZED, Coordinates
from .network import laplacian

SHAPES = {"lasso": LASSO, "mcp": MCP, "scad": SCAD, "composite_mcp": MCP}


class Setting(NamedTuple):
    """What is tuned besides lam."""

    gamma: float | None = None
    smoothing: float | None = None


def numbers(option: str, value: Any, least: float, inclusive: bool) -> tuple[float, ...]:
    """One number or several, as a tuple without repeats."""
    try:
        values = np.atleast_1d(
            np.asarray(value if not isinstance(value, str | bool) else np.nan, float)
        )
    except (TypeError, ValueError):
        values = np.array([np.nan])
    valid = np.isfinite(values) & ((values >= least) if inclusive else (values > least))
    if values.ndim != 1 or not len(values) or not valid.all():
        bound = f"{'of at least' if inclusive else 'above'} {least:g}"
        raise OptionError(f"{option} must be a number {bound}, or a list of such; got {value!r}.")
    return tuple(dict.fromkeys(values.tolist()))


@dataclass(frozen=True, eq=False)
class Penalty:
    name: str = "lasso"
    gamma: tuple[float, ...] | str | None = None
    l1_ratio: float = 1.0
    adaptive: bool = False
    standardize: bool = True
    network: sparse.csr_array | None = None  # adjacency of the dense columns
    smoothing: tuple[float, ...] | None = None

    @classmethod
    def checked(
        cls, layout: Layout, name: Any, gamma: Any, l1_ratio: Any, adaptive: Any, standardize: Any,
        network: sparse.csr_array | None, smoothing: Any,
    ) -> Penalty:  # fmt: skip
        check_choice("penalty", name, SHAPES)
        (l1_ratio, *more) = numbers("l1_ratio", l1_ratio, 0, True)
        if gamma is not None and not (isinstance(gamma, str) and gamma == "auto"):
            gamma = numbers("gamma", gamma, 1.0 if name == "scad" else 0.0, False)
        if smoothing is not None:
            smoothing = numbers("smoothing", smoothing, 0, True)
        adaptive = bool(layout.collapsed) if adaptive is None else adaptive
        within = any(block.sparse for block in layout.blocks)
        composite, linked = name == "composite_mcp", network is not None
        refusals = {
            "l1_ratio must be one number between 0 and 1.": l1_ratio > 1 or more,
            "adaptive and standardize must be True or False.": not all(
                isinstance(flag, bool | np.bool_) for flag in (adaptive, standardize)
            ),
            'gamma belongs to penalty="mcp" or "scad"; the lasso has none.': name == "lasso"
            and gamma,
            "l1_ratio=0 is ridge, which leaves nothing for penalty= or sparse= to shape.": (
                l1_ratio == 0 and (name != "lasso" or within)
            ),
            "Fusion is always L1, and the model has no other penalized term for penalty, gamma or "
            "l1_ratio to govern. Leave them out, or add such a term.": (
                (name != "lasso" or l1_ratio < 1) and not layout.having("penalized")
            ),
            "composite_mcp selects within groups already; remove sparse=.": composite and within,
            "composite_mcp has no adaptive form; pass adaptive=False.": composite and adaptive,
            "composite_mcp needs groups: write group(...), or pass groups=.": (
                composite and not any(block.grouped for block in layout.blocks)
            ),
            "A network takes the place of groups; use one or the other.": (
                linked and any(block.grouped for block in layout.blocks)
            ),
            "smoothing is the strength of a network; pass network= too.": smoothing and not linked,
        }
        for reason, applies in refusals.items():
            if applies:
                raise OptionError(reason)
        return cls(name, gamma, l1_ratio, bool(adaptive), bool(standardize), network, smoothing)

    @property
    def convex(self) -> bool:
        return self.name == "lasso"

    def settings(self, curvature: float) -> list[Setting]:
        """Defaults scale with the null model's curvature, which keeps each block's step convex."""
        gammas: Any = [None] if self.convex else self.gamma
        if gammas is None or isinstance(gammas, str):
            bases = (1.5, 3.0, 6.0, 12.0) if gammas else (3.0,)
            gammas = [
                1 + 0.9 * g / curvature if self.name == "scad" else g / curvature for g in bases
            ]
        strengths: Any = self.smoothing or [None]
        if self.network is not None and not self.smoothing:
            degrees = abs(self.network).sum(axis=1)
            strengths = [s * curvature / degrees[degrees > 0].mean() for s in (0, 0.01, 0.1, 1)]
        return [Setting(gamma, strength) for gamma in gammas for strength in strengths]

    def method(self, layout: Layout) -> str:
        """The method's usual name."""
        shape = {"mcp": "MCP", "scad": "SCAD", "composite_mcp": "composite MCP"}.get(self.name)
        name = shape or ("lasso" if self.l1_ratio == 1 else "elastic net")
        if any(block.sparse for block in layout.blocks):
            name = f"sparse group {name}"
        elif self.name != "composite_mcp" and any(
            len(layout.columns(b)) > 1 for b in layout.penalized[3]
        ):
            name = f"group {name}"
        name = (
            "ridge"
            if self.l1_ratio == 0
            else name + " with ridge" * bool(shape and self.l1_ratio < 1)
        )
        names = [name] * bool(layout.having("penalized")) + ["fusion"] * bool(layout.collapsed)
        network = " with a network" * (self.network is not None)
        return "adaptive " * self.adaptive + " and ".join(names) + network


def free_blocks(coordinates: Coordinates, link: Array | None = None) -> Blocks:
    """No penalty at all. `link` ties columns together or holds them still, as in `Blocks`."""
    start, width = coordinates.start, coordinates.width
    if link is None:
        link = np.arange(width) - np.repeat(start[:-1], np.diff(start))
        link[
            start[: len(coordinates.levels)]
        ] = -1  # the constant is fitted once, not by each factor
    levels = np.diff(start[: len(coordinates.levels) + 1]).max(initial=0)
    outcome = coordinates.design.outcome
    return Blocks(
        start=start,
        kind=np.full(len(start) - 1, FREE),
        weight=np.ones(len(start) - 1),
        leader=link,
        member_width=np.zeros(width, int),
        member_weight=np.zeros(width),
        rms=coordinates.size,
        pairs=np.zeros((coordinates.matrix.coded, levels)),
        shape=LASSO,
        gamma=1.0,
        unit=outcome.unit,
        curvature=outcome.curvature,
        ridge=np.zeros(width),
    )


def ridge_blocks(coordinates: Coordinates) -> Blocks:
    """Ridge on every penalized term, collapsed factors too: the pilot of last resort."""
    blocks = free_blocks(coordinates)
    penalized = coordinates.column_owner != UNPENALIZED
    # On levels, sum n_k b_k^2 / n is least when they are centred, and is then the block's norm.
    return replace(
        blocks,
        leader=np.maximum(blocks.leader, 0),
        ridge=penalized * (coordinates.size * coordinates.stretch) ** 2,
    )


def fusion_weights(share: Array, ordered: bool) -> Array:
    """Bondell and Reich's weights, from each level's share of the rows."""
    gap = np.abs(np.subtract.outer(np.arange(len(share)), np.arange(len(share))))
    root = np.sqrt(np.add.outer(share, share))
    return root * (gap == 1) / 2 if ordered else root * (gap > 0) / (len(share) + 1)


def penalized_blocks(
    coordinates: Coordinates, penalty: Penalty, setting: Setting, pilot: Array | None
) -> Blocks:
    """The penalty of docs/methods.md. `pilot` is the solution whose sizes make it adaptive."""
    blocks, layout, unit = (
        free_blocks(coordinates),
        coordinates.design.layout,
        coordinates.design.outcome.unit,
    )
    start, owner, stretch = coordinates.start, coordinates.owner, coordinates.stretch
    factors = len(coordinates.levels)
    shrunk = (owner != UNPENALIZED) & (np.arange(len(owner)) >= factors)
    least = 1e-10 * unit  # stands in for a pilot size of zero, whose weight is infinite

    def weights(edges: Array, rooted: bool = True) -> Array:
        """sqrt(rank) for the runs of columns between `edges`, over their pilot size."""
        weight = stretch[edges[:-1]] * (np.sqrt(np.diff(edges)) if rooted else 1.0)
        if pilot is None or penalty.l1_ratio == 0:
            return weight
        return weight / np.maximum(
            np.sqrt(np.add.reduceat((pilot * stretch) ** 2, edges[:-1])), least
        )

    kind, weight, all_pairs = blocks.kind.copy(), blocks.weight.copy(), blocks.pairs.copy()
    member_weight, member_width = blocks.member_weight.copy(), blocks.member_width.copy()
    for f in range(factors):
        own = slice(start[f], start[f + 1])
        pairs = fusion_weights(coordinates.size[own] ** 2, layout.blocks[owner[f]].ordered)
        if pilot is not None:
            pairs /= np.maximum(np.abs(np.subtract.outer(pilot[own], pilot[own])), least)
        all_pairs[own, : len(pairs)], kind[f] = pairs, FUSED
    ridge = np.repeat(shrunk, np.diff(start)) * (1 - penalty.l1_ratio) * stretch**2
    blocks = replace(
        blocks, kind=kind, pairs=all_pairs, ridge=ridge / unit ** (2 if penalty.adaptive else 1)
    )
    if penalty.network is not None and setting.smoothing:
        blocks = laplacian(blocks, coordinates, penalty.network * setting.smoothing)
    if penalty.l1_ratio == 0 or not shrunk.any():
        return blocks

    given = np.ones(len(layout.blocks))
    owners, _, own_weights, wider = layout.penalized
    given[owners], given[wider] = own_weights, [layout.blocks[b].weight for b in wider]
    given = given[owner] * penalty.l1_ratio
    kind[shrunk], weight[:] = NORM, given * weights(start)
    members = coordinates.members
    if penalty.name == "composite_mcp":
        kind[shrunk], weight[:] = COMPOSITE, given
        member_weight[members[:-1]] = weights(members)
    elif shares := {b: layout.blocks[b].sparse for b in wider if layout.blocks[b].sparse}:
        share = np.array([shares.get(b, 0.0) for b in owner.tolist()])
        kind[share > 0], weight[:] = SPARSE, weight * (1 - share)
        member_weight[members[:-1]] = weights(members)
        member_weight[:] *= np.repeat(given * share, np.diff(start))
    within = np.repeat(blocks.selects_within, np.diff(start))[members[:-1]]
    member_width[members[:-1][within]] = np.diff(members)[within]
    return replace(
        blocks,
        weight=weight,
        member_weight=member_weight,
        member_width=member_width,
        shape=SHAPES[penalty.name],
        gamma=setting.gamma or 1.0,
    )
