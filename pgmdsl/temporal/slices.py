"""How a template uses time: how far it looks back, and whether all its slices are alike."""

from collections.abc import Iterator
from dataclasses import replace
from math import inf
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Ints
from pgmdsl.ground.grounding import Grounding
from pgmdsl.ground.variables import instances
from pgmdsl.model import expressions as ex
from pgmdsl.model.bounds import bounds
from pgmdsl.model.declarations import Attribute, Binder, Plate
from pgmdsl.model.template import Template
from pgmdsl.model.types import TIME
from pgmdsl.relational.joins import plate_frame
from pgmdsl.relational.skeleton import Skeleton, Timeline


class TimeUse(NamedTuple):
    """A part of an expression that depends on which slices there are."""

    part: ex.Expr  # a `Read`, `InPlate` or `FieldOf`, unless it uses time in some other way
    nearest: float  # how far back it looks, at least and at most; inf if the form does not bound that
    furthest: float


def times_of(plate: Plate) -> list[Binder]:
    return [binder for binder in plate.binders if binder.type == TIME]


def is_dynamic(template: Template) -> bool:
    return any(times_of(attribute.plate) for attribute in template.attributes)


def statements(template: Template) -> Iterator[tuple[Plate, ex.Expr]]:
    yield from ((cpd.attribute.plate, cpd.value) for cpd in template.cpds)
    yield from ((factor.plate, factor.value) for factor in template.factors)


def time_uses(expr: ex.Expr, plate: Plate) -> Iterator[TimeUse]:
    """A use of `t` as a plain number looks back 0 slices."""
    now = {binder.slot for binder in times_of(plate)}
    pending, seen = [expr], set()
    while pending:
        if (part := pending.pop()) in seen:
            continue
        seen.add(part)
        binders = part.binders if isinstance(part, ex.Aggregate) else [part.binder] if isinstance(part, ex.Pick) else []
        if any(binder.type == TIME for binder in binders):
            yield TimeUse(part, 0, inf)
        elif type(part) is ex.Variable and part.slot in now:
            yield TimeUse(part, 0, 0)
        times = _time_operands(part)
        yield from (TimeUse(part, *_looks_back(time, now)) for time in times)
        pending += [operand for operand in part.operands if operand not in times]


def _time_operands(part: ex.Expr) -> list[ex.Expr]:
    if isinstance(part, ex.Read):
        return [each for each, binder in zip(part.operands, part.attribute.arguments) if binder.type == TIME]
    if isinstance(part, ex.InPlate) and part.plate is not None:
        return [each for each, binder in zip(part.operands, part.plate.binders) if binder.type == TIME]
    is_of_time = isinstance(part, ex.InPlate) or (isinstance(part, ex.FieldOf) and part.field.owner == TIME)
    return list(part.operands) if is_of_time else []


def _looks_back(time: ex.Expr, now: set[int]) -> tuple[float, float]:
    if type(time) is ex.Variable and {time.slot} == now:
        return 0, 0
    if isinstance(time, ex.OrNone) or (isinstance(time, ex.Apply) and time.operator in ("present", "tidy")):
        return _looks_back(time.operands[0], now)
    if isinstance(time, ex.Apply) and time.operator in ("+", "-"):
        for base, step in (time.operands, time.operands[::-1])[: 2 if time.operator == "+" else 1]:
            if not step.slots & now:
                (nearest, furthest), (low, high) = _looks_back(base, now), bounds(step)
                return (nearest + low, furthest + high) if time.operator == "-" else (nearest - high, furthest - low)
    return -inf, inf


def _plates(template: Template) -> list[Plate]:
    return list(dict.fromkeys([each.plate for each in template.attributes] + [each.plate for each in template.factors]))


def _reach(expr: ex.Expr, plate: Plate) -> float:
    uses = time_uses(expr, plate)
    return max((use.furthest if use.nearest >= 0 else inf for use in uses), default=0)


def longest_lag(template: Template) -> int | None:
    """How many earlier slices a slice depends on. None if the form of the template does not bound that."""
    plates = _plates(template)
    if any(len(times_of(plate)) > 1 for plate in plates) or any(each.type == TIME for each in template.attributes):
        return None
    # What a statement reads may exist only where a guard, such as `not first(t)`, sees further back still.
    of_guards = max((sum(_reach(guard, plate) for guard in plate.guards) for plate in plates), default=0)
    lag = of_guards + max((_reach(value, plate) for plate, value in statements(template)), default=0)
    return int(lag) if lag < inf else None


def is_time_invariant(template: Template) -> bool:
    """Whether all slices after the first `longest_lag` are alike."""
    guards = ((plate, guard) for plate in _plates(template) for guard in plate.guards)
    uses = (use for plate, value in (*statements(template), *guards) for use in time_uses(value, plate))
    return longest_lag(template) is not None and all(isinstance(use.part, ex.Read | ex.InPlate) for use in uses)


def lags_read(template: Template) -> dict[Attribute, int]:
    """For each attribute that a slice reads, how far back; 0 for a static one. The template has a `longest_lag`."""
    lags: dict[Attribute, int] = {}
    for plate, value in statements(template):
        for read in value.parts(ex.Read) if times_of(plate) else ():
            back = (use.furthest for use in time_uses(read, plate) if use.part is read)
            lags[read.attribute] = max(lags.get(read.attribute, 0), int(max(back, default=0)))
    return lags


def variable_slices(grounding: Grounding) -> Ints:
    """The position of each named variable's slice, or -1 if it is static."""
    slices = np.full(grounding.network.named_count, -1, np.int32)
    for attribute, block in grounding.blocks.items():
        own = slices[block.first : block.first + block.size]
        for binder, argument in zip(attribute.arguments, block.arguments):
            if binder.type == TIME:
                np.maximum(own, argument.positions, out=own, casting="unsafe")
    return slices


def shifted(source: Grounding, target: Grounding, shift: int) -> Ints:
    """Each named variable of the source, so many slices later, as a variable of the target, which must have it."""
    found = [np.empty(0, np.int64)]
    for attribute, block in target.blocks.items():
        frame = plate_frame(attribute.plate, source.world)
        arguments = [frame[each.slot] + shift * (each.type == TIME) for each in attribute.arguments]
        found.append(block.first + instances(attribute, arguments, frame.size, target.world).astype(np.int64))
    return np.concatenate(found)


def window(skeleton: Skeleton, start: int, length: int) -> Skeleton:
    """The same world with only the slices from position `start` on."""
    first, _, labels = skeleton.timeline
    timeline = Timeline(first + start, length, None if labels is None else labels.slice(start, length))
    fields = {
        field: values[start : start + length] if field.owner == TIME else values
        for field, values in skeleton.fields.items()
    }
    return replace(skeleton, timeline=timeline, fields=fields)
