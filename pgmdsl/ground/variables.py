"""From an attribute and the values of its arguments to ground variables."""

from collections.abc import Sequence

import numpy as np

from pgmdsl.arrays import Array, Ints
from pgmdsl.ground.builder import Builder
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Attribute, Binder
from pgmdsl.model.dependencies import time_of
from pgmdsl.model.types import TIME
from pgmdsl.naming import name_pattern
from pgmdsl.network.network import Argument
from pgmdsl.relational.evaluate import evaluate, labels_at
from pgmdsl.relational.frame import Fault, Frame, World, require
from pgmdsl.relational.joins import plate_rows


def instances(attribute: Attribute, arguments: Sequence[Array], count: int, world: World) -> Ints:
    """The row of the attribute's plate for each combination of arguments, or -1."""
    in_plate_order = [arguments[attribute.arguments.index(binder)] for binder in attribute.plate.binders]
    return plate_rows(attribute.plate, world).find(in_plate_order, count)


def as_argument(binder: Binder, values: Array, world: World, segment: int = 0) -> Argument:
    skeleton = world.skeleton
    return Argument(binder.name, skeleton.labels(binder.type), skeleton.positions(binder.type, values), segment)


def absence(attribute: Attribute, arguments: Sequence[Array], frame: Frame, row: int) -> tuple[str, str]:
    """The message and the hint for a variable that does not exist."""
    types, skeleton = [binder.type for binder in attribute.arguments], frame.world.skeleton
    message = name_pattern(attribute.name, attribute.segments).format(*labels_at(row, types, arguments, frame))
    message += " does not exist"
    for type_, column in zip(types, arguments):
        if skeleton.positions(type_, column[row : row + 1])[0] < 0:
            label = skeleton.label(type_, column[row])
            if type_ == TIME:
                hint = skeleton.hint_for_unknown(TIME, label)
                is_early = bool(column[row] < skeleton.timeline.start)
                return f"{message}: there is no slice {label}", "guard the read with `first(t)`; " * is_early + hint
            return f"{message}: {label} is not in {type_}", f"test for it first, with `in {type_}`"
    plate = attribute.plate.span
    assert plate is not None
    return message, f"it exists only for `{' '.join(plate.text.split())}` at {plate.where}"


def variables_read(read: ex.Read, frame: Frame, builder: Builder) -> Ints:
    first = builder.blocks[read.attribute].first
    return np.add(rows_read(read, frame, builder.now), first, dtype=np.int32, casting="unsafe")


def rows_read(read: ex.Read, frame: Frame, now: int | None = None) -> Ints:
    """Among the attribute's instances. None may lie after the slice in the slot `now`."""
    attribute, arguments = read.attribute, [evaluate(operand, frame) for operand in read.operands]
    if now is not None and (then := time_of(attribute)):
        is_past = arguments[attribute.arguments.index(then)] <= frame[now]
        require(is_past, frame, read.span, f"`{read.span.text}` looks forward in time", "read this slice or earlier")
    rows = instances(attribute, arguments, frame.size, frame.world)
    if rows.min(initial=0) < 0:
        raise Fault(frame, rows < 0, read.span, *absence(attribute, arguments, frame, int(rows.argmin())))
    return rows
