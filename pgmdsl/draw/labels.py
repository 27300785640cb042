"""What is written on the edges and the plates of a template's pictures."""

import re
from textwrap import wrap

from pgmdsl.diagnostics import Source, squeezed
from pgmdsl.draw.diagram import Edge
from pgmdsl.draw.items import Item, Reading
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Plate
from pgmdsl.syntax import tree
from pgmdsl.syntax.parser import parse_query

_LABEL_WIDTH, _MOST_LABEL_LINES = 30, 6
_GLUED = ",\N{NO-BREAK SPACE}"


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
    guard = _written_guard(aggregate)
    known = {each.key for each in ex.conjuncts(aggregate.operands[1]) if each.is_known}
    return text if not guard or known <= {each.key for each in source.guards} else f"{text} where {guard}"


def _written_guard(aggregate: ex.Aggregate) -> str:
    """The template has it only with defs expanded."""
    written = parse_query(Source("<label>", f"E({aggregate.span.text})")).targets[0][0]
    guard = written.generator.guard if isinstance(written, tree.Comprehension) else None
    return one_line(guard.span.text) if guard else ""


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
