"""Typed expressions. Defs are inlined; `match`, `if`, `and`, `or` and `implies` are all `Cases`."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeVar, dataclass_transform

from pgmdsl.diagnostics import Span
from pgmdsl.model.declarations import Attribute, Binder, Field, Plate, Relation, Table
from pgmdsl.model.types import BOOL, REAL, TIME, Class, Tensor, Type, element_type, is_unbounded, width_of

_Kind = TypeVar("_Kind", bound="Expr")
_NO_SLOTS: frozenset[int] = frozenset()


@dataclass_transform(eq_default=False, frozen_default=True)
def node(kind: type[_Kind]) -> type[_Kind]:
    """Declares a kind of expression. It is frozen only for the type checker, since that would double its cost."""
    return dataclass(eq=False, repr=False)(kind)


@node
class Expr:
    type: Type
    span: Span
    operands: tuple[Expr, ...]

    # These follow from the operands. As they stand here, they are those of a leaf.
    slots = _NO_SLOTS  # the variables that it reads and does not bind
    reads_attributes = False
    has_draws = False
    is_open = False  # a random number whose values cannot be listed, or one computed from such
    is_hybrid = False  # whether it or any part is open
    size = 1
    depth = 1

    def __post_init__(self) -> None:
        slots, size, depth = _NO_SLOTS, 1, 0
        reads = draws = is_open = is_hybrid = False
        for operand in self.operands:
            size += operand.size
            depth = operand.depth if operand.depth > depth else depth
            slots = slots if operand.slots <= slots else slots | operand.slots
            reads = reads or operand.reads_attributes
            draws = draws or operand.has_draws
            is_open = is_open or operand.is_open
            is_hybrid = is_hybrid or operand.is_hybrid
        self.slots, self.size, self.depth, self.reads_attributes, self.has_draws = slots, size, depth + 1, reads, draws
        self.is_open = is_open and is_unbounded(self.type)
        for name, fact in self._own_facts(slots).items():
            setattr(self, name, fact)
        self.is_hybrid = is_hybrid or self.is_open

    def _own_facts(self, slots: frozenset[int]) -> dict[str, Any]:
        return {}

    @property
    def is_known(self) -> bool:
        """Whether the skeleton alone decides its value."""
        return not (self.reads_attributes or self.has_draws)

    @cached_property
    def key(self) -> Hashable:
        """Equal for expressions that say the same, wherever they were written."""
        own_fields: tuple[str, ...] = self.__match_args__[3:]
        details = tuple(getattr(self, name) for name in own_fields)
        return (type(self).__name__, self.type, details, *(operand.key for operand in self.operands))

    def walk(self) -> Iterator[Expr]:
        """This expression and all inside it, in the order written. A part that is shared comes once."""
        pending: list[Expr] = [self]
        seen = set()
        while pending:
            if (expr := pending.pop()) not in seen:
                seen.add(expr)
                yield expr
                pending += reversed(expr.operands)

    def parts(self, *kinds: builtins.type[_Kind]) -> list[_Kind]:
        """What `walk` meets of these kinds."""
        return [part for part in self.walk() if isinstance(part, kinds)]

    def with_operands(self, operands: Iterable[Expr]) -> Self:
        """Itself, if they are the ones that it has."""
        operands = tuple(operands)
        return self if operands == self.operands else replace(self, operands=operands)


@node
class Leaf(Expr):
    """It has no operands and reads nothing. Large programs are mostly these."""

    def __post_init__(self) -> None:
        pass


@node
class Literal(Leaf):
    value: float


@node
class Named(Leaf):
    """An object, a time slice or a piece of text, by name."""

    name: str


@node
class Variable(Expr):
    """A column of the frame: a binder, a cell of a loaded row, or a value that grounding worked out."""

    slot: int

    def _own_facts(self, slots: frozenset[int]) -> dict[str, Any]:
        return {"slots": frozenset((self.slot,))}


@node
class Parent(Variable):
    """A random value. Its column holds variable ids while grounding, and their values while tabulating."""

    attribute: Attribute | None  # None for a helper variable

    def _own_facts(self, slots: frozenset[int]) -> dict[str, Any]:
        return {"slots": frozenset((self.slot,)), "reads_attributes": True}


@node
class OpenParent(Parent):
    """What a `Let` binds, if that is open."""

    def _own_facts(self, slots: frozenset[int]) -> dict[str, Any]:
        return {**super()._own_facts(slots), "is_open": True}


@node
class Vector(Expr):
    """A vector or a matrix. The operands are its elements, row by row."""


@node
class Apply(Expr):
    """An operator or function that evaluates all of its operands."""

    operator: str


@node
class Member(Expr):
    """Whether the operand lies in one of these inclusive ranges."""

    ranges: tuple[tuple[float, float], ...]


@node
class OrNone(Expr):
    """The operand's value, or a missing value where it has none."""


