"""Static types, and how each is held in an array.

A Bool is 0 or 1, a named value is its position in its type, an object is its position in its root class, and a time
slice is its number. An optional value is a float, and NaN when it is missing.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import NamedTuple, TypeAlias, cast

import numpy as np

from pgmdsl.arrays import Array, Ints
from pgmdsl.diagnostics import listing


@dataclass(frozen=True)
class Finite:
    """A finite type. Two are the same if they list the same values, whatever they are called."""

    members: tuple[str, ...] | tuple[int, ...] | tuple[bool, bool] | range
    kind: str  # "bool", "integers" or "names"
    name: str = field(default="", compare=False)
    object_names: tuple[str, ...] | None = None  # once the data is known, a class is the integers that hold its objects

    def __hash__(self) -> int:
        """Not of every member, since there may be a million."""
        return hash((len(self.members), *self.members[:2], *self.members[-1:]))

    def __len__(self) -> int:
        return len(self.members)

    @cached_property
    def labels(self) -> tuple[str, ...]:
        if self.object_names is not None:
            return self.object_names
        return ("false", "true") if self.kind == "bool" else tuple(map(str, self.members))

    @cached_property
    def state_by_label(self) -> dict[str, int]:
        return {label: state for state, label in enumerate(self.labels)}

    @property
    def held_as(self) -> Sequence[int]:
        """The number that holds each state."""
        return cast(Sequence[int], self.members) if self.kind == "integers" else range(len(self.members))

    @cached_property
    def values(self) -> Ints:
        """`held_as`, as an array."""
        return np.array(self.members, np.int64) if self.kind == "integers" else np.arange(len(self))

    def states(self, values: Array) -> Ints:
        """The position of each value in this type, or -1."""
        if self.kind != "integers":
            return values if values.dtype.kind == "i" else values.astype(np.int32)
        if isinstance(self.members, range):
            states = values.clip(self.members.start - 1, self.members.stop) - self.members.start
            with np.errstate(invalid="ignore"):
                whole = states.astype(np.int32)
            whole[(whole != states) | (whole == len(self))] = -1
            return whole
        order = np.argsort(self.values)
        found = order[np.searchsorted(self.values, values, sorter=order).clip(max=len(self) - 1)]
        return np.where(self.values[found] == values, found, -1)

    @property
    def spelled_out(self) -> str:
        if isinstance(self.members, range) and self.object_names is None:
            return f"{self.members[0]}..{self.members[-1]}"
        return "{" + listing(self.labels) + "}"

    def __str__(self) -> str:
        return self.name or self.spelled_out


def integers(members: Sequence[int], name: str = "") -> Finite:
    span = range(members[0], members[0] + len(members))
    return Finite(span if members == span or list(members) == list(span) else tuple(members), "integers", name)


class Basic(NamedTuple):
    name: str

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True, eq=False)
class Class:
    name: str
    parent: Class | None

    @cached_property
    def lineage(self) -> list[Class]:
        """This class, then its ancestors."""
        return [self, *(self.parent.lineage if self.parent else ())]

    @property
    def root(self) -> Class:
        return self.lineage[-1]

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Maybe:
    base: Type

    def __str__(self) -> str:
        return f"{self.base}?"


@dataclass(frozen=True)
class Tensor:
    """A vector or a matrix of Reals."""

    shape: tuple[int, ...]

    def __str__(self) -> str:
        return f"Real[{', '.join(map(str, self.shape))}]"


Type: TypeAlias = Finite | Basic | Class | Maybe | Tensor

BOOL = Finite((False, True), "bool", "Bool")
INT, REAL, TIME, TEXT = Basic("Int"), Basic("Real"), Basic("Time"), Basic("text")
UNKNOWN = Basic("unknown")  # the type of whatever has been reported as wrong; it fits everywhere


def base_of(type_: Type) -> Type:
    return type_.base if isinstance(type_, Maybe) else type_


def root_of(type_: Type) -> Type:
    return type_.root if isinstance(type_, Class) else type_


def spelled_out(type_: Type) -> str:
    return type_.spelled_out if isinstance(type_, Finite) else str(type_)


def is_names(type_: Type | None) -> bool:
    return isinstance(type_, Finite) and type_.kind == "names"


def is_whole(type_: Type) -> bool:
    return type_ in (INT, TIME) or (isinstance(type_, Finite) and type_.kind != "names")


def is_numeric(type_: Type) -> bool:
    return type_ == REAL or is_whole(type_)


def is_unbounded(type_: Type) -> bool:
    return type_ in (REAL, INT) or isinstance(type_, Tensor)


def shape_of(type_: Type) -> tuple[int, ...]:
    return type_.shape if isinstance(type_, Tensor) else ()


def width_of(type_: Type) -> int:
    """How many numbers a value holds."""
    return prod(shape_of(type_))


def element_type(type_: Type) -> Type:
    return REAL if isinstance(type_, Tensor) else type_


def has_objects(type_: Type | None) -> bool:
    return isinstance(type_, Class) or type_ == TIME


def common_type(first: Type, second: Type) -> Type | None:
    """The narrowest type that holds the values of both, if there is one."""
    if first is second:
        return first
    if UNKNOWN in (first, second):
        return UNKNOWN
    if first == second:
        return first
    if isinstance(first, Maybe) or isinstance(second, Maybe):
        base = common_type(base_of(first), base_of(second))
        return None if base is None else Maybe(base)
    if isinstance(first, Class) and isinstance(second, Class):
        return next((ancestor for ancestor in first.lineage if ancestor in second.lineage), None)
    if is_whole(first) and is_whole(second):
        return TIME if TIME in (first, second) else INT
    return REAL if is_numeric(first) and is_numeric(second) else None


def fits(actual: Type, expected: Type) -> bool:
    """Whether a value may stand where `expected` is. Ranges and subclasses are checked with the data."""
    actual, expected = base_of(actual), base_of(expected)
    if actual is expected:
        return True
    if expected == BOOL:
        return actual in (BOOL, UNKNOWN)
    if expected in (INT, TIME) and actual == REAL:
        return False
    return common_type(actual, expected) is not None


def label_of(value: object) -> str:
    """A Python value as a label: `True` is `true`."""
    return str(value).lower() if isinstance(value, bool | np.bool_) else str(value)
