"""What every analysis starts from: a network, a table of cases or a bare graph."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np

from pgmdsl.analysis.graph import MixedGraph
from pgmdsl.analysis.notation import from_networkx, is_graph_text, parse_graph
from pgmdsl.analysis.projection import onto, uniform
from pgmdsl.analysis.tabular import narrow_tables
from pgmdsl.analysis.views import graph_of_network
from pgmdsl.api.analysis.graphs import Graph
from pgmdsl.api.answer import Answer
from pgmdsl.api.loading import load, of_tables
from pgmdsl.api.model import Model
from pgmdsl.api.network import Network
from pgmdsl.diagnostics import error, listing, suggest
from pgmdsl.files import is_data, is_table_file
from pgmdsl.garbage import without_collecting
from pgmdsl.query.failures import explained
from pgmdsl.query.results import Result
from pgmdsl.query.settings import Provenance, Settings
from pgmdsl.query.situation import Situation, situate

if TYPE_CHECKING:
    from pgmdsl.cases.columns import Coded

Source: TypeAlias = "Network | MixedGraph | Coded"


@dataclass(frozen=True, eq=False, repr=False)
class Analysed:
    source: Source
    settings: Settings
    data: Sequence[Path] = ()  # the tables that the network was ground on, for a second model

    @property
    def network(self) -> Network:
        if not isinstance(self.source, Network):
            raise error(None, f"this needs a model, and was given {self._kind}", "name a `.pgm` file or a network file")
        return self.source

    @property
    def _kind(self) -> str:
        source = self.source
        return "a network" if isinstance(source, Network) else "a graph" if isinstance(source, MixedGraph) else "cases"

    @cached_property
    def structure(self) -> MixedGraph:
        if isinstance(self.source, Network):
            return graph_of_network(situate(self.source.grounding, self.source.evidence))
        if isinstance(self.source, MixedGraph):
            return self.source
        raise error(None, "a table of cases has no graph", "find one with `perfect-map`, or ask `test` of the cases")

    def other(self, source: Any) -> Self:
        """The analysis of something to compare with. A model that needs data gets the tables that this one got."""
        timeline = self.source.dataset.skeleton.timeline if isinstance(self.source, Network) else None
        return replace(self, source=source_of(source, self.data, timeline.length if timeline else None))

    def answer(self, title: str, content: Result, method: str = "graph") -> Answer:
        return Answer(title, content, Provenance(method))

    def graph_answer(
        self, title: str, graph: MixedGraph, notes: Sequence[str] = (), how: Provenance | None = None, **facts: Any
    ) -> Graph:
        return Graph(title, graph, partial(self.network_on, graph), how or Provenance("graph"), notes, **facts)

    def network_on(self, graph: MixedGraph) -> Network:
        """The distribution that is analysed, on a graph of some of its variables."""
        if isinstance(self.source, MixedGraph):
            raise error(None, "a bare graph has no distribution to make a network of", "draw it, or analyse a model")
        if not isinstance(self.source, Network):
            return _fitted(graph, self.source)
        with self._explained(self.source.situation()) as situation:
            return of_tables(onto(situation, graph, self.settings.memory).as_tables()).ground()

    @contextmanager
    def _explained(self, situation: Situation) -> Iterator[Situation]:
        with explained(situation, None), narrow_tables(situation.network), without_collecting():
            yield situation

    def __repr__(self) -> str:
        return f"<Analysis of {self._kind}>"


def require_one_of(known: Collection[str], name: str, noun: str) -> None:
    if name not in known:
        raise error(None, f"there is no {noun} `{name}`", suggest(name, known, f"the {noun}s are {listing(known)}"))


def source_of(given: Any, data: Sequence[Path] = (), steps: int | None = None) -> Source:
    if isinstance(given, Analysed | Graph):
        return given.source if isinstance(given, Analysed) else given.graph
    if isinstance(given, Network | MixedGraph):
        return given
    if isinstance(given, Model):
        steps = (steps or None) if given.program.names.uses_time else None
        return given.ground(*(data if given.needs_data else ()), steps=steps)
    if isinstance(given, str) and is_graph_text(given):
        return parse_graph(given)
    if hasattr(given, "is_directed"):
        return from_networkx(given)
    if isinstance(given, Mapping) or hasattr(given, "columns"):
        return _cases(given)
    paths = _paths(given)
    if len(paths) == 1 and is_table_file(paths[0]):
        return _cases(paths[0])
    if not (models := [path for path in paths if not is_data(path)]):
        raise error(None, "only data was given, and no model", "name a model too, or just one table of cases")
    return source_of(load(*models), list(filter(is_data, paths)) or data, steps)


def _paths(given: Any) -> list[Path]:
    try:
        return [Path(each) for each in (given if isinstance(given, list | tuple) else [given])]
    except TypeError:
        hint = 'give a network, a model, a table of cases, or a graph such as "A -> B, B -- C"'
        raise error(None, f"a {type(given).__name__} cannot be analysed", hint) from None


def _cases(table: Any) -> Coded:
    from pgmdsl.cases.columns import read_coded  # polars is slow to import

    return read_coded(table)


def _fitted(graph: MixedGraph, cases: Coded) -> Network:
    """As `pgm fit` would, with its usual prior."""
    columns = [cases.names.index(name) for name in graph.names]
    states = [tuple(cases.types[column].labels) for column in columns]
    cells = {
        name: np.array([*labels, None], object)[cases.codes[column]].tolist()
        for name, labels, column in zip(graph.names, states, columns)
    }
    return of_tables(uniform(graph, states).as_tables()).fit(cases=cells).model.ground()
