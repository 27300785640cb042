"""Graphs and statements of independence as users write them, where no model gives their names a meaning."""

import os
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from pgmdsl.analysis.graph import MixedGraph
from pgmdsl.diagnostics import counted, error, listing, suggest
from pgmdsl.query.reports import Report

_EDGE = r"<->|->|<-|--"
_PLAIN = re.compile(r"[^\W\d]\w*(\([^`]*\))?(\.\w+(\([^`]*\))?)*")


class Written(NamedTuple):
    """`X; Y | Z, C = c`"""

    left: list[str]
    right: list[str]
    given: list[str]
    context: dict[str, str]


def split(text: str, separator: str) -> list[str]:
    """The parts between the separators that stand outside parentheses and backticks, with each separator."""
    parts, start, depth = [], 0, 0
    for match in re.finditer(rf"`[^`]*`|[()]|({separator})", text):
        depth += (match[0] == "(") - (match[0] == ")")
        if match[1] and not depth:
            parts += [text[start : match.start()].strip(), match[1]]
            start = match.end()
    return [*parts, text[start:].strip()]


def _name(text: str, whole: str) -> str:
    bare = re.sub(r"`[^`]*`", "", text)
    if not text or "`" in bare or bare.count("(") != bare.count(")"):
        raise error(None, f"a name is missing or unfinished in `{whole}`", "put backticks around an unusual name")
    return text.replace("`", "")


def name_list(text: str) -> list[str]:
    return [_name(each, text) for each in split(text, ",")[::2]] if text.strip() else []


@lru_cache(10_000)
def quoted(name: str) -> str:
    return name if _PLAIN.fullmatch(name) else f"`{name}`"


def parse_statement(text: str) -> Written:
    sides, *conditions = split(text, r"\|")[::2]
    groups = [name_list(each) for each in split(sides, ";")[::2]]
    if len(groups) != 2 or not all(groups) or len(conditions) > 1:
        raise error(None, f"`{text}` is not a statement of independence", "write `X; Y` or `X, W; Y | Z`")
    terms = [split(each, "==?")[::2] for each in split(conditions[0], ",")[::2]] if conditions else []
    given = [_name(name, text) for name, *value in terms if not value]
    context = {_name(name, text): _name("=".join(value), text) for name, *value in terms if value}
    return Written(groups[0], groups[1], given, context)


def statement_text(statement: Iterable[Iterable[int]], names: Sequence[str]) -> str:
    """Of its left, its right and its given variables."""
    left, right, given = (", ".join(quoted(names[node]) for node in sorted(nodes)) for nodes in statement)
    return f"{left}; {right} | {given}" if given else f"{left}; {right}"


def statements_report(statements: Iterable[Iterable[Iterable[int]]], names: Sequence[str]) -> Report:
    texts = [statement_text(each, names) for each in statements]
    return Report(texts, counted(len(texts), "statement"), [("statement", texts)])


def respelled(wanted: Iterable[str], names: Sequence[str]) -> list[str]:
    """Spaces need not match, as in `Grade(ann,cs170)`."""
    spellings = {name.replace(" ", ""): name for name in names} | {name: name for name in names}
    return [spellings.get(name, spellings.get(name.replace(" ", ""), name)) for name in wanted]


def positions(wanted: Iterable[str], names: Sequence[str]) -> list[int]:
    place, wanted = {name: at for at, name in enumerate(names)}, respelled(wanted, names)
    for name in (name for name in wanted if name not in place):
        hint = suggest(name, names[:10_000], f"the variables are {listing(names)}")
        raise error(None, f"there is no variable `{name}`", hint)
    return [place[name] for name in wanted]


def is_graph_text(text: str) -> bool:
    """Anything with an edge or a list in it that does not name a file."""
    is_file_like = re.fullmatch(r"[^<>]*\.[A-Za-z]\w*", text) and " -- " not in text
    return bool(re.search(rf"{_EDGE}|[,;]", text)) and not is_file_like and not os.path.exists(text)


def parse_graph(text: str) -> MixedGraph:
    """`A -> B <- C, B -- D, E`. Semicolons and line breaks serve as commas."""
    place: dict[str, int] = {}
    arrows, lines = list[tuple[int, int]](), list[tuple[int, int]]()
    for chain in filter(None, split(text, r"[,;\n]")[::2]):
        parts = split(chain, _EDGE)
        nodes = [place.setdefault(_name(each, chain), len(place)) for each in parts[::2]]
        for first, mark, second in zip(nodes, parts[1::2], nodes[1:]):
            if mark == "<->":
                raise error(None, f"`{chain}` has an edge with two heads", "name the common cause: `A <- H -> B`")
            (lines if mark == "--" else arrows).append((second, first) if mark == "<-" else (first, second))
    return _checked(MixedGraph.of(list(place), arrows, lines))


def from_networkx(graph: Any) -> MixedGraph:
    """In a directed graph, an edge each way is a line."""
    place = {node: at for at, node in enumerate(graph)}
    if len(set(map(str, place))) < len(place):
        raise error(None, "two nodes of the graph are written alike", "give each node a name of its own")
    edges = [(place[tail], place[head], graph.has_edge(head, tail)) for tail, head in graph.edges()]
    arrows, lines = ([(tail, head) for tail, head, is_line in edges if is_line == kind] for kind in (False, True))
    return _checked(MixedGraph.of(list(map(str, place)), arrows, lines))


def _checked(graph: MixedGraph) -> MixedGraph:
    for node in graph.lines.first[graph.lines.first == graph.lines.second][:1]:
        raise error(None, f"the graph joins {graph.names[node]} to itself", "remove that edge")
    _ = graph.order
    return graph