@node
class Cases(Expr):
    """The operands are condition, result, condition, result, ..., and a last result. Only what is reached counts."""

    @property
    def arms(self) -> list[tuple[Expr, Expr]]:
        return list(zip(self.operands[:-1:2], self.operands[1::2]))


@node
class Let(Expr):
    """Evaluates its first operand once, for the second to read as a `Parent` in `slot`."""

    slot: int

    def _own_facts(self, slots: frozenset[int]) -> dict[str, Any]:
        return {"slots": slots - {self.slot}}


@node
class Shared(Expr):
    """Evaluates its operand once for each assignment of the plate, for several statements to read."""

    plate: Plate
    number: int

    def _own_facts(self, slots: frozenset[int]) -> dict[str, Any]:
        own_slots = frozenset(binder.slot for binder in self.plate.binders)
        return {"slots": own_slots, "reads_attributes": True, "has_draws": False}


@node
class Read(Expr):
    attribute: Attribute
    element: int = 0  # of a vector

    def _own_facts(self, slots: frozenset[int]) -> dict[str, Any]:
        return {"reads_attributes": True, "is_open": is_unbounded(self.type)}


@node
class FieldOf(Expr):
    field: Field


@node
class Holds(Expr):
    relation: Relation


@node
class IsA(Expr):
    of: Class


@node
class InPlate(Expr):
    """Whether the operands are an assignment of the plate's binders; with no plate, whether a time is a slice."""

    plate: Plate | None


@node
class Lookup(Expr):
    table: Table


@node
class Draw(Expr):
    """A fresh random value. For a categorical family, operand i weighs `outcomes[i]`."""

    family: str  # "Bernoulli", the categorical "Table", "Choice" and "Softmax", "MultiNormal", or one of `FAMILIES`
    outcomes: tuple[float, ...]

    def _own_facts(self, slots: frozenset[int]) -> dict[str, Any]:
        is_listed = bool(self.outcomes) or self.family == "Binomial"
        return {"has_draws": True} if is_listed else {"has_draws": True, "is_open": True}


@node
class Pick(Expr):
    """A fresh choice among objects. The operands are each one's weight, and the guard."""

    family: str  # "Choice" or "Softmax"
    binder: Binder

    def _own_facts(self, slots: frozenset[int]) -> dict[str, Any]:
        return {"slots": slots - {self.binder.slot}, "has_draws": True}


@node
class Aggregate(Expr):
    """The operands are the body, the guard, and the value over nothing."""

    operator: str  # "count", "sum", "prod", "any", "all", "min", "max", "mean" or "mode"; or "select", a `max`
    binders: tuple[Binder, ...]

    def _own_facts(self, slots: frozenset[int]) -> dict[str, Any]:
        body, guard, fallback = self.operands
        return {"slots": ((body.slots | guard.slots) - {binder.slot for binder in self.binders}) | fallback.slots}


@node
class Fail(Expr):
    """An error, if it is ever evaluated. The values of any operands end its message."""

    message: str
    hint: str


def constant(value: float, type_: Type, span: Span) -> Literal:
    return Literal(type_, span, (), value)


def variable(binder: Binder, span: Span) -> Variable:
    return Variable(binder.type, span, (), binder.slot)


def reads(attribute: Attribute, arguments: tuple[Expr, ...], span: Span) -> list[Read]:
    """A read of each element of the attribute."""
    return [
        Read(element_type(attribute.type), span, arguments, attribute, at) for at in range(width_of(attribute.type))
    ]


def whole(type_: Type, elements: Sequence[Expr], span: Span) -> Expr:
    return Vector(type_, span, tuple(elements)) if isinstance(type_, Tensor) else elements[0]


def element(expr: Expr, at: int, of_draw: Callable[[Draw], Expr] | None = None) -> Expr:
    """One element of a vector whose conditions hold no draws."""
    if isinstance(expr, Vector):
        return expr.operands[at]
    if not isinstance(expr.type, Tensor):
        return expr
    if isinstance(expr, Draw) and of_draw:
        return of_draw(expr)
    return replace(expr, type=REAL, operands=tuple(element(each, at, of_draw) for each in expr.operands))


