"""Rows of variable bindings, and faults that point at some of those rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from pgmdsl.arrays import Array, Floats, Ints, Mask
from pgmdsl.diagnostics import PgmError, Span, error
from pgmdsl.model.declarations import Binder, Plate, Table
from pgmdsl.relational.skeleton import Rows, Skeleton

_FAULT_VALUE = -(2.0**1000)


@dataclass(frozen=True)
class World:
    """A skeleton, with what has been worked out from it so far."""

    skeleton: Skeleton
    plates: dict[Plate, Rows] = field(default_factory=dict)
    tables: dict[Table, Floats] = field(default_factory=dict)
    unset: dict[Table, str] = field(default_factory=dict)  # for each param read without a value, one such cell
    texts: Mapping[str, int] = field(default_factory=dict)  # in a load block, the rank of each piece of text
    deferred: list[Fault] = field(default_factory=list)
    read: Callable[[Ints, Ints], Floats] | None = None  # what the inputs of a formula hold

    def reading(self, texts: Mapping[str, int]) -> World:
        return replace(self, texts=texts)

    def defer(self, fault: Fault) -> float:
        """A value that a helper variable can take to stand for the fault."""
        fault = fault.original if isinstance(fault, DeferredFault) else fault
        if fault not in self.deferred:
            self.deferred.append(fault)
        return _FAULT_VALUE * (self.deferred.index(fault) + 1)


class Frame:
    """Columns by slot. A frame made from another inherits its columns, and gathers each when it is first read."""

    def __init__(
        self,
        world: World,
        size: int,
        columns: Mapping[int, Array] | None = None,
        binders: Sequence[Binder] = (),
        parent: Frame | None = None,
        rows: Ints | None = None,
    ) -> None:
        self.world = world
        self.size = size
        self.columns = dict(columns or {})
        self.binders = binders  # the columns that messages name
        self.parent = parent
        self.rows = rows  # the parent's row for each of ours; None if they are the same

    def __getitem__(self, slot: int) -> Array:
        if slot not in self.columns:
            assert self.parent is not None
            column = self.parent[slot]
            self.columns[slot] = column if self.rows is None else column[self.rows]
        return self.columns[slot]

    def parent_values(self, slot: int) -> Array:
        """A column of random values, unless one of them stands for a fault that was put off until it is read."""
        values = self[slot]
        if self.world.deferred and (is_fault := (values <= _FAULT_VALUE) & (values > -np.inf)).any():
            value = values[is_fault.argmax()]
            raise DeferredFault(self, values == value, self.world.deferred[round(value / _FAULT_VALUE) - 1])
        return values

    def take(self, rows: Ints, columns: Mapping[int, Array] | None = None, binders: Sequence[Binder] = ()) -> Frame:
        return Frame(self.world, len(rows), columns, binders, self, rows)

    def where(self, mask: Mask) -> Frame:
        return self if mask.all() else self.take(np.flatnonzero(mask))

    def extended(self, columns: Mapping[int, Array]) -> Frame:
        return Frame(self.world, self.size, columns, (), self)

    def rows_in(self, ancestor: Frame, rows: Ints | None = None) -> Ints:
        """The ancestor's row for each of these rows, or for all."""
        frame = self
        while frame is not ancestor:
            if frame.parent is None:
                return np.arange(ancestor.size)  # a fault in something that does not vary by row, such as a table
            if frame.rows is not None:
                rows = frame.rows if rows is None else frame.rows[rows]
            frame = frame.parent
        return np.arange(self.size) if rows is None else rows

    def bindings(self, row: int) -> Iterator[str]:
        if self.parent is not None:
            yield from self.parent.bindings(row if self.rows is None else int(self.rows[row]))
        for binder in self.binders:
            yield f"{binder.name} = {self.world.skeleton.label(binder.type, self[binder.slot][row])}"


class Fault(Exception):
    """An expression has no value on some rows of a frame. Whoever asked decides whether those rows matter."""

    def __init__(
        self, frame: Frame, mask: Mask, span: Span, cause: str | Callable[[int], str], hint: str, missing: bool = False
    ) -> None:
        self.frame = frame
        self.rows = np.flatnonzero(mask)
        self.span = span
        self.cause = cause
        self.hint = hint
        self.missing = missing  # whether it is only that a value is missing

    def rows_in(self, ancestor: Frame) -> Ints:
        return self.frame.rows_in(ancestor, self.rows)

    def message(self, which: int = 0) -> str:
        return self.cause if isinstance(self.cause, str) else self.cause(int(self.rows[which]))

    def as_error(self, which: int = 0) -> PgmError:
        bindings = ", ".join(self.frame.bindings(int(self.rows[which])))
        return error(self.span, self.message(which) + (f" (for {bindings})" if bindings else ""), self.hint)


class DeferredFault(Fault):
    """The reading of a helper variable whose own expression had a fault."""

    def __init__(self, frame: Frame, mask: Mask, original: Fault) -> None:
        super().__init__(frame, mask, original.span, original.message(), original.hint)
        self.original = original


class Overflow(Fault):
    """A number too large or too small to hold."""


def require_in_range(ok: Mask, frame: Frame, span: Span, cause: str, hint: str) -> None:
    if not ok.all():
        raise Overflow(frame, ~ok, span, cause, hint)


def require(
    ok: Mask, frame: Frame, span: Span, cause: str | Callable[[int], str], hint: str, missing: bool = False
) -> None:
    if not ok.all():
        raise Fault(frame, ~ok, span, cause, hint, missing)
