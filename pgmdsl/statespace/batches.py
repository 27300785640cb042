"""What the engines work on.

A node is one sequence in one slice. Its joint is a vector: the state, which holds what it reads of earlier slices,
then a lane for each number that the slice adds, parents first. Sequences with the same joint make a batch.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Floats, Ints, Mask
from pgmdsl.relational.frame import Frame
from pgmdsl.relational.keys import starts_of_runs
from pgmdsl.statespace.sources import Role, Source


class Unit(NamedTuple):
    """One series of each sequence in a batch."""

    source: Source
    columns: slice  # of the joint
    rows: Ints  # (node,): the source's row, or -1


class Reader(NamedTuple):
    """The rows of a target that lie in a batch, in the order of their nodes."""

    source: Source
    rows: Ints
    nodes: Ints


@dataclass
class Batch:
    bounds: Ints  # (sequence + 1,): where its nodes begin
    first: Ints  # (sequence,): the step of its first node
    keep: Ints  # (state,): the column of the joint that each slot of the next state takes
    real_slots: Mask  # (state,)
    width: int  # of the joint
    depth: int  # the longest lag
    units: list[Unit] = field(default_factory=list)
    readers: list[Reader] = field(default_factory=list)

    @property
    def slots(self) -> int:
        return len(self.keep)

    @property
    def node_count(self) -> int:
        return int(self.bounds[-1])

    @property
    def has_evidence(self) -> bool:
        return any(unit.source.role is Role.WEIGHT for unit in self.units) or not np.isnan(self.readings).all()

    @property
    def looks_back(self) -> bool:
        """Whether a target lies before the end of its sequence."""
        is_end = np.zeros(self.node_count + 1, bool)
        is_end[self.bounds] = True
        return not all(is_end[reader.nodes + 1].all() for reader in self.readers)

    @property
    def has_hidden(self) -> bool:
        return any(
            source.links or not (source.is_observed or source.role is Role.WEIGHT) for source, _, _ in self.units
        )

    @cached_property
    def lengths(self) -> Ints:
        return np.diff(self.bounds)

    @cached_property
    def readings(self) -> Floats:
        """(node, lane), NaN where hidden."""
        readings = np.full((self.node_count, self.width - self.slots), np.nan)
        for source, columns, rows in self.units:
            if source.readings is not None:
                own = readings[:, columns.start - self.slots : columns.stop - self.slots]
                own[:] = source.readings.take(rows, axis=0)
                own[rows < 0] = np.nan
        return readings

    @cached_property
    def switches(self) -> Ints:
        """The columns that hold hidden static finite variables, if a static Real is hidden too."""
        statics = [unit for unit in self.units if unit.source.is_static and not unit.source.is_observed]
        has_reals = any(unit.source.is_real for unit in statics)
        lanes = np.array([unit.columns.start for unit in statics if has_reals and not unit.source.is_real], np.int64)
        return np.append(lanes, np.flatnonzero(np.isin(self.keep, lanes)))

    @cached_property
    def wanted(self) -> Ints:
        """The columns that targets read."""
        is_wanted = np.zeros(self.width, bool)
        for source, rows, _ in self.readers:
            for link in source.links:
                columns = link.columns[rows]
                starts = np.flatnonzero(np.bincount(columns[starts_of_runs(columns)] + 1)[1:])
                is_wanted[np.add.outer(starts, list(link.slots))] = True
        return np.flatnonzero(is_wanted)


def frame_at(source: Source, rows: Ints, joints: Floats, entries: Ints | slice = slice(None)) -> Frame:
    """The source's rows, each with its parents' values from one of these entries of `joints`."""
    columns: dict[int, Floats] = {}
    for link in source.links:
        starts = link.columns[rows[:1] if rows.strides == (0,) else rows]
        if (start := starts.max(initial=-1)) == starts.min(initial=start) >= 0:
            columns |= {slot: joints[entries, start + element] for element, slot in link.slots.items()}
        elif start >= 0:
            each = np.arange(len(joints))[entries]
            columns |= {slot: joints[each, np.maximum(starts, 0) + element] for element, slot in link.slots.items()}
    return source.frame.take(rows, columns)
