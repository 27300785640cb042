"""Which objects a model cannot tell apart."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Array, Ints, offsets
from pgmdsl.lifted.terms import NotLiftable, Term, aggregates, guard_of, require_countable, roots
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Attribute
from pgmdsl.model.types import Class, Finite, Type, root_of
from pgmdsl.relational.evaluate import evaluate, truth
from pgmdsl.relational.frame import Frame, World
from pgmdsl.relational.joins import expand
from pgmdsl.relational.keys import group_rows

_ORDERINGS = ("<", "<=", ">", ">=")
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
    is_test = expr.operator in ("==", "!=") or (expr.operator in _ORDERINGS and is_in_order)
    return is_test and all(_is_whole_object(operand, type_) for operand in expr.operands)


def ordering_in(exprs: Iterable[ex.Expr]) -> ex.Expr | None:
    """A part that asks which of two objects was listed first."""
    parts = (part for expr in exprs for part in expr.parts(ex.Apply))
    return next((part for part in parts if part.operator in _ORDERINGS and compares_objects(part)), None)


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


def assignments(term: Term, kinds: Sequence[Kinds], world: World, is_ordered: bool) -> tuple[Frame, Ints]:
    """One of each set of the term's assignments that cannot be told apart, and the sizes of the sets.

    `kinds` are those of each binder. Unless `is_ordered`, it makes no difference which of two objects is listed first.
    """
    *positions, counts = (kinds[0].first, kinds[0].sizes) if len(kinds) == 1 else _pairs(kinds[0], kinds[1], is_ordered)
    columns = {b.slot: world.skeleton.values(t)[p] for b, t, p in zip(term.binders, roots(term.binders), positions)}
    frame = Frame(world, len(counts), columns, term.binders)
    passes = truth(term.guard, frame)
    return frame.where(passes), counts[passes]


def instance_count(term: Term, world: World) -> int:
    """How many assignments pass the term's guards."""
    if len(term.binders) < 2:
        return expand(Frame(world, 1), term.binders, term.guards, term.value.span).size
    types, traits = roots(term.binders), traits_of_term(term._replace(value=term.guard))
    kinds = {type_: partition(type_, traits, world) for type_ in types}
    return int(assignments(term, [kinds[each] for each in types], world, bool(ordering_in([term.guard])))[1].sum())


def _pairs(first: Kinds, second: Kinds, is_ordered: bool) -> Ints:
    """Three rows: an object, another, and how many pairs are like these two."""
    early, late, counts = first.first[:, None], second.last, np.outer(first.sizes, second.sizes)
    parts = [(early, late, counts)]
    if first is second:
        counts = _in_order(first) if is_ordered else counts - np.diag(first.sizes)
        parts = [(first.first, first.first, first.sizes), (early, late, counts), (late, early, counts * is_ordered)]
    rows = np.hstack([np.stack(np.broadcast_arrays(*part)).reshape(3, -1) for part in parts])
    return rows[:, rows[2] > 0]


def _in_order(kinds: Kinds) -> Ints:
    """(kind, kind): the pairs in which the member of the first comes before that of the second."""
    order, starts = np.argsort(kinds.of_object, kind="stable"), offsets(kinds.sizes)[:-1]
    members = (kinds.of_object == kind for kind in range(len(starts)))
    return np.array([np.add.reduceat((np.cumsum(each) - each)[order], starts) for each in members])
