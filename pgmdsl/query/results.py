"""The shapes that an answer can have. Each gives its JSON form and its table."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from pgmdsl.arrays import Array, Floats, Ints
from pgmdsl.naming import name_pattern
from pgmdsl.network.network import Argument, Block, instance_names
from pgmdsl.query.reports import Report

if TYPE_CHECKING:
    import polars as pl

Columns: TypeAlias = "list[tuple[str, Sequence[Any] | Array | pl.Series | Argument]]"
MANY_ROWS = 20_000  # from here polars repays its import


class Instances(NamedTuple):
    """What the rows of an answer are about: `name(arguments)`."""

    name: str
    arguments: Sequence[Argument]
    size: int

    @staticmethod
    def of(block: Block) -> Instances:
        return Instances(block.name, block.arguments, block.size)

    def names(self) -> list[str]:
        return instance_names(self.name, self.arguments, self.size)

    def take(self, rows: slice) -> Instances:
        return Instances(self.name, [each.take(rows) for each in self.arguments], len(range(self.size)[rows]))

    def columns(self) -> Columns:
        return [(argument.name, argument) for argument in self.arguments]


class Number(NamedTuple):
    value: float

    def result(self) -> float:
        return self.value

    def columns(self) -> Columns:
        return [("value", [self.value])]


class Distribution(NamedTuple):
    """Of one expression, or of several jointly."""

    values: Sequence[Argument]  # for each expression, its value in each outcome
    probabilities: Floats

    def result(self) -> dict[str, float]:
        outcomes = map(",".join, zip(*(value.texts() for value in self.values)))
        result: dict[str, float] = {}
        for outcome, probability in zip(outcomes, self.probabilities.tolist()):
            result[outcome] = result.get(outcome, 0.0) + probability  # values that hold commas may coincide
        return result

    def columns(self) -> Columns:
        return [*((value.name, value) for value in self.values), ("probability", self.probabilities)]


class Moments(NamedTuple):
    """Of one Real, or of several jointly."""

    names: Sequence[str]
    mean: Floats
    covariance: Floats
    is_vector: bool = False

    def result(self) -> dict[str, Any]:
        if len(self.names) == 1 and not self.is_vector:
            return {"mean": float(self.mean[0]), "sd": float(np.sqrt(self.covariance[0, 0]))}
        return {"mean": self.mean.tolist(), "cov": self.covariance.tolist()}

    def numbers(self) -> list[tuple[str, Floats]]:
        covariances = [(f"cov {name}", row) for name, row in zip(self.names, self.covariance) if len(self.names) > 1]
        return [("mean", self.mean), ("sd", np.sqrt(self.covariance.diagonal())), *covariances]

    def columns(self) -> Columns:
        return [("variable", self.names), *self.numbers()]


class Posteriors(NamedTuple):
    """A distribution for each instance."""

    instances: Instances
    states: Sequence[str]
    probabilities: Floats  # (instance, state)

    @staticmethod
    def of(block: Block, probabilities: Floats) -> Posteriors:
        return Posteriors(Instances.of(block), block.states, probabilities.reshape(block.size, len(block.states)))

    def result(self) -> dict[str, dict[str, float]]:
        rows: list[dict[str, float]] = [{} for _ in range(self.instances.size)]
        for state, column in self.numbers():  # twice as quick as a row at a time
            for row, chance in zip(rows, column.tolist()):
                row[state] = chance
        return dict(zip(self.instances.names(), rows))

    def numbers(self) -> list[tuple[str, Floats]]:
        return list(zip(self.states, self.probabilities.T))

    def columns(self) -> Columns:
        best = self.probabilities.argmax(axis=1) if self.instances.size else np.empty(0, np.int64)
        most_probable = ("most_probable", Argument("", self.states, best))
        return [*self.instances.columns(), *self.numbers(), most_probable]


class Summaries(NamedTuple):
    """A mean for each instance, and for `P` its standard deviation."""

    instances: Instances
    mean: Floats
    sd: Floats | None

    def result(self) -> dict[str, Any]:
        if self.sd is None:
            return dict(zip(self.instances.names(), self.mean.tolist()))
        rows = zip(self.instances.names(), self.mean.tolist(), self.sd.tolist())
        return {name: {"mean": mean, "sd": sd} for name, mean, sd in rows}

    def numbers(self) -> list[tuple[str, Floats]]:
        return [("mean", self.mean), *([] if self.sd is None else [("sd", self.sd)])]

    def columns(self) -> Columns:
        return [*self.instances.columns(), *self.numbers()]


class VectorSummaries(NamedTuple):
    """A mean and a covariance for each instance."""

    instances: Instances
    mean: Floats  # (instance, element)
    covariance: Floats  # (instance, element, element)

    @property
    def sd(self) -> Floats:
        return np.sqrt(np.einsum("rii->ri", self.covariance))

    def result(self) -> dict[str, Any]:
        rows = zip(self.instances.names(), self.mean.tolist(), self.covariance.tolist())
        return {name: {"mean": mean, "cov": covariance} for name, mean, covariance in rows}

    def numbers(self) -> list[tuple[str, Floats]]:
        both = (("mean", self.mean), ("sd", self.sd))
        return [(f"{name}[{at}]", column) for name, each in both for at, column in enumerate(each.T)]

    def columns(self) -> Columns:
        return [*self.instances.columns(), *self.numbers()]


def summaries(instances: Instances, mean: Floats, covariance: Floats, is_vector: bool) -> Summaries | VectorSummaries:
    """From means (instance, element) and covariances (instance, element, element)."""
    if is_vector:
        return VectorSummaries(instances, mean, covariance)
    return Summaries(instances, mean[:, 0], np.sqrt(covariance[:, 0, 0]))


class Assignment(NamedTuple):
    parts: Sequence[tuple[Instances, Sequence[str], Ints]]  # instances, labels, and each instance's label

    def names(self) -> list[str]:
        return [name for instances, _, _ in self.parts for name in instances.names()]

    def values(self) -> list[str]:
        return [labels[state] for _, labels, states in self.parts for state in states.tolist()]

    def result(self) -> dict[str, str]:
        return dict(zip(self.names(), self.values()))

    def columns(self) -> Columns:
        if sum(instances.size for instances, _, _ in self.parts) < MANY_ROWS:
            return [("variable", self.names()), ("value", self.values())]
        import polars as pl

        names = pl.concat([_names_column(instances) for instances, _, _ in self.parts])
        values = pl.concat([pl.Series(labels, dtype=pl.String).gather(states) for _, labels, states in self.parts])
        return [("variable", names), ("value", values)]


def _names_column(instances: Instances) -> pl.Series:
    import polars as pl

    if not instances.arguments:
        return pl.Series(instances.names(), dtype=pl.String)
    frame, segments = to_frame(instances.columns()), [each.segment for each in instances.arguments]
    first, *texts = name_pattern(instances.name, segments).format(*"\n" * frame.width).split("\n")
    pieces = [piece for place, text in enumerate(texts) for piece in (pl.nth(place), pl.lit(text))]
    return frame.lazy().select(pl.concat_str(pl.lit(first), *pieces)).collect().to_series()


Result: TypeAlias = Number | Distribution | Moments | Posteriors | Summaries | VectorSummaries | Assignment | Report


def claim(name: str, taken: set[str]) -> str:
    """A column name that is not yet taken. A value may be named like an argument, and ids may hold commas."""
    while name in taken:
        name += "_"
    taken.add(name)
    return name


def to_frame(columns: Columns) -> pl.DataFrame:
    import polars as pl

    series: dict[str, pl.Series] = {}
    taken: set[str] = set()
    for name, column in columns:
        if isinstance(column, Argument):
            is_listed = isinstance(column.labels, tuple | list)
            column = (
                column._replace(labels=pl.Series(column.labels, dtype=pl.String)) if is_listed else column
            ).column()
        series[claim(name, taken)] = pl.Series(column)
    return pl.DataFrame(series)


def to_pandas(frame: pl.DataFrame) -> Any:
    """polars' own conversion needs pyarrow."""
    pandas = import_module("pandas")
    return pandas.DataFrame({column.name: column.to_numpy() for column in frame.get_columns()})
