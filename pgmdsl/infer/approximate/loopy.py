"""Plain belief propagation on a residue's core.

Beliefs and messages are logarithms, but for those of `pairs`, and a belief is the sum of the messages to it. A sweep
updates the factors in turn, so that it crosses a whole chain. Each thread takes a stretch of them and its own copy
of the beliefs.
"""

import math
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pgmdsl import progress
from pgmdsl.arrays import Floats, Ints, Mask, offsets, runs, softmax_by, sums_by
from pgmdsl.infer import indexing
from pgmdsl.infer.approximate import edges, pairs
from pgmdsl.infer.approximate.budget import Budget, Damping
from pgmdsl.infer.approximate.edges import Edges, Space, Stretch
from pgmdsl.infer.approximate.pairs import MILD_SPREAD, Odds, Pairs
from pgmdsl.infer.approximate.residue import Residue
from pgmdsl.infer.errors import ImpossibleEvidence
from pgmdsl.infer.indexing import FUNCTION, axes_end
from pgmdsl.kernels import Kernel, thread_count
from pgmdsl.network.factors import Factors

TOLERANCE = 1e-5  # for the change of any message in one sweep, as a probability
_TABLE_RANGE = 150.0  # Smaller weights than e to the minus this are raised to it, so that products stay in range.
_STRAINED = math.exp(20 - _TABLE_RANGE)  # Below this total, the raised weights could show in the answer.
_POLARISED = 4.0  # how strongly a start favours its states
_THREADED_CELLS = 100_000
_SWEEP_SECONDS, _CELL_SECONDS, _PAIR_SECONDS = 2e-5, 8e-9, 2e-8
_USUAL_SWEEPS = 40
_ENTROPY_SLACK = 0.02  # Short loops may take the Bethe entropy below zero by this share of the marginals' entropies.


class _Messages(NamedTuple):
    of_pairs: Floats  # odds
    of_others: Floats


class FixedPoint(NamedTuple):
    beliefs: Floats
    messages: _Messages
    iterations: int
    residual: float
    is_converged: bool


