"""Answers that are true or false."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from pgmdsl.analysis.graph import MixedGraph
from pgmdsl.analysis.questions import Question
from pgmdsl.analysis.separation import ids
from pgmdsl.analysis.trails import Trail
from pgmdsl.analysis.views import graph_of_network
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
        small_graph: Callable[[], MixedGraph | None],
    ) -> None:
        super().__init__(title, report, Provenance("separation"))
        self._trail, self._groups, self._names_of, self._small_graph = trail, groups, names_of, small_graph

    @staticmethod
    def in_network(title: str, question: Question, report: Report, trail: Trail | None) -> Separation:
        situation, (left, right, bare) = question.situation, question.groups
        count = situation.network.named_count
        groups = left, right, ids(bare, np.flatnonzero(situation.states[:count] >= 0))
        is_small = count <= _MOST_AROUND_A_TRAIL
        return Separation(
            title, report, trail, groups, question.names_of, lambda: graph_of_network(situation) if is_small else None
        )

    @staticmethod
    def in_graph(
        title: str, graph: MixedGraph, groups: Sequence[Ints], report: Report, trail: Trail | None
    ) -> Separation:
        def names_of(nodes: Ints) -> list[str]:
            return [graph.names[node] for node in nodes.tolist()]

        return Separation(
            title, report, trail, groups, names_of, lambda: graph if len(graph.names) <= _MOST_AROUND_A_TRAIL else None
        )

    @cached_property
    def trail(self) -> list[str] | None:
        """An active trail, as names and edges in turn: `["A", "->", "B", "<-", "C"]`."""
        return self._trail.written(self._names_of) if self._trail else None

    def draw(self) -> Picture:
        """The trail, within the whole graph if that is small."""
        from pgmdsl.draw.analysis import trail_picture

        title = f"{self.query} = {str(self.result).lower()}"
        return trail_picture(title, self._trail, self._groups, self._names_of, self._small_graph())
