"""Greedy elimination orders.

Scores are kept up to date edge by edge, edges are found by hashing, and the queue is an array of buckets. So
eliminating a variable never walks the neighbours of a hub.
"""

import math
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Floats, Ints, Mask
from pgmdsl.infer.problem import Graph
from pgmdsl.infer.relevance import find_leader
from pgmdsl.kernels import Kernel, helper

MAX_CLIQUE = 96  # variables
MAX_CELLS = 1e30  # where counts of cells saturate

# What the next variable to go has least of.
MIN_WEIGHT = 0  # cells in its message; the cheapest to compute
MIN_FILL = 1  # missing edges among its neighbours
WEIGHTED_FILL = 2  # those edges, each weighted by the sizes of its ends
FRONTIER = 3  # like WEIGHTED_FILL, but it grows one region, which suits grids and unrolled time

_BUCKETS = 512  # for the summed variables, and as many again for the maximised
_FREE_BUCKET = 8  # of MIN_WEIGHT: a message of four cells, which cannot widen any later clique
_LONG_ATTEMPT = 20_000  # Places in scopes. An attempt on fewer is over before anyone could interrupt it.
_EDGES, _STEPS, _LOWEST, _STOP = 0, 1, 2, 3  # places in `_Edges.counts`
_WAITING, _QUEUED, _GONE = 0, 1, 2


class Attempt(NamedTuple):
    heuristic: int
    seed: int  # zero for no noise in the scores
    cell_limit: float  # give up at a clique with more cells
    step_limit: float  # or after this much work
    order: Ints = np.empty(0, np.int64)  # if given, it overrules MIN_WEIGHT past `_FREE_BUCKET`,
    is_strict: bool = False  # or everywhere
    skips_wide: bool = False  # whether to go on to the next component, where it would give up


class Elimination(NamedTuple):
    """A clique for each step: the variable eliminated, then its neighbours at that time."""

    bounds: Ints  # (step + 1,): bounds in `members`
    members: Ints
    step_of: Ints  # (variable,)


class Outcome(NamedTuple):
    elimination: Elimination
    remaining: int  # variables left when it gave up, else zero
    density: float  # their mean number of neighbours
    steps: int  # work done
    width: int
    largest: float


class _Edges(NamedTuple):
    """Linked lists of neighbours, from which eliminated variables are cut when next met. Link 0 ends a list."""

    first: Ints  # (variable,)
    next: Ints  # (link,)
    to: Ints  # (link,)
    keys: Ints  # a hash set of all edges; its length is a power of two
    counts: Ints


class _Scores(NamedTuple):
    """All (variable,)."""

    degree: Ints
    weight: Floats
    around: Floats  # the total weight of its neighbours
    fill: Floats  # over its pairs of neighbours that lack an edge, the sum of the products of their weights
    bias: Floats  # added to its score


class _Queue(NamedTuple):
    """A ring for each bucket. The nodes are the variables, and then a head for each bucket."""

    after: Ints  # (node,)
    before: Ints  # (node,)
    status: Ints  # (variable,)
    leader: Ints  # (variable,): see `find_leader`
    next_in_component: Ints  # (variable,): a list that starts at the leader and ends with -1


