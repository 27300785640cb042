"""The ways into analysis. They import it only when they are called, so that a small query does not pay for it."""

from __future__ import annotations

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pgmdsl.api.answer import Answer
from pgmdsl.api.options import settings_of
from pgmdsl.query.settings import Provenance

if TYPE_CHECKING:
    from pgmdsl.api.analysis.whole import Analysis


def analyze(source: Any, *, memory: int | str | None = None, data: Sequence[str | PathLike[str]] = ()) -> Analysis:
    """The analysis of a network, a model or its files, a table of cases, a networkx graph, or `"A -> B, B -- C"`.

    `data` are the tables for a model that is not yet ground, be it this one or one that it is compared with.
    """
    from pgmdsl.api.analysis.subject import source_of
    from pgmdsl.api.analysis.whole import Analysis

    paths = list(map(Path, data))
    return Analysis(source_of(source, paths), settings_of("auto", memory, None, 0), paths)


def closure(statements: str | Sequence[str], *, positive: bool = False, implies: str | None = None) -> Answer:
    """All that follows from statements such as `"X; Y, W | Z"` by the semi-graphoid rules, or whether one does.

    `positive` adds the rule of intersection, which holds for distributions with no zeros.
    """
    from pgmdsl.analysis.closure import closure_report

    texts = [statements] if isinstance(statements, str) else list(statements)
    title = "closure" if implies is None else f"implies({implies})"
    return Answer(title, closure_report(texts, positive, implies), Provenance("semi-graphoid rules"))
