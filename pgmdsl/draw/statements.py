"""A template as the things that its pictures show: attributes and factors, and what each of them reads."""

import re
from collections.abc import Iterator, Mapping
from textwrap import wrap
from typing import NamedTuple, TypeAlias

from pgmdsl.diagnostics import squeezed
from pgmdsl.draw.diagram import Edge, Known, Node, Shape
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Attribute, Binder, Plate
from pgmdsl.model.template import Fact, Load, Observation, Observed, Template
from pgmdsl.model.types import TIME

Shading: TypeAlias = Mapping[Attribute, Known]

_LABEL_WIDTH, _MOST_LABEL_LINES = 30, 6
_GLUED = ",\N{NO-BREAK SPACE}"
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
        node = Node(
            attribute.signature, known=known, is_deterministic=bool(value and not value.has_draws and not is_set)
        )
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


def shifted(time: str, shift: int) -> str:
    return f"{time} {'-' if shift < 0 else '+'} {abs(shift)}" if shift else time


def one_line(text: str) -> str:
    """Source text without its comments and line breaks."""
    return squeezed(re.sub(r"(`[^`]*`|\"[^\"]*\")|#.*", lambda found: found[1] or "", text))


def wrapped(text: str) -> list[str]:
    """Short lines, broken before `where`, `and` and `or`, and not after a comma."""
    clauses = [text] if len(text) <= _LABEL_WIDTH else re.split(r" (?=(?:where|and|or) )", text)
    lines = [
        line for clause in clauses for line in wrap(clause.replace(", ", _GLUED), _LABEL_WIDTH, break_long_words=False)
    ]
    return _cut([line.replace(_GLUED, ", ") for line in lines])


def _cut(lines: list[str]) -> list[str]:
    return lines if len(lines) <= _MOST_LABEL_LINES else [*lines[: _MOST_LABEL_LINES - 1], "…"]


def describe(reading: Reading, reader: Item, source: Item, with_time: bool = True) -> str:
    """Which instances are read, unless they are simply the reader's own: `p.mother`, `t - 1`, `count over c`."""
    assert source.attribute is not None
    bound = {binder.slot for aggregate in reading.aggregates for binder in aggregate.binders}
    parts = []
    for argument, binder in zip(reading.arguments, source.attribute.arguments):
        if reading.shift is not None and reader.time and binder is source.time:
            parts += [shifted(reader.time.name, reading.shift)] if reading.shift and with_time else []
        elif type(argument) is not ex.Variable or not (argument.slot in bound or _is_only(argument.slot, reader.plate)):
            parts.append(one_line(argument.span.text))
    return ", ".join([*parts, *(_range_of(aggregate, source.plate) for aggregate in reading.aggregates)])


def _is_only(slot: int, plate: Plate) -> bool:
    """Whether this variable is the plate's only one of its type."""
    types = [str(binder.type) for binder in plate.binders if binder.slot == slot]
    return sum(str(binder.type) in types for binder in plate.binders) == 1


def _range_of(aggregate: ex.Aggregate, source: Plate) -> str:
    """The guard is left out where it only repeats that of the plate that it reads from."""
    if aggregate.operator == "select":
        return f"selected by {', '.join(one_line(binder.name) for binder in aggregate.binders)}"
    text = f"{aggregate.operator} over {', '.join(binder.name for binder in aggregate.binders)}"
    guard = _written_guard(one_line(aggregate.span.text))
    known = {each.key for each in ex.conjuncts(aggregate.operands[1]) if each.is_known}
    return text if not guard or known <= {each.key for each in source.guards} else f"{text} where {guard}"


def _written_guard(aggregate: str) -> str:
    """What lies between the aggregate's own `where` and its fallback, passing over any aggregates inside it."""
    depth, own_depth, guard, open_ifs = 0, 0, None, 0
    for token in re.finditer(r"`[^`]*`|\w+|\S", aggregate):
        word = token[0]
        depth += (word in "([{") - (word in ")]}")
        own_depth = own_depth or (0 if word == "(" else depth + 1)
        if guard is None:
            guard = token.end() if word == "where" and depth == own_depth else None
            continue
        open_ifs += ((word == "if") - (word == "else")) * (depth == own_depth)
        if depth < own_depth or open_ifs < 0:
            return aggregate[guard : token.start()].strip()
    return ""


def edges_into(head: int, reader: Item, reads: list[tuple[int, bool, str]]) -> list[Edge]:
    """One edge for all the reads of a node. A read is the node, whether it is lagged, and a description."""
    is_directed = reader.attribute is not None
    texts: dict[tuple[int, bool], dict[str, None]] = {}
    for tail, is_lagged, text in reads:
        texts.setdefault((tail, is_lagged and is_directed), {})[text] = None
    own = reader.plate.binders[0].name if len(reader.plate.binders) == 1 else "own"
    return [
        Edge(tail, head, is_directed, _label([text or own for text in each] if any(each) else []), is_lagged)
        for (tail, is_lagged), each in texts.items()
    ]


def _label(texts: list[str]) -> tuple[str, ...]:
    if all(len(text) <= 6 and "," not in text for text in texts):
        return tuple(wrapped(", ".join(texts)))
    if any(len(wrapped(text)) > 1 for text in texts):
        texts = [*(f"{text};" for text in texts[:-1]), texts[-1]]
    lines = [line for text in texts for line in wrapped(text)]
    return tuple(_cut(lines))


def stated_shading(template: Template) -> Shading:
    """What the program's own evidence and load blocks say, without reading any data."""
    by_name = {attribute.name: attribute for attribute in template.attributes}
    marks = [(by_name[finding.name], Known.FULLY) for finding in template.imported.findings]
    for entry in template.data:
        for statement in [line.content for line in entry.lines] if isinstance(entry, Load) else [entry]:
            marks += _marks(statement)
    return dict(sorted(marks, key=lambda mark: list(Known).index(mark[1])))


def _marks(statement: Fact | Observation) -> Iterator[tuple[Attribute, Known]]:
    if isinstance(statement, Fact):
        if isinstance(statement.target, Observed):
            yield statement.target.attribute, _fixed(statement.target.keyword, statement.target.attribute)
        return
    for condition in ex.conjuncts(statement.subject):
        is_every = isinstance(condition, ex.Aggregate) and condition.operator == "all"
        assignment = ex.as_assignment(condition.operands[0] if is_every else condition)
        if assignment and statement.likelihood is None:
            yield assignment[0].attribute, _fixed(statement.keyword, assignment[0].attribute)
        else:
            yield from ((read.attribute, Known.PARTLY) for read in condition.walk() if isinstance(read, ex.Read))


def _fixed(keyword: str, attribute: Attribute) -> Known:
    """Setting some instances leaves the template's edges in force for the others."""
    if keyword != "do":
        return Known.FULLY
    return Known.PARTLY if attribute.arguments else Known.SET
