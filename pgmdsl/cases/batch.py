"""Exact inference for many cases of one network, planned once."""

from itertools import pairwise
from math import inf
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Floats, Ints, offsets, runs, sums_by
from pgmdsl.cases.closed import Closed
from pgmdsl.cases.lanes import Values, Work, run_lanes
from pgmdsl.cases.program import compiled
from pgmdsl.cases.views import MOST_BATCH_CELLS, Findings, NotBatched, viewed
from pgmdsl.infer import exact
from pgmdsl.infer.errors import ImpossibleEvidence
from pgmdsl.infer.plan import best_plan, memory_limit
from pgmdsl.infer.problem import Goal
from pgmdsl.kernels import thread_count
from pgmdsl.network.factors import Factors

_NO_TARGETS = np.empty(0, np.int64)
_MOST_LANES, _LEAST_LANES, _CACHE_CELLS = 64, 8, 1 << 21
_CELL_BYTES = 8 * (16 + 4 * _LEAST_LANES)  # a clique's cell: its maps, and its share of the rows
_LEAST_LOG = -640.0  # with room for sixteen digits, and for many small losses, above underflow
_MOST_SLACK = 400.0  # past this, plain numbers could overflow
_CHEAP_WORK = 1e6  # so much takes as long, for each case, as starting a query of its own
_LANE_GAIN = 8  # how many cells a batch sweeps in the time that a query of its own sweeps one
_THREAD_WORK = 1e7


class ImpossibleCase(ImpossibleEvidence):
    def __init__(self, case: int) -> None:
        super().__init__(_NO_TARGETS)
        self.case = case
        self.args = (case,)


class _Run(NamedTuple):
    masses: Floats  # (case,): logarithms, without the closed views
    answers: Floats  # (case, state of an open target)
    counts: Floats  # for each cell of the tables


