"""A template on a skeleton, checked as grounding would check it, and ready to be counted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod

from pgmdsl.ground.grounding import Grounding, faults_as_errors, ground
from pgmdsl.lifted.counting import Budget, possible_values
from pgmdsl.lifted.hiding import Hiding
from pgmdsl.lifted.kinds import traits_of_attribute, traits_of_term
from pgmdsl.lifted.parts import alone
from pgmdsl.lifted.tables import Tables
from pgmdsl.lifted.terms import NotLiftable, Term, aggregates, terms_of
from pgmdsl.model.declarations import Binder
from pgmdsl.model.template import Template
from pgmdsl.relational.frame import World
from pgmdsl.relational.skeleton import Skeleton

_CHECKING_SECONDS = 20


@dataclass(frozen=True)
class Outline:
    """What the form of a liftable template says, with no table made."""

    terms: Sequence[Term]
    single_assignments: int  # of the plates and aggregates over one object
    pair_assignments: int  # and over two, whatever their guards
    largest_plate: int
    longest_aggregate: int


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
    return Outline(terms, singles, pairs, max(map(size, ranges), default=0), longest)


def singles_of(template: Template, skeleton: Skeleton) -> Grounding | NotLiftable:
    """The variables of the attributes with at most one argument. Every statement is checked first."""
    singles = tuple(attribute for attribute in template.attributes if len(attribute.arguments) < 2)
    grounding = ground(replace(template, attributes=singles, cpds=(), factors=()), skeleton)
    try:
        with faults_as_errors():
            for term in terms_of(template):
                require_valid(term, grounding.world, Budget(_CHECKING_SECONDS))
    except NotLiftable as refusal:
        return refusal.with_traceback(None)  # Its frames would keep a whole network alive.
    return grounding


def require_valid(term: Term, world: World, budget: Budget) -> None:
    """Evaluate the term for every state of what it reads, whatever the evidence."""
    hiding = Hiding()
    if term.child and not term.binders and not term.value.has_draws:
        term = term._replace(child=None)  # Its value is the same for each of the child's states, which may be many.
    for each in (hiding.of(term), *hiding.terms):
        tables = Tables(alone(world, [each]))
        if tables.readers:
            possible_values(tables, budget)
