"""Plain belief propagation on a residue's core.

Beliefs and messages are logarithms, and a belief is the sum of the messages to it. A sweep updates the factors in
turn, so that one sweep crosses a whole chain. Each thread takes a stretch of them and its own copy of the beliefs.
A zero is only ever deduced, never rounded to, so a state that has lost its belief is impossible and stays so.
"""

import math
from typing import NamedTuple

import numpy as np

from pgmdsl import progress
from pgmdsl.arrays import Floats, Ints, offsets, runs, softmax_by
from pgmdsl.infer import relevance
from pgmdsl.infer.approximate.budget import Budget, Damping
from pgmdsl.infer.approximate.residue import Residue
from pgmdsl.infer.errors import ImpossibleEvidence
from pgmdsl.infer.relevance import FUNCTION, axes_end
from pgmdsl.kernels import Kernel, helper, thread_count, unsigned
from pgmdsl.network.factors import Factors

TOLERANCE = 1e-6  # for the change of any message in one sweep, as a probability
_TABLE_RANGE = 150.0  # Smaller weights than e to the minus this are raised to it, so that products stay in range,
_CAVITY_RANGE = 250.0  # and the same for what a variable tells a factor.
_STRAINED = math.exp(20 - _TABLE_RANGE)  # Below this total, the raised weights could show in the answer.
_TINY = 1e-300
_POLARISED = 4.0  # how strongly a start favours its states
_THREADED_CELLS = 200_000
_CELL_SECONDS = 1.2e-8


class _Edges(NamedTuple):
    """The core factors that have two variables or more."""

    factor: Ints
    start: Ints  # (edge + 1,): bounds in `messages`, which has a run for each variable in turn
    is_simple: Ints  # whether it is a positive table over two binary variables
    messages: Floats
    weights: Floats  # (cell,): over the table's peak, or a FUNCTION's states
    belief_start: Ints  # (variable + 1,): a barren variable has no states here


class _Space(NamedTuple):
    heard: Floats  # the beliefs to read
    beliefs: Floats  # and to update; the same array, but for the first sweep of a polarised start
    cavities: Floats  # for one factor, laid out as its messages are
    sums: Floats
    cursor: Ints  # (place,): the cell of `cavities` for the state at hand
    first: Ints  # (place + 1,): that for its first state


class _Sweep(NamedTuple):
    start: int
    end: int
    is_backward: bool
    damping: float


class FixedPoint(NamedTuple):
    beliefs: Floats
    messages: Floats
    iterations: int
    residual: float
    is_converged: bool


