"""Finding a directed cycle in a graph of millions of edges."""

import numpy as np

from pgmdsl.arrays import Ints
from pgmdsl.kernels import Kernel

_UNSEEN, _FINISHED = -1, -2


def find_cycle(variable_count: int, parents: Ints, children: Ints) -> list[int]:
    """The variables of one cycle, each a parent of the next and the last of the first; [] if there is none."""
    parents, children = _peeled(variable_count, parents, children)
    if not len(parents) or (parents < children).all():
        return []
    first_edge, depth_of = np.full((2, variable_count), -1)
    next_edge, path = np.empty(len(parents), np.int64), np.empty(variable_count, np.int64)
    search = _search.sized(3 * (variable_count + len(parents)))
    start, end = search(parents.astype(np.int32), children.astype(np.int32), first_edge, next_edge, depth_of, path)
    return path[start:end].tolist()


def _peeled(variable_count: int, parents: Ints, children: Ints) -> tuple[Ints, Ints]:
    """Without the edges from variables that have no parents, again and again while that takes off many."""
    while len(parents):
        has_parent = np.zeros(variable_count, bool)
        has_parent[children] = True
        is_kept = has_parent[parents]
        if np.count_nonzero(is_kept) > 0.95 * len(parents):
            break
        parents, children = parents[is_kept], children[is_kept]
    return parents, children


@Kernel
def _search(
    parents: Ints, children: Ints, first_edge: Ints, next_edge: Ints, depth_of: Ints, path: Ints
) -> tuple[int, int]:
    """Search depth first until an edge leads back into `path`, and return the bounds of that cycle in it."""
    for edge in range(len(parents) - 1, -1, -1):
        next_edge[edge] = first_edge[parents[edge]]
        first_edge[parents[edge]] = edge
    for root in range(len(path)):
        if depth_of[root] != _UNSEEN:
            continue
        depth = 0
        path[0], depth_of[root] = root, 0
        while depth >= 0:
            variable = path[depth]
            edge = first_edge[variable]
            if edge < 0:
                depth_of[variable] = _FINISHED
                depth -= 1
                continue
            first_edge[variable] = next_edge[edge]
            child = children[edge]
            if depth_of[child] >= 0:
                return depth_of[child], depth + 1
            if depth_of[child] == _UNSEEN:
                depth += 1
                path[depth], depth_of[child] = child, depth
    return 0, 0