class Loopy:
    """The pairs come first among the edges."""

    def __init__(self, residue: Residue) -> None:
        factors, self.residue = residue.factors, residue
        self.core_sizes, belief_start = factors.sizes[residue.is_core], offsets(factors.sizes * residue.is_core)
        self.degrees, self._steps = np.zeros(len(factors.sizes), np.int32), _USUAL_SWEEPS * 20 * len(factors.scope)
        self._unary, simple, others = _classified(residue)
        start, weights = np.zeros(len(simple) + len(others) + 1, np.int64), _weights(residue)
        self.edges = Edges(np.concatenate([simple, others]), start, np.empty(0), weights, belief_start)
        places, is_member = np.empty((len(simple), 3), np.int32), np.zeros(belief_start[-1], np.bool_)
        self._cells, self._room = _lay_out.sized(self._steps)(factors, self.edges, self.degrees, places, is_member)
        self._pairs = Pairs(places, np.flatnonzero(is_member), weights)
        cells, beliefs = self._unary_cells()
        self._prior = sums_by(beliefs, residue.logs[cells], belief_start[-1])

    @property
    def sweep_seconds(self) -> float:
        return _SWEEP_SECONDS + self._cells * _CELL_SECONDS + len(self._pairs.places) * _PAIR_SECONDS

    def _unary_cells(self) -> tuple[Ints, Ints]:
        """The cells of the one-variable factors: among the tables, and among the beliefs."""
        factors = self.residue.factors
        variables = factors.scope[factors.scope_start[self._unary]]
        sizes = factors.sizes[variables]
        return runs(factors.table_start[self._unary], sizes), runs(self.edges.belief_start[variables], sizes)

    def solve(
        self,
        budget: Budget,
        most_sweeps: int,
        tolerance: float = TOLERANCE,
        leaning: Floats | None = None,
        after: FixedPoint | None = None,
    ) -> FixedPoint:
        """From uniform messages, or those that the beliefs `leaning` would send, or on from where `after` stopped."""
        pair_count, damping = len(self._pairs.places), Damping()
        messages = after.messages if after else _Messages(np.ones(2 * pair_count), np.zeros(self.edges.start[-1]))
        state = Odds(after.beliefs if after else self._prior.copy(), np.ones(len(self._prior)))
        self._settle(state)
        if leaning is not None:
            heard = Odds(leaning, np.ones(len(self._prior)))
            self._settle(heard)
            self._sweep(heard, state, messages, False, 0.0)
        residual, count = math.inf, 0
        while count < most_sweeps and residual > tolerance and (not count or budget.spend(self.sweep_seconds)):
            residual, count = self._sweep(state, state, messages, count % 2 == 0, damping.value), count + 1
            if not damping.is_hopeful(residual):
                break
            progress.report(f"passing messages: sweep {count}, change {residual:.1g}")
        self._settle(state)
        return FixedPoint(state.beliefs, messages, count, residual, residual <= tolerance)

    def _settle(self, state: Odds) -> None:
        pairs.settle.sized(self._steps)(self._pairs.members, state)

    def _sweep(self, heard: Odds, state: Odds, messages: _Messages, is_backward: bool, damping: float) -> float:
        (of_pairs, of_others), first = messages, len(self._pairs.places)
        residual = pairs.sweep_pairs.sized(self._steps)(self._pairs, heard.odds, state, of_pairs, is_backward, damping)
        if first == len(self.edges.factor):
            return residual
        self._settle(state)
        factors, stop, others = self.residue.factors, np.zeros(1, np.int64), self.edges._replace(messages=of_others)
        parts = thread_count() if self._cells > _THREADED_CELLS else 1
        copies = [state.beliefs] if parts == 1 else [state.beliefs.copy() for _ in range(parts)]
        bounds = first + np.searchsorted(others.start[first:], np.linspace(0, len(of_others), parts + 1))
        calls = [
            (factors, others, space, Stretch(start, end, is_backward, damping), stop)
            for copy, (start, end) in zip(copies, pairwise(bounds.tolist()))
            for space in [self._space(copy if heard is state else heard.beliefs, copy)]
        ]
        if parts == 1:
            outcomes = [edges.sweep_edges.sized(self._steps)(*calls[0])]
        else:
            outcomes = edges.sweep_edges.stoppable(self._steps, calls, stop)
            _merge(state.beliefs, copies)
        for empty in (edge for _, edge in outcomes if edge >= 0):
            raise ImpossibleEvidence(indexing.scopes_of(factors, others.factor[empty : empty + 1])[0])
        self._settle(state)
        return max(residual, *(change for change, _ in outcomes))

    def _space(self, heard: Floats, beliefs: Floats) -> Space:
        room = self._room + 16  # The margin keeps two threads off one cache line.
        return Space(heard, beliefs, np.empty(room), np.empty(room), *np.empty((2, room), np.int64))

    def leaning(self, point: FixedPoint, states: Ints | None = None) -> Floats:
        """Beliefs that favour the core's `states` where possible, and else those that `point` believes least."""
        heard = np.empty(len(self._prior))
        states = np.full(len(self.core_sizes), -1) if states is None else states
        _lean.sized(self._steps)(self.core_sizes, point.beliefs, states, heard)
        return heard

    def messages_of(self, point: FixedPoint, chosen: Ints) -> Floats:
        """The logarithms of these edges' messages, to each variable in turn."""
        is_pair, starts = chosen < len(self._pairs.places), self.edges.start[chosen]
        lengths = self.edges.start[chosen + 1] - starts
        pair_cells = np.where(is_pair, 4, 0)
        bounds = offsets(lengths + pair_cells)
        logs, (of_pairs, of_others) = np.zeros(bounds[-1]), point.messages
        logs[runs(bounds[:-1], lengths)] = of_others[runs(starts, lengths)]
        logs[runs(bounds[:-1], pair_cells)[1::2]] = np.log(of_pairs.reshape(-1, 2)[chosen[is_pair]]).ravel()
        return logs

    def marginals(self, point: FixedPoint) -> Floats:
        """Of the core variables, end to end."""
        return self._normalised(point)[0]

    def _normalised(self, point: FixedPoint) -> tuple[Floats, Floats]:
        chances, log_totals = softmax_by(point.beliefs, self.core_sizes)
        if log_totals.min(initial=0) == -np.inf:
            raise ImpossibleEvidence(np.flatnonzero(self.residue.is_core)[[log_totals.argmin()]])
        return chances, log_totals

    def is_strained(self, point: FixedPoint) -> bool:
        """Whether weights too far apart for a float conflict, so that the beliefs cannot be trusted."""
        starts = self.residue.factors.table_start[self.edges.factor[len(self._pairs.places) :]]
        is_steep = self.residue.spreads[starts].max(initial=0) > -math.log(_STRAINED)
        return is_steep and self._totals(point, np.empty(len(self.edges.factor)), np.empty(0)) < _STRAINED

    def log_masses(self, point: FixedPoint) -> Floats:
        """(variable,): terms whose sum over a component is the Bethe estimate of its log mass."""
        residue, of_edges = self.residue, np.empty(len(self.edges.factor))
        self._totals(point, of_edges, np.empty(0))
        of_edges += residue.peaks[residue.factors.table_start[self.edges.factor]]
        terms = sums_by(self._first_variables, of_edges, len(self.degrees))
        terms[residue.is_core] += (1 - self.degrees[residue.is_core]) * self._normalised(point)[1]
        return terms

    def counts(self, point: FixedPoint, shares: Floats) -> Floats:
        """The expected count of each cell. Each factor counts for the share (variable,) of its variables."""
        counts, chances = np.zeros(len(self.residue.logs)), self.marginals(point)
        self._totals(point, shares[self._first_variables], counts)
        chances *= np.repeat(shares[self.residue.is_core], self.core_sizes)
        cells, beliefs = self._unary_cells()
        return counts + sums_by(cells, chances[beliefs], len(counts))

    def is_overcounting(self, point: FixedPoint) -> bool:
        """Whether the Bethe entropy is negative, which no distribution's is. So it is where a parity code has one
        likely word, and the messages cannot find it."""
        if len(self._pairs.places) == len(self.edges.factor):
            return False
        residue, chances = self.residue, self.marginals(point)
        counts = self.counts(point, np.ones(len(self.degrees)))
        is_weight = (counts > 0) & (residue.by_cell(residue.table_role) != FUNCTION)
        entropy = self.log_masses(point).sum() - counts[is_weight] @ residue.logs[is_weight]
        return bool(entropy < -1 + _ENTROPY_SLACK * (chances @ np.log(chances.clip(min=1e-300))))

    @cached_property
    def _first_variables(self) -> Ints:
        return self.residue.factors.scope[self.residue.factors.scope_start[self.edges.factor]]

    def _totals(self, point: FixedPoint, of_edges: Floats, counts: Floats) -> float:
        pairs.log_totals.sized(self._steps)(self._pairs, point.beliefs, point.messages.of_pairs, of_edges, counts)
        if (first := len(self._pairs.places)) == len(self.edges.factor):
            return 1.0
        others, space = (
            self.edges._replace(messages=point.messages.of_others),
            self._space(point.beliefs, point.beliefs),
        )
        return edges.log_totals.sized(self._steps)(self.residue.factors, others, space, first, of_edges, counts)


