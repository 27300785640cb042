"""Batches: the one form that written facts, tables and load blocks all take before they are put together."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from pgmdsl.arrays import Ints
from pgmdsl.data.tables import Column
from pgmdsl.diagnostics import Span
from pgmdsl.model import expressions as ex
from pgmdsl.model.template import Fact, Listed, Mentioned, Observation, Target, key_types, value_type
from pgmdsl.model.types import Finite, Type, base_of, has_objects


class Batch(NamedTuple):
    target: Target
    keys: tuple[Column, ...]
    value: Column | None
    rank: int | Ints  # where it stands among all the data, as a whole or row by row

    @property
    def size(self) -> int:
        return len((self.value or self.keys[0]).cells)

    def typed_keys(self) -> list[tuple[Column, Type]]:
        return list(zip(self.keys, key_types(self.target)))

    def typed_columns(self) -> list[tuple[Column, Type]]:
        type_ = value_type(self.target)
        return [*self.typed_keys(), *([(self.value, base_of(type_))] if self.value and type_ is not None else [])]


def mentions(observation: Observation) -> Iterator[Fact]:
    """The objects and times that a piece of evidence names."""
    for part in (part for whole in observation.parts for part in whole.walk()):
        if isinstance(part, ex.Named) and has_objects(part.type):
            yield Fact(Mentioned(part.type), (part,), part.span)


def written_batches(facts: Sequence[tuple[int, Fact]]) -> list[Batch]:
    """One batch for each target, from facts with their ranks."""
    batches = []
    by_target: dict[Target, list[tuple[int, Fact]]] = {}
    for rank, fact in facts:
        if isinstance(fact.parts, range):
            ids = pl.int_range(fact.parts.start, fact.parts.stop, eager=True)
            batches.append(Batch(fact.target, (_column(ids, [fact], 0),), None, rank))
        else:
            by_target.setdefault(fact.target, []).append((rank, fact))
    for target, ranked in by_target.items():
        ranks, own = zip(*ranked)
        rows = [fact.parts if isinstance(fact.parts, list) else map(_text, fact.parts) for fact in own]
        columns = [_column(pl.Series(cells), own, place) for place, cells in enumerate(zip(*rows))]
        value = None if value_type(target) is None else columns.pop()
        batches.append(Batch(target, tuple(columns), value, np.array(ranks)))
    return batches


def _column(cells: pl.Series, facts: Sequence[Fact], place: int) -> Column:
    def locate(row: int) -> Span:
        return facts[min(row, len(facts) - 1)].locate(place)  # A range is one fact.

    return Column(cells, locate, is_written=True)


def _text(part: ex.Expr) -> str:
    if isinstance(part, ex.Named):
        return part.name
    assert isinstance(part, ex.Literal)
    if isinstance(part.type, Finite) and part.type.kind == "names":
        return part.type.labels[int(part.value)]
    return repr(float(part.value)).removesuffix(".0")


def is_listing(batch: Batch) -> bool:
    return isinstance(batch.target, Listed)
