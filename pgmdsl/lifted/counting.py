"""The sum over all global states and histograms."""

from collections.abc import Iterator, Sequence
from math import log10
from typing import NamedTuple

import numpy as np

from pgmdsl import progress
from pgmdsl.arrays import Array, Floats, Ints, sums_by
from pgmdsl.diagnostics import counted
from pgmdsl.lifted.histograms import Multinomial, TwoWays
from pgmdsl.lifted.logs import Wide, log_sums, relative, times
from pgmdsl.lifted.tables import Tables
from pgmdsl.lifted.weighing import Weighing, weighings
from pgmdsl.relational.draws import comparable
from pgmdsl.relational.keys import group_rows

# A histogram whose log weight is so far below another's adds nothing to a sum; or has a share too small for a float.
_NEGLIGIBLE, _UNDERFLOW = 80, 800
_STEP_SECONDS = 1.5e-8
_STATE_SECONDS = 6e-4


class Planned(Exception):
    """Ends a query that was only to be planned."""

    def __init__(self, tables: Tables, plan: Sequence[Weighing]) -> None:
        objects = sum(len(population.objects) for population in tables.populations)
        kinds = sum(len(population.kinds.sizes) for population in tables.populations)
        classes = max((len(weighing.census.examples) for weighing in plan), default=0)
        self.rows = [
            ("objects", f"{objects:,}, of {counted(kinds, 'kind')}"),
            ("global states", f"{tables.count:,}, with those of named objects"),
            ("classes", f"{classes:,} that objects are counted into"),
            ("histograms", f"{sum(weighing.length for weighing in plan):,}"),
        ]


class Counted(NamedTuple):
    log_mass: Array
    values: list[Floats]  # for each target that is about no particular object, its value in each outcome
    probabilities: Floats  # (outcome,)
    cells: list[Floats]  # for each population, (global state, kind, cell of a kind): the joint posterior of one object


class _Piece(NamedTuple):
    """Some histograms of one global state. Weights are relative to `exp(scale)`."""

    scale: Array
    values: list[Floats]
    weights: Floats
    cells: Floats | None  # (cell,): weighted counts of objects


def charge(tables: Tables, plan: Sequence[Weighing], is_answer: bool = True) -> None:
    budget, histograms = tables.budget, 0
    budget.spend(len(plan) * _STATE_SECONDS, f"{len(plan):,} global states")
    for weighing in plan:
        histograms += weighing.length
        count = f"{histograms:,}" if histograms < 10**15 else f"1e{int(log10(histograms))}"
        budget.spend(min(weighing.steps, 10**30) * _STEP_SECONDS, f"{count} or more histograms to sum")
    if budget.only_plans and is_answer and tables.part.attributes:
        raise Planned(tables, plan)


def count(tables: Tables) -> Counted:
    most_steps = (tables.budget.allowed - tables.budget.spent) / _STEP_SECONDS / max(tables.count, 1)
    plan = weighings(tables, *tables.pair_weights(), most_steps)
    charge(tables, plan)
    wants_cells = any(reader.term.binders for reader in tables.targets)
    found = [(weighing, piece) for weighing in plan for piece in _pieces(weighing, wants_cells)]
    if not found:
        return Counted(np.array(-np.inf, Wide), [], np.empty(0), [])
    top = max(piece.scale for _, piece in found)
    shares = [float(np.exp(piece.scale - top)) for _, piece in found]
    weights = np.concatenate([piece.weights * share for (_, piece), share in zip(found, shares)])
    values, total = [np.concatenate(each) for each in zip(*(piece.values for _, piece in found))], weights.sum()
    cells = [np.zeros(each.shape) for each in tables.cells] if wants_cells else []
    for (weighing, piece), share in zip(found, shares):
        for number, posteriors in enumerate(cells):
            assert piece.cells is not None
            live, sizes = weighing.census.cells, weighing.census.sizes
            own = live.population == number
            posteriors[weighing.state, live.kind[own], live.state[own]] += (
                (piece.cells / sizes[live.group])[own] * share / total
            )
    return Counted(top + np.log(total), *_merged(tables, values, weights / total), cells)


def possible_values(tables: Tables) -> list[Floats]:
    """Evaluate every term and target for all counts, whatever they weigh. Returns the targets' joint values."""
    pairs = np.zeros((tables.count, tables.face_count, tables.face_count), Wide)
    plan, found = weighings(tables, np.zeros(tables.count, Wide), pairs), []
    charge(tables, plan, is_answer=False)
    for weighing in plan:
        for totals, _ in map(weighing.census.histograms, weighing.chunks):
            weighing.of_histograms(totals)
            weighing.of_cells(totals)
            found.append(_merged(tables, weighing.targets(totals), np.ones(len(totals)))[0])
    return [np.concatenate(each) for each in zip(*found)]


