"""Minimum cuts by Dinic's method, with the source and sink folded into node excesses."""

from .arrays import Array, Scratch
from .jit import inner

DEGREE, DEPTH, CURSOR, QUEUE = range(4)  # rows of Scratch.ints


@inner
def _layer(size: int, excess: Array, dust: float, scratch: Scratch) -> bool:
    """Set each node's distance from the nodes with excess. True if a deficit is in reach."""
    degree, depth, queue = scratch.ints[DEGREE], scratch.ints[DEPTH], scratch.ints[QUEUE]
    head = tail = 0
    for u in range(size):
        depth[u] = -1
        if excess[u] > dust:
            depth[u], queue[tail] = 0, u
            tail += 1
    found = False
    while head < tail:
        u = queue[head]
        head += 1
        found |= excess[u] < -dust
        for edge in range(degree[u] if tail < size else 0):
            v = scratch.neighbours[u, edge]
            if depth[v] < 0 and scratch.capacity[u, v] > 0.0:
                depth[v], queue[tail] = depth[u] + 1, v
                tail += 1
    return found


@inner
def minimum_cut(size: int, excess: Array, dust: float, scratch: Scratch) -> None:
    """Send excess to the deficits. Nodes that leftover excess can reach end with DEPTH >= 0."""
    degree, depth = scratch.ints[DEGREE], scratch.ints[DEPTH]
    cursor, path, capacity = scratch.ints[CURSOR], scratch.ints[QUEUE], scratch.capacity
    while _layer(size, excess, dust, scratch):
        for u in range(size):
            cursor[u] = 0
        for source in range(size):
            length, path[0] = 0, source
            while excess[source] > dust and length >= 0:
                u = path[length]
                if excess[u] < -dust:
                    amount = min(excess[source], -excess[u])
                    for i in range(length):
                        amount = min(amount, capacity[path[i], path[i + 1]])
                    for i in range(length):
                        capacity[path[i], path[i + 1]] -= amount
                        capacity[path[i + 1], path[i]] += amount
                    excess[source] -= amount
                    excess[u] += amount
                    length = 0
                    continue
                edge, v = cursor[u], -1
                while edge < degree[u]:
                    v = scratch.neighbours[u, edge]
                    if depth[v] == depth[u] + 1 and capacity[u, v] > 0.0:
                        break
                    edge += 1
                cursor[u] = edge
                if edge < degree[u]:
                    length += 1
                    path[length] = v
                else:  # a dead end for the rest of this phase
                    depth[u] = -1
                    length -= 1
