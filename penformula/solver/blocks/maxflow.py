"""Minimum cuts by Dinic's method, with the source and sink folded into the nodes' excesses."""

from ...arrays import Floats, Indices, Records
from ..compiling import inlined, inner

UNREACHED = -1  # a node's depth


@inlined
def _set_depths(nodes: Records, capacity: Floats, neighbours: Indices, tolerance: float) -> bool:
    """Set each node's distance from the nodes with excess. True if a deficit is in reach."""
    queued = 0
    for u in range(len(nodes)):
        nodes[u].depth = UNREACHED
        if nodes[u].excess > tolerance:
            nodes[u].depth = 0
            nodes[queued].queue = u
            queued += 1
    found = False
    visited = 0
    while visited < queued:
        u = nodes[visited].queue
        visited += 1
        found |= nodes[u].excess < -tolerance
        if queued == len(nodes):
            continue
        for edge in range(nodes[u].degree):
            v = neighbours[u, edge]
            if nodes[v].depth == UNREACHED and capacity[u, v] > 0.0:
                nodes[v].depth = nodes[u].depth + 1
                nodes[queued].queue = v
                queued += 1
    return found


@inlined
def _augment(nodes: Records, capacity: Floats, length: int) -> None:
    """Send all that fits along the path in `queue`, from its excess to its deficit."""
    source = nodes[nodes[0].queue]
    sink = nodes[nodes[length].queue]
    amount = min(source.excess, -sink.excess)
    for i in range(length):
        amount = min(amount, capacity[nodes[i].queue, nodes[i + 1].queue])
    for i in range(length):
        capacity[nodes[i].queue, nodes[i + 1].queue] -= amount
        capacity[nodes[i + 1].queue, nodes[i].queue] += amount
    source.excess -= amount
    sink.excess += amount


@inner
def minimum_cut(nodes: Records, capacity: Floats, neighbours: Indices, tolerance: float) -> None:
    """Send excess to the deficits. The nodes that leftover excess cannot reach end UNREACHED."""
    while _set_depths(nodes, capacity, neighbours, tolerance):
        for u in range(len(nodes)):
            nodes[u].cursor = 0
        for source in range(len(nodes)):
            length = 0
            nodes[0].queue = source
            while nodes[source].excess > tolerance and length >= 0:
                u = nodes[length].queue
                node = nodes[u]
                if node.excess < -tolerance:
                    _augment(nodes, capacity, length)
                    length = 0
                    continue
                edge = node.cursor
                while edge < node.degree:
                    v = neighbours[u, edge]
                    if nodes[v].depth == node.depth + 1 and capacity[u, v] > 0.0:
                        break
                    edge += 1
                node.cursor = edge
                if edge < node.degree:
                    length += 1
                    nodes[length].queue = neighbours[u, edge]
                else:  # a dead end for the rest of this phase
                    node.depth = UNREACHED
                    length -= 1
