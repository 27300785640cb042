"""Pictures of the graphs that analyses give, and of active trails."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from textwrap import wrap

import numpy as np

from pgmdsl.analysis.graph import MixedGraph
from pgmdsl.analysis.trails import Trail
from pgmdsl.arrays import Ints
from pgmdsl.diagnostics import error, printable
from pgmdsl.draw.arrange import picture_of
from pgmdsl.draw.diagram import Diagram, Edge, Known, Node, require_drawable
from pgmdsl.draw.picture import Picture

_NOTE_WIDTH = 70
_CLOSER = "ask about variables that lie closer"


def graph_picture(graph: MixedGraph, notes: Sequence[str]) -> Picture:
    return picture_of(graph_diagram(graph, notes))


def graph_diagram(graph: MixedGraph, notes: Sequence[str]) -> Diagram:
    edge_count = len(graph.arrows.first) + len(graph.lines.first)
    require_drawable(len(graph.names), "variables", edge_count, "name fewer variables, or save the edges as a table")
    return Diagram([Node(name) for name in graph.names], _edges(graph), notes=_wrapped(notes))


def trail_picture(
    title: str,
    trail: Trail | None,
    groups: Sequence[Ints],
    names_of: Callable[[Ints], list[str]],
    graph: MixedGraph | None,
) -> Picture:
    """`groups` are the two sides of the statement, and what is given."""
    left, right, given = (set(each.tolist()) for each in groups)
    if trail is None and graph is None:
        raise error(None, "there is no active trail to draw", "`pgm draw --around` shows a part of a large network")
    edges = {frozenset(edge[:2]): edge._replace(is_faint=bool(trail)) for edge in (_edges(graph) if graph else ())}
    on_trail = trail.variables.tolist() if trail else []
    require_drawable(len(on_trail), "variables", 0, _CLOSER)
    if trail:
        edges |= {frozenset(edge[:2]): edge for edge in _trail_edges(trail, edges)}
    variables = sorted({*range(len(graph.names) if graph else 0), *on_trail, *(end for ends in edges for end in ends)})
    place, marked = {variable: at for at, variable in enumerate(variables)}, set(on_trail) or left | right
    nodes = [
        Node(name, known=Known.FULLY if variable in given else Known.NOT, is_centre=variable in marked)
        for variable, name in zip(variables, names_of(np.array(variables, np.int64)))
    ]
    placed = [edge._replace(tail=place[edge.tail], head=place[edge.head]) for edge in edges.values()]
    require_drawable(len(nodes), "variables", len(placed), _CLOSER)
    notes = [title, f"blue: {'an active trail' if trail else 'the two sides'}"]
    return picture_of(Diagram(nodes, placed, notes=_wrapped(notes)))


def _trail_edges(trail: Trail, known: Mapping[frozenset[int], Edge]) -> Iterator[Edge]:
    for ends in (ends for descent in trail.descents for ends in pairwise(descent)):
        yield known.get(frozenset(ends), Edge(*ends))._replace(is_faint=False)
    for (one, other), mark in zip(pairwise(trail.variables.tolist()), trail.marks()):
        ends = (other, one) if mark == "<-" else (one, other)
        yield Edge(*ends, mark in ("->", "<-"), ("shared draw",) if mark == "<->" else ())


def _edges(graph: MixedGraph) -> list[Edge]:
    return [Edge(*ends) for ends in graph.arrows.rows()] + [Edge(*ends, False) for ends in graph.lines.rows()]


def _wrapped(notes: Sequence[str]) -> list[str]:
    return [line for note in notes for line in wrap(printable(note), _NOTE_WIDTH, max_lines=6)]
