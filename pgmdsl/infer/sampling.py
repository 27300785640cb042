"""Exact samples. The evidence's ancestors are drawn from a junction tree, and then the barren variables forward.

Kernels are handed their random numbers, so a seed gives the same samples whether or not they are compiled.
"""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Floats, Ints, Mask, offsets
from pgmdsl.infer import indexing, relevance
from pgmdsl.infer.indexing import DELETED, FUNCTION
from pgmdsl.infer.ordering import is_derived
from pgmdsl.infer.plan import accepted, best_plan
from pgmdsl.infer.problem import NO_TARGETS, Goal, Graph, Views, in_kernel_form, reduce
from pgmdsl.infer.propagate import Propagation
from pgmdsl.infer.tables import Tables, log_or_minus_infinity
from pgmdsl.infer.tree import Cliques
from pgmdsl.kernels import Kernel, helper, unsigned
from pgmdsl.network.factors import Factors

_BLOCK = 4096  # samples drawn side by side
_CALL_STEPS = 1 << 20  # in one call of a kernel, between which Ctrl-C is seen
_CACHE_CELLS = 1 << 16


class Draws(NamedTuple):
    states: Ints  # (variable, sample): int8 if every state fits, else int32
    is_forward: bool  # whether no tree was needed


class _Tile(NamedTuple):
    """Items `start:end` for the samples from `first` on."""

    start: int
    end: int
    first: int
    uniform: Floats  # (item, sample)


class _Cache(NamedTuple):
    """The distribution of a clique's variable, for some states of its separator."""

    key: Ints  # (slot,): the cell of the clique's message, or -1
    rows: Floats


def sample(factors: Factors, evidence: Ints, count: int, rng: np.random.Generator, memory: int | None = None) -> Draws:
    """Independent draws of every variable from the posterior."""
    return Sampler(factors, evidence, memory).draw(count, rng)


class Sampler:
    """Each clique eliminates one variable, so a draw costs that variable's states and not the clique's cells."""

    def __init__(self, factors: Factors, evidence: Ints, memory: int | None) -> None:
        self._factors, self._fixed = in_kernel_form(factors), evidence
        kept, is_fixed = factors.role != DELETED, evidence >= 0
        self._barren = relevance.drop_barren(self._factors, kept, is_fixed)[::-1].copy()
        self._run, self.log_mass = None, 0.0
        if kept.any() or len(self._barren) + int(np.count_nonzero(is_fixed)) < len(evidence):
            problem = reduce(self._factors, evidence, NO_TARGETS, Goal.MASS)
            problem.check_constants()
            self._graph = problem.graph._replace(is_stepwise=True)
            self._tree = accepted(best_plan(self._graph, memory), memory)
            self._run = Propagation(problem, self._tree, problem.targets)
            self._run.collect()
            self._fixed, self.log_mass = problem.states, self._run.log_mass

    def draw(self, count: int, rng: np.random.Generator) -> Draws:
        states, is_fixed = empty_states(self._factors, count), self._fixed >= 0
        states[is_fixed] = self._fixed[is_fixed, None]
        if self._run:
            self._from_tree(self._run, states, rng)
        draw_forward(self._factors, self._barren, states, rng)
        return Draws(states, is_forward=self._run is None)

    def _from_tree(self, run: Propagation, states: Ints, rng: np.random.Generator) -> None:
        graph, cliques, count = self._graph, self._tree.cliques, states.shape[1]
        sizes = graph.sizes[cliques.members[cliques.start[::-1]]]
        steps = 4 * (sizes + self._tree.cost.width)
        cache = _Cache(np.empty(_BLOCK, np.int64), np.empty(max(_CACHE_CELLS, int(sizes.max(initial=0)))))
        backward = _backward.sized(count * int(steps.sum()))
        for tile in _tiles(steps, count, rng):
            backward(graph, cliques, run.layout.tables, run.layout.views, run.results.in_logs, tile, cache, states)


def empty_states(factors: Factors, count: int) -> Ints:
    return np.empty((len(factors.sizes), count), np.int8 if factors.sizes.max(initial=0) <= 128 else np.int32)


def draw_forward(factors: Factors, barren: Ints, states: Ints, rng: np.random.Generator) -> None:
    """Draw the children of the barren factors, which come parents first, into `states` (variable, sample)."""
    steps, count = 4 + factors.sizes[indexing.children_of(factors, barren)].astype(np.int64), states.shape[1]
    forward, cells = _forward.sized(3 * count * int(steps.sum())), np.empty(_BLOCK, np.int64)
    for tile in _tiles(steps, count, rng):
        forward(factors, barren, tile, cells, states)


