"""The named things that expressions refer to. Each is equal only to itself."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pgmdsl.arrays import Floats
from pgmdsl.diagnostics import Span
from pgmdsl.model.types import Class, Tensor, Type
from pgmdsl.naming import name_pattern

if TYPE_CHECKING:
    from pgmdsl.model.expressions import Expr


class Binder(NamedTuple):
    """A variable of a plate or an aggregate. Its slot is its depth, so equal text gives equal expressions."""

    name: str
    slot: int
    type: Type


@dataclass(frozen=True, eq=False)
class Plate:
    """A plate together with those around it. The top level is a plate with no binders."""

    binders: tuple[Binder, ...]
    guards: tuple[Expr, ...]
    span: Span | None


@dataclass(frozen=True, eq=False)
class Component:
    """A block whose attributes are normalised together, apart for each assignment of the plate around it."""

    plate: Plate
    span: Span


@dataclass(frozen=True, eq=False)
class Attribute:
    name: str  # with dots inside an encapsulated CPD: `Works.Head`
    type: Type
    plate: Plate
    arguments: tuple[Binder, ...]  # the plate's binders, in the order that the attribute takes them
    span: Span
    segments: tuple[int, ...] = ()  # for each argument, the dotted part of the name that takes it
    component: Component | None = None

    @property
    def signature(self) -> str:
        return name_pattern(self.name, self.segments).format(*(binder.name for binder in self.arguments))


@dataclass(frozen=True, eq=False)
class Relation:
    name: str
    place_names: tuple[str | None, ...]
    place_types: tuple[Type, ...]
    symmetric: bool
    span: Span


@dataclass(frozen=True, eq=False)
class Field:
    name: str
    owner: Class | Relation | Type  # the last for Time
    type: Type
    default: float | None
    span: Span
    vector: VectorField | None = None  # A vector is a field for each element, named like `position[0]`.


class VectorField(NamedTuple):
    name: str
    type: Tensor

    @property
    def element_names(self) -> list[str]:
        return [f"{self.name}{list(place)}" for place in np.ndindex(self.type.shape)]


class Setting(NamedTuple):
    """A value for the cells of a table whose first indices are `indices`."""

    indices: tuple[Expr, ...]
    values: Floats  # broadcasts over the remaining axes
    span: Span


class Cells(NamedTuple):
    """Many `set` lines that give every index by name, held as columns."""

    labels: Sequence[Sequence[str]]  # (axis, line)
    values: Floats  # (line,), or (line, outcome)
    locate: Callable[[int], Span]


@dataclass(frozen=True, eq=False)
class Table:
    """A param or an indexed const. A `Dist(T)` has T as one more axis, and a vector has one from 0."""

    name: str
    axes: tuple[Type, ...]
    type: Type
    settings: tuple[Setting | Cells, ...]  # later ones win
    is_distribution: bool
    learnable: bool
    span: Span
    kind: str = ""  # "Real", "Prob", "Positive" or "Dist", if it is declared as one
    is_open: bool = False  # see `relational.settings`