class Batch:
    """Raises `NotBatched` if the tree is too large. With no targets and the goal MASS it can count.

    Each method takes the cells of the factors, which may differ from call to call, and raises `ImpossibleCase`.
    """

    def __init__(
        self,
        factors: Factors,
        shared: Ints,
        findings: Findings,
        goal: Goal,
        memory: int | None,
        targets: Ints = _NO_TARGETS,
        weights: Floats | None = None,
    ) -> None:
        self._viewed = viewed(factors, shared, findings, targets, goal)
        self._shared, self._findings, self._targets = shared, findings, targets
        self._count, self._is_counting = findings.codes.shape[1], weights is not None
        self._weights = np.ones(self._count) if weights is None else weights
        self._closed = Closed(self._viewed, findings, self._weights)
        self._is_open = np.isin(targets, self._viewed.graph.variables)
        self._in_logs = goal is Goal.MAXIMUM or self._viewed.slack > _MOST_SLACK
        tree = best_plan(self._viewed.graph, memory, passes=min(self._count, 200)).tree
        if tree is None or tree.cost.cells > min(MOST_BATCH_CELLS, memory_limit(memory) // _CELL_BYTES):
            raise NotBatched
        if tree.work > _CHEAP_WORK and tree.cost.cells > _LANE_GAIN * self._cells_alone(factors, goal, memory):
            raise NotBatched
        self._work = tree.work
        self._compiled = compiled(self._viewed, tree, targets[self._is_open], self._is_counting)

    def _cells_alone(self, factors: Factors, goal: Goal, memory: int | None) -> float:
        """What a typical case would sweep by itself, when its own evidence cuts the graph."""
        cases = np.linspace(0, self._count - 1, min(self._count, 5)).astype(int).tolist()
        states = (self._findings.states_of(case, self._shared) for case in cases)
        try:
            return float(np.mean([exact.explain(factors, s, self._targets, goal, memory).cost.cells for s in states]))
        except ImpossibleEvidence:
            return 0.0

    def log_masses(self, cells: Floats) -> Floats:
        logs, taken = self._viewed.tables.logs(cells)
        return _possible(self._run(logs).masses + self._closed.log_masses(logs)) + taken

    def marginals(self, cells: Floats) -> Floats:
        """(case, state): the targets' posteriors end to end. For the goal MAXIMUM, the best state has them all."""
        logs, _ = self._viewed.tables.logs(cells)
        run = self._run(logs)
        _possible(run.masses + self._closed.log_masses(logs))
        if self._is_open.all():
            return run.answers
        sizes = self._viewed.graph.sizes[self._targets]
        starts = offsets(sizes)
        answers = np.zeros((self._count, starts[-1]))
        answers[:, runs(starts[:-1][self._is_open], sizes[self._is_open])] = run.answers
        for place in np.flatnonzero(~self._is_open):
            column, state = self._viewed.column_of[self._targets[place]], self._shared[self._targets[place]]
            states = self._findings.codes[column] if column >= 0 else state
            answers[np.arange(self._count), starts[place] + np.maximum(states, 0).astype(np.int64)] = 1
        return answers

    def expected_counts(self, cells: Floats) -> tuple[float, Floats]:
        """The weighted sums over the cases of the log mass, and of the count of each cell. A barren CPD has none."""
        (logs, taken), closed = self._viewed.tables.logs(cells), self._closed.counts
        run = self._run(logs)
        total = float(run.masses @ self._weights + closed[closed > 0] @ logs[closed > 0])
        if total == -inf:
            _possible(run.masses + self._closed.log_masses(logs))
        return total + taken * self._weights.sum(), self._viewed.tables.in_cells(run.counts + closed, len(cells))

    def _run(self, logs: Floats) -> _Run:
        codes = self._findings.codes
        run = self._sweep(logs, self._in_logs, codes, self._weights)
        if self._in_logs or not len(faint := np.flatnonzero(run.masses == -inf)):
            return run
        again = self._sweep(logs, True, codes.take(faint, axis=1), self._weights[faint])
        run.masses[faint], run.answers[faint] = again.masses, again.answers
        self._in_logs = 2 * np.count_nonzero(again.masses > -inf) > self._count
        return run._replace(counts=run.counts + again.counts)

    def _sweep(self, logs: Floats, in_logs: bool, codes: Ints, weights: Floats) -> _Run:
        (program, base_cells, base_sources), count = self._compiled, len(weights)
        masses, answers = np.zeros(count), np.empty((count, len(program.asked)))
        if not (count and len(program.roots)):
            return _Run(masses, answers, np.zeros(len(logs)))
        base = sums_by(base_cells, logs[base_sources], int(program.cell_bounds[-1]))
        floor = _LEAST_LOG + self._viewed.slack
        values = Values(True, -inf, logs, base) if in_logs else Values(False, floor, np.exp(logs), np.exp(base))
        threads = int(min(thread_count(), 1 + count * self._work // _THREAD_WORK, 1 + count // _MOST_LANES))
        bounds, stop = np.linspace(0, count, threads + 1).astype(int).tolist(), np.zeros(1, np.int64)
        works = [self._new_work(len(logs), count) for _ in range(threads)]
        codes = np.require(codes, requirements=["C", "W"])
        calls = [
            (program, values, work, codes, weights, start, end, masses, answers, stop)
            for work, (start, end) in zip(works, pairwise(bounds))
        ]
        run_lanes.stoppable(count * (program.map_start[-1] + 3 * len(base)), calls, stop)
        counts = np.sum([work.counts for work in works], axis=0)
        if self._is_counting:
            totals = np.sum([work.totals.sum(axis=1) for work in works], axis=0)
            counts += sums_by(base_sources, totals[base_cells], len(logs))
        return _Run(masses, answers, counts)

    def _new_work(self, table_cells: int, count: int) -> Work:
        program = self._compiled.program
        cells, rows = int(program.cell_bounds[-1]), int(program.message_bounds[-1])
        lanes = min(count, _MOST_LANES, max(_LEAST_LANES, _CACHE_CELLS // (cells + rows) // 8 * 8))
        up, sums, down = np.empty((3, rows, lanes))
        shifts = np.empty((len(program.gather_bounds), lanes), np.int64)
        totals = np.zeros((cells * self._is_counting, lanes))
        return Work(np.empty((cells, lanes)), up, sums, down, shifts, totals, np.zeros(table_cells))


def _possible(masses: Floats) -> Floats:
    if masses.min(initial=0) == -inf:
        raise ImpossibleCase(int(masses.argmin()))
    return masses


def unshared(findings: Findings, shared: Ints) -> Findings:
    """Without the columns of variables that the shared evidence fixes. A case that contradicts it is impossible."""
    states = shared[findings.variables]
    if not (is_fixed := states >= 0).any():
        return findings
    codes = findings.codes[is_fixed]
    for case in np.flatnonzero(((codes >= 0) & (codes != states[is_fixed, None])).any(axis=0))[:1]:
        raise ImpossibleCase(int(case))
    return Findings(findings.variables[~is_fixed], findings.codes[~is_fixed])
