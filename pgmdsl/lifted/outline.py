"""Whether a template can be counted, and how large its ground network would be. It is quick to import and to ask."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from pgmdsl.lifted.hiding import Hiding
from pgmdsl.lifted.kinds import traits_of_attribute, traits_of_term
from pgmdsl.lifted.terms import NotLiftable, Term, aggregates, terms_of
from pgmdsl.model.declarations import Binder
from pgmdsl.model.template import Template
from pgmdsl.query.instance import Instance
from pgmdsl.relational.skeleton import Skeleton

_MANY_PAIRS, _MANY_OBJECTS, _LONG_AGGREGATE = 500, 20_000, 1_000
_WIDEST_TABLE = 4_096  # A larger one is likely to be ground in pieces.
_WORTH_A_STATEMENT = 2_000  # assignments that are ground in the time that it takes to check one


@dataclass(frozen=True)
class Outline:
    """What the form of a liftable template says, with no table made."""

    terms: Sequence[Term]
    single_assignments: int  # of the plates and aggregates over one object
    pair_assignments: int  # and over two, whatever their guards
    cells: int  # in the tables of all the terms' assignments, roughly
    largest_plate: int
    has_long_aggregate: bool


def outline_of(template: Template, skeleton: Skeleton) -> Outline | NotLiftable:
    try:
        terms, hiding = terms_of(template), Hiding()
        for term in terms:
            traits_of_term(hiding.of(term))
        for term in hiding.terms:
            traits_of_term(term)
        for attribute in template.attributes:
            traits_of_attribute(attribute)
    except NotLiftable as refusal:
        return refusal.with_traceback(None)  # Its frames would keep a whole network alive.

    def size(binders: Sequence[Binder]) -> int:
        return prod(len(skeleton.values(binder.type)) for binder in binders)

    found = [(term, aggregate) for term in terms for aggregate in aggregates(term.value)]
    ranges = [*(each.arguments for each in template.attributes), *(term.binders for term in terms)]
    ranges += [(*(term.binders if each.slots or each.has_draws else ()), *each.binders) for term, each in found]
    singles, pairs = (sum(size(each) for each in ranges if len(each) == count) for count in (1, 2))
    longest = max((size(each.binders) for _, each in found), default=0)
    cells = sum(size(term.binders) * _table_size(term, skeleton) for term in terms)
    return Outline(terms, singles, pairs, cells, max(map(size, ranges), default=0), longest >= _LONG_AGGREGATE)


def _table_size(term: Term, skeleton: Skeleton) -> int:
    return min(prod(skeleton.extent(each.type) for each in term.attributes), _WIDEST_TABLE)


def is_large_and_countable(instance: Instance) -> bool:
    statements = len(instance.template.cpds) + len(instance.template.factors)
    if statements > instance.most_objects**2 // 4 or isinstance(outline := instance.derived(outline_of), NotLiftable):
        return False
    has_many_objects = outline.single_assignments >= max(_MANY_OBJECTS, _WORTH_A_STATEMENT * statements)
    return has_many_objects or outline.pair_assignments >= _MANY_PAIRS or outline.has_long_aggregate
