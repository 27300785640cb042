"""The source for several independent worlds."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, reduce
from operator import add

from pgmdsl.arrays import Floats
from pgmdsl.cases.blame import in_world
from pgmdsl.infer.errors import ImpossibleEvidence, NotConverged, PlanTooLarge
from pgmdsl.learn.objectives.traced import Traced, joined
from pgmdsl.learn.sources import ImpossibleData, Score, Source, Traits
from pgmdsl.learn.world import World
from pgmdsl.query.instance import Stated


class Summed:
    """`stated` replaces the evidence of each world."""

    def __init__(self, worlds: Sequence[World], objective: str, stated: Sequence[Stated] | None = None) -> None:
        self._names, self._has_scored = [world.name for world in worlds], False
        self._sources: list[Source] = []
        for at, world in enumerate(worlds):
            with in_world(world.name):
                self._sources.append(world.source(objective, stated[at] if stated else None))
        self.traits: Traits = reduce(add, (source.traits for source in self._sources))

    def score(self, values: Floats, detail: bool = False) -> Score:
        """The first score takes one world at a time, so that an error can name it."""
        if self._has_scored:
            with suppress(NotConverged, PlanTooLarge):
                return reduce(add, (source.score(values, detail) for source in self._joined))
        scores = (_in_world(name, source, values, detail) for name, source in zip(self._names, self._sources))
        score, self._has_scored = reduce(add, scores), True
        return score

    @cached_property
    def _joined(self) -> list[Source]:
        """Trees that fit the memory one at a time may not fit it together."""
        if len(traced := [each for each in self._sources if isinstance(each, Traced)]) > 1:
            with suppress(PlanTooLarge):
                return [joined(traced, self.traits), *(each for each in self._sources if not isinstance(each, Traced))]
        return self._sources


def _in_world(name: str, source: Source, values: Floats, detail: bool) -> Score:
    try:
        with in_world(name):
            return source.score(values, detail)
    except ImpossibleEvidence:
        raise ImpossibleData.of(f"the world `{name}`" if name else "the data") from None
