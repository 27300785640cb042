"""A checked template, ready to be ground on any data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pgmdsl.api.network import Network, parsed_query
from pgmdsl.api.routes import readied
from pgmdsl.check.program import Program
from pgmdsl.check.queries import check_query, checking_more
from pgmdsl.data.dataset import Dataset, Statement
from pgmdsl.diagnostics import Diagnostic, error, listing, suggest
from pgmdsl.model.dependencies import dependencies
from pgmdsl.model.template import Load, Observation
from pgmdsl.query.instance import Instance
from pgmdsl.relational.skeleton import Skeleton
from pgmdsl.syntax import tree

if TYPE_CHECKING:
    import networkx as nx

    from pgmdsl.api.answer import Answer
    from pgmdsl.api.cases import CaseSet
    from pgmdsl.api.learning.fitted import Fitted
    from pgmdsl.api.stream import Stream
    from pgmdsl.draw.picture import Picture


class Model:
    def __init__(self, program: Program, imported_tables: Sequence[Path] = (), sources: Sequence[Path] = ()) -> None:
        self.program = program
        self._imported_tables, self._sources = imported_tables, sources

    @property
    def files(self) -> list[Path]:
        """Every file and folder that it reads."""
        loaded = (each.file.path for each in self.program.template.data if isinstance(each, Load))
        return [*self._sources, *self._imported_tables, *loaded]

    @property
    def warnings(self) -> Sequence[Diagnostic]:
        return self.program.template.warnings

    @property
    def queries(self) -> list[tree.Query]:
        """The queries in the model's files, for `Network.query`."""
        return list(self.program.queries)

    @property
    def needs_data(self) -> bool:
        """Whether tables or steps could change the network."""
        return bool(self.program.template.classes or self.program.template.relations)

    def check_query(self, text: str) -> tree.Query:
        """Find a query's errors before any data is read."""
        query = parsed_query(text)
        with checking_more(self.program.names, None) as names:
            check_query(query, names)
        return query

    def ground(self, /, *paths: str | PathLike[str], steps: int | None = None, **tables: Any) -> Network:
        """The network for the model's own data, these tables or folders of them, and these frames by name."""
        return self.ground_for((), paths, tables, steps)

    def ground_for(
        self,
        queries: Sequence[tree.Query],
        paths: Sequence[str | PathLike[str]],
        tables: Mapping[str, Any],
        steps: int | None,
    ) -> Network:
        """As `ground`, where these are known to be all of its queries. Some need no ground network."""
        network = self.populated(paths, tables, steps)
        readied(network.instance, {query.kind.text for query in queries})
        return network

    def populated(self, paths: Sequence[str | PathLike[str]], tables: Mapping[str, Any], steps: int | None) -> Network:
        """As `ground`, with the data read but the grounding left until it is needed."""
        if not all(isinstance(path, str | PathLike) for path in paths):
            raise error(None, "a data frame needs the name of what it holds", "write `ground(Student=frame)`")
        for name in (name for name, table in tables.items() if isinstance(table, int | float)):
            hint = suggest(name, ["steps"], "consts and params are set when the model is loaded, with `set=`")
            raise error(None, f"`{name}` is neither a table nor an option", hint)
        if steps is not None and not (isinstance(steps, int | np.integer) and steps > 0):
            raise error(None, f"there cannot be {steps!r} steps", "give a whole number, 1 or more")
        if steps is not None and not self.program.names.uses_time:
            raise error(None, "steps were asked for, but the model has no Time", "a dynamic model has `plate t: Time`")
        dataset = self._dataset([*self._imported_tables, *map(Path, paths)], tables, steps)
        instance = Instance.of(self.program.template, dataset.skeleton, dataset.evidence)
        network = Network(self, dataset._replace(evidence=()), instance)
        for amendment in self.program.amendments:
            network = network.amended(amendment)
        return network

    def cases(self, cases: Any, /, *paths: str | PathLike[str], steps: int | None = None, **tables: Any) -> CaseSet:
        """Independent cases: the rows of a table, or worlds. The other arguments are data that they all share."""
        from pgmdsl.api.cases import cases_of

        return cases_of(self, cases, paths, tables, steps)

    def fit(self, /, *paths: str | PathLike[str], **options: Any) -> Fitted:
        """Learn the params from data that is given as to `ground`. `api.learning.fitting.fit` has the options."""
        from pgmdsl.api.learning.fitting import fit

        return fit(self, *paths, **options)

    def with_program(self, program: Program) -> Model:
        return Model(program, self._imported_tables, self._sources)

    def stream(self, *attributes: str, **options: Any) -> Stream:
        """As `Network.stream`, on the model's own data. No slices need exist yet."""
        return self.populated((), {}, None).stream(*attributes, **options)

    def stationary(self, attribute: str) -> Answer:
        """The query `stationary(attribute)`, on the model's own data. No slices need exist."""
        return self.populated((), {}, None).query(f"stationary({attribute})")

    def _dataset(self, paths: list[Path], frames: Mapping[str, Any], steps: int | None) -> Dataset:
        template = self.program.template
        statements = [Statement(item) for item in template.data if isinstance(item, Observation)]
        if not (paths or frames or self.needs_data or len(statements) < len(template.data)):
            return Dataset(Skeleton(), statements)
        from pgmdsl.data.collect import collect  # polars is slow to import

        return collect(template, paths, frames, steps)

    def dependency_graph(self) -> nx.DiGraph[str]:
        """Which attributes each CPD reads. An edge is `lagged` if it always comes from an earlier slice."""
        import networkx as nx

        graph: nx.DiGraph[str] = nx.DiGraph()
        graph.add_nodes_from(attribute.name for attribute in self.program.template.attributes)
        for parent, child, is_lagged in sorted(dependencies(self.program.template), key=lambda e: not e.is_lagged):
            graph.add_edge(parent.name, child.name, lagged=is_lagged)
        return graph

    def draw(self, view: str = "plates") -> Picture:
        """A picture of the template: `plates`, `slices`, `dependencies` or `states`."""
        from pgmdsl.draw.views import draw_template

        if view == "states":
            return self.populated((), {}, None).draw(view)
        return draw_template(self.program.template, view)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        from pgmdsl.draw.notebook import model_bundle

        return model_bundle(self.program.template)

    def __repr__(self) -> str:
        return f"<Model of {listing(each.signature for each in self.program.template.attributes) or 'no attribute'}>"
