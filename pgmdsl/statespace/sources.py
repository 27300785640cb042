"""Variables that share an expression, and what they read."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property

import numpy as np

from pgmdsl.arrays import Array, Floats, Ints
from pgmdsl.diagnostics import Span
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Attribute
from pgmdsl.model.types import REAL, Type, element_type, width_of
from pgmdsl.naming import name_pattern
from pgmdsl.relational.frame import Frame

STATIC = -1  # the step of what lies in no slice, until it is placed


class Unfit(Exception):
    """A method does not apply. The reason completes "... does not apply: "."""

    def __init__(self, reason: str, span: Span | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.span = span


class Role(Enum):
    VARIABLE = "variable"
    WEIGHT = "weight"  # the logarithm of a factor, or of evidence that is no plain value
    TARGET = "target"  # a vector of what is asked
    TAKEN = "taken"  # reads the variables that a stream's belief so far is about
    LEFT = "left"  # reads those that its next belief will be about


@dataclass(eq=False)
class Link:
    """A read of hidden variables, on each row of a source."""

    parent: Source
    rows: Ints  # of the parent; -1 where nothing is read
    slots: dict[int, int]  # for each element that is read, the slot of its `Parent`
    columns: Ints = field(init=False)  # where the parent's first element stands in the joint of the reader's node


@dataclass(eq=False)
class Source:
    """The arrays are by row. Rows of one series differ only in their step."""

    name: str
    span: Span
    type: Type
    role: Role
    frame: Frame
    steps: Ints
    series: Ints
    active: Ints  # the rows that take part: not set by `do`, not past all that matters, not summed up in a belief
    readings: Floats | None = None  # (row, element): what is observed or set, else NaN
    attribute: Attribute | None = None
    formula: ex.Expr | None = None  # what a target may read in its place
    is_static: bool = False  # or a copy of what is
    wants_spread: bool = True  # if not, it is a target that is asked only for its mean
    value: ex.Expr = field(init=False)  # reads only the frame's columns, and links
    domain: Ints | None = None  # the values that its type allows, if it is a finite attribute
    links: list[Link] = field(default_factory=list)
    groups: Ints = field(init=False)  # (series,): which independent sequence it belongs to

    @cached_property
    def width(self) -> int:
        """How many lanes a row fills."""
        return width_of(self.type) if self.role is Role.VARIABLE else 0

    @cached_property
    def series_count(self) -> int:
        return int(self.series[: 1 if self.series.strides == (0,) else None].max(initial=-1)) + 1

    @cached_property
    def is_observed(self) -> bool:
        """Whether every active row is, wholly."""
        return self.readings is not None and not np.isnan(at(self.readings, self.active)).any()

    @property
    def is_real(self) -> bool:
        return element_type(self.type) == REAL

    @cached_property
    def real_slots(self) -> frozenset[int]:
        return frozenset(slot for slot, link, _ in self.parents() if link.parent.is_real)

    def evidence_at(self, row: int) -> str:
        """As a message shows it; empty if there is none."""
        if self.role is Role.WEIGHT:
            return f"`{' '.join(self.name.split()).removeprefix('observe ')}`"
        if self.attribute is None or self.readings is None or np.isnan(self.readings[row]).all():
            return ""
        label, arguments = self.frame.world.skeleton.label, self.attribute.arguments
        name = name_pattern(self.name, self.attribute.segments)
        values = ", ".join(label(self.type, value) for value in self.readings[row])
        name = name.format(*(label(each.type, self.frame[each.slot][row]) for each in arguments))
        return f"{name} = [{values}]" if self.width > 1 else f"{name} = {values}"

    def reads(self, link: Link) -> tuple[Ints, Ints]:
        """The active rows that read through a link, and the parent's row for each."""
        parents = at(link.rows, self.active)
        is_read = parents >= 0
        return (self.active, parents) if is_read.all() else (self.active[is_read], parents[is_read])

    def parents(self) -> list[tuple[int, Link, int]]:
        """Each `Parent` slot, with its link and element."""
        return [(slot, link, element) for link in self.links for element, slot in link.slots.items()]


def links_of(sources: Iterable[Source]) -> list[tuple[Source, Link]]:
    return [(source, link) for source in sources for link in source.links]


def at(values: Array, rows: Ints) -> Array:
    """The values at distinct ascending rows, with no copy if they are all."""
    return values if len(rows) == len(values) else values[rows]
