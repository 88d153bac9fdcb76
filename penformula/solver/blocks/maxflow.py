"""Minimum cuts by Dinic's maximum-flow algorithm, with which `fusion.py` splits a set of levels.

The source and the sink are implicit: a node with a positive `excess` has a supply, and a node with
a negative `excess` has a demand. `nodes` holds LEVEL records, capacity[u, v] is the residual
capacity of the edge from u to v, and row u of `neighbours` lists the nodes next to u.
"""

from ...arrays import Floats, Indices, Records
from ..compiling import inlined, inner

UNREACHED = -1  # the depth of a node that no supply can reach


@inlined
def _set_depths(nodes: Records, capacity: Floats, neighbours: Indices, tolerance: float) -> bool:
    """Set each node's depth by breadth-first search from the nodes that have a supply.

    Returns whether the search reaches a node that has a demand.
    """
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
    """Send as much flow as possible along the path of `length` edges in the `queue` fields."""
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
    """Send a maximum flow from the supplies to the demands, updating `nodes` and `capacity`.

    Afterwards, one side of a minimum cut is the nodes that leftover supply can reach, and the other
    side has depth UNREACHED. An excess within `tolerance` of zero counts as zero.
    """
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