class Loopy:
    def __init__(self, residue: Residue) -> None:
        factors, self.residue = residue.factors, residue
        is_unary = np.diff(factors.scope_start) == 1
        self._unary = np.flatnonzero(residue.is_core_factor & is_unary)
        chosen = np.flatnonzero(residue.is_core_factor & ~is_unary)
        is_function = residue.by_cell(residue.table_role) == FUNCTION
        with np.errstate(invalid="ignore"):
            weights = np.exp(np.fmax(residue.logs - residue.peaks, -_TABLE_RANGE) * ~is_function)
        weights = np.where(is_function, residue.logs, weights * (residue.logs > -np.inf))
        start, is_simple = np.zeros(len(chosen) + 1, np.int64), np.zeros(len(chosen), np.int8)
        belief_start = offsets(factors.sizes * residue.is_core)
        self.edges = _Edges(chosen, start, is_simple, np.empty(0), weights, belief_start)
        self.degrees = np.zeros(len(factors.sizes), np.int32)
        measure = _measure.sized(100 * len(factors.scope))
        self._cells, self._room = measure(factors, residue.spreads, self.edges, self.degrees)
        self.core_sizes = factors.sizes[residue.is_core]
        self._unary_cells = self._cells_of_unary()
        self._prior = np.bincount(self._unary_cells[0], residue.logs[self._unary_cells[1]], belief_start[-1]) + 0.0

    @property
    def sweep_seconds(self) -> float:
        return 2e-5 + self._cells * _CELL_SECONDS

    def _cells_of_unary(self) -> tuple[Ints, Ints]:
        """Where the cells of the one-variable factors lie among the beliefs, and in their tables."""
        factors = self.residue.factors
        variables = relevance.children_of(factors, self._unary)
        sizes = factors.sizes[variables]
        return runs(self.edges.belief_start[variables], sizes), runs(factors.table_start[self._unary], sizes)

    def solve(
        self,
        budget: Budget,
        most_sweeps: int,
        tolerance: float = TOLERANCE,
        against: FixedPoint | None = None,
        after: FixedPoint | None = None,
    ) -> FixedPoint:
        """From uniform messages, from the states that `against` believes least, or on from where `after` stopped."""
        edges = self.edges._replace(messages=after.messages if after else np.zeros(self.edges.start[-1]))
        beliefs, damping = after.beliefs if after else self._prior.copy(), Damping()
        parts = thread_count() if self._cells > _THREADED_CELLS else 1
        bounds = np.searchsorted(edges.start, np.linspace(0, edges.start[-1], parts + 1)).tolist()
        spaces = [self._space(beliefs if parts == 1 else beliefs.copy()) for _ in range(parts)]
        heard = None if against is None else self._opposite(against)
        residual, count, stop = math.inf, 0, np.zeros(1, np.int64)
        while count < most_sweeps and residual > tolerance and (not count or budget.spend(self.sweep_seconds)):
            calls = [
                (self.residue.factors, edges, space if heard is None else space._replace(heard=heard), sweep, stop)
                for space, start, end in zip(spaces, bounds, bounds[1:])
                for sweep in [_Sweep(start, end, count % 2 == 1, damping.value)]
            ]
            steps = 100 * self._cells
            outcomes = _sweep.stoppable(steps, calls, stop) if parts > 1 else [_sweep.sized(steps)(*calls[0])]
            for empty in (edge for _, edge in outcomes if edge >= 0):
                raise self._impossible(relevance.scopes_of(self.residue.factors, edges.factor[empty : empty + 1])[0])
            if parts > 1:
                _merge(beliefs, [space.beliefs for space in spaces])
            residual = max(change for change, _ in outcomes) if heard is None else math.inf
            count, heard = count + 1, None
            if not damping.is_hopeful(residual):
                break
            if parts > 1:
                progress.report(f"passing messages: sweep {count}, change {residual:.1g}")
        return FixedPoint(beliefs, edges.messages, count, residual, residual <= tolerance)

    def _space(self, beliefs: Floats) -> _Space:
        room = self._room + 1
        return _Space(beliefs, beliefs, np.empty(room), np.empty(room), *np.empty((2, room), np.int64))

    def _opposite(self, point: FixedPoint) -> Floats:
        """Ties go to the first state."""
        is_possible, starts = point.beliefs > -np.inf, offsets(self.core_sizes)[:-1]
        logs = np.where(is_possible, point.beliefs + 1e-9 * np.arange(len(is_possible)), np.inf)
        is_least = logs == np.repeat(np.minimum.reduceat(logs, starts), self.core_sizes)
        return np.where(is_possible, _POLARISED * is_least, -np.inf)

    def _impossible(self, variables: Ints) -> ImpossibleEvidence:
        return ImpossibleEvidence(self.residue.variables[variables])

    def marginals(self, point: FixedPoint) -> Floats:
        """Of the core variables, end to end."""
        return self._normalised(point)[0]

    def _normalised(self, point: FixedPoint) -> tuple[Floats, Floats]:
        chances, log_totals = softmax_by(point.beliefs, self.core_sizes)
        if log_totals.min(initial=0) == -np.inf:
            raise self._impossible(np.flatnonzero(self.residue.is_core)[log_totals.argmin(keepdims=True)])
        return chances, log_totals

    def is_strained(self, point: FixedPoint) -> bool:
        """Whether weights too far apart for a float conflict, so that the beliefs cannot be trusted."""
        spreads = self.residue.spreads[self.residue.factors.table_start[self.edges.factor]]
        return spreads.max(initial=0) > _TABLE_RANGE - 20 and self._totals(point, np.empty(0))[1] < _STRAINED

    def bethe(self, point: FixedPoint, with_counts: bool = False) -> tuple[float, Floats]:
        """The estimate of the log mass, and if asked for, the expected count of each cell."""
        residue, counts = self.residue, np.zeros(len(self.residue.logs) * with_counts)
        chances, log_totals = self._normalised(point)
        log_mass = self._totals(point, counts)[0] + (1 - self.degrees[residue.is_core]) @ log_totals
        if with_counts:
            counts += np.bincount(self._unary_cells[1], chances[self._unary_cells[0]], len(counts))
        return float(log_mass + residue.peaks[residue.factors.table_start[self.edges.factor]].sum()), counts

    def _totals(self, point: FixedPoint, counts: Floats) -> tuple[float, float]:
        edges = self.edges._replace(messages=point.messages)
        return _add_totals.sized(100 * self._cells)(self.residue.factors, edges, self._space(point.beliefs), counts)


