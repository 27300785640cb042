"""Answers that are true or false."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from pgmdsl.analysis.graph import MixedGraph
from pgmdsl.analysis.trails import Trail
from pgmdsl.api.answer import Answer
from pgmdsl.arrays import Ints
from pgmdsl.query.reports import Report
from pgmdsl.query.settings import Provenance

if TYPE_CHECKING:
    from pgmdsl.draw.picture import Picture

_MOST_AROUND_A_TRAIL = 40  # variables of a graph that is drawn whole


class Verdict(Answer):
    def __bool__(self) -> bool:
        return bool(self.result)


class Separation(Verdict):
    """Whether the structure guarantees an independence."""

    def __init__(
        self,
        title: str,
        report: Report,
        trail: Trail | None,
        groups: Sequence[Ints],
        names_of: Callable[[Ints], list[str]],
        count: int,
        graph: Callable[[], MixedGraph],
    ) -> None:
        """`groups` are the two sides and what is given, among the `count` variables of the graph."""
        super().__init__(title, report, Provenance("separation"))
        self._trail, self._groups, self._names_of = trail, groups, names_of
        self._small_graph = graph if count <= _MOST_AROUND_A_TRAIL else lambda: None

    @cached_property
    def trail(self) -> list[str] | None:
        """An active trail, as names and edges in turn: `["A", "->", "B", "<-", "C"]`."""
        return self._trail.written(self._names_of) if self._trail else None

    def draw(self) -> Picture:
        """The trail, within the whole graph if that is small."""
        from pgmdsl.draw.analysis import trail_picture

        title = f"{self.query} = {str(self.result).lower()}"
        return trail_picture(title, self._trail, self._groups, self._names_of, self._small_graph())