def eliminate(graph: Graph, attempt: Attempt) -> Outcome:
    """Run one attempt, again with more room for edges whenever that runs out."""
    count, steps = len(graph.sizes), 0
    places = int(graph.bounds[-1])
    room = places + min(4 * places, 20_000 + places // 2) + 16
    while True:
        keys = np.zeros(1 << (3 * room // 2).bit_length(), np.int64)
        edges = _Edges(_zeros(count), _zeros(2 * room + 2), _zeros(2 * room + 2), keys, _zeros(4))
        scores = _Scores(_zeros(count), np.empty(count), np.zeros(count), np.zeros(count), np.zeros(count))
        queue = _Queue(
            _zeros(count + 2 * _BUCKETS), _zeros(count + 2 * _BUCKETS), _zeros(count), _zeros(count), _zeros(count)
        )
        members = _zeros(room + len(graph.variables) + MAX_CLIQUE)
        elimination = Elimination(_zeros(len(graph.variables) + 1), members, _zeros(count))
        job, arguments = 40 * places + 20 * count, (graph, attempt, edges, scores, queue, elimination)
        if places > _LONG_ATTEMPT:
            done, width, largest = _eliminate.stoppable(job, [arguments], edges.counts[_STOP:])[0]
        else:
            done, width, largest = _eliminate.sized(job)(*arguments)
        steps += int(edges.counts[_STEPS])
        if edges.counts[_EDGES] < room:
            remaining = len(graph.variables) - done
            density = float(scores.degree.sum()) / remaining if remaining else 0.0
            elimination = elimination._replace(members=members[: elimination.bounds[done]].copy())
            return Outcome(elimination, remaining, density, steps, int(width), float(largest))
        room *= 4


def eliminate_narrow(graph: Graph, cell_limit: float) -> tuple[Elimination, Mask]:
    """Eliminate the components whose cliques stay within the limit. The mask is of their variables."""
    elimination = eliminate(graph, Attempt(MIN_WEIGHT, 0, cell_limit, math.inf, skips_wide=True)).elimination
    return elimination, elimination.step_of >= 0


def _zeros(count: int) -> Ints:
    return np.zeros(count, np.int64)


@helper
def is_derived(graph: Graph, variable: int, members: Ints, start: int, end: int) -> bool:
    """Whether the variable is a FUNCTION of others in `members[start:end]`, and so needs no axis among them."""
    view = graph.definition[variable]
    if view < 0:
        return False
    for place in range(graph.bounds[view], graph.bounds[view + 1] - 1):
        position = start
        while position < end and members[position] != graph.scope[place]:
            position += 1
        if position == end:
            return False
    return True


@helper
def count_cells(graph: Graph, members: Ints, start: int, end: int) -> float:
    cells = 1.0
    for position in range(start, end):
        if not is_derived(graph, members[position], members, start, end):
            cells = min(cells * graph.sizes[members[position]], MAX_CELLS)
    return cells


@helper
def _slot(keys: Ints, one: int, other: int) -> tuple[int, int]:
    """Where an edge is or would go in the hash set, and its key. The first probe keeps near variables near."""
    low, high = min(one, other), max(one, other)
    key, mask = (high << 31) + low, len(keys) - 1
    slot = (3 * high + low) & mask
    while keys[slot] != 0 and keys[slot] != key:
        slot = (slot + ((low * 1540483477 + high * 2246822519) >> 9 | 1)) & mask
    return slot, key


@helper
def _requeue(graph: Graph, heuristic: int, edges: _Edges, scores: _Scores, queue: _Queue, variable: int) -> None:
    """Move a variable to the front of the bucket for its score."""
    score = 4 * scores.around[variable] + scores.bias[variable]
    if heuristic != MIN_WEIGHT:
        fill = scores.fill[variable]
        score = 8 * math.log2(1 + fill) + scores.bias[variable] if fill > 0.5 else 0.0
    bucket = int(min(score, _BUCKETS - 2.0)) if scores.degree[variable] < MAX_CLIQUE else _BUCKETS - 1
    bucket += _BUCKETS if graph.is_maximised[variable] else 0
    after, before, head = queue.after, queue.before, len(queue.status) + bucket
    after[before[variable]], before[after[variable]] = after[variable], before[variable]
    after[variable], before[variable] = after[head], head
    before[after[head]] = variable
    after[head] = variable
    edges.counts[_LOWEST] = min(edges.counts[_LOWEST], bucket)


@helper
def _update_fill(
    graph: Graph, heuristic: int, edges: _Edges, scores: _Scores, queue: _Queue, one: int, other: int
) -> None:
    """Account for an edge that is about to be added."""
    if scores.degree[one] > scores.degree[other]:
        one, other = other, one
    shared, previous, link = 0.0, 0, edges.first[one]
    while link:
        neighbour = edges.to[link]
        if queue.status[neighbour] != _GONE:
            previous = link
            if edges.keys[_slot(edges.keys, neighbour, other)[0]]:
                shared += scores.weight[neighbour]
                scores.fill[neighbour] -= scores.weight[one] * scores.weight[other]
                if queue.status[neighbour] == _QUEUED:
                    _requeue(graph, heuristic, edges, scores, queue, neighbour)
        elif previous:
            edges.next[previous] = edges.next[link]
        else:
            edges.first[one] = edges.next[link]
        link = edges.next[link]
    edges.counts[_STEPS] += scores.degree[one]
    scores.fill[one] += scores.weight[other] * (scores.around[one] - shared)
    scores.fill[other] += scores.weight[one] * (scores.around[other] - shared)


@helper
def _join_all(
    graph: Graph, attempt: Attempt, edges: _Edges, scores: _Scores, queue: _Queue, members: Ints, start: int, end: int
) -> bool:
    """Make `members[start:end]` a clique. False if the room for edges or the allowance of steps runs out."""
    edges.counts[_STEPS] += 2 + (end - start) * (end - start + 1) // 2
    for position in range(start, end):
        for earlier in range(start, position):
            one, other = members[position], members[earlier]
            slot, key = _slot(edges.keys, one, other)
            if edges.keys[slot]:
                continue
            if attempt.heuristic != MIN_WEIGHT:
                _update_fill(graph, attempt.heuristic, edges, scores, queue, one, other)
            edges.keys[slot] = key
            edges.counts[_EDGES] += 1
            link = 2 * edges.counts[_EDGES]
            for _ in range(2):
                edges.to[link], edges.next[link], edges.first[one] = other, edges.first[one], link
                scores.degree[one] += 1
                scores.around[one] += scores.weight[other]
                one, other, link = other, one, link + 1
            if link == len(edges.to):
                return False
    return edges.counts[_STEPS] <= attempt.step_limit and not edges.counts[_STOP]


@helper
def _set_weights(graph: Graph, attempt: Attempt, scores: _Scores) -> None:
    noise = attempt.seed
    for variable in graph.variables:
        size = float(graph.sizes[variable])
        if attempt.heuristic == MIN_WEIGHT:
            scores.weight[variable] = math.log2(size)
        else:
            scores.weight[variable] = 1.0 if attempt.heuristic == MIN_FILL else size
        noise = noise * 950706376 % 2147483647
        scores.bias[variable] = noise / 2147483647 * (2 + attempt.seed % 3 * 4)
        if attempt.heuristic == FRONTIER:
            scores.bias[variable] += _BUCKETS // 2


@helper
def _list_clique(edges: _Edges, queue: _Queue, variable: int, members: Ints, start: int) -> int:
    members[start] = variable
    end, link = start + 1, edges.first[variable]
    while link:
        if queue.status[edges.to[link]] != _GONE:
            members[end] = edges.to[link]
            end += 1
        link = edges.next[link]
    return end


@helper
def _remove(scores: _Scores, queue: _Queue, members: Ints, start: int, end: int) -> None:
    """Take out the first variable of a clique whose other members are all joined."""
    variable = members[start]
    after, before = queue.after[variable], queue.before[variable]
    queue.after[before], queue.before[after], queue.status[variable] = after, before, _GONE
    weight, scores.degree[variable] = scores.weight[variable], 0
    for position in range(start + 1, end):
        neighbour = members[position]
        scores.degree[neighbour] -= 1
        scores.around[neighbour] -= weight
        strangers = scores.around[neighbour] + scores.weight[neighbour] - scores.around[variable]
        scores.fill[neighbour] -= weight * strangers


@helper
def _list_components(graph: Graph, queue: _Queue, as_one: bool) -> None:
    """Components are ordered one at a time, so that this and every later stage stays within the processor's cache."""
    leader, following = queue.leader, queue.next_in_component
    for variable in graph.variables:
        leader[variable], following[variable] = graph.variables[0] if as_one else variable, -1
    for view in range(len(graph.bounds) - 1):
        for place in range(graph.bounds[view] + 1, graph.bounds[view + 1]):
            one, other = find_leader(leader, graph.scope[place - 1]), find_leader(leader, graph.scope[place])
            leader[max(one, other)] = min(one, other)
    for variable in graph.variables:
        first = find_leader(leader, variable)
        if first != variable:
            following[variable], following[first] = following[first], variable


@helper
def _abandon(queue: _Queue, step_of: Ints, variable: int) -> None:
    """Give up on the component that this variable leads."""
    while variable >= 0:
        if queue.status[variable] == _QUEUED:
            after, before = queue.after[variable], queue.before[variable]
            queue.after[before], queue.before[after] = after, before
        queue.status[variable], step_of[variable], variable = _GONE, -1, queue.next_in_component[variable]


@helper
def _largest_view(graph: Graph) -> tuple[int, float]:
    width, largest = 0, 0.0
    for view in range(len(graph.bounds) - 1):
        start, end = graph.bounds[view], graph.bounds[view + 1]
        width, largest = max(width, end - start - 1), max(largest, count_cells(graph, graph.scope, start, end))
    return width, largest


@Kernel
def _eliminate(
    graph: Graph, attempt: Attempt, edges: _Edges, scores: _Scores, queue: _Queue, elimination: Elimination
) -> tuple[int, int, float]:
    """Returns how many variables it eliminated, and the width and the most cells of a clique that it met."""
    width, largest = _largest_view(graph)
    if 3 * (len(graph.bounds) + len(graph.variables)) > attempt.step_limit:
        return 0, width, largest
    _set_weights(graph, attempt, scores)
    for view in range(len(graph.bounds) - 1):
        if not _join_all(graph, attempt, edges, scores, queue, graph.scope, graph.bounds[view], graph.bounds[view + 1]):
            return 0, width, largest
    for node in range(len(queue.after)):
        queue.after[node] = queue.before[node] = node
    _list_components(graph, queue, len(attempt.order) > 0)
    members, heads, admitted, seed, turn = elimination.members, len(queue.status), 0, 0, 0
    for step in range(len(graph.variables)):
        elimination.bounds[step + 1] = elimination.bounds[step]
        if step < admitted and elimination.step_of[graph.variables[seed]] < 0:
            continue
        if step == admitted:
            while queue.status[graph.variables[seed]] != _WAITING:
                seed += 1
            variable, edges.counts[_LOWEST] = graph.variables[seed], 2 * _BUCKETS
            while variable >= 0:
                _requeue(graph, attempt.heuristic, edges, scores, queue, variable)
                queue.status[variable] = _QUEUED
                variable, admitted = queue.next_in_component[variable], admitted + 1
        head = heads + edges.counts[_LOWEST]
        while queue.after[head] == head:
            head += 1
        variable, edges.counts[_LOWEST] = queue.after[head], head - heads
        if len(attempt.order) and (attempt.is_strict or head - heads > _FREE_BUCKET):
            while queue.status[attempt.order[turn]] == _GONE:
                turn += 1
            variable = attempt.order[turn]
        start, is_crowded = elimination.bounds[step], scores.degree[variable] >= MAX_CLIQUE
        end = start if is_crowded else _list_clique(edges, queue, variable, members, start)
        cells = MAX_CELLS if is_crowded else count_cells(graph, members, start, end)
        if attempt.skips_wide and cells > attempt.cell_limit:
            _abandon(queue, elimination.step_of, graph.variables[seed])
            continue
        if is_crowded:
            return step, scores.degree[variable], MAX_CELLS
        elimination.bounds[step + 1], elimination.step_of[variable] = end, step
        width, largest = max(width, end - start - 1), max(largest, cells)
        is_front = attempt.heuristic == FRONTIER and scores.fill[variable] > 0.5
        is_too_large = largest > attempt.cell_limit and not attempt.skips_wide
        if is_too_large or not _join_all(graph, attempt, edges, scores, queue, members, start + 1, end):
            return step, width, largest
        _remove(scores, queue, members, start, end)
        for position in range(start + 1, end):
            if is_front:
                scores.bias[members[position]] %= _BUCKETS // 2
            _requeue(graph, attempt.heuristic, edges, scores, queue, members[position])
    return len(graph.variables), width, largest
