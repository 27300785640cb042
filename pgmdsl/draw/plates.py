"""The plate diagram, and the template dependency graph, which is the same without its plates."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import count
from typing import NamedTuple

from pgmdsl.draw.diagram import Box, Diagram, Edge
from pgmdsl.draw.items import Item
from pgmdsl.draw.labels import describe, edges_into, one_line, wrapped
from pgmdsl.model.declarations import Binder
from pgmdsl.syntax import tree
from pgmdsl.syntax.parser import parse_program

_Block = tree.Plate | tree.BlockDef | tree.Component


class _Range(NamedTuple):
    """What one plate ranges over: the variables `start:end` of a type. By name, since `Row` may equal `Column`."""

    type_name: str
    start: int
    end: int


def dependency_diagram(items: Sequence[Item]) -> Diagram:
    return Diagram([item.node for item in items], list(_edges(items)))


def plate_diagram(items: Sequence[Item]) -> Diagram:
    """A class has one plate, however often it is named, so that plates overlap. Boxes that would coincide merge."""
    labels = defaultdict[frozenset[int], list[str]](list)
    for label, members in _plates(items):
        labels[members].append(label)
    hues = dict(zip(labels, count()))
    lines = {members: wrapped(", ".join(texts)) for members, texts in labels.items()}
    for guard, members in _guards(items):
        lines.setdefault(members, []).extend(wrapped(f"where {guard}"))
    boxes = [Box(tuple(label), members, hues.get(members)) for members, label in lines.items()]
    return dependency_diagram(items)._replace(boxes=sorted(boxes, key=lambda box: -len(box.members)))


def _plates(items: Sequence[Item]) -> Iterator[tuple[str, frozenset[int]]]:
    declared = {item.plate.binders for item in items}
    labels = defaultdict[_Range, dict[int, str]](dict)
    for at, item in enumerate(items):
        for key, binders in _ranges(item.plate.binders, declared):
            labels[key][at] = ", ".join(f"{binder.name}: {binder.type}" for binder in binders)
    return ((_one_name(each.values()), frozenset(each)) for each in labels.values())


def _guards(items: Sequence[Item]) -> Iterator[tuple[str, frozenset[int]]]:
    members, parsed = defaultdict[tuple[str, frozenset[str]], set[int]](set), cache(parse_program)
    for at, (_, plate, *_) in enumerate(items):
        if plate.guards and plate.span:
            guard = " and ".join(_written_guards(parsed(plate.span.source), plate.span.start))
            members[guard, frozenset(str(binder.type) for binder in plate.binders)].add(at)
    return ((guard, frozenset(each)) for (guard, _), each in members.items() if guard)


def _edges(items: Sequence[Item]) -> Iterator[Edge]:
    for at, item in enumerate(items):
        reads = [
            (each.source, (each.shift or 0) < 0, describe(each, item, items[each.source])) for each in item.readings
        ]
        yield from edges_into(at, item, reads)


def _ranges(binders: tuple[Binder, ...], declared: set[tuple[Binder, ...]]) -> Iterator[tuple[_Range, list[Binder]]]:
    """The plates that these variables need, each with the variables that it covers.

    Pairs from one class get a plate of their own, which lies inside the class's if the first variable has that one.
    """
    for name in dict.fromkeys(str(binder.type) for binder in binders):
        alike = [binder for binder in binders if str(binder.type) == name]
        if len(alike) > 1 and binders[: binders.index(alike[0]) + 1] in declared:
            yield _Range(name, 0, 1), alike[:1]
            yield _Range(name, 1, len(alike)), alike[1:]
        else:
            yield _Range(name, 0, len(alike)), alike


def _one_name(labels: Iterable[str]) -> str:
    """`p / q: Person`, where two statements name the variable differently."""
    *others, last = dict.fromkeys(labels)
    return " / ".join([*(label if "," in label else label.partition(":")[0] for label in others), last])


def _written_guards(statements: Sequence[tree.Statement], position: int) -> list[str]:
    """The guards of the plates around this place in the source. The template has them only with defs expanded."""
    guards = []
    while outer := next((each for each in statements if _encloses(each, position)), None):
        assert isinstance(outer, _Block)
        if isinstance(outer, tree.Plate) and outer.guard:
            guards.append(one_line(outer.guard.span.text))
        statements = outer.body
    is_loose = [len(guards) > 1 and bool({"or", "implies", "iff", "xor", "if"} & set(each.split())) for each in guards]
    return [f"({guard})" if loose else guard for guard, loose in zip(guards, is_loose)]


def _encloses(statement: tree.Statement, position: int) -> bool:
    return isinstance(statement, _Block) and statement.span.start <= position < statement.span.end