def _merge(beliefs: Floats, copies: list[Floats]) -> None:
    """Add each copy's changes to the beliefs, and start the copies afresh."""
    with np.errstate(invalid="ignore"):
        beliefs *= 1 - len(copies)
        for copy in copies:
            beliefs += copy
    np.fmax(beliefs, -np.inf, out=beliefs)  # A state that was impossible already has become NaN.
    for copy in copies:
        copy[:] = beliefs


@Kernel
def _measure(factors: Factors, spreads: Floats, edges: _Edges, degrees: Ints) -> tuple[float, int]:
    """Lay out the messages. Returns the work of a sweep, in cells, and the most states that one factor's have."""
    work, room = 0.0, 0
    for edge in range(len(edges.factor)):
        factor, states, cells = edges.factor[edge], 0, 1.0
        start, end = factors.scope_start[factor], factors.scope_start[factor + 1]
        for place in range(start, end):
            variable = factors.scope[place]
            degrees[variable] += 1
            states += int(factors.sizes[variable])
            cells *= factors.sizes[variable] if place < axes_end(factors, factor) else 1
        edges.start[edge + 1], room = edges.start[edge] + states, max(room, states)
        edges.is_simple[edge] = states == 4 and spreads[factors.table_start[factor]] < math.inf
        work += 4 if edges.is_simple[edge] else cells * (end - start) / 2 + 3 * states
    return work, room


@helper
def _odds(heard: Floats, belief: int, messages: Floats, message: int) -> float:
    logs = heard[unsigned(belief + 1)] - heard[unsigned(belief)] - messages[unsigned(message + 1)]
    logs = logs if logs < _CAVITY_RANGE else _CAVITY_RANGE
    return math.exp(logs if logs > -_CAVITY_RANGE else -_CAVITY_RANGE)


@helper
def _send_odds(odds: float, beliefs: Floats, belief: int, messages: Floats, message: int, damping: float) -> float:
    """A simple factor's message stays zero for the first state."""
    change = math.log(odds) - messages[unsigned(message + 1)]
    messages[unsigned(message + 1)] += change * (1 - damping)
    beliefs[unsigned(belief + 1)] += change * (1 - damping)
    return abs(change) / 4


@helper
def _update_simple(factors: Factors, edges: _Edges, space: _Space, edge: int, damping: float) -> float:
    factor, message, weights = unsigned(edges.factor[edge]), edges.start[edge], edges.weights
    place, cell = factors.scope_start[factor], factors.table_start[factor]
    one = edges.belief_start[unsigned(factors.scope[unsigned(place)])]
    other = edges.belief_start[unsigned(factors.scope[unsigned(place + 1)])]
    x, y = _odds(space.heard, one, edges.messages, message), _odds(space.heard, other, edges.messages, message + 2)
    a, b = weights[unsigned(cell)], weights[unsigned(cell + 1)]
    c, d = weights[unsigned(cell + 2)], weights[unsigned(cell + 3)]
    first = _send_odds((c + d * y) / (a + b * y), space.beliefs, one, edges.messages, message, damping)
    return max(first, _send_odds((b + d * x) / (a + c * x), space.beliefs, other, edges.messages, message + 2, damping))


@helper
def _listen(factors: Factors, edges: _Edges, space: _Space, edge: int) -> float:
    """Fill the cavities: each belief without this factor's message, over its peak. Returns the peaks' log product."""
    factor, message, cavities = edges.factor[edge], edges.start[edge], space.cavities
    start, shift, first = factors.scope_start[factor], 0.0, 0
    for axis in range(factors.scope_start[factor + 1] - start):
        variable = factors.scope[start + axis]
        belief, end, peak = edges.belief_start[variable] - first, first + int(factors.sizes[variable]), -math.inf
        for cell in range(first, end):
            heard = space.heard[unsigned(belief + cell)]
            cavities[cell] = heard - edges.messages[unsigned(message + cell)] if heard > -math.inf else heard
            peak = max(peak, cavities[cell])
        for cell in range(first, end):
            value = cavities[cell]
            cavities[cell] = math.exp(max(value - peak, -_CAVITY_RANGE)) if value > -math.inf else 0.0
            space.sums[cell] = 0.0
        space.first[axis], space.cursor[axis], space.first[axis + 1] = first, first, end
        shift, first = shift + peak, end
    return shift


