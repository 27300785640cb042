"""Which objects a model cannot tell apart."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Array, Ints
from pgmdsl.lifted.terms import NotLiftable, Term, aggregates, guard_of, require_countable
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Attribute
from pgmdsl.model.types import Class, Finite, Type, root_of
from pgmdsl.relational.evaluate import evaluate
from pgmdsl.relational.frame import Frame, World
from pgmdsl.relational.keys import group_rows

ORDERINGS = ("<", "<=", ">", ">=")
_MOST_KINDS = 100_000


class Trait(NamedTuple):
    """Something known about one object, which the expression reads in its only slot."""

    population: Type
    value: ex.Expr


class Kinds(NamedTuple):
    """A partition of one population: a root class, or a finite type that a plate ranges over."""

    of_object: Ints  # by position
    sizes: Ints
    first: Ints  # (kind,): the position of its first member
    last: Ints


def traits_of_term(term: Term) -> list[Trait]:
    """All that the term knows of its objects. Raises `NotLiftable` if it tells them apart in any other way."""
    require_countable(term.binders, term.value.span)
    if len(term.binders) == 2 and (found := aggregates(term.value)):
        raise NotLiftable(found[0].span, "this aggregate lies in a plate over two objects")
    populations = {binder.slot: root_of(binder.type) for binder in term.binders}
    return [*_traits(term.guard, populations), *_traits(term.value, populations)]


def traits_of_attribute(attribute: Attribute) -> list[Trait]:
    span = attribute.span
    return traits_of_term(Term(attribute.arguments, attribute.plate.guards, ex.all_of([], span)))


def traits_of_elements(aggregate: ex.Aggregate, populations: Mapping[int, Type]) -> Iterator[Trait]:
    (body, guard, _), span = aggregate.operands, aggregate.span
    require_countable(aggregate.binders, span)
    if len(aggregate.binders) > 1 or aggregates(body) or aggregates(guard):
        raise NotLiftable(span, "this aggregate ranges over more than one object")
    if aggregate.operator in ("mode", "select"):
        raise NotLiftable(span, "this is not a total over objects")
    inside = {**populations, aggregate.binders[0].slot: root_of(aggregate.binders[0].type)}
    yield from _traits(guard_of(aggregate.binders, ex.conjuncts(guard), span), inside)
    yield from _traits(body, inside)


def _traits(expr: ex.Expr, populations: Mapping[int, Type]) -> Iterator[Trait]:
    if expr.is_known and len(expr.slots) < 2:
        yield from (Trait(populations[slot], expr) for slot in expr.slots)
    elif isinstance(expr, ex.Read):
        is_named = all(each.is_known and not each.slots for each in expr.operands)
        if not is_named and not all(map(_is_whole_object, expr.operands, (b.type for b in expr.attribute.arguments))):
            raise NotLiftable(expr.span, "the arguments here are neither all plate variables nor all named objects")
    elif isinstance(expr, ex.Aggregate) and not expr.is_known:
        yield from traits_of_elements(expr, populations)
        yield from _traits(expr.operands[2], populations)
    elif isinstance(expr, ex.Holds | ex.InPlate | ex.Aggregate | ex.Pick):
        raise NotLiftable(expr.span, "this ties particular objects to each other, so they are not exchangeable")
    elif not compares_objects(expr):
        for operand in expr.operands:
            yield from _traits(operand, populations)


def _is_whole_object(operand: ex.Expr, type_: Type) -> bool:
    return type(operand) is ex.Variable and root_of(operand.type) == root_of(type_)


def compares_objects(expr: ex.Expr) -> bool:
    """Whether it asks only if two objects are the same, or which was listed first."""
    if not isinstance(expr, ex.Apply) or len(expr.operands) != 2:
        return False
    type_ = expr.operands[0].type
    is_in_order = isinstance(type_, Class) or (isinstance(type_, Finite) and bool((np.diff(type_.values) > 0).all()))
    is_test = expr.operator in ("==", "!=") or (expr.operator in ORDERINGS and is_in_order)
    return is_test and all(_is_whole_object(operand, type_) for operand in expr.operands)


def ordering_in(exprs: Iterable[ex.Expr]) -> ex.Expr | None:
    """A part that asks which of two objects was listed first."""
    parts = (part for expr in exprs for part in expr.walk() if isinstance(part, ex.Apply))
    return next((part for part in parts if part.operator in ORDERINGS and compares_objects(part)), None)


def partition(population: Type, traits: Iterable[Trait], world: World, more: Sequence[Array] = ()) -> Kinds:
    """Objects are of one kind if they agree on the traits and on `more` columns."""
    objects, columns = world.skeleton.values(population), list(more)
    if not len(objects):
        raise NotLiftable(None, f"{population} has no objects to count")
    for value in {trait.value.key: trait.value for trait in traits if trait.population == population}.values():
        frame = Frame(world, len(objects), dict.fromkeys(value.slots, objects))
        columns.append(evaluate(ex.OrNone(value.type, value.span, (value,)), frame))
    first, of_object = group_rows(columns, len(objects))
    if len(first) > _MOST_KINDS:
        raise NotLiftable(None, f"the data splits {population} into {len(first):,} kinds of object")
    last = np.zeros(len(first), np.int64)
    last[of_object] = np.arange(len(objects))
    return Kinds(of_object, np.bincount(of_object), first, last)


def ordered_pairs(kinds: Kinds) -> tuple[Ints, Ints]:
    """The pairs of kinds in which some member of the first comes before some member of the second."""
    firsts, seconds = np.nonzero(kinds.first[:, None] < kinds.last)
    return firsts, seconds
