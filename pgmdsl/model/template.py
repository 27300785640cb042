"""The checked program: the template and the data written beside it; and checked queries."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, TypeAlias

from pgmdsl.diagnostics import Diagnostic, Span
from pgmdsl.model.declarations import Attribute, Binder, Component, Field, Plate, Relation
from pgmdsl.model.expressions import Expr
from pgmdsl.model.imported import TableNetwork
from pgmdsl.model.types import Type, element_type, is_unbounded


class Cpd(NamedTuple):
    attribute: Attribute
    value: Expr


class Factor(NamedTuple):
    keyword: str  # "factor", "feature" or "constraint"
    label: str | None
    plate: Plate
    value: Expr
    span: Span
    component: Component | None


class Observation(NamedTuple):
    """Evidence, or an intervention. With a likelihood, `subject` is an attribute."""

    keyword: str  # "observe", "given" or "do"
    subject: Expr
    likelihood: tuple[tuple[Expr, Expr], ...] | None  # values with their weights; the rest weigh nothing
    span: Span

    @property
    def parts(self) -> list[Expr]:
        return [self.subject, *(part for pair in self.likelihood or () for part in pair)]


@dataclass(frozen=True)
class Listed:
    """What a listing fills: the objects of a class, or the slices of Time."""

    type: Type


@dataclass(frozen=True)
class Mentioned:
    """What evidence fills by naming an object or a time, if its class is never listed."""

    type: Type


class Observed(NamedTuple):
    """What `observe X(a) = value` fills."""

    keyword: str
    attribute: Attribute
    in_either_order: bool = False  # as a column of a symmetric relation's table
    element: int = 0  # of a vector


Target: TypeAlias = Listed | Mentioned | Relation | Field | Observed


def key_types(target: Target) -> tuple[Type, ...]:
    if isinstance(target, Listed | Mentioned):
        return (target.type,)
    if isinstance(target, Observed):
        return tuple(binder.type for binder in target.attribute.arguments)
    owner = target.owner if isinstance(target, Field) else target
    return owner.place_types if isinstance(owner, Relation) else (owner,)


def value_type(target: Target) -> Type | None:
    if isinstance(target, Observed):
        return element_type(target.attribute.type)
    return target.type if isinstance(target, Field) else None


class Fact(NamedTuple):
    """One piece of plain data: the keys, then the value if the target takes one. A range lists many ids.

    Long runs of facts come with their parts as text already, in a list.
    """

    target: Target
    parts: tuple[Expr, ...] | list[str] | range
    span: Span

    def locate(self, place: int) -> Span:
        """Of one part. Where that is text, its word is looked for; the whole fact stands in if it was respelled."""
        if not isinstance(self.parts, list):
            return self.span if isinstance(self.parts, range) else self.parts[place].span
        source, start, end, _ = self.span
        words = re.compile(r"`.*?`|-?[\d.]+\d\b|-?\w+").finditer(source.text, start, end)
        alike = [Span(source, *word.span()) for word in words if word[0].strip("`") == self.parts[place]]
        return next(iter(alike[self.parts[:place].count(self.parts[place]) :]), self.span)


class Cell(NamedTuple):
    """A column of a loaded file, read as `type` into `slot`."""

    column: str
    type: Type
    slot: int


class LoadLine(NamedTuple):
    content: Fact | Observation
    guard: Expr
    span: Span


class TableFile(NamedTuple):
    path: Path
    separator: str | None = None
    columns: tuple[str, ...] | None = None  # for a file with no header
    named_at: Span | None = None


ROW_NUMBER = "\nrow"  # the column that `row` reads; no header can have this name


class Load(NamedTuple):
    file: TableFile
    cells: tuple[Cell, ...]
    lines: tuple[LoadLine, ...]


class Query(NamedTuple):
    kind: str  # "P", "E", "map", "loglik" or "logZ"
    targets: tuple[Expr | Attribute, ...]  # an attribute stands for all of its instances
    binders: tuple[Binder, ...]
    guard: Expr
    conditions: tuple[Observation, ...]
    span: Span
    parts: "tuple[tuple[Query, ...], ...]" = ()  # for a query about structure, a `P` for each variable of each group


@dataclass(frozen=True)
class Template:
    classes: tuple[Type, ...]  # with Time, if the program uses it
    relations: tuple[Relation, ...]
    fields: tuple[Field, ...]
    attributes: tuple[Attribute, ...]
    cpds: tuple[Cpd, ...]
    imported: TableNetwork
    factors: tuple[Factor, ...]
    components: tuple[Component, ...]
    data: tuple[Fact | Observation | Load, ...]  # in the order written
    warnings: tuple[Diagnostic, ...]

    @cached_property
    def has_reals(self) -> bool:
        """Whether an attribute or a draw is a Real, a vector or an unbounded Int."""
        is_declared = any(is_unbounded(attribute.type) for attribute in self.attributes)
        return is_declared or any(cpd.value.is_hybrid for cpd in self.cpds)

    @property
    def kind(self) -> str:
        with_cpds = len(self.cpds) + sum(node.table is not None for node in self.imported.nodes)
        inside = sum(attribute.component is not None for attribute in self.attributes)
        has_loose_factors = self.imported.factors or any(factor.component is None for factor in self.factors)
        if with_cpds + inside < len(self.attributes) or has_loose_factors:
            return "factor" if with_cpds else "markov"
        return "bayesian" if not self.components else "chain" if with_cpds else "markov"
