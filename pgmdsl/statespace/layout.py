"""Laying sequences out as batches: a column for each number, and a node for each row."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Ints, offsets
from pgmdsl.relational.keys import group_rows, stable_order
from pgmdsl.statespace.batches import Batch, Reader, Unit
from pgmdsl.statespace.sequences import Sequences, series_pairs
from pgmdsl.statespace.sources import Link, Role, Source, Unfit, at, links_of

MOST_COLUMNS = 2_000  # of one joint
_MOST_CELLS = 400_000_000  # nodes times lanes, in one batch


class _Reads(NamedTuple):
    """The rows that read through a link. The last two have one element if that suits them all."""

    rows: Ints
    parents: Ints
    series: Ints  # of the parents
    lags: Ints


class Layout:
    """Its arrays run over the series of all sources."""

    def __init__(self, sequences: Sequences) -> None:
        self._sequences, self._sources = sequences, sequences.sources
        counts = np.array([source.series_count for source in self._sources], np.int64)
        self._start = dict(zip(self._sources, offsets(counts).tolist()))
        self._owner = np.repeat(np.arange(len(counts)), counts)
        self._group = np.concatenate([np.empty(0, np.int64), *(source.groups for source in self._sources)])
        self._width = np.array([source.width for source in self._sources], np.int64)[self._owner]
        self._reads = {link: self._read(source, link) for source, link in links_of(self._sources)}
        self._depth, edges = self._lags()
        self._slots = self._totals(self._width * self._depth)
        self._widths = self._slots + self._totals(self._width)
        if self._widths.max(initial=0) > MOST_COLUMNS:
            size = f"{self._widths.max():,} numbers, and the limit is {MOST_COLUMNS:,}"
            raise Unfit(f"a slice of one sequence, with what it reads of earlier ones, holds {size}")
        is_unit = np.array([each.role in (Role.VARIABLE, Role.WEIGHT) for each in self._sources], bool)[self._owner]
        order = np.lexsort((self._owner, self._levels(edges), self._group))
        self._order = order[is_unit[order]]  # the units, by group
        self._unit_bounds = offsets(np.bincount(self._group[self._order], minlength=len(sequences.first)))
        self._rank = self._running(np.ones_like(self._width))
        self._lane = self._running(self._width) + self._slots[self._group]
        self._slot = self._running(self._width * self._depth)

    def _totals(self, sizes: Ints) -> Ints:
        return np.bincount(self._group, sizes, len(self._sequences.first)).astype(np.int64)

    def _running(self, sizes: Ints) -> Ints:
        """For each unit, the total size of those before it in its group."""
        before, totals = np.zeros_like(sizes), offsets(sizes[self._order])
        before[self._order] = totals[:-1] - totals[self._unit_bounds[self._group[self._order]]]
        return before

    def _read(self, source: Source, link: Link) -> _Reads:
        rows, parents = source.reads(link)
        lags = at(source.steps, rows) - link.parent.steps[parents]
        if lags.min(initial=0) < 0:
            raise Unfit(f"`{source.name}` depends on a later slice, through `{link.parent.name}`", source.span)
        if link.parent.series_count == 1 and len(lags) and lags.min() == lags.max():
            return _Reads(rows, parents, np.array([self._start[link.parent]]), lags[:1])
        return _Reads(rows, parents, self._start[link.parent] + link.parent.series[parents], lags)

    def _lags(self) -> tuple[Ints, Ints]:
        """How far back each series is read, and the (parent, child) edges within a slice."""
        depth, edges = np.zeros(len(self._group), np.int64), [np.empty((2, 0), np.int64)]
        for source, link in links_of(self._sources):
            rows, parents, series, lags = self._reads[link]
            np.maximum.at(depth, series, lags)
            if not lags.all():
                now = lags == 0 if lags.any() else slice(None)
                own, theirs = series_pairs(source, link, rows[now], parents[now])
                edges.append(np.stack([theirs + self._start[link.parent], own + self._start[source]]))
        return depth, np.concatenate(edges, axis=1)

    def _levels(self, edges: Ints) -> Ints:
        levels, (parents, children) = np.zeros(len(self._group), np.int64), edges
        for _ in range(int(self._widths.max(initial=0)) + 2):
            if (levels[children] > levels[parents]).all():
                return levels
            np.maximum.at(levels, children, levels[parents] + 1)
        source = self._sources[self._owner[levels.argmax()]]
        raise Unfit("the variables of a slice have no one order with parents first", source.span)

    def batches(self) -> list[Batch]:
        first, lengths = self._sequences.first, self._sequences.lengths
        kinds = group_rows([self._signatures()], len(first))
        by_kind, kind_bounds = np.argsort(kinds.of_row, kind="stable"), offsets(np.bincount(kinds.of_row))
        origins, batches = np.empty(len(first), np.int64), []
        for example, groups in zip(kinds.first.tolist(), np.split(by_kind, kind_bounds[1:-1])):
            batches.append(self._batch(example, offsets(lengths[groups]), first[groups]))
            origins[groups] = batches[-1].bounds[:-1] - first[groups]
        for source in self._sources:
            self._find_columns(source)
            if source.role not in (Role.TAKEN, Role.LEFT):
                for kind, rank, rows, nodes in self._split(source, kinds.of_row, origins):
                    if source.role is Role.TARGET:
                        order = slice(None) if (ascending := stable_order(nodes)) is None else ascending
                        batches[kind].readers.append(Reader(source, rows[order], nodes[order]))
                    else:
                        batches[kind].units[rank].rows[nodes] = rows
        for batch in batches:
            batch.units = [unit for unit in batch.units if unit.rows.max(initial=-1) >= 0]
        return batches

    def _signatures(self) -> Ints:
        """Equal for groups whose units have the same sources and depths, in order."""
        kinds = group_rows([each[self._order] for each in (self._rank, self._owner, self._depth)], len(self._order))
        codes = np.random.default_rng(0).integers(0, 2**62, len(kinds.first))
        signatures = np.zeros(len(self._sequences.first), np.int64)
        np.add.at(signatures, self._group[self._order], codes[kinds.of_row])
        return signatures >> 2

    def _batch(self, example: int, bounds: Ints, first: Ints) -> Batch:
        units = self._order[self._unit_bounds[example] : self._unit_bounds[example + 1]].tolist()
        if bounds[-1] * max(self._widths[example] - self._slots[example], len(units)) > _MOST_CELLS:
            raise Unfit(f"its slices hold more than {_MOST_CELLS:,} numbers in all")
        depth = int(self._depth[units].max(initial=0))
        keep, real_slots = (np.empty(self._slots[example], each) for each in (np.int64, bool))
        batch = Batch(bounds, first, keep, real_slots, int(self._widths[example]), depth)
        for unit in units:
            lane, slot, width = int(self._lane[unit]), int(self._slot[unit]), int(self._width[unit])
            size = width * int(self._depth[unit])
            keep[slot : slot + size] = [*range(lane, lane + width), *range(slot, slot + size)][:size]
            source = self._sources[self._owner[unit]]
            real_slots[slot : slot + size] = source.is_real
            batch.units.append(Unit(source, slice(lane, lane + width), np.full(bounds[-1], -1)))
        return batch

    def _find_columns(self, source: Source) -> None:
        for link in source.links:
            rows, _, series, lags = self._reads[link]
            columns = np.where(lags, self._slot[series] + (lags - 1) * link.parent.width, self._lane[series])
            link.columns = np.full(len(link.rows), -1, np.int32)
            link.columns[rows if len(rows) < len(link.rows) else slice(None)] = columns

    def _split(self, source: Source, kind_of: Ints, origins: Ints) -> Iterator[tuple[int, int, Ints, Ints]]:
        """The source's active rows, by batch and unit, with their nodes."""
        start = self._start[source]
        kinds, ranks = kind_of[source.groups], self._rank[start : start + source.series_count]
        units, series = group_rows([kinds, ranks], len(kinds)), at(source.series, source.active)
        nodes = at(source.steps, source.active) + origins[source.groups][series if len(kinds) > 1 else slice(None)]
        if len(units.first) == 1 and len(nodes):
            yield int(kinds[0]), int(ranks[0]), source.active, nodes
            return
        unit_of = units.of_row[series]
        parts = np.split(np.argsort(unit_of, kind="stable"), offsets(np.bincount(unit_of))[1:-1])
        for example, part in zip(units.first.tolist(), parts):
            if len(part):
                yield int(kinds[example]), int(ranks[example]), source.active[part], nodes[part]
