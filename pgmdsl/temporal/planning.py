"""From factors with their slices to a trellis."""

import math
from collections.abc import Iterator
from enum import Enum
from functools import partial
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Ints, Mask
from pgmdsl.infer import exact, indexing, relevance
from pgmdsl.infer.plan import memory_limit
from pgmdsl.infer.problem import in_kernel_form
from pgmdsl.network.factors import FactorGroup, Factors, Role, append
from pgmdsl.sizes import format_bytes
from pgmdsl.temporal.edges import MATRIX, WIDE_STAGE, Kinds, edge_counts, kinds_of
from pgmdsl.temporal.grouping import NEVER, NO_DELAYS, STATIC, Delays, agenda_of, connected, factor_slices
from pgmdsl.temporal.passes import SHORTEST_CHAIN, Passes, Tables, Trellis, segment_length
from pgmdsl.temporal.sweeps import Stages
from pgmdsl.temporal.walk import walk

MOST_STATES = 2**22  # in one stage
_TOO_WIDE = f"a slice carries more than {MOST_STATES:,} joint states"
_MOST_EDGES = 2**26  # in all kinds of stage
_BYTES_PER_EDGE = 80  # while they are made
_SMALL_MEMORY = 2**27  # is taken to be free
_EDGES_PER_SECOND = 2e8
_FEW_KINDS, _STAGES_PER_KIND = 100, 200  # To make a kind takes as long as to plan so many stages.
NO_PROBES = np.empty((0, 1), np.int32)
NO_CUTS = np.empty(0, np.bool_)


class Aim(Enum):
    WEIGH = "weigh"
    SMOOTH = "smooth"
    FILTER = "filter"
    MAXIMISE = "maximise"


class Unsuited(Exception):
    """The network cannot be worked a slice at a time. The message says why."""


class Planned(Exception):
    """Ends a query that was only to be planned."""

    def __init__(self, states: int, products: float) -> None:
        self.states, self.products = states, products


class Budget(NamedTuple):
    memory: int | None = None
    seconds: float | None = None
    has_rival: bool = False  # whether the junction tree is to be left whatever it does sooner
    stretch: float = 1  # how many stages each planned one stands for
    widest: int = MOST_STATES
    only_plans: bool = False


class Course(NamedTuple):
    """The stages of a network. A probe is a factor of ones, whose cells' posteriors are those of its variables."""

    factors: Factors  # with the probes last
    first_probe: int
    kinds: Kinds
    factor: Ints  # (stage,): or -1
    kind: Ints  # (stage,)
    start: Ints  # (stage,)
    time: Ints  # (stage,)
    is_cut: Mask  # (stage,), or empty
    tables: Tables
    untouched: Ints  # open variables with neither a CPD nor a factor
    memory: int

    @property
    def log_constant(self) -> float:
        return float(np.log(self.factors.sizes[self.untouched]).sum())

    def without(self, variables: Ints) -> "Course":
        """These add nothing to the mass if no factor has them."""
        return self._replace(untouched=np.setdiff1d(self.untouched, variables))

    def passes(self, sinks: Ints) -> Passes:
        """`sinks` says where each probe's result goes."""
        by_stage = np.append(sinks, -1)[np.maximum(self.factor - self.first_probe, -1)]
        return Passes(self.trellis(by_stage), self.factors.cells)

    def trellis(self, sinks: Ints) -> Trellis:
        cost = float(self.kinds.cost[self.kind].sum())
        stages = Stages(self.kind, self.start, sinks, self.is_cut)
        parts = _parts(self.kinds, self.kind, self.is_cut, segment_length(len(self.kind), cost))
        segments = [partial(_segment, stages, *part) for part in parts]
        return Trellis(self.kinds, segments, self.tables, cost, self.log_constant, self.memory)


