"""GeNIe's dynamic networks, as pgm source.

A node in the plate has the table in <nodes> in the first slice. From slice k on it has the table of order k in
<dynamic>, whose parents are its own but for anchors, and then those that orders 1 to k list.
"""

import json
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pgmdsl.diagnostics import Source, error, listing, suggest
from pgmdsl.formats.families import Definition, Dialect, Variable, assemble
from pgmdsl.formats.flat import name_text, type_text
from pgmdsl.formats.words import Words
from pgmdsl.formats.xml_tree import Element
from pgmdsl.limits import MOST_OBJECTS_IN_RANGE
from pgmdsl.model.imported import TableNetwork, TableNode

_STATIC, _ANCHOR, _PLATE, _TERMINAL = "", "anchor", "plate", "terminal"
_SPELLINGS = {place: place for place in (_STATIC, _ANCHOR, _PLATE, _TERMINAL)} | {"init": _ANCHOR, "term": _TERMINAL}
_USUAL_SLICES = 10
_LONGEST_ORDER = 1000


class _Parent(NamedTuple):
    name: str  # its id
    lag: int


class _Table(NamedTuple):
    child: str
    order: int
    parents: list[_Parent]


def as_program(
    root: Element,
    variables: list[Variable],
    definitions: list[Definition],
    define: Callable[[Element, Variable], Definition],
    dialect: Dialect,
) -> TableNetwork:
    """`variables` and `definitions` are those of the elements of <nodes>."""
    assemble(root.source, variables, definitions, dialect)
    by_id, section = {each.name: each for each in variables}, root.optional("dynamic")
    places = {variable.name: _place(node) for variable, node in zip(variables, root.one("nodes").children)}
    tables = [
        _Table(each.header.texts[0], 0, [_Parent(name, 0) for name in each.header.texts[1:]]) for each in definitions
    ]
    for table in tables:
        _require_order(table, places, by_id[table.child])
    latest = {table.child: table for table in tables}
    # Each later table is read as that of one more variable, with stand-ins for the parents in earlier slices.
    later, stand_ins = list[tuple[Variable, Definition]](), dict[str, tuple[Variable, Definition]]()
    for element in sorted(section.children if section else [], key=lambda each: _number(each, "order", _LONGEST_ORDER)):
        table = _later_table(element, latest, places)
        child = by_id[table.child]._replace(
            name=f"{table.child} of order {table.order}", properties={}, span=element.span
        )
        names = [f"{name}[t-{lag}]" if lag else name for name, lag in table.parents]
        header = Words([child.name, *names], element.span, lambda _, span=element.span: span)  # type: ignore[misc]
        later.append((child, define(element, child)._replace(header=header)))
        stand_ins |= {
            name: _stand_in(name, by_id[parent.name]) for name, parent in zip(names, table.parents) if parent.lag
        }
        tables.append(table)
        latest[table.child] = table
    everything = [*zip(variables, definitions), *later, *stand_ins.values()]
    nodes = assemble(root.source, [pair[0] for pair in everything], [pair[1] for pair in everything], dialect).nodes
    slices = _number(section, "numslices", MOST_OBJECTS_IN_RANGE) if section else _USUAL_SLICES
    text = _Writer(dict(zip(by_id, nodes)), places).program(list(zip(tables, nodes)), slices)
    return TableNetwork(programs=[Source(f"{root.source.name} (as pgm)", text)])


def _place(node: Element) -> str:
    if (written := node.attributes.get("dynamic", _STATIC)) not in _SPELLINGS:
        hint = f"`dynamic` is {listing((_PLATE, _ANCHOR, _TERMINAL))}, or is left out"
        raise error(node.span, f"there is no temporal type `{written[:40]}`", hint)
    return _SPELLINGS[written]


def _number(element: Element, name: str, most: int) -> int:
    text = element.attributes.get(name, "")
    if not (text.isascii() and text.isdecimal() and len(text) < 10 and 0 < int(text) <= most):
        raise error(element.span, f"this <{element.tag}> has no valid `{name}`", f"give a number from 1 to {most:,}")
    return int(text)


