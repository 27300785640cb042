"""Bounding the width of a network by splitting its variables into copies, as mini-bucket elimination does."""

import heapq
import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np

from pgmdsl.arrays import Floats, Ints
from pgmdsl.network.factors import Factors

SECONDS_PER_PLACE = 2e-5
_CROWDING = 8  # The largest clique has about so many times the cells of the mean.
_HUB_TABLES = 48  # A variable in more tables is scored by their number, which is quicker.

_Table: TypeAlias = dict[int, list[int]]  # its variables, each with the places in scopes that it stands for


class Split(NamedTuple):
    factors: Factors  # A variable keeps its number for its first copy; the other copies follow.
    original: Ints  # (copy,)
    order: Ints  # to eliminate the copies in; those of one variable are together
    largest: int  # cells of a clique
    cells: float  # of all cliques
    stored: float  # of all messages


def largest_split(
    factors: Factors,
    order: Ints | None,
    cells: float,
    memory: int,
    per_cell: int,
    per_stored: int,
    noise: Floats | None = None,
) -> Split | None:
    """The split with the fewest copies that a few tries find within so many cells in all, and so many bytes.

    Clusters no larger than the factors are in proportion to the network, so they always fit.
    """
    best, own_cells = None, np.multiply.reduceat(factors.sizes[factors.scope], factors.scope_start[:-1], dtype=float)
    memory = max(memory, int((per_cell + per_stored) * (2 * own_cells.sum() + factors.sizes.sum())))
    for tried in (None,) if order is None else (order, None):
        limit = 2.0 ** int(math.log2(max(4, _CROWDING * min(cells, memory / per_stored) / len(factors.sizes))))
        has_fitted = has_failed = False
        while limit >= 2 and not (has_fitted and has_failed):
            found = split(factors, limit, tried, noise)
            load = max(found.cells / cells, (per_cell * found.cells + per_stored * found.stored) / memory)
            if load <= 1 and (best is None or len(found.original) < len(best.original)):
                best = found
            if load <= 1 and (len(found.original) == len(factors.sizes) or load > 0.6):
                break
            has_fitted, has_failed = has_fitted or load <= 1, has_failed or load > 1
            limit *= 2.0 ** (max(1, math.floor(-math.log2(load))) if load <= 1 else -math.ceil(math.log2(load)))
    return best


def split(factors: Factors, cell_limit: float, order: Ints | None, noise: Floats | None = None) -> Split:
    """No clique has more cells than the limit, or than one factor.

    With no `order`, the smallest cliques go first, once each variable's `noise` is added to the bits of its own.
    """
    buckets = _Buckets(factors, np.zeros(len(factors.sizes)) if noise is None else noise)
    scope, original = factors.scope.tolist(), list(range(len(factors.sizes)))
    copies, largest, cells, stored = [], 0, 0.0, 0.0
    for variable in buckets.greedy_order() if order is None else order.tolist():
        for number, clique in enumerate(buckets.take(variable, cell_limit)):
            copy = len(original) if number else variable
            original += [variable] * bool(number)
            copies.append(copy)
            size = buckets.cells_of(clique)
            largest, cells, stored = max(largest, size), cells + size, stored + size / buckets.sizes[variable]
            for place in clique.pop(variable):
                scope[place] = copy
            buckets.add(clique)
    factors = factors._replace(sizes=factors.sizes[original], scope=np.array(scope, np.int32))
    return Split(factors, np.array(original, np.int64), np.array(copies, np.int64), largest, cells, stored)


class _Buckets:
    def __init__(self, factors: Factors, noise: Floats) -> None:
        self._noise: list[float] = noise.tolist()
        self.sizes: list[int] = factors.sizes.tolist()
        self._bits: list[float] = np.log2(factors.sizes).tolist()
        self._tables_of: list[dict[int, _Table]] = [{} for _ in self.sizes]
        self._count = 0
        self._touched: set[int] = set()
        scope, bounds = factors.scope.tolist(), factors.scope_start.tolist()
        for start, end in pairwise(bounds):
            self.add({scope[place]: [place] for place in range(start, end)})

    def add(self, table: _Table) -> None:
        self._count += 1
        self._touched.update(table)
        for variable in table:
            self._tables_of[variable][self._count] = table

    def cells_of(self, table: _Table) -> int:
        return math.prod(map(self.sizes.__getitem__, table))

    def take(self, variable: int, cell_limit: float) -> list[_Table]:
        """Remove the variable's tables, and pack them into cliques: the largest first, each where it adds least."""
        tables = dict(self._tables_of[variable])
        for number, table in tables.items():
            for member in table:
                del self._tables_of[member][number]
        cliques: list[_Table] = []
        for table in sorted(tables.values(), key=self.cells_of, reverse=True):
            best, least = None, math.inf
            for clique in cliques[-_HUB_TABLES:]:
                growth = math.prod(self.sizes[member] for member in table if member not in clique)
                if growth < least and (growth == 1 or growth * self.cells_of(clique) <= cell_limit):
                    best, least = clique, growth
            if best is None:
                cliques.append(table)
                continue
            for member, places in table.items():
                best.setdefault(member, []).extend(places)
        return cliques or [{variable: []}]

    def _score(self, variable: int) -> float:
        tables = self._tables_of[variable]
        if len(tables) > _HUB_TABLES:
            return 1e3 + len(tables)
        return sum(map(self._bits.__getitem__, set[int]().union(*tables.values())), self._noise[variable])

    def greedy_order(self) -> Iterator[int]:
        scores: list[float | None] = list(map(self._score, range(len(self.sizes))))
        heap = sorted((score, variable) for variable, score in enumerate(scores) if score is not None)
        while heap:
            score, variable = heapq.heappop(heap)
            if scores[variable] != score:
                continue
            scores[variable], self._touched = None, set()
            yield variable
            for neighbour in self._touched:
                if (score := self._score(neighbour)) != scores[neighbour]:
                    scores[neighbour] = score
                    heapq.heappush(heap, (score, neighbour))
