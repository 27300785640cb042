"""For one global state: the cells that have any weight, merged into as few classes as can be.

Faces are of one *class* if no other object can tell them apart. Classes whose members do not interact with each other
are merged too: given the counts of the rest, those objects are independent, and each is summed out alone.
"""

from collections.abc import Iterator
from functools import cached_property
from math import prod
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Array, Ints, offsets
from pgmdsl.lifted.histograms import Axis, Multinomial, TwoWays, axes_for
from pgmdsl.lifted.logs import starts_of
from pgmdsl.lifted.tables import Tables
from pgmdsl.relational.keys import group_rows

_MOST_SEEDS = 6
_CHUNK = 2**19


class Cells(NamedTuple):
    """Of all populations, end to end."""

    population: Ints
    kind: Ints  # within its population
    state: Ints  # which cell of its kind
    group: Ints  # its kind, among those of all populations
    face: Ints
    log_weight: Array

    def take(self, rows: Ints) -> "Cells":
        return Cells(*(column[rows] for column in self))


class Histograms(NamedTuple):
    totals: Ints  # (histogram, class)
    counts: list[Ints]  # for each axis, (histogram, its class)


class Census:
    """The cells lie in the order of their slots."""

    log_volume = 0.0  # of the histograms that each stands for

    def __init__(self, sizes: Ints, cells: Cells, classes: Ints, merged: int | None = None) -> None:
        self.sizes, self.merged = sizes, merged
        slots = group_rows([cells.group, classes], len(classes))
        order = np.argsort(slots.of_row, kind="stable")
        self.cells, self.classes, self.slots = cells.take(order), classes[order], np.array(slots.of_row)[order]
        self.slot_starts = starts_of(self.slots)
        self.slot_groups, self.slot_classes = cells.group[slots.first], classes[slots.first]
        self.examples = self.cells.face[group_rows([self.classes], len(classes)).first]  # a face of each class
        self.choices = np.bincount(self.slot_groups, minlength=len(sizes))
        self.fixed_slots = np.flatnonzero(self.choices[self.slot_groups] == 1)
        self.fixed_sizes = sizes[self.slot_groups[self.fixed_slots]]
        fixed = np.bincount(self.slot_classes[self.fixed_slots], self.fixed_sizes, len(self.examples))
        self.fixed_totals = fixed.astype(np.int64)

    @cached_property
    def axes(self) -> list[Axis]:
        axes, starts = [], offsets(self.choices)
        for count in np.unique(self.choices[self.choices > 1]).tolist():
            groups = np.flatnonzero(self.choices == count)
            slots = starts[groups, None] + np.arange(count)
            alike = group_rows(list(self.slot_classes[slots].T), len(groups))
            for number, first in enumerate(alike.first):
                rows = alike.of_row == number
                axes += axes_for(self.sizes[groups[rows]].tolist(), slots[rows], self.slot_classes[slots[first]])
        return axes

    @property
    def length(self) -> int:
        """How many histograms there are."""
        return prod(axis.length for axis in self.axes) if self.choices.all() else 0

    def width(self, reads_totals: bool) -> int:
        """About how many simple operations each histogram takes."""
        tilted = sum(len(axis.sizes) for axis in self.axes if isinstance(axis, TwoWays))
        varying = len(self.slots) * (3 + len(self.examples)) if reads_totals or self.merged is not None else 0
        return 4 + len(self.examples) ** 2 // 2 + 2 * len(self.axes) + 8 * tilted + varying

    def chunks(self, reads_totals: bool) -> list[range]:
        step = max(_CHUNK // self.width(reads_totals), 1)
        return [range(start, min(start + step, self.length)) for start in range(0, self.length, step)]

    def histograms(self, chunk: range) -> Histograms:
        counts = list(self._counts_of(np.arange(chunk.start, chunk.stop)))
        totals = np.tile(self.fixed_totals, (len(chunk), 1))
        for axis, own in zip(self.axes, counts):
            totals[:, axis.classes] += own
        return Histograms(totals, counts)

    def _counts_of(self, numbers: Ints) -> Iterator[Ints]:
        for axis in self.axes:
            numbers, own = np.divmod(numbers, axis.length)
            yield axis.histograms(own)


class ListedCensus(Census):
    """One that goes through only these counts (histogram, slot)."""

    def __init__(self, census: Census, counts: Ints, log_volume: float) -> None:
        super().__init__(census.sizes, census.cells, census.classes)
        self._counts, self.log_volume = counts, log_volume

    @cached_property
    def axes(self) -> list[Axis]:
        kinds = (np.flatnonzero(self.slot_groups == group) for group in np.flatnonzero(self.choices > 1))
        return [Multinomial(int(self.sizes[self.slot_groups[s[0]]]), s, self.slot_classes[s]) for s in kinds]

    @property
    def length(self) -> int:
        return len(self._counts)

    def _counts_of(self, numbers: Ints) -> Iterator[Ints]:
        return (self._counts[numbers[:, None], axis.slots].astype(np.int64) for axis in self.axes)


def censuses_of(tables: Tables, state: int, pairs: Array) -> list[Census]:
    """The first merges only the faces that are alike. `pairs` is the log weight of each two faces."""
    sizes, cells = _live_cells(tables, state)
    faces, places = np.unique(cells.face, return_inverse=True)
    added = [each.of_others[state] for reader in (*tables.readers, *tables.targets) for each in reader.elements]
    seen_as = _alike_columns([each[faces if len(each) > 1 else slice(None)][:, faces] for each in added], len(faces))
    of_face = _alike_columns([seen_as[None], pairs[faces][:, faces]], len(faces))
    examples = group_rows([of_face], len(faces)).first
    options = [plain := Census(sizes, cells, of_face[places])]
    for chosen in _independent(plain, pairs[plain.examples][:, plain.examples], seen_as[examples], tables.noise):
        labels = np.unique(np.where(chosen, -1, np.arange(len(chosen))), return_inverse=True)[1]
        options.append(Census(sizes, cells, labels[of_face[places]], merged=0))
    return options


def _live_cells(tables: Tables, state: int) -> tuple[Ints, Cells]:
    none = np.empty(0, np.int64)
    parts, sizes = [Cells(none, none, none, none, none, np.empty(0))], none
    for number, (population, logs) in enumerate(zip(tables.populations, tables.cells)):
        kinds, states = np.nonzero(logs[state] > -np.inf)
        faces, own = population.faces[kinds, states], logs[state, kinds, states]
        parts.append(Cells(np.full(len(kinds), number), kinds, states, len(sizes) + kinds, faces, own))
        sizes = np.append(sizes, population.kinds.sizes)
    return sizes, Cells(*map(np.concatenate, zip(*parts)))


def _alike_columns(matrices: list[Array], count: int) -> Ints:
    codes = [row for each in matrices for row in np.unique(each, return_inverse=True)[1].reshape(each.shape)]
    return np.array(group_rows(codes, count).of_row)


def _independent(census: Census, pairs: Array, seen_as: Ints, noise: float) -> Iterator[Array]:
    """Sets of classes in which a pair's log weight is a sum of one term for each object."""
    is_open = census.choices[census.slot_groups] > 1
    reach = np.bincount(census.slot_classes, census.sizes[census.slot_groups] * is_open, len(pairs))
    halves = np.where(np.isfinite(pairs.diagonal()), pairs.diagonal() / 2, np.nan)
    fits = (np.abs(pairs - halves - halves[:, None]) <= 2 * noise) & (seen_as == seen_as[:, None])
    order = [each for each in np.argsort(-reach, kind="stable") if reach[each] and fits[each, each]]
    found = set()
    for seed in order[:_MOST_SEEDS] if census.length > 1 else ():
        chosen = np.zeros(len(pairs), bool)
        for each in (seed, *order):
            chosen[each] = fits[each, chosen].all()
        if chosen.sum() > 1 and chosen.tobytes() not in found:
            found.add(chosen.tobytes())
            yield chosen