def _merged(tables: Tables, values: list[Floats], weights: Floats) -> tuple[list[Floats], Floats]:
    types = (reader.term.value.type for reader in tables.targets if not reader.term.binders)
    first, of_row = group_rows([comparable(each, type_) for each, type_ in zip(values, types)], len(weights))
    return [each[first] for each in values], sums_by(of_row, weights, len(first))


def _heaviest_first(weighing: Weighing) -> list[tuple[Array | float, range]]:
    """The chunks of histograms, each with a bound on the log weights in it."""
    census, chunks = weighing.census, weighing.chunks
    if len(chunks) < 3 or (slot_logs := weighing.ceilings()) is None:
        return [(np.inf, chunk) for chunk in chunks]
    fixed = times(census.fixed_sizes, slot_logs[:, census.fixed_slots]).sum()

    def ceiling(totals: Ints, counts: list[Ints]) -> Array:
        bounds = (axis.bounds(own, slot_logs) for axis, own in zip(census.axes, counts))
        return fixed + sum(bounds, weighing.of_histograms(totals)).max()

    return sorted(((ceiling(*census.histograms(chunk)), chunk) for chunk in chunks), key=lambda each: -each[0])


def _pieces(weighing: Weighing, wants_cells: bool) -> Iterator[_Piece]:
    if (integral := weighing.integral) is None:
        yield from _histogram_pieces(weighing, wants_cells)
        return
    census, logs = weighing.census, weighing.census.cells.log_weight
    shares = relative(logs, log_sums(logs[None], census.slot_starts)[0][census.slots])
    values = weighing.targets(census.fixed_totals[None])  # which read no totals
    yield _Piece(weighing.common + integral.log_mass, values, np.ones(1), integral.counts[census.slots] * shares)


def _histogram_pieces(weighing: Weighing, wants_cells: bool) -> Iterator[_Piece]:
    census, best, chunks = weighing.census, np.array(-np.inf, Wide), _heaviest_first(weighing)
    margin = _UNDERFLOW if any(reader.elements for reader in weighing.tables.targets) else _NEGLIGIBLE
    for done, (ceiling, chunk) in enumerate(chunks):
        if ceiling < best - margin:
            return
        if done:
            progress.report(f"counting objects: {done / len(chunks):.0%}")
        totals, counts = census.histograms(chunk)
        cell_logs = weighing.of_cells(totals)
        slot_logs = log_sums(cell_logs, census.slot_starts)
        logs = weighing.of_histograms(totals) + times(census.fixed_sizes, slot_logs[:, census.fixed_slots]).sum(axis=1)
        axes = list(zip(census.axes, counts))
        direct = [(axis, own) for axis, own in axes if isinstance(axis, Multinomial)]
        tilted = [(axis, axis.tilted(own, slot_logs)) for axis, own in axes if isinstance(axis, TwoWays)]
        logs = sum((axis.bounds(own, slot_logs) for axis, own in direct), logs)
        logs = sum((each.bounds for _, each in tilted), logs)
        best = np.maximum(best, logs.max())
        if not len(rows := np.flatnonzero(logs > best - margin)):
            continue
        refined = [(axis, *each.refined(rows)) for axis, each in tilted]
        logs = sum((correction for _, correction, _ in refined), logs[rows])
        weights = np.exp((logs - logs.max()).astype(np.float64))
        cells = None
        if wants_cells:
            members: list[tuple[Ints, Array]] = [(census.fixed_slots, census.fixed_sizes[None])]
            members += [(axis.slots, own[rows]) for axis, own in direct]
            members += [(axis.slots.ravel(), own.reshape(len(rows), -1)) for axis, _, own in refined]
            varying = rows if len(cell_logs) > 1 else np.zeros(1, np.int64)
            shares = relative(cell_logs[varying], slot_logs[varying][:, census.slots]).astype(np.float64)
            cells = _in_cells(members, weights, shares, census.slots)
        yield _Piece(logs.max(), *_merged(weighing.tables, weighing.targets(totals[rows]), weights), cells)


def _in_cells(members: list[tuple[Ints, Array]], weights: Floats, shares: Floats, slot_of_cell: Ints) -> Floats:
    """`members` are slots with their counts of objects, and `shares` says how each slot divides among its cells."""
    in_slots = np.zeros((len(shares), slot_of_cell.max() + 1))
    for slots, counts in members:
        if len(shares) > 1:
            in_slots[:, slots] = weights[:, None] * counts
        else:
            in_slots[0, slots] = weights.sum() * counts[0] if len(counts) == 1 else weights @ counts
    return (in_slots[:, slot_of_cell] * shares).sum(axis=0)