def _parts(kinds: Kinds, kind: Ints, is_cut: Mask, length: int) -> Iterator[tuple[int, int, int]]:
    """Each segment's first stage, stages and repeats. A long stretch of a chain's slices is one slice, repeated."""
    done = 0
    for first, period, repeats in [*_chains(kinds, kind, is_cut), (len(kind), 1, 0)]:
        yield from ((at, min(length, first - at), 1) for at in range(done, first, length))
        most = max(1, length // period)
        yield from ((first + at * period, period, min(most, repeats - at)) for at in range(0, repeats, most))
        done = first + period * repeats


def _chains(kinds: Kinds, kind: Ints, is_cut: Mask) -> Iterator[tuple[int, int, int]]:
    matrices = np.flatnonzero((kinds.form == MATRIX)[kind])
    if len(matrices) <= SHORTEST_CHAIN:
        return
    period, done = int(np.median(np.diff(matrices))), 0
    kind = 2 * kind + is_cut if len(is_cut) else kind
    breaks = np.concatenate([[-1], np.flatnonzero(kind[period:] != kind[:-period]), [len(kind) - period]])
    for at in np.flatnonzero(np.diff(breaks) > SHORTEST_CHAIN * period).tolist():
        first = matrices[np.searchsorted(matrices, max(breaks[at] + 1, done)).clip(max=len(matrices) - 1)]
        if max(breaks[at] + 1, done) <= first < breaks[at + 1]:
            repeats = int(breaks[at + 1] + period - first) // period
            yield int(first), period, repeats
            done = first + period * repeats


def _segment(stages: Stages, first: int, period: int, repeats: int) -> Stages:
    own, whole = slice(first, first + period), slice(first, first + period * repeats)
    start, sink = (np.ascontiguousarray(each[whole].reshape(repeats, period).T) for each in (stages.start, stages.sink))
    return Stages(stages.kind[own], start, sink, stages.is_cut[own])


def plan(
    factors: Factors, states: Ints, slices: Ints, probes: Ints, aim: Aim, budget: Budget, delays: Delays = NO_DELAYS
) -> Course:
    """`slices` has one for each named variable. Each row of `probes` holds open variables, and -1 for none.

    In filtering, the probes of static variables see all the evidence. `delays` numbers the probes after the factors.
    """
    original, first_probe, states = factors, len(factors.role), states.astype(np.int64)
    factors = with_probes(factors, probes)
    kept, is_maximised = factors.role != Role.DELETED, np.zeros(len(states), np.bool_)
    barren = relevance.drop_barren(factors, kept, states >= 0)
    times = factor_slices(factors, kept, slices, delays)
    joins = states < 0
    if aim is Aim.FILTER:
        times[first_probe:][times[first_probe:] == STATIC] = NEVER
    else:
        joins[: len(slices)] &= slices != STATIC
    if aim is Aim.MAXIMISE:
        is_maximised[probes[probes >= 0]] = True
        relevance.follow_functions(factors, kept, states, is_maximised)
    sequences = connected(factors, kept, joins)
    found = walk(factors, agenda_of(kept, sequences, times), states, is_maximised, first_probe, budget.widest)
    if found is None:
        raise Unsuited(f"{_TOO_WIDE}, or the slices are too unlike")
    memory = require_room(edge_counts(found), len(found.kind), budget)
    if budget.has_rival and len(found.bounds) > _FEW_KINDS + budget.stretch * len(found.kind) / _STAGES_PER_KIND:
        raise Unsuited("its slices are too unlike")
    (kinds, kind), time = kinds_of(found, factors.cells), times[found.factor]
    require_time(cost := float(kinds.cost[kind].sum()), budget.seconds)
    if budget.has_rival and cost > WIDE_STAGE * len(kind):
        _require_sooner(cost, original, states)
    if budget.only_plans:
        raise Planned(int(kinds.forward.size.max(initial=1)), cost * budget.stretch)
    for_maxima = np.flatnonzero(found.factor < 0)
    time[for_maxima] = time[for_maxima - 1]
    is_cut = NO_CUTS if aim is not Aim.FILTER else np.diff(time, append=STATIC) != 0
    start = np.where(kinds.is_weighted[kind], found.start, len(factors.cells))
    tables = _tables(factors, first_probe, int(kinds.forward.cell.max(initial=0)) + 1)
    untouched = _untouched(factors, kept, barren, states)
    return Course(factors, first_probe, kinds, found.factor, kind, start, time, is_cut, tables, untouched, memory)


def with_probes(factors: Factors, probes: Ints) -> Factors:
    factors = in_kernel_form(factors)
    zero = np.zeros(1, np.int64)
    group = FactorGroup(Role.POTENTIAL, probes.astype(np.int32), np.broadcast_to(zero, len(probes)), zero, np.empty(0))
    return append(factors, np.empty(0, np.int32), [group] if len(probes) else [])


def joint_sizes(sizes: Ints, scopes: Ints, most: int = MOST_STATES) -> Ints:
    """For each row of variables, in which -1 is none."""
    found = np.where(scopes < 0, 1, sizes[scopes]).prod(axis=1, dtype=np.float64)
    if found.max(initial=0) > most:
        raise Unsuited(_TOO_WIDE)
    return found.astype(np.int64)


def require_room(edges: Ints, stages: int, budget: Budget) -> int:
    """`edges` has a count for each kind of stage. Returns the memory that the passes may use."""
    if edges.sum() > _MOST_EDGES:
        raise Unsuited(f"its slices take more than {_MOST_EDGES:,} products to describe")
    needed = int(_BYTES_PER_EDGE * edges.sum() + 16 * math.sqrt(stages) * edges.max(initial=1))  # with checkpoints
    memory = 8 * _SMALL_MEMORY if budget.memory is None and needed < _SMALL_MEMORY else memory_limit(budget.memory)
    if needed > memory:
        raise Unsuited(f"it needs {format_bytes(needed)} of memory, and the limit is {format_bytes(memory)}")
    return memory


def require_time(edges: float, seconds: float | None) -> None:
    if seconds is not None and edges > seconds * _EDGES_PER_SECOND:
        raise Unsuited(f"its {edges:,.0f} products would take too long")


def _require_sooner(edges: float, factors: Factors, states: Ints) -> None:
    """A slice that branches like a tree may be wide in any single order, and narrow in a junction tree."""
    if (tree := exact.measure(factors, states)).complete and 4 * tree.cells < edges:
        raise Unsuited("the junction tree is narrower")


def _tables(factors: Factors, count: int, ones: int) -> Tables:
    """Cells that no factor uses count as part of the table before them."""
    roles = np.full(len(factors.cells) + 1, -1, np.int8)
    roles[0] = Role.CPD
    is_live = factors.role[:count] != Role.DELETED
    roles[factors.table_start[:count][~is_live]] = Role.CPD
    roles[factors.table_start[:count][is_live]] = factors.role[:count][is_live]
    starts = np.flatnonzero(roles[:-1] >= 0)
    return Tables(starts, roles[starts] == Role.POTENTIAL, ones)


def _untouched(factors: Factors, kept: Mask, barren: Ints, states: Ints) -> Ints:
    is_untouched = states < 0
    is_untouched[factors.scope[np.repeat(kept, np.diff(factors.scope_start))]] = False
    is_untouched[indexing.children_of(factors, barren)] = False
    return np.flatnonzero(is_untouched)