@helper
def _multiply(factors: Factors, edges: _Edges, space: _Space, factor: int, counts: Floats, share: float) -> float:
    """Sum the table times the cavities onto each variable, and `share` of it into `counts`. Returns the total.

    A FUNCTION's child is looked up, so a link of an aggregate's chain costs its inputs and not their square.
    """
    arity = factors.scope_start[factor + 1] - factors.scope_start[factor]
    axes, cell, total = axes_end(factors, factor) - factors.scope_start[factor], factors.table_start[factor], 0.0
    cursor, turned = space.cursor, 0
    while turned >= 0:
        weight = edges.weights[unsigned(cell)]
        if axes < arity:
            cursor[axes], weight = space.first[axes] + max(int(weight), 0), 1.0 if weight >= 0 else 0.0
        for axis in range(arity if weight > 0 else 0):
            cavity = space.cavities[unsigned(cursor[axis])]
            weight = max(weight * cavity, _TINY) if (cavity > 0) & (weight > 0) else 0.0
        if weight > 0:
            total += weight
            for axis in range(arity):
                space.sums[unsigned(cursor[axis])] += weight
            if share:
                counts[cell] += weight * share
        cell, turned = cell + 1, axes - 1
        while turned >= 0:
            cursor[turned] += 1
            if cursor[turned] < space.first[turned + 1]:
                break
            cursor[turned], turned = space.first[turned], turned - 1
    return total


@helper
def _send(factors: Factors, edges: _Edges, space: _Space, edge: int, damping: float) -> float:
    factor, message, sums, residual = edges.factor[edge], edges.start[edge], space.sums, 0.0
    start = factors.scope_start[factor]
    for axis in range(factors.scope_start[factor + 1] - start):
        first, end, total = space.first[axis], space.first[axis + 1], 0.0
        belief = edges.belief_start[factors.scope[start + axis]] - first
        for cell in range(first, end):
            sums[cell] = sums[cell] / space.cavities[cell] if sums[cell] > 0 else 0.0
            total += sums[cell]
        for cell in range(first, end):
            chance, old = sums[cell] / total, edges.messages[unsigned(message + cell)]
            if sums[cell] > 0:
                change = math.log(max(chance, _TINY)) - old
                edges.messages[unsigned(message + cell)] += change * (1 - damping)
                space.beliefs[unsigned(belief + cell)] += change * (1 - damping)
                residual = max(residual, abs(change) * chance)
            elif space.beliefs[unsigned(belief + cell)] > -math.inf:
                space.beliefs[unsigned(belief + cell)], residual = -math.inf, 1.0
    return residual


@Kernel
def _sweep(factors: Factors, edges: _Edges, space: _Space, sweep: _Sweep, stop: Ints) -> tuple[float, int]:
    """Returns the largest change of a message, and an edge that no states satisfy, or -1."""
    residual = 0.0
    for position in range(sweep.start, sweep.end):
        edge = sweep.start + sweep.end - 1 - position if sweep.is_backward else position
        if edges.is_simple[edge]:
            residual = max(residual, _update_simple(factors, edges, space, edge, sweep.damping))
            continue
        if stop[0]:
            break
        _listen(factors, edges, space, edge)
        if _multiply(factors, edges, space, edges.factor[edge], space.sums, 0.0) == 0:
            return residual, edge
        residual = max(residual, _send(factors, edges, space, edge, sweep.damping))
    return residual, -1


@Kernel
def _add_totals(factors: Factors, edges: _Edges, space: _Space, counts: Floats) -> tuple[float, float]:
    """Returns the sum of the logarithms of the factors' totals, and the least total before it is scaled back."""
    log_sum, least = 0.0, 1.0
    for edge in range(len(edges.factor)):
        shift, total = _listen(factors, edges, space, edge), 0.0
        for _ in range(2 if len(counts) else 1):
            total = _multiply(factors, edges, space, edges.factor[edge], counts, 1 / total if total else 0.0)
        log_sum, least = log_sum + shift + math.log(max(total, _TINY)), min(least, total)
    return log_sum, least
