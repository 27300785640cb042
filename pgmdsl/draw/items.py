"""A template as the things that its pictures show: attributes and factors, and what each of them reads."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from pgmdsl.draw.diagram import Known, Node, Shape
from pgmdsl.draw.shading import Shading
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Attribute, Binder, Plate
from pgmdsl.model.template import Template
from pgmdsl.model.types import TIME

_TOP_LEVEL = Plate((), (), None)


class Reading(NamedTuple):
    """One place where an attribute is read."""

    source: int  # the attribute's position among the items
    arguments: tuple[ex.Expr, ...] = ()
    aggregates: tuple[ex.Aggregate, ...] = ()  # those around it that bind an argument
    shift: int | None = None  # its slice less the reader's, if both have one and that is constant


class Item(NamedTuple):
    """An attribute or a factor."""

    node: Node
    plate: Plate
    readings: tuple[Reading, ...]
    attribute: Attribute | None = None

    @property
    def time(self) -> Binder | None:
        return _time_in(self.plate)


def items_of(template: Template, shading: Shading) -> list[Item]:
    """The attributes in order, then the factors. An attribute that is set reads nothing."""
    position = {attribute.name: at for at, attribute in enumerate(template.attributes)}
    values = dict(template.cpds)
    parents = {node.name: node.parents for node in template.imported.nodes}
    items = []
    for attribute in template.attributes:
        value, known = values.get(attribute), shading.get(attribute, Known.NOT)
        readings = [Reading(position[parent]) for parent in parents.get(attribute.name, ())]
        readings += _readings(value, attribute.plate, position) if value else ()
        is_set = known is Known.SET
        is_computed = bool(value and not value.has_draws and not is_set)
        node = Node(attribute.signature, known=known, is_deterministic=is_computed)
        items.append(Item(node, attribute.plate, () if is_set else tuple(readings), attribute))
    for factor in template.factors:
        node = Node(factor.label or factor.keyword, shape=Shape.FACTOR)
        items.append(Item(node, factor.plate, tuple(_readings(factor.value, factor.plate, position))))
    for table in template.imported.factors:
        scope = tuple(Reading(position[name]) for name in table.scope)
        items.append(Item(Node("", shape=Shape.FACTOR), _TOP_LEVEL, scope))
    return items


def _time_in(plate: Plate) -> Binder | None:
    times = [binder for binder in plate.binders if binder.type == TIME]
    return times[0] if len(times) == 1 else None


def _readings(value: ex.Expr, plate: Plate, position: Mapping[str, int]) -> Iterator[Reading]:
    pending: list[tuple[ex.Expr, tuple[ex.Aggregate, ...]]] = [(value, ())]
    while pending:
        expr, around = pending.pop()
        if isinstance(expr, ex.Read):
            binding = tuple(each for each in around if any(binder.slot in expr.slots for binder in each.binders))
            yield Reading(position[expr.attribute.name], expr.operands, binding, _shift(expr, _time_in(plate)))
        around = (*around, expr) if isinstance(expr, ex.Aggregate) else around
        pending += [(operand, around) for operand in reversed(expr.operands) if operand.reads_attributes]


def _shift(read: ex.Read, now: Binder | None) -> int | None:
    then = _time_in(read.attribute.plate)
    if now is None or then is None:
        return None
    time = read.operands[read.attribute.arguments.index(then)]
    shift = ex.time_shift(time) if time.slots == {now.slot} else None
    return None if shift is None else int(shift)
