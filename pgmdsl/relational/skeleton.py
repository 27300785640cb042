"""The known world as arrays: objects, time slices, tuples and fields."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pgmdsl.arrays import Array, Ints, Mask
from pgmdsl.diagnostics import rounded, suggest
from pgmdsl.model.declarations import Field, Relation
from pgmdsl.model.types import TIME, Class, Finite, Type, base_of, is_unbounded, root_of
from pgmdsl.relational.keys import RowIndex

if TYPE_CHECKING:
    import polars as pl

_MOST_NAMES_TO_COMPARE = 20_000
_MOST_SCANS = 100  # of a class's names, before they are worth indexing
_ONE_STATE = Finite(("",), "names")  # what a number is to the finite network


class Timeline(NamedTuple):
    """Slices `start` to `start + count - 1`. Slices that have labels are numbered from 0."""

    start: int = 0
    length: int = 0
    labels: pl.Series | None = None


@dataclass(frozen=True)
class Rows:
    """The distinct assignments of some typed variables, in ascending order of their positions."""

    skeleton: Skeleton
    types: tuple[Type, ...]
    columns: tuple[Array, ...]
    count: int
    source: tuple[Sequence[Array], Ints] | None = None  # the columns that were sorted into these rows, and their order

    @cached_property
    def _index(self) -> RowIndex:
        extents = [self.skeleton.extent(type_) for type_ in self.types]
        return RowIndex(self._positions(self.columns), extents, self.count)

    def _positions(self, columns: Sequence[Array]) -> list[Ints]:
        return [self.skeleton.positions(type_, column) for type_, column in zip(self.types, columns)]

    def find(self, columns: Sequence[Array], count: int) -> Ints:
        """The row that has each combination of values, or -1."""
        if count == self.count and all(map(_same, columns, self.columns)):
            return np.arange(count, dtype=np.int32)
        if self.source and count == self.count and all(map(operator.is_, columns, self.source[0])):
            rows = np.empty(count, np.int32)
            rows[self.source[1]] = np.arange(count, dtype=np.int32)
            return rows
        return self._index.find(self._positions(columns), count)


def _same(first: Array, second: Array) -> bool:
    return first is second or (np.array_equal(first[:8], second[:8]) and np.array_equal(first, second))


@dataclass(frozen=True)
class Skeleton:
    names: Mapping[Class, pl.Series] = field(default_factory=dict)  # by root class
    membership: Mapping[Class, Mask] = field(default_factory=dict)  # by subclass, over its root's objects
    timeline: Timeline = field(default_factory=Timeline)
    tuples: Mapping[Relation, Rows] = field(default_factory=dict)
    fields: Mapping[Field, Array] = field(default_factory=dict)  # floats by position or tuple, NaN if missing
    _finite: dict[Type, Finite] = field(default_factory=dict, init=False)
    _lookups: Counter[Type] = field(default_factory=Counter, init=False)
    _positions_by_name: dict[Type, dict[str, int]] = field(default_factory=dict, init=False)

    def extent(self, type_: Type) -> int:
        """How many positions the type has. A subclass shares those of its root."""
        if isinstance(type_, Class):
            return len(self.names[type_.root])
        return len(type_) if isinstance(type_, Finite) else self.timeline.length

    def values(self, type_: Type) -> Ints:
        """All that a variable of this type ranges over, in order."""
        if isinstance(type_, Class):
            everyone = np.arange(self.extent(type_), dtype=np.int32)
            return np.flatnonzero(self.membership[type_]) if type_.parent else everyone
        if isinstance(type_, Finite):
            return type_.values
        return self.timeline.start + np.arange(self.timeline.length)

    def finite(self, type_: Type) -> Finite:
        """An attribute's type, now that the objects are known."""
        if isinstance(type_, Finite):
            return type_
        if is_unbounded(type_):
            return _ONE_STATE
        if type_ not in self._finite:
            values, labels = self.values(type_), list(self.labels(type_))
            names = tuple(str(labels[position]) for position in self.positions(type_, values).tolist())
            self._finite[type_] = Finite(tuple(values.tolist()), "integers", str(type_), names)
        return self._finite[type_]

    def positions(self, type_: Type, values: Array) -> Ints:
        """Each value's position in its type, or -1 if it is missing or not of the type."""
        if values.dtype.kind == "f" and (missing := np.isnan(values)).any():
            return np.where(missing, -1, self.positions(type_, np.where(missing, 0, values)))
        if isinstance(type_, Finite):
            return type_.states(values)
        whole = values if values.dtype.kind == "i" else values.clip(-(2.0**62), 2.0**62).astype(np.int64)
        if isinstance(type_, Class):
            return np.where(np.append(self.membership[type_], False)[whole], whole, -1) if type_.parent else whole
        positions = whole - np.int64(self.timeline.start)
        if whole is values and positions.min(initial=0) >= 0 and positions.max(initial=0) < self.timeline.length:
            return positions
        return np.where((whole == values) & (positions >= 0) & (positions < self.timeline.length), positions, -1)

    def labels(self, type_: Type) -> Sequence[str] | range | pl.Series:
        """The name at each position."""
        if isinstance(type_, Class):
            return self.names[type_.root]
        if isinstance(type_, Finite):
            return type_.labels
        start, length, labels = self.timeline
        return range(start, start + length) if labels is None else labels

    def label(self, type_: Type, value: float) -> str:
        """One value as a message shows it."""
        type_ = base_of(type_)
        if np.isnan(value):
            return "none"
        if isinstance(type_, Class):
            return self.names[type_.root][int(value)] if value >= 0 else "an unknown id"
        if (isinstance(type_, Finite) or type_ == TIME) and (place := self.positions(type_, np.array([value]))[0]) >= 0:
            return str(self.labels(type_)[int(place)])
        return str(int(value)) if float(value).is_integer() and abs(value) <= 2**53 else rounded(value)

    def value_named(self, type_: Type, name: str) -> int | None:
        """The object or time slice with this name."""
        labels = self.labels(type_)
        if isinstance(labels, range):
            return int(name) if len(name) < 20 and name.removeprefix("-").isdecimal() and int(name) in labels else None
        assert not isinstance(labels, Sequence)
        self._lookups[root := root_of(type_)] += 1
        if self._lookups[root] == _MOST_SCANS:
            self._positions_by_name[root] = {label: at for at, label in enumerate(labels.to_list())}
        return self._positions_by_name[root].get(name) if root in self._positions_by_name else labels.index_of(name)

    def classes_of(self, name: str) -> list[Class]:
        """The root classes that have an object with this name."""
        return [root for root, names in self.names.items() if name in names]

    def hint_for_unknown(self, type_: Type, name: str) -> str:
        labels = self.labels(type_)
        if type_ == TIME:
            extent = f"run from {labels[0]} to {labels[-1]}" if len(labels) else "are not given"
            return f"the slices {extent}; `--steps N` or `Time: first..last` makes more"
        known = [str(label) for label in labels[:_MOST_NAMES_TO_COMPARE]]
        if name.endswith(".0") and name[:-2] in labels:
            return f"ids are text: write `{name[:-2]}`"
        return suggest(name, known, f"add it to the objects of {type_}, or correct the id")
