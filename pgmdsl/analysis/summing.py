"""Summing variables out of a set of potentials, which leaves potentials over the rest.

The junction tree gives numbers; this gives a new network. Work on shared tables is done once.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from heapq import heapify, heappop, heappush
from math import inf, log, prod

import numpy as np

from pgmdsl.analysis.potentials import Potential, Scope, TooWide, require_narrow
from pgmdsl.arrays import Floats

_MOST_WORK = 2**27  # cells, in all the tables made
_FEWEST_ROWS, _MOST_ROWS = 256, 2**17  # of a table that is searched for equal rows
_DECIMALS = 10  # to which the logarithms in two rows must agree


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


class MergingSummer(Summer):
    """It also merges the values of the visible variables that say the same about the hidden ones.

    The merged values become a new variable, a function of the visible ones. So a noisy-or whose causes are equally
    strong needs only their count, and not a table over them all.
    """

    def __init__(self, sizes: list[int], most_cells: int) -> None:
        super().__init__(sizes, most_cells)
        self.functions: list[tuple[Scope, Floats]] = []  # the parents and then the new variable; its state in each cell
        self._merged: dict[Hashable, tuple[tuple[Floats, Floats, Floats] | None, object]] = {}

    def _narrowed(self, potential: Potential) -> Potential:
        outer = tuple(variable for variable in potential.scope if variable not in self._hidden)
        if len(outer) < 2 or not _FEWEST_ROWS <= prod(self.sizes[variable] for variable in outer) <= _MOST_ROWS:
            return potential
        inner = tuple(variable for variable in potential.scope if variable in self._hidden)
        is_conditional = potential.heads is not None and set(potential.heads) <= set(inner)
        key = (id(potential.logs), tuple(map(potential.scope.index, outer)), is_conditional)
        if key not in self._merged:
            self._merged[key] = _merged(potential.spread(outer + inner), len(outer), is_conditional), potential
        if (merged := self._merged[key][0]) is None:
            return potential
        (peaks, states, rows), new = merged, len(self.sizes)
        self.sizes.append(len(rows))
        self.functions.append(((*outer, new), states))
        if not is_conditional:
            self._done.append(Potential(outer, peaks))
        return Potential((new, *inner), rows, potential.heads if is_conditional else None)


def _merged(logs: Floats, outer_count: int, is_conditional: bool) -> tuple[Floats, Floats, Floats] | None:
    """Each row's scale, which of the distinct scaled rows it is, and those rows. None if most rows differ."""
    rows = logs.reshape(prod(logs.shape[:outer_count]), -1)
    peaks = np.zeros(len(rows)) if is_conditional else rows.max(axis=1)
    rows = rows - np.nan_to_num(peaks, neginf=0)[:, None]
    _, first, states = np.unique(rows.round(_DECIMALS) + 0.0, axis=0, return_index=True, return_inverse=True)
    if 4 * len(first) > 3 * len(rows):
        return None
    distinct = rows[first].reshape(len(first), *logs.shape[outer_count:])
    return peaks.reshape(logs.shape[:outer_count]), states.astype(np.float64), distinct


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
