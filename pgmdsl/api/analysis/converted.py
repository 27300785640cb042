"""What the conversions give."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from math import inf
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pgmdsl.api.answer import Answer
from pgmdsl.api.network import Network
from pgmdsl.api.routes import readied
from pgmdsl.diagnostics import Diagnostic, counted
from pgmdsl.files import format_of
from pgmdsl.formats.forms import features_of
from pgmdsl.model.imported import TableNetwork
from pgmdsl.query.reports import Report

if TYPE_CHECKING:
    from pgmdsl.draw.picture import Picture


@dataclass(frozen=True, eq=False, repr=False)
class Conversion(Network):
    """A network like any other, with a `report` that lists what it was converted to. It is ground when used."""

    describe: Callable[[], Answer]
    view: str = "network"
    source: Callable[[Network], Iterable[str]] | None = None  # how a `.pgm` file keeps the form

    @staticmethod
    def of(network: Network, describe: Callable[[], Answer], **form: Any) -> Conversion:
        return Conversion(network.model, network.dataset, network.instance, cache(describe), **form)

    @property
    def report(self) -> Answer:
        return self.describe()

    def draw(self, view: str | None = None, **options: Any) -> Picture:
        return super().draw(view or self.view, **options)

    def export(self, path: str | PathLike[str]) -> Sequence[Diagnostic]:
        if self.source is None or format_of(Path(path)) != ".pgm":
            return super().export(path)
        from pgmdsl.formats.writing import save_texts

        save_texts({Path(path): self.source(self)})
        return ()

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        readied(self.instance)
        return super()._repr_mimebundle_(**options)


def table_report(tables: TableNetwork) -> Report:
    cpds = [(node.name, node.parents, node.table.size) for node in tables.nodes if node.table is not None]
    texts = [f"P({name} | {', '.join(parents)})" if parents else f"P({name})" for name, parents, _ in cpds]
    texts += [f"factor({', '.join(factor.scope)})" for factor in tables.factors]
    cells = [size for _, _, size in cpds] + [factor.log_table.size for factor in tables.factors]
    value = {
        "variables": [node.name for node in tables.nodes],
        "parents": {name: list(parents) for name, parents, _ in cpds},
        "factors": [list(factor.scope) for factor in tables.factors],
    }
    headline = f"{counted(len(tables.nodes), 'variable')}, {counted(len(texts), 'table')}"
    return Report(value, headline, [("table", texts), ("cells", cells)])


def feature_report(tables: TableNetwork) -> Report:
    listed = list(features_of(tables))
    features = [(text, weight) for text, weight in listed if weight > -inf]
    forbidden = [text for text, weight in listed if weight == -inf]
    value = {"features": [{"feature": text, "weight": weight} for text, weight in features], "forbidden": forbidden}
    headline = counted(len(features), "feature") + (f", {counted(len(forbidden), 'constraint')}" if forbidden else "")
    texts = [text for text, _ in features] + [f"constraint not ({text})" for text in forbidden]
    weights: list[float | None] = [*(weight for _, weight in features), *[None] * len(forbidden)]
    return Report(value, headline, [("feature", texts), ("weight", weights)])
