"""Summing variables out of a set of potentials, which leaves potentials over the rest.

The junction tree gives numbers; this gives a new network. Work on shared tables is done once.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from heapq import heapify, heappop, heappush
from math import inf, log

import numpy as np

from pgmdsl.analysis.potentials import Potential, Scope, TooWide, require_narrow
from pgmdsl.arrays import Floats

_MOST_WORK = 2**27  # cells, in all the tables made


class Summer:
    """`sizes` holds every variable's number of states. A table past `most_cells` raises `TooWide`."""

    def __init__(self, sizes: list[int], most_cells: int) -> None:
        self.sizes, self._most_cells, self._work = sizes, most_cells, 0
        self._known: dict[Hashable, tuple[Floats, object]] = {}  # with the operands, so that their ids stay theirs

    def without(self, potentials: Sequence[Potential], hidden: Collection[int]) -> list[Potential]:
        if not hidden:
            return list(potentials)
        self._hidden, self._done = hidden, list[Potential]()
        waiting, scopes = dict(enumerate(potentials)), [each.scope for each in potentials]
        users: dict[int, list[int]] = defaultdict(list)
        for number, potential in waiting.items():
            for variable in potential.scope:
                users[variable].append(number)
        for number, variable in enumerate(greedy_order(scopes, hidden, self.sizes, inf), len(potentials)):
            first, *others = (waiting.pop(user) for user in users.pop(variable) if user in waiting)
            for other in others:
                first = self._product(self._narrowed(first), self._narrowed(other))
            waiting[number] = self._summed(first, variable)
            for other_variable in waiting[number].scope:
                users[other_variable].append(number)
        return [*self._done, *waiting.values()]

    def _narrowed(self, potential: Potential) -> Potential:
        return potential

    def _product(self, first: Potential, second: Potential) -> Potential:
        scope = tuple(dict.fromkeys(first.scope + second.scope))
        key = (id(first.logs), id(second.logs), tuple(map(scope.index, second.scope)))
        if key not in self._known:
            require_narrow(scope, self.sizes, min(self._most_cells, _MOST_WORK - self._work))
            self._known[key] = first.spread(scope) + second.spread(scope), (first, second)
            self._work += self._known[key][0].size
        heads = None if first.heads is None or second.heads is None else first.heads + second.heads
        return Potential(scope, self._known[key][0], heads)

    def _summed(self, potential: Potential, variable: int) -> Potential:
        key = (id(potential.logs), potential.scope.index(variable))
        if key not in self._known:
            self._known[key] = np.asarray(np.logaddexp.reduce(potential.logs, key[1])), potential
        scope, heads = (tuple(v for v in each if v != variable) for each in (potential.scope, potential.heads or ()))
        return Potential(scope, self._known[key][0], heads if variable in (potential.heads or ()) else None)


def greedy_order(
    scopes: Sequence[Scope], hidden: Collection[int], sizes: Sequence[int], most_cells: float
) -> Iterator[int]:
    """The hidden variables, each time the one whose hidden neighbours have the fewest values. It follows a chain."""
    around: dict[int, set[int]] = defaultdict(set)
    for scope in scopes:
        inner = [variable for variable in scope if variable in hidden]
        for variable in inner:
            around[variable].update(inner)
    bits = {variable: round(1000 * log(sizes[variable])) for variable in around}  # whole, so that ties are exact
    weight = {variable: sum(map(bits.__getitem__, others)) for variable, others in around.items()}
    queue = [(each, variable) for variable, each in weight.items()]
    heapify(queue)
    edges = 0
    while queue:
        queued, variable = heappop(queue)
        if variable not in around or queued != weight[variable]:
            continue
        clique = around[variable]
        if (edges := edges + len(clique) ** 2) > _MOST_WORK or queued > 1001 * log(most_cells):
            raise TooWide((variable, *clique - {variable}))
        gone = {each for each in clique if around[each] <= clique}  # They would be next, and add no edge.
        yield from sorted(gone, key=lambda each: (each != variable, each))
        others, lost = clique - gone, sum(map(bits.__getitem__, gone))
        for each in gone:
            del around[each]
        for other in others:
            weight[other] += sum(map(bits.__getitem__, clique - around[other])) - lost
            around[other] |= others
            around[other] -= gone
            heappush(queue, (weight[other], other))
