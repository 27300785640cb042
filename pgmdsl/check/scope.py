"""What names mean at one place in a program, and the ways to ask for an expression there."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from pgmdsl.check.names import Names
from pgmdsl.check.vector_draws import without_draws
from pgmdsl.diagnostics import PgmError, Span, error, squeezed
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Attribute, Binder, Component, Plate
from pgmdsl.model.template import Cell
from pgmdsl.model.types import BOOL, REAL, TIME, UNKNOWN, Class, Finite, Maybe, Tensor, Type, base_of, fits, is_names
from pgmdsl.syntax import tree

TOP_LEVEL = Plate((), (), None)
_SLICE_NAME = re.compile(r"[\d.]+|\d{4}-\d\d-\d\d")


@dataclass
class Columns:
    """The columns of a loaded file, and the cells that its block has read so far."""

    headers: Sequence[str]
    cells: dict[tuple[str, Type], Cell] = field(default_factory=dict)
    FIRST_SLOT = 2**20

    def cell(self, column: str, type_: Type) -> Cell:
        return self.cells.setdefault((column, type_), Cell(column, type_, self.FIRST_SLOT + len(self.cells)))


@dataclass
class Argument:
    """A def's argument. It is checked where the body uses it, since that is where its type is known."""

    syntax: tree.Expr
    scope: Scope
    declared: Type | None
    is_shared: bool  # whether several statements read it
    is_followed: bool = False  # whether it has been taken as a name, a type or a table
    checked: dict[Type | None, ex.Expr] = field(default_factory=dict)
    bound: Once | None = None


class Inner(NamedTuple):
    """An attribute of an encapsulated CPD, as its own block names it."""

    name: str
    arguments: tuple[ex.Expr, ...]  # the caller's


@dataclass
class Once:
    """A value that is read in several places. `reference` reads it; `around` evaluates it once, where that matters."""

    value: ex.Expr
    reference: ex.Expr
    parts: Sequence[Once] = ()  # for a vector, its draws, each of which may read those before it

    def around(self, body: ex.Expr) -> ex.Expr:
        body = around(reversed(self.parts), body)
        if self.reference is self.value or not isinstance(self.reference, ex.Parent):
            return body
        return ex.Let(body.type, body.span, (self.value, body), self.reference.slot)