def rewritten(expr: Expr, rule: Callable[[Expr], Expr | None]) -> Expr:
    """With each outermost part that the rule has an answer for replaced by that answer. What is shared stays shared."""
    found: dict[Expr, Expr] = {}

    def visit(part: Expr) -> Expr:
        if part not in found:
            found[part] = rule(part) or part.with_operands(map(visit, part.operands))
        return found[part]

    return visit(expr)


def substituted(expr: Expr, values: Mapping[int, Expr]) -> Expr:
    """With these values for the variables in these slots."""

    def rule(part: Expr) -> Expr | None:
        if part.slots.isdisjoint(values):
            return part
        return values[part.slot] if isinstance(part, Variable) else None

    return rewritten(expr, rule)


def attributes_read(*exprs: Expr) -> list[Attribute]:
    """Each once, in the order written."""
    return list(dict.fromkeys(read.attribute for expr in exprs for read in expr.parts(Read)))


def results(expr: Expr) -> tuple[Expr, ...]:
    """The operands of a `Cases` or a `Let` that may be its value."""
    return (*expr.operands[1:-1:2], expr.operands[-1])


def with_results(expr: Expr, change: Callable[[Expr], Expr], type_: Type | None = None) -> Expr:
    """A `Cases` or a `Let` with each of its `results` changed. By default it takes the type of the last."""
    last = len(expr.operands) - 1
    operands = tuple(change(each) if at % 2 or at == last else each for at, each in enumerate(expr.operands))
    return replace(expr, type=type_ or operands[-1].type, operands=operands)


def negation(operand: Expr) -> Expr:
    if isinstance(operand, Apply) and operand.operator == "not":
        return operand.operands[0]
    return Apply(BOOL, operand.span, (operand,), "not")


def both(first: Expr, second: Expr, span: Span) -> Cases:
    return Cases(BOOL, span, (first, second, constant(0, BOOL, span)))


def either(first: Expr, second: Expr, span: Span) -> Cases:
    return Cases(BOOL, span, (first, constant(1, BOOL, span), second))


def all_of(conditions: list[Expr], span: Span) -> Expr:
    """`and` of the conditions, in order, as a balanced tree."""
    if len(conditions) < 2:
        return conditions[0] if conditions else constant(1, BOOL, span)
    middle = (len(conditions) + 1) // 2
    return both(all_of(conditions[:middle], span), all_of(conditions[middle:], span), span)


def is_literal(expr: Expr, value: float) -> bool:
    return isinstance(expr, Literal) and expr.value == value


def conjuncts(expr: Expr) -> list[Expr]:
    """The parts of an `and`, in order."""
    if isinstance(expr, Cases) and len(expr.operands) == 3 and is_literal(expr.operands[2], 0):
        return conjuncts(expr.operands[0]) + conjuncts(expr.operands[1])
    return [] if is_literal(expr, 1) else [expr]


def disjuncts(expr: Expr) -> list[Expr]:
    """The parts of an `or`, in order."""
    if isinstance(expr, Cases) and len(expr.operands) == 3 and is_literal(expr.operands[1], 1):
        return disjuncts(expr.operands[0]) + disjuncts(expr.operands[2])
    return [expr]


def as_assignment(expr: Expr) -> tuple[Read, Expr] | None:
    """The attribute and the known value, if the condition is `X(a) == value`, `X(a)` or `not X(a)`."""
    if isinstance(expr, Read):
        return expr, constant(1, BOOL, expr.span)
    if isinstance(expr, Apply) and expr.operator == "not" and isinstance(expr.operands[0], Read):
        return expr.operands[0], constant(0, BOOL, expr.span)
    if isinstance(expr, Apply) and expr.operator == "==":
        for read, value in (expr.operands, expr.operands[::-1]):
            if isinstance(read, Read) and value.is_known:
                return read, value
    return None


def time_shift(expr: Expr) -> float | None:
    """k, if the expression is a Time variable plus the constant k."""
    if type(expr) is Variable and expr.type == TIME:
        return 0
    if isinstance(expr, Apply) and expr.operator in ("+", "-"):
        for time, step in (expr.operands, expr.operands[::-1])[: 2 if expr.operator == "+" else 1]:
            if isinstance(step, Literal) and (shift := time_shift(time)) is not None:
                return shift + (step.value if expr.operator == "+" else -step.value)
    return None


def has_shared(expr: Expr) -> bool:
    return bool(expr.parts(Shared))
