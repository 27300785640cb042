"""Checking every statement of a template as grounding would, with no ground network."""

from dataclasses import replace

from pgmdsl.ground.grounding import Grounding, faults_as_errors, ground
from pgmdsl.lifted.budget import Budget
from pgmdsl.lifted.counting import possible_values
from pgmdsl.lifted.hiding import Hiding
from pgmdsl.lifted.parts import alone
from pgmdsl.lifted.tables import Tables
from pgmdsl.lifted.terms import NotLiftable, Term, terms_of
from pgmdsl.model.template import Template
from pgmdsl.relational.frame import World
from pgmdsl.relational.skeleton import Skeleton

_CHECKING_SECONDS = 20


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
        tables = Tables(alone(world, [each]), budget)
        if tables.readers:
            possible_values(tables)
