"""The answers to one query in many cases, as plain values and as one table."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import polars as pl

from pgmdsl.arrays import Array, Ints, offsets, runs
from pgmdsl.network.network import Argument
from pgmdsl.query import results
from pgmdsl.query.results import Columns, Instances, Result, claim, to_frame


class Alike(NamedTuple):
    """Answers that differ from `model` only in these fields, whose arrays have the case as their first axis."""

    model: Result
    fields: Mapping[str, Array]
    size: int

    @staticmethod
    def shaped(model: Result, fields: Mapping[str, Array]) -> "Alike":
        size = len(next(iter(fields.values())))
        shapes = {name: (size, *np.shape(getattr(model, name))) for name in fields}
        return Alike(model, {name: array.reshape(shapes[name]) for name, array in fields.items()}, size)

    def results(self) -> list[Any]:
        model: Any = self.model
        if not self.fields:
            return [model.result()] * self.size
        if isinstance(model, results.Number):
            return self.fields["value"].tolist()
        outcomes = list(model.result()) if isinstance(model, results.Distribution) else None
        if outcomes and len(outcomes) == len(model.probabilities):
            return [dict(zip(outcomes, row)) for row in self.field("probabilities").tolist()]
        cases = ({name: array[case] for name, array in self.fields.items()} for case in range(self.size))
        return [model._replace(**fields).result() for fields in cases]

    def field(self, name: str) -> Array:
        if name in self.fields:
            return self.fields[name]
        shared = np.asarray(getattr(self.model, name))
        return np.broadcast_to(shared, (self.size, *shared.shape))

    def frame(self) -> pl.DataFrame:
        """The same number of rows for each case, and one wherever that will do."""
        if (columns := self._columns()) is not None:
            return to_frame(columns)
        frame = to_frame(self.model.columns())
        return frame[np.tile(np.arange(frame.height), self.size)]

    def _columns(self) -> "Columns | None":
        model = self.model
        if isinstance(model, results.Number):
            return [("value", self.field("value"))]
        if isinstance(model, results.Distribution):
            outcomes = list(map(",".join, zip(*(value.texts() for value in model.values))))
            return results.Posteriors(Instances("", (), self.size), outcomes, self.field("probabilities")).columns()
        if isinstance(model, results.Posteriors | results.Summaries | results.VectorSummaries):
            rows: dict[str, Any] = {
                name: array.reshape(array.shape[0] * array.shape[1], *array.shape[2:])
                for name, array in self.fields.items()
            }
            return model._replace(instances=self._repeated(model.instances), **rows).columns()
        if isinstance(model, results.Moments):
            sd = np.sqrt(np.einsum("cii->ci", self.field("covariance")))
            names = [f" {name}" for name in model.names] if len(model.names) > 1 else [""]
            both = (("mean", self.field("mean")), ("sd", sd))
            return [(title + name, column) for title, each in both for name, column in zip(names, each.T)]
        if isinstance(model, results.Assignment):
            return [(name, [value] * self.size) for name, value in model.result().items()]
        return None

    def _repeated(self, instances: Instances) -> Instances:
        rows = np.tile(np.arange(instances.size), self.size)
        return Instances(instances.name, [each.take(rows) for each in instances.arguments], len(rows))


class Assignments(NamedTuple):
    names: Sequence[str]
    labels: Sequence[Sequence[str]]  # for each name
    states: Ints  # (case, name): -1 where `map()` leaves out what the case observes

    @property
    def size(self) -> int:
        return len(self.states)

    def results(self) -> list[Any]:
        rows = (zip(self.names, self.labels, row) for row in self.states.tolist())
        return [{name: labels[state] for name, labels, state in row if state >= 0} for row in rows]

    def frame(self) -> pl.DataFrame:
        columns = zip(self.names, self.labels, self.states.T)
        cells = ((name, pl.Series([None, *labels], dtype=pl.String), states + 1) for name, labels, states in columns)
        return to_frame([(name, Argument(name, labels, places)) for name, labels, places in cells])


Piece: TypeAlias = Alike | Assignments


class CaseResults(NamedTuple):
    pieces: Sequence[Piece]  # end to end, they answer the distinct cases
    of_case: Ints  # (case,): which of those it is
    names: pl.Series  # (case,)

    def result(self) -> list[Any]:
        distinct = [result for piece in self.pieces for result in piece.results()]
        return [distinct[place] for place in self.of_case.tolist()]

    def frame(self) -> pl.DataFrame:
        frames = [piece.frame() for piece in self.pieces]
        heights = [frame.height // max(piece.size, 1) for frame, piece in zip(frames, self.pieces)]
        heights_of = np.repeat(np.array(heights, np.int64), [piece.size for piece in self.pieces])
        if not (frames := [frame for frame in frames if frame.width]):
            return self.names.to_frame()
        frame = pl.concat(frames, how="diagonal_relaxed")
        if isinstance(self.pieces[0], Assignments):
            frame = frame.drop(each.name for each in frame if each.null_count() == frame.height)
        elif "most_probable" in frame.columns:  # worlds may differ in their values
            frame = frame.select(pl.exclude("most_probable"), "most_probable")
        lengths = heights_of[self.of_case]
        names = self.names.gather(np.repeat(np.arange(len(lengths)), lengths))
        rows, title = runs(offsets(heights_of)[self.of_case], lengths), claim(self.names.name, set(frame.columns))
        return pl.DataFrame([names.alias(title), *(each.gather(rows) for each in frame)])
