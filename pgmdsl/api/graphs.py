"""An answer that is a graph."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pgmdsl.analysis.graph import MixedGraph
from pgmdsl.api.answer import Answer
from pgmdsl.diagnostics import Diagnostic, counted, listing
from pgmdsl.query.reports import Report
from pgmdsl.query.settings import Provenance

if TYPE_CHECKING:
    import networkx as nx

    from pgmdsl.api.network import Network
    from pgmdsl.draw.picture import Picture


class Graph(Answer):
    """`arrows` and `lines` are pairs of names. It serves wherever an analysis takes a graph."""

    def __init__(
        self,
        title: str,
        graph: MixedGraph,
        origin: Any,
        provenance: Provenance,
        notes: Sequence[str] = (),
        extras: Mapping[str, Any] = {},
    ) -> None:
        self.graph, self._origin, self._notes = graph, origin, notes
        edges = list(graph.edges())
        self.arrows = [(tail, head) for tail, mark, head in edges if mark == "->"]
        self.lines = [(first, second) for first, mark, second in edges if mark == "--"]
        value = {"variables": list(graph.names), "arrows": _lists(self.arrows), "lines": _lists(self.lines), **extras}
        joined = {name for first, _, second in edges for name in (first, second)}
        if alone := [name for name in graph.names if name not in joined]:
            notes = [f"with no edge: {listing(alone)}", *notes]
        rows: Any = [(header, [edge[at] for edge in edges]) for at, header in enumerate(("from", "edge", "to"))]
        headline = f"{counted(len(graph.names), 'variable')}, {counted(len(edges), 'edge')}"
        super().__init__(title, Report(value, headline, rows, notes), provenance)

    def draw(self) -> Picture:
        from pgmdsl.draw.analysis import graph_picture

        return graph_picture(self.graph, self._notes)

    def to_networkx(self) -> nx.Graph[str]:
        """Undirected if it has only lines. Among arrows, a line is an edge each way."""
        return self.graph.to_networkx()

    def to_network(self) -> Network:
        """The distribution that was analysed, on this graph. Of a class of DAGs it takes one."""
        network: Network = self._origin.network_on(self.graph, self.result.get("is_class", False))
        return network

    def save(self, path: str | PathLike[str]) -> Sequence[Diagnostic]:
        """A picture, or the network in the format that the name gives. Returns what the file leaves out."""
        from pgmdsl.draw.picture import FORMATS

        if Path(path).suffix.lower() not in FORMATS:
            return self.to_network().export(path)
        self.draw().save(path)
        return ()

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        from pgmdsl.draw.analysis import graph_bundle

        return graph_bundle(self.graph, self._notes)


def _lists(pairs: Sequence[tuple[str, str]]) -> list[list[str]]:
    return list(map(list, pairs))
