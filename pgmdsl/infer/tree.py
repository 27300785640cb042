"""An elimination order to a junction tree, and what that tree costs."""

from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Floats, Ints
from pgmdsl.infer.errors import Cost
from pgmdsl.infer.ordering import Elimination, count_cells
from pgmdsl.infer.problem import Graph
from pgmdsl.kernels import Kernel, helper

_CELL_BYTES = 8
_SWEPT_PER_COUNTED = 32  # see `cost_of`
_MESSAGE_WORK = 2.0  # for each cell of a message, which is cleared, scaled and divided
_CLIQUE_WORK = 300.0  # to set up a sweep


class Cliques(NamedTuple):
    """Children come before parents. A clique is `members[start:end]`, and its separator `members[middle:end]`."""

    members: Ints  # within a clique, in the order of elimination
    start: Ints  # (clique,)
    middle: Ints  # (clique,)
    end: Ints  # (clique,)
    cells: Floats  # (clique,)
    home: Ints  # (variable,): the clique that eliminates it


class Tree(NamedTuple):
    cliques: Cliques
    places: int  # at least the variables of all separators
    message_cells: int  # of all messages
    sum_cells: int  # the most that one clique writes in a pass
    work: float  # cells times the tables that they meet
    cost: Cost
    elimination: Elimination

    @property
    def order(self) -> Ints:
        return self.elimination.members[self.elimination.bounds[:-1]]


def build_tree(graph: Graph, elimination: Elimination, width: int, root: int = -1) -> Tree:
    """`root` is a variable, eliminated last, that is to have a clique to itself."""
    count = len(graph.variables)
    start, middle, end = np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count, np.int64)
    cells, home = np.empty(count), np.empty(len(graph.sizes), np.int64)
    cliques = Cliques(elimination.members, start, middle, end, cells, home)
    scratch = np.zeros(count, np.int64), np.zeros(count, np.int64), np.zeros(count)
    merge = _merge.sized(10 * len(graph.scope))
    count, work, largest, total, messages, sums = merge(graph, elimination, root, cliques, *scratch)
    cliques = Cliques(elimination.members, start[:count], middle, end, cells[:count], home)
    return Tree(
        cliques,
        int(elimination.bounds[-1]),
        int(messages),
        int(sums),
        work,
        cost_of(width, largest, total, messages + sums, True),
        elimination,
    )


def cost_of(width: int, largest: float, cells: float, stored: float, complete: bool) -> Cost:
    """Count the stored cells, and the largest clique or a 32nd of all cliques, whichever is more.

    Cliques are swept and never stored. They count so that the limit on memory is also a limit on time.
    """
    counted = stored + max(largest, cells / _SWEPT_PER_COUNTED)
    return Cost(width, int(largest), int(cells), _CELL_BYTES * int(counted), complete)


@helper
def _sort_by(key: Ints, items: Ints, start: int, end: int) -> None:
    """Sort a few items in place."""
    for position in range(start + 1, end):
        item, hole = items[position], position
        while hole > start and key[items[hole - 1]] > key[item]:
            items[hole] = items[hole - 1]
            hole -= 1
        items[hole] = item


@helper
def _count_tables(graph: Graph, elimination: Elimination, tables: Ints) -> None:
    """Sort each step's neighbours, so that the first is its parent, and count the tables that each step receives."""
    members, bounds, step_of = elimination.members, elimination.bounds, elimination.step_of
    for step in range(len(tables)):
        _sort_by(step_of, members, bounds[step] + 1, bounds[step + 1])
        if bounds[step] + 1 < bounds[step + 1]:
            tables[step_of[members[bounds[step] + 1]]] += 1
    for view in range(len(graph.bounds) - 1):
        step = len(tables)
        for place in range(graph.bounds[view], graph.bounds[view + 1]):
            step = min(step, step_of[graph.scope[place]])
        tables[step] += 1


@helper
def _is_better_merged(cells: float, message: float, parent_tables: int) -> bool:
    """Merging saves a message, but the parent's other tables are then multiplied in over more cells."""
    return (parent_tables - 0.5) * (cells - message) < _MESSAGE_WORK * message + _CLIQUE_WORK


@Kernel
def _merge(
    graph: Graph, elimination: Elimination, root: int, cliques: Cliques, host: Ints, tables: Ints, inbox: Floats
) -> tuple[int, float, float, float, float, float]:
    """Merge each step into an earlier one that contains it, where that pays.

    For each step, `host` is one more than the step it joins, and `inbox` counts the cells of messages to it.
    Returns the number of cliques, the work, and the cells of: the largest, all, all messages, the most one writes.
    """
    members, bounds = elimination.members, elimination.bounds
    _count_tables(graph, elimination, tables)
    count, work, largest, total, messages, sums = 0, 0.0, 0.0, 0.0, 0.0, 0.0
    for step in range(len(host)):
        first = host[step] - 1 if host[step] else step
        start, end = bounds[first], bounds[first + 1]
        middle = end - (bounds[step + 1] - bounds[step] - 1)
        cells, message = count_cells(graph, members, start, end), count_cells(graph, members, middle, end)
        inbox[first] += graph.sizes[members[middle - 1]] + (inbox[step] if host[step] else 0.0)
        work += cells * tables[step]
        if middle < end:
            parent = elimination.step_of[members[middle]]
            is_contained = not host[parent] and bounds[parent + 1] - bounds[parent] == end - middle
            is_alike = graph.is_maximised[members[start]] == graph.is_maximised[members[middle]]
            may_merge = is_contained and is_alike and not graph.is_stepwise and members[middle] != root
            if may_merge and _is_better_merged(cells, message, tables[parent]):
                host[parent] = first + 1
                tables[parent] -= 1
                continue
            inbox[parent] += message
        cliques.start[count], cliques.middle[count], cliques.end[count] = start, middle, end
        cliques.cells[count] = cells
        for position in range(start, middle):
            cliques.home[members[position]] = count
        count, work = count + 1, work + cells + _MESSAGE_WORK * message
        largest, total = max(largest, cells), total + cells
        messages, sums = messages + message, max(sums, max(message, inbox[first]))
    return count, work, largest, total, messages, sums