@dataclass(frozen=True)
class Scope:
    names: Names
    locals: Mapping[str, ex.Expr | Argument | Inner] = field(default_factory=dict)
    next_slot: int = 0
    plate: Plate = TOP_LEVEL
    names_objects: bool = False
    known_only: str = ""  # what is being checked, if it may not read attributes
    columns: Columns | None = None
    expanding: tuple[str, ...] = ()  # the defs whose bodies this lies in
    owner: Attribute | None = None  # whose CPD this lies in
    component: Component | None = None

    def follow(self, syntax: tree.Expr) -> tuple[tree.Expr, Scope]:
        """What was written for a def's parameter, and where; anything else is itself."""
        argument = self.locals.get(syntax.text) if isinstance(syntax, tree.Name) else None
        if not isinstance(argument, Argument):
            return syntax, self
        argument.is_followed = True
        return argument.scope.follow(argument.syntax)

    def expr(self, syntax: tree.Expr, expected: Type | None = None) -> ex.Expr:
        """`expected` only guides bare names and lists. Errors are recorded, and give an expression of UNKNOWN type."""
        return self.names.check(syntax, self, expected)

    def value(self, syntax: tree.Expr, type_: Type) -> ex.Expr:
        return self.coerce(self.expr(syntax, base_of(type_)), type_)

    def condition(self, syntax: tree.Expr) -> ex.Expr:
        return self.value(syntax, BOOL)

    def number(self, syntax: tree.Expr) -> ex.Expr:
        return self.value(syntax, REAL)

    def quantity(self, syntax: tree.Expr) -> ex.Expr:
        """A number, a vector or a matrix."""
        expr = self.expr(syntax, REAL)
        return expr if isinstance(expr.type, Tensor) else self.coerce(expr, REAL)

    def guard(self, syntax: tree.Expr | None, span: Span) -> ex.Expr:
        return self.condition(syntax) if syntax else ex.constant(1, BOOL, span)

    def argument(self, syntax: tree.Expr, type_: Type) -> ex.Expr:
        """An argument or an index. In data and queries, a number or a date names a time slice, whatever its labels."""
        if base_of(type_) == TIME and self.names_objects and _SLICE_NAME.fullmatch(syntax.span.text):
            return ex.Named(TIME, syntax.span, (), syntax.span.text)
        return self.value(syntax, type_)

    def coerce(self, expr: ex.Expr, type_: Type) -> ex.Expr:
        is_from_cells = self.columns is not None and expr.type == REAL and base_of(type_) == TIME
        if fits(expr.type, type_) or is_from_cells:
            return expr if isinstance(type_, Maybe) else present(expr)
        wanted = "a number" if type_ == REAL else f"{base_of(type_)}"
        message = f"expected {wanted}, but `{_short(expr.span)}` is {_a(expr.type)}"
        return self.report(error(expr.span, message, _conversion_hint(base_of(expr.type), base_of(type_))), expr.span)

    def report(self, failure: PgmError, span: Span) -> ex.Expr:
        self.names.report(failure)
        return invalid(span)

    def binding(self, binders: Sequence[Binder], span: Span) -> Scope:
        variables = {binder.name: ex.variable(binder, span) for binder in binders}
        return replace(self, locals={**self.locals, **variables}, next_slot=self.next_slot + len(binders))

    def once(self, value: ex.Expr, shared_in: Plate | None = None) -> Once:
        """With `shared_in`, several statements read the value, which is one for each row of that plate."""
        if isinstance(value.type, Tensor):
            parts: list[Once] = []

            def bound(part: ex.Expr) -> ex.Expr:
                parts.append(self.once(part, shared_in))
                return parts[-1].reference

            return Once(value, without_draws(value, bound), parts)
        once = self._once(value)
        if shared_in is not None and isinstance(once.reference, ex.Parent) and once.reference is not value:
            once.reference = ex.Shared(value.type, value.span, (value,), shared_in, once.reference.slot)
        return once

    def _once(self, value: ex.Expr) -> Once:
        if value.is_open:
            bound = ex.OpenParent(value.type, value.span, (), self.names.new_let_slot(), None)
            return Once(value, bound if value.has_draws else value)
        if value.has_draws or any(isinstance(e, ex.Aggregate | ex.Let) and not e.is_known for e in value.walk()):
            return Once(value, ex.Parent(value.type, value.span, (), self.names.new_let_slot(), None))
        return Once(value, value)


def around(onces: Iterable[Once], body: ex.Expr) -> ex.Expr:
    for once in onces:
        body = once.around(body)
    return body


def invalid(span: Span) -> ex.Expr:
    return ex.Fail(UNKNOWN, span, (), "", "")


def present(expr: ex.Expr) -> ex.Expr:
    return ex.Apply(expr.type.base, expr.span, (expr,), "present") if isinstance(expr.type, Maybe) else expr


def forbid_draws(expr: ex.Expr, place: str, hint: str) -> None:
    if expr.has_draws:
        draw = next(part for part in expr.walk() if isinstance(part, ex.Draw | ex.Pick))
        raise error(draw.span, f"{place} cannot hold a draw", hint)


def _short(span: Span) -> str:
    text = squeezed(span.text.strip("`")) if span.text.count("`") == 2 else squeezed(span.text)
    return text if len(text) <= 40 else f"{text[:37]}..."


def _a(type_: Type) -> str:
    name = str(type_)
    if not name[0].isalpha() or name == "text":
        return name if name == "text" else f"of type {name}"
    return f"an {name}" if name[0] in "AEIO" else f"a {name}"


def _conversion_hint(actual: Type, expected: Type) -> str:
    if isinstance(actual, Tensor) and not isinstance(expected, Tensor):
        if expected == REAL:
            return "take one element, as in `x[0]`"
        return "a list is a draw only where a finite type is expected; name the values, as in `{0: 0.2, 1: 0.8}`"
    if isinstance(expected, Tensor):
        return "list its elements, as in `[0, 0]`; a draw is a vector if its mean is one"
    if expected == BOOL:
        if actual == REAL:
            return "draw a Bool with `Bernoulli(p)`, or compare the number, as in `x > 0`"
        return f"compare it with a value{f', as in `== {actual.labels[0]}`' if isinstance(actual, Finite) else ''}"
    if isinstance(actual, Class) and isinstance(expected, Class):
        return "check the order of the arguments"
    if is_names(actual) and expected == REAL:
        return "named values are not numbers: map them to numbers with `match` or an indexed const"
    if isinstance(expected, Finite):
        return f"the values here are {expected.spelled_out}"
    return "round it with `floor`" if actual == REAL else f"only {expected} fits here"
