"""A network's cells as a function of the params, and the slopes of the params from the cells' counts."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Floats, Ints, Mask, as_index, offsets
from pgmdsl.infer.provenance import Provenance
from pgmdsl.learn.sources import OutOfRange, Score
from pgmdsl.learn.tracing import graph
from pgmdsl.learn.tracing.densities import Density
from pgmdsl.learn.tracing.graph import Linear, Node
from pgmdsl.relational.frame import Fault


class Part(NamedTuple):
    places: Ints  # among the cells
    is_log: bool  # a potential's, or else a CPD's
    node: Node


class Cells:
    """`fixed` has the cells that are in no part. `source` is the vector of params."""

    def __init__(self, source: Node, is_real: Mask, fixed: Floats, parts: Sequence[Part]) -> None:
        self._source, self._is_real, self.fixed, self.parts = source, is_real, fixed, _merged(parts, source)
        self._places = [as_index(part.places) for part in self.parts]
        self._graph = graph.Graph(source, [part.node for part in self.parts])

    @staticmethod
    def joined(several: Sequence["Cells"]) -> "Cells":
        """End to end. They have one source."""
        starts = offsets(np.array([len(each.fixed) for each in several]))
        parts = [part._replace(places=part.places + at) for each, at in zip(several, starts) for part in each.parts]
        return Cells(several[0]._source, several[0]._is_real, np.concatenate([each.fixed for each in several]), parts)

    def forward(self, values: Floats) -> tuple[Floats, dict[Node, Floats]]:
        """The cells, and what `score` needs."""
        with faults_out_of_range():
            results, cells = self._graph.forward(values), self.fixed.copy()
        for places, part in zip(self._places, self.parts):
            cells[places] = results[part.node]
        return cells, results

    def score(
        self, results: dict[Node, Floats], value: float, counts: Floats, weights: Floats | None, how: Provenance
    ) -> Score:
        """`weights` say how much rests on each cell. With them, the score has its details."""
        source, stretch = self._source, np.where(self._is_real, 1, results[self._source])
        with faults_out_of_range():
            seeds = self._graph.backward(results, self._seeds(results, counts, 1))
            if weights is None:
                return Score(value, seeds[source] * stretch, how)
            squares = self._graph.backward(results, self._seeds(results, weights, 2), squared=True)[source]
            slopes, curvature = seeds[source] * stretch, np.nan_to_num(squares * stretch**2, posinf=0)
            densities = [node for node in self._graph.nodes if isinstance(node, Density)]
            found = [node.statistics(source, results, seeds[node]) for node in densities]
        matrices = [matrix for _, matrix in found if matrix is not None]
        exposure = reduce(add, (each for each, _ in found), np.zeros(len(source)))
        return Score(value, slopes, how, curvature, exposure, reduce(add, matrices) if matrices else None)

    def _seeds(self, results: dict[Node, Floats], counts: Floats, power: int) -> list[Floats]:
        return [
            counts[places] if part.is_log else counts[places] / (results[part.node] ** power).clip(1e-300)
            for places, part in zip(self._places, self.parts)
        ]


def _merged(parts: Sequence[Part], source: Node) -> list[Part]:
    """Those that are linear in the params become one, so that a model of many small tables takes one product."""
    alike: dict[object, list[Part]] = {}
    for at, part in enumerate(parts):
        is_linear = isinstance(part.node, Linear) and part.node.inputs == (source,)
        alike.setdefault((part.is_log, -1 if is_linear else at), []).append(part)
    merged = []
    for places, is_log, nodes in (zip(*each) for each in alike.values()):
        node = graph.joined(nodes)
        assert isinstance(node, Node)
        merged.append(Part(np.concatenate(places), is_log[0], node))
    return merged


@contextmanager
def faults_out_of_range() -> Iterator[None]:
    try:
        with np.errstate(all="ignore"):
            yield
    except Fault as fault:
        raise OutOfRange(*fault.as_error().diagnostics) from None