def _classified(residue: Residue) -> tuple[Ints, Ints, Ints]:
    """The core's factors of one variable, its pairs, and the others."""
    arities, is_core = np.diff(residue.factors.scope_start), residue.is_core_factor
    may_pair = (residue.spreads < MILD_SPREAD) & (residue.by_cell(np.diff(residue.table_bounds)) == 4)
    is_unary, is_pair = arities == 1, (arities == 2) & may_pair[residue.factors.table_start]
    unary, simple, others = (np.flatnonzero(is_core & mask) for mask in (is_unary, is_pair, ~(is_unary | is_pair)))
    return unary, simple, others


def _weights(residue: Residue) -> Floats:
    is_function = residue.by_cell(residue.table_role) == FUNCTION
    with np.errstate(invalid="ignore"):
        weights = np.exp(np.fmax(residue.logs - residue.peaks, -_TABLE_RANGE) * ~is_function)
    return np.where(is_function, residue.logs, weights * (residue.logs > -np.inf))


def _merge(beliefs: Floats, copies: list[Floats]) -> None:
    """Add each copy's changes to the beliefs."""
    with np.errstate(invalid="ignore"):
        beliefs *= 1 - len(copies)
        for copy in copies:
            beliefs += copy
    np.fmax(beliefs, -np.inf, out=beliefs)  # A state that was impossible already has become NaN.


@Kernel
def _lay_out(factors: Factors, edges: Edges, degrees: Ints, places: Ints, is_member: Mask) -> tuple[float, int]:
    """Returns the work of a sweep over the edges that are not pairs, in cells, and the most states that one has."""
    work, room = 0.0, 0
    for edge in range(len(edges.factor)):
        factor, states, cells = edges.factor[edge], 0, 1.0
        start, end = factors.scope_start[factor], factors.scope_start[factor + 1]
        for place in range(start, end):
            variable = factors.scope[place]
            degrees[variable] += 1
            states += int(factors.sizes[variable])
            cells *= factors.sizes[variable] if place < axes_end(factors, factor) else 1
            if edge < len(places):
                places[edge, place - start], places[edge, 2] = edges.belief_start[variable], factors.table_start[factor]
                is_member[edges.belief_start[variable]] = True
        edges.start[edge + 1], room = edges.start[edge] + (0 if edge < len(places) else states), max(room, states)
        work += 0 if edge < len(places) else cells * (end - start) / 2 + 3 * states
    return work, room


@Kernel
def _lean(sizes: Ints, beliefs: Floats, states: Ints, heard: Floats) -> None:
    """Near ties go to the first, so all lean alike."""
    start = 0
    for variable in range(len(sizes)):
        size, state, least = int(sizes[variable]), states[variable], -1
        for cell in range(start, start + size):
            heard[cell] = 0.0 if beliefs[cell] > -math.inf else -math.inf
            if heard[cell] == 0 and (least < 0 or beliefs[cell] < beliefs[least] - 1e-6):
                least = cell
        if 0 <= state < size and heard[start + state] == 0:
            least = start + state
        if least >= 0:
            heard[least] = _POLARISED
        start += size
