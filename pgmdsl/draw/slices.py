"""The two-slice view of a dynamic model: the present slice, what it reads of other slices, and what is static."""

from collections.abc import Sequence
from typing import NamedTuple

from pgmdsl.diagnostics import error
from pgmdsl.draw.diagram import Box, Diagram, Node
from pgmdsl.draw.items import Item, Reading
from pgmdsl.draw.labels import describe, edges_into, shifted
from pgmdsl.draw.rows import rows_for
from pgmdsl.naming import name_pattern

_STATIC, _ELSEWHEN = float("inf"), float("-inf")  # in place of a shift; they sort last and first
_NOW_HUE, _OTHER_HUE = 0, 4


class _Copy(NamedTuple):
    """An item in one slice."""

    item: int
    shift: float


def slice_diagram(items: Sequence[Item]) -> Diagram:
    time = next((item.time.name for item in items if item.time), None)
    if time is None:
        raise error(None, "the model has no time slices to draw", "a dynamic model has `plate t: Time`; try `plates`")
    present = [_Copy(at, 0 if item.time else _STATIC) for at, item in enumerate(items)]
    read = [_source(reading, item, items) for item in items for reading in item.readings]
    copies = {copy: at for at, copy in enumerate(dict.fromkeys([*present, *read]))}
    edges = []
    for at, item in enumerate(items):
        reads = [
            (copies[_source(each, item, items)], (each.shift or 0) < 0, describe(each, item, items[each.source], False))
            for each in item.readings
        ]
        edges += edges_into(at, item, reads)
    shifts, rows = sorted({copy.shift for copy in copies}), _rows(items)
    boxes = [
        Box(
            ("other slices" if shift == _ELSEWHEN else f"slice {shifted(time, int(shift))}",),
            frozenset(at for copy, at in copies.items() if copy.shift == shift),
            _OTHER_HUE if shift else _NOW_HUE,
            is_full_height=True,
        )
        for shift in shifts
        if shift != _STATIC
    ]
    nodes = [_node(items[copy.item], copy.shift) for copy in copies]
    return Diagram(nodes, edges, boxes, cells=[(shifts.index(copy.shift), rows[copy.item]) for copy in copies])


def _source(reading: Reading, reader: Item, items: Sequence[Item]) -> _Copy:
    if not items[reading.source].time:
        return _Copy(reading.source, _STATIC)
    if reading.shift is None:
        return _Copy(reading.source, _ELSEWHEN if reader.time else 0)
    return _Copy(reading.source, reading.shift)


def _node(item: Item, shift: float) -> Node:
    if item.attribute is None or item.time is None or not shift:
        return item.node
    time = "…" if shift == _ELSEWHEN else shifted(item.time.name, int(shift))
    arguments = [time if binder is item.time else binder.name for binder in item.attribute.arguments]
    return item.node._replace(name=name_pattern(item.attribute.name, item.attribute.segments).format(*arguments))


def _rows(items: Sequence[Item]) -> dict[int, int]:
    timed, statics = ([at for at, item in enumerate(items) if bool(item.time) == kind] for kind in (True, False))
    links = ((each.source, at, each.shift == 0) for at, item in enumerate(items) for each in item.readings)
    return rows_for(timed, statics, links)
