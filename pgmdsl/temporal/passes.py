"""Forward, backward and Viterbi passes over a trellis, a segment at a time."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from pgmdsl.arrays import Floats, Ints, Mask
from pgmdsl.infer.errors import ImpossibleEvidence
from pgmdsl.kernels import is_compiled
from pgmdsl.temporal import sweeps
from pgmdsl.temporal.chain import Chain
from pgmdsl.temporal.edges import DIAGONAL, MATRIX, Kinds
from pgmdsl.temporal.sweeps import Stages, Weights

_Sweeper: TypeAlias = "_AnyStages | Chain"
_MOST_KEPT = 2**25  # stored numbers; the segments past that are run forward a second time
_LONGEST_PERIOD = 24
SHORTEST_CHAIN = 500  # slices
_CHEAP = 2e6  # edges; so few do not repay loading the chain's kernels
_NO_STORE = np.empty(0)


class Tables(NamedTuple):
    """How the cells are divided. The weights are the cells, and then some ones."""

    starts: Ints
    is_logarithm: Mask  # (table,)
    ones: int


class Trellis(NamedTuple):
    kinds: Kinds
    segments: Sequence[Callable[[], Stages]]
    tables: Tables
    cost: float  # the edges of all stages
    log_constant: float  # for the variables that no factor touches
    memory: int  # bytes that the passes may keep


def segment_length(stages: int, cost: float) -> int:
    """Short enough to stay in the cache and to heed Ctrl-C; long enough that the checkpoints take little room."""
    return int(max(min(2**16, 2**26 * stages / max(cost, 1)), math.sqrt(stages), 1))


class _Imprecise(Exception):
    pass


def _require(status: int) -> None:
    if status == sweeps.IMPOSSIBLE:
        raise ImpossibleEvidence(np.empty(0, np.int64))
    if status == sweeps.IMPRECISE:
        raise _Imprecise


class _AnyStages:
    """Runs one segment, as `Chain` does. `store` is what the way back needs of the way forward, or is empty."""

    is_quick = False  # whether to run forward again is quicker than to keep the store

    def __init__(self, kinds: Kinds, stages: Stages, weights: Weights, for_path: bool, steps: float) -> None:
        self._job, self._for_path, self._steps = (kinds, stages, weights), for_path, steps
        counts = kinds.is_merging[stages.kind] * stages.sink.shape[1] if for_path else (stages.sink >= 0).sum(axis=1)
        self.store_size = int(kinds.backward.size[stages.kind] @ counts)

    def forward(self, vector: Floats, store: Floats) -> tuple[int, float]:
        return sweeps.forward.sized(self._steps)(*self._job, self._for_path, vector, np.empty_like(vector), store)

    def backward(self, vector: Floats, store: Floats, output: Floats, as_logs: bool) -> int:
        return sweeps.backward.sized(self._steps)(*self._job, vector, np.empty_like(vector), store, output, as_logs)

    def trace(self, state: int, store: Floats, output: Ints) -> int:
        return sweeps.trace.sized(self._steps)(*self._job, state, store, output)


def _is_chain(kinds: Kinds, stages: Stages, weights: Weights) -> bool:
    first, (length, repeats) = stages.kind[0], stages.start.shape
    if repeats < SHORTEST_CHAIN or kinds.form[first] != MATRIX or (kinds.form[stages.kind[1:]] < DIAGONAL).any():
        return False
    is_precise = kinds.is_max[first] if weights.in_logs else weights.period >= kinds.is_weighted[stages.kind].sum()
    is_fixed = all((each[0] == each[0, 0]).all() for each in (stages.start, stages.sink))
    return bool(is_precise and is_fixed and not stages.is_cut[: length - 1].any())


class _Mark(NamedTuple):
    entry: Floats  # the vector before a segment
    store: Floats  # empty unless it was kept


class Passes:
    """A trellis with the numbers in its tables."""

    def __init__(self, trellis: Trellis, cells: Floats) -> None:
        self._trellis, self._cells, self._steps = trellis, cells, 4 * trellis.cost
        self._vector = np.empty(int(trellis.kinds.forward.size.max(initial=1)))
        self._is_logarithm, self._shifts = np.zeros(0, np.bool_), _NO_STORE  # Logarithms are lowered to at most 0.
        starts, is_logarithm, _ = trellis.tables
        if is_logarithm.any():
            lengths, most = np.diff(starts, append=len(cells)), np.maximum.reduceat(cells, starts)
            self._is_logarithm = np.repeat(is_logarithm, lengths)
            self._shifts = np.append(np.repeat(np.where(is_logarithm & (most > -np.inf), most, 0), lengths), 0)

    def log_mass(self) -> float:
        try:
            return self._forward(self._numbers())
        except _Imprecise:
            return self._forward(self._logarithms())

    def posteriors(self, size: int, in_logs: bool = False) -> tuple[float, Floats]:
        """The log mass, and the sum of the posteriors that go to each place of the output."""
        try:
            log_mass, output = self._both_ways(self._numbers(), np.zeros(size), False)
        except _Imprecise:
            return self._both_ways(self._logarithms(), np.full(size, -np.inf if in_logs else 0.0), in_logs)
        with np.errstate(divide="ignore"):
            return log_mass, np.log(output) if in_logs else output

    def best_path(self, output: Ints) -> None:
        weights, marks, state = self._logarithms(), list[_Mark](), 0
        self._forward(weights, marks, for_path=True)
        for sweeper, store in self._in_reverse(weights, marks, for_path=True):
            state = sweeper.trace(state, store, output)

    def _numbers(self) -> Weights:
        cells, least = self._cells, 0.0
        if len(self._shifts):
            logs = np.where(self._is_logarithm, cells - self._shifts[:-1], 0)
            cells, least = np.where(self._is_logarithm, np.exp(logs), cells), logs.min(where=logs > -np.inf, initial=0)
        least = min(least, math.log(cells.min(where=cells > 0, initial=0.5)))
        if (period := int(min(math.log(sweeps.SMALLEST) / least, _LONGEST_PERIOD))) < 1:
            raise _Imprecise
        return Weights(np.concatenate([cells, np.ones(self._trellis.tables.ones)]), False, period)

    def _logarithms(self) -> Weights:
        with np.errstate(divide="ignore"):
            cells = np.log(self._cells.clip(min=0))
        if len(self._shifts):
            cells = np.where(self._is_logarithm, self._cells - self._shifts[:-1], cells)
        return Weights(np.concatenate([cells, np.zeros(self._trellis.tables.ones)]), True, _LONGEST_PERIOD)

    def _sweeper(self, stages: Stages, weights: Weights, for_path: bool) -> _Sweeper:
        kinds = self._trellis.kinds
        if self._trellis.cost > _CHEAP and is_compiled(math.inf) and _is_chain(kinds, stages, weights):
            return Chain(kinds, stages, weights)
        return _AnyStages(kinds, stages, weights, for_path, self._steps)

    def _forward(self, weights: Weights, marks: list[_Mark] | None = None, for_path: bool = False) -> float:
        """`marks` gets what it takes to go back over each segment."""
        self._vector[0] = 0 if weights.in_logs else 1
        # One block, of which only what is written takes memory, is far quicker to fill than many small ones.
        logs, room = [self._trellis.log_constant], min(_MOST_KEPT, self._trellis.memory // 32, self._trellis.cost)
        free = _NO_STORE if marks is None else np.empty(int(room))
        for segment in self._trellis.segments:
            stages, store = segment(), _NO_STORE
            sweeper = self._sweeper(stages, weights, for_path)
            if marks is not None:
                if sweeper.store_size <= len(free) and not sweeper.is_quick:
                    store, free = free[: sweeper.store_size], free[sweeper.store_size :]
                marks.append(_Mark(self._vector[: self._trellis.kinds.backward.size[stages.kind[0]]].copy(), store))
            status, log_scale = sweeper.forward(self._vector, store)
            _require(status)
            logs += [log_scale, self._shifts[stages.start].sum() if len(self._shifts) else 0]
        return math.fsum(logs)

    def _in_reverse(self, weights: Weights, marks: list[_Mark], for_path: bool) -> Iterator[tuple[_Sweeper, Floats]]:
        spare = _NO_STORE
        for segment in reversed(self._trellis.segments):
            sweeper, (entry, store) = self._sweeper(segment(), weights, for_path), marks.pop()
            if len(store) < sweeper.store_size:
                spare = spare if len(spare) >= sweeper.store_size else np.empty(sweeper.store_size)
                store = spare[: sweeper.store_size]
                sweeper.forward(np.resize(entry, len(self._vector)), store)
            yield sweeper, store

    def _both_ways(self, weights: Weights, output: Floats, as_logs: bool) -> tuple[float, Floats]:
        marks: list[_Mark] = []
        log_mass = self._forward(weights, marks)
        for sweeper, store in self._in_reverse(weights, marks, for_path=False):
            _require(sweeper.backward(self._vector, store, output, as_logs))
        return log_mass, output