def _require_order(table: _Table, places: dict[str, str], child: Variable) -> None:
    rank = {_STATIC: 0, _ANCHOR: 0, _PLATE: 1, _TERMINAL: 2}
    for name, _ in table.parents:
        if rank[places[name]] > rank[places[table.child]]:
            message = f"`{table.child}` comes earlier in time than its parent `{name}`, a {places[name]} node"
            raise error(child.span, message, f'mark it `dynamic="{places[name]}"`')


def _later_table(element: Element, latest: dict[str, _Table], places: dict[str, str]) -> _Table:
    child, order = element.attributes.get("id", ""), int(element.attributes["order"])
    listed = element.optional("parents")
    names, plate = listed.words.texts if listed else [], [name for name, place in places.items() if place == _PLATE]
    for name in (name for name in (child, *names) if places.get(name) != _PLATE):
        hint = suggest(name[:40], plate, 'a temporal arc joins nodes that have `dynamic="plate"`')
        raise error(element.span, f"there is no node `{name[:40]}` in the plate", hint)
    if latest[child].order == order:
        raise error(element.span, f"`{child}` has two tables of order {order}", "remove the one that does not apply")
    kept = [parent for parent in latest[child].parents if places[parent.name] != _ANCHOR]
    return _Table(child, order, kept + [_Parent(name, order) for name in names])


def _stand_in(name: str, original: Variable) -> tuple[Variable, Definition]:
    header, size = Words([name], original.span, lambda _: original.span), len(original.states)
    definition = Definition(header, size, lambda _: np.full((1, size), 1 / size))
    return original._replace(name=name, properties={}), definition


class _Writer:
    def __init__(self, nodes: dict[str, TableNode], places: dict[str, str]) -> None:
        self._nodes, self._places = nodes, places
        self._names = {key: name_text(node.name, node.span) for key, node in nodes.items()}
        taken = {name for node in nodes.values() for name in (node.name, *node.states)}
        self._time = next(name for name in ("t" + "_" * count for count in range(len(taken) + 1)) if name not in taken)

    def program(self, tables: list[tuple[_Table, TableNode]], slices: int) -> str:
        lines, time = [f"skeleton {{ Time: 0..{slices - 1} }}"], self._time
        draws: dict[str, list[tuple[_Table, str]]] = {}
        for table, node in tables:
            assert node.table is not None
            name = f"`{self._nodes[table.child].name} table{f' of order {table.order}' if table.order else ''}`"
            axes = ", ".join(self._type(parent.name) for parent in table.parents)
            indices = ", ".join(self._read(parent, self._places[table.child]) for parent in table.parents)
            values = json.dumps(node.table.tolist())
            lines.append(f"param {name}{axes and f'[{axes}]'}: Dist({self._type(table.child)}) = {values}")
            draws.setdefault(table.child, []).append((table, f"{name}{indices and f'[{indices}]'}"))
        for child, own in draws.items():
            self._require_anchors_first(own)
            arms = (f"if {time} - {after.order} is none then {draw} else " for (_, draw), (after, _) in pairwise(own))
            rest = f": {self._type(child)} ~ {''.join(arms)}{own[-1][1]}"
            name, is_dynamic = self._names[child], self._places[child] == _PLATE
            lines.append(
                f"plate {time}: Time {{ attribute {name}({time}){rest} }}" if is_dynamic else f"attribute {name}{rest}"
            )
        return "\n".join(lines) + "\n"

    def _require_anchors_first(self, own: list[tuple[_Table, str]]) -> None:
        child, _, parents = own[0][0]
        has_anchor = self._places[child] == _PLATE and any(self._places[name] == _ANCHOR for name, _ in parents)
        if has_anchor and not any(table.order == 1 for table, _ in own):
            message = f"`{child}` has an anchor for a parent, and no table for the slices after the first"
            raise error(self._nodes[child].span, message, 'give it one in <dynamic>, with `order="1"`')

    def _type(self, name: str) -> str:
        _, states, *_, span = self._nodes[name]
        return type_text(states if states == ("false", "true") else tuple(name_text(state, span) for state in states))

    def _read(self, parent: _Parent, reader: str) -> str:
        name, time = self._names[parent.name], self._time
        if self._places[parent.name] != _PLATE:
            return name
        if reader == _TERMINAL:
            return f"mode({name}({time}) for {time}: Time where {time} + 1 is none)"
        return f"{name}({time} - {parent.lag})" if parent.lag else f"{name}({time})"
