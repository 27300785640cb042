"""An answer that is a graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pgmdsl.analysis.graph import MixedGraph
from pgmdsl.api.answer import Answer
from pgmdsl.diagnostics import Diagnostic, counted, listing
from pgmdsl.garbage import without_collecting
from pgmdsl.query.reports import edge_list
from pgmdsl.query.settings import Provenance

if TYPE_CHECKING:
    import networkx as nx

    from pgmdsl.api.network import Network
    from pgmdsl.draw.picture import Picture


class Graph(Answer):
    """`directed` and `undirected` are its edges, as pairs of names. It serves wherever an analysis takes a graph."""

    @without_collecting()
    def __init__(
        self,
        title: str,
        graph: MixedGraph,
        realise: Callable[[], Network],
        provenance: Provenance,
        notes: Sequence[str] = (),
        headline: str = "",
        **facts: Any,
    ) -> None:
        self.graph, self._realise, self._notes = graph, realise, notes
        names = np.array(graph.names, object)
        directed, undirected = (names[np.column_stack(pairs)].tolist() for pairs in (graph.arrows, graph.lines))
        edges = [(tail, "->", head) for tail, head in directed] + [(one, "--", other) for one, other in undirected]
        if alone := np.delete(names, np.concatenate([*graph.arrows, *graph.lines])).tolist():
            notes = [f"with no edge: {listing(alone)}", *notes]
        value = facts | {"variables": names.tolist(), "directed": directed, "undirected": undirected}
        headline = headline or f"{counted(len(names), 'variable')}, {counted(len(edges), 'edge')}"
        super().__init__(title, edge_list(value, headline, edges, notes), provenance)

    @cached_property
    def directed(self) -> list[tuple[str, str]]:
        return list(map(tuple, self.result["directed"]))

    @cached_property
    def undirected(self) -> list[tuple[str, str]]:
        return list(map(tuple, self.result["undirected"]))

    def draw(self) -> Picture:
        from pgmdsl.draw.analysis import graph_picture

        return graph_picture(self.graph, self._notes)

    def to_networkx(self) -> nx.Graph[str]:
        """Undirected if it has only lines. Among arrows, a line is an edge each way."""
        return self.graph.to_networkx()

    def to_network(self) -> Network:
        """The distribution that was analysed, on this graph. Of a class of DAGs it takes one."""
        return self._realise()

    def save(self, path: str | PathLike[str]) -> Sequence[Diagnostic]:
        """A picture, or the network in the format that the name gives. Returns what the file leaves out."""
        from pgmdsl.draw.picture import FORMATS

        if Path(path).suffix.lower() not in FORMATS:
            return self.to_network().export(path)
        self.draw().save(path)
        return ()

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        from pgmdsl.draw.notebook import graph_bundle

        return graph_bundle(self.graph, self._notes)


class PerfectMap(Graph):
    """It is false if there is no perfect map. Its edges are then the nearest that the procedure found."""

    witnesses: dict[tuple[str, str], list[str]]  # what separates each pair that the procedure tested and did not join

    def __bool__(self) -> bool:
        return bool(self.result["exists"])
