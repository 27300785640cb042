"""Whether a template can be counted, and how large its ground network would be. It is quick to import and to ask."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from pgmdsl.lifted.hiding import Hiding
from pgmdsl.lifted.kinds import traits_of_attribute, traits_of_term
from pgmdsl.lifted.terms import NotLiftable, Term, aggregates, terms_of
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Binder
from pgmdsl.model.template import Template
from pgmdsl.query.instance import Instance
from pgmdsl.relational.skeleton import Skeleton

_MANY_PAIRS, _MANY_OBJECTS, _LONG_AGGREGATE = 500, 20_000, 1_000


@dataclass(frozen=True)
class Outline:
    """What the form of a liftable template says, with no table made."""

    terms: Sequence[Term]
    single_assignments: int  # of the plates and aggregates over one object
    pair_assignments: int  # and over two, whatever their guards
    largest_plate: int
    has_long_aggregate: bool
    shared_states: int  # the joint states of the global variables that plates read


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
    shared = ex.attributes_read(*(term.value for term in terms if term.binders))
    states = prod(len(skeleton.finite(each.type)) for each in shared if not each.arguments)
    return Outline(terms, singles, pairs, max(map(size, ranges), default=0), longest >= _LONG_AGGREGATE, states)


def is_large_and_countable(instance: Instance) -> bool:
    if isinstance(outline := instance.derived(outline_of), NotLiftable):
        return False
    is_large = outline.pair_assignments >= _MANY_PAIRS or outline.single_assignments >= _MANY_OBJECTS
    return is_large or outline.has_long_aggregate
