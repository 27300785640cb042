"""Pictures of the graphs that analyses give, and of active trails."""

from collections.abc import Sequence
from contextlib import suppress
from textwrap import wrap

from pgmdsl.analysis.graph import MixedGraph
from pgmdsl.diagnostics import PgmError, printable
from pgmdsl.draw.arrange import picture_of
from pgmdsl.draw.diagram import Diagram, Edge, Node, require_drawable
from pgmdsl.draw.notebook import MOST_PICTURED
from pgmdsl.draw.picture import Picture

_NOTE_WIDTH = 70


def graph_picture(graph: MixedGraph, notes: Sequence[str] = ()) -> Picture:
    edge_count = len(graph.arrows.first) + len(graph.lines.first)
    require_drawable(len(graph.names), "variables", edge_count, "name fewer variables, or save the edges as a table")
    return picture_of(Diagram([Node(name) for name in graph.names], _edges(graph), notes=_wrapped(notes)))


def graph_bundle(graph: MixedGraph, notes: Sequence[str]) -> dict[str, str]:
    """For a notebook, which shows the table of edges if there is no picture."""
    with suppress(PgmError):
        if 0 < len(graph.names) <= MOST_PICTURED:
            return {"image/svg+xml": graph_picture(graph, notes).svg()}
    return {}


def _edges(graph: MixedGraph) -> list[Edge]:
    return [Edge(*ends) for ends in graph.arrows.rows()] + [Edge(*ends, False) for ends in graph.lines.rows()]


def _wrapped(notes: Sequence[str]) -> list[str]:
    return [line for note in notes for line in wrap(printable(note), _NOTE_WIDTH, max_lines=6)]