def _tiles(steps: Ints, count: int, rng: np.random.Generator) -> Iterator[_Tile]:
    """Cover items of these costs, in order, for every sample."""
    block = max(1, min(count, _BLOCK, 16 * _CALL_STEPS // int(steps.max(initial=1))))
    call = offsets(steps)[:-1] // (_CALL_STEPS // block)
    bounds = [0, *(np.flatnonzero(np.diff(call)) + 1).tolist(), len(steps)]
    for first in range(0, count if len(steps) else 0, block):
        for start, end in pairwise(bounds):
            yield _Tile(start, end, first, rng.random((end - start, min(block, count - first))))


@helper
def _draw(chances: Floats, start: int, size: int, uniform: float) -> int:
    """A state of chance zero is never drawn, even if rounding leaves the total short of one."""
    drawn = 0
    for state in range(size):
        chance = chances[unsigned(start + state)]
        drawn = state if (chance > 0) & (uniform >= 0) else drawn
        uniform -= chance
    return drawn


@Kernel
def _forward(factors: Factors, order: Ints, tile: _Tile, cells: Ints, states: Ints) -> None:
    """Draw the children of the factors in `order`, which has parents first."""
    count = tile.uniform.shape[1]
    for item in range(tile.start, tile.end):
        factor = order[item]
        last, start = factors.scope_start[factor + 1] - 1, factors.table_start[factor]
        for sample in range(count):
            cells[sample] = 0
        for place in range(factors.scope_start[factor], last):
            parent = factors.scope[place]
            size = factors.sizes[parent]
            for sample in range(count):
                cells[sample] = cells[sample] * size + states[parent, unsigned(tile.first + sample)]
        child = factors.scope[last]
        size = factors.sizes[child]
        for sample in range(count):
            if factors.role[factor] == FUNCTION:
                state = max(int(factors.cells[start + cells[sample]]), 0)
            else:
                uniform = tile.uniform[item - tile.start, sample]
                state = _draw(factors.cells, start + cells[sample] * size, size, uniform)
            states[child, unsigned(tile.first + sample)] = state


@helper
def _cell_of(views: Views, table: int, states: Ints, sample: int) -> int:
    cell = views.start[table]
    for place in range(views.bounds[table], views.bounds[table + 1]):
        cell += views.stride[place] * states[views.variable[place], sample]
    return cell


@helper
def _obeys_functions(
    graph: Graph, cliques: Cliques, values: Floats, views: Views, clique: int, states: Ints, sample: int
) -> bool:
    start, end = cliques.start[clique], cliques.end[clique]
    for position in range(start + 1, end):
        member = cliques.members[position]
        if (
            is_derived(graph, member, cliques.members, start, end)
            and values[_cell_of(views, graph.definition[member], states, sample)] != states[member, sample]
        ):
            return False
    return True


@helper
def _weight(tables: Tables, views: Views, clique: int, in_logs: bool, states: Ints, sample: int) -> float:
    """The product of a clique's tables at a sample's states, in the clique's own arithmetic."""
    weight, table = 0.0 if in_logs else 1.0, tables.first[clique]
    while table >= 0:
        value = tables.values[_cell_of(views, table, states, sample)]
        if in_logs:
            weight += log_or_minus_infinity(value) if tables.floor[table] else value
        else:
            weight *= value
        table = tables.next[table]
    return weight


@helper
def _normalise(weights: Floats, start: int, end: int, in_logs: bool) -> None:
    peak, total = -math.inf, 0.0
    for cell in range(start, end):
        peak = max(peak, weights[cell])
    for cell in range(start, end):
        weights[cell] = math.exp(weights[cell] - peak) if in_logs else weights[cell]
        total += weights[cell]
    for cell in range(start, end):
        weights[cell] /= total


@Kernel
def _backward(
    graph: Graph, cliques: Cliques, tables: Tables, views: Views, logs: Mask, tile: _Tile, cache: _Cache, states: Ints
) -> None:
    """Draw each clique's variable given its separator. The items are the cliques, from the last to the first."""
    count = tile.uniform.shape[1]
    for item in range(tile.start, tile.end):
        clique = len(logs) - 1 - item
        variable, message = cliques.members[cliques.start[clique]], len(graph.bounds) - 1 + clique
        if is_derived(graph, variable, cliques.members, cliques.start[clique], cliques.end[clique]):
            for sample in range(tile.first, tile.first + count):
                cell = _cell_of(views, graph.definition[variable], states, sample)
                states[variable, sample] = int(tables.values[cell])
            continue
        size, in_logs = graph.sizes[variable], logs[clique]
        slots = min(count, tables.length[message], len(cache.rows) // size)
        for slot in range(slots):
            cache.key[slot] = -1
        for sample in range(tile.first, tile.first + count):
            key = _cell_of(views, message, states, sample) - views.start[message]
            slot = key if key < slots else key % slots
            if cache.key[slot] != key:
                cache.key[slot] = key
                for state in range(size):
                    states[variable, sample], weight = state, -math.inf if in_logs else 0.0
                    if _obeys_functions(graph, cliques, tables.values, views, clique, states, sample):
                        weight = _weight(tables, views, clique, in_logs, states, sample)
                    cache.rows[slot * size + state] = weight
                _normalise(cache.rows, slot * size, (slot + 1) * size, in_logs)
            uniform = tile.uniform[item - tile.start, sample - tile.first]
            states[variable, sample] = _draw(cache.rows, slot * size, size, uniform)
