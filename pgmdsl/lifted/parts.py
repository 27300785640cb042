"""The terms that matter to a question, in parts that share no attribute."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from pgmdsl.ground.grounding import log_indicator
from pgmdsl.lifted.facts import Facts
from pgmdsl.lifted.hiding import Hiding
from pgmdsl.lifted.scene import Atom, atom_of
from pgmdsl.lifted.terms import Term, aggregates, named_read, own_read
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Attribute
from pgmdsl.model.types import BOOL
from pgmdsl.relational.frame import World

_T = TypeVar("_T")


class Part(NamedTuple):
    world: World
    attributes: Sequence[Attribute]
    terms: Sequence[Term]
    facts: Facts = Facts()
    targets: Sequence[Term] = ()  # what is asked, which has no weight


def split(whole: Part) -> list[Part]:
    """The first part has all the targets, or is empty."""
    hiding, facts = Hiding(), whole.facts
    totals = named_totals(whole.terms, {*facts.states, *facts.likelihoods})
    terms = [hiding.of(written_out(term, totals)) for term in (*whole.terms, *facts.conditions)]
    targets = [hiding.of(written_out(term, totals)) for term in whole.targets]
    asked = [attribute for term in targets for attribute in term.attributes]
    attributes = [*whole.attributes, *(term.child for term in hiding.terms if term.child)]
    terms, attributes = _without_barren(
        [*terms, *hiding.terms], attributes, [*asked, *filter(facts.observes, attributes)]
    )
    groups = joined([asked, *(term.attributes for term in terms), *([each] for each in attributes)])
    first = next((group for group in groups if group & set(asked)), set())
    parts = []
    for group in (first, *(group for group in groups if group is not first)):
        own = [term for term in terms if group & set(term.attributes) or (group is first and not term.attributes)]
        own_attributes = [each for each in attributes if each in group]
        parts.append(pinned(Part(whole.world, own_attributes, own, facts, targets if group is first else ())))
    return parts


def alone(world: World, terms: Sequence[Term], targets: Sequence[Term] = ()) -> Part:
    """These terms over the attributes that they read, with nothing observed."""
    attributes = dict.fromkeys(attribute for term in (*terms, *targets) for attribute in term.attributes)
    return pinned(Part(world, list(attributes), terms, Facts(), targets))


def joined(sets: Iterable[Iterable[_T]]) -> list[set[_T]]:
    """The unions of the sets that overlap."""
    groups: list[set[_T]] = []
    for each in filter(None, map(set, sets)):
        groups = [*(g for g in groups if not g & each), each.union(*(g for g in groups if g & each))]
    return groups


def named_totals(terms: Sequence[Term], left_out: Collection[Attribute]) -> dict[Attribute, ex.Expr]:
    """The attributes that only give a name to a total. As variables, each of their values would be counted apart."""
    return {
        term.child: term.value.operands[0]
        for term in terms
        if term.child and not term.binders and not term.value.has_draws and aggregates(term.value)
        if term.child not in left_out
    }


def written_out(term: Term, totals: dict[Attribute, ex.Expr]) -> Term:
    def rule(part: ex.Expr) -> ex.Expr | None:
        if isinstance(part, ex.Read) and part.attribute in totals:
            return ex.rewritten(totals[part.attribute], rule)
        return part if isinstance(part, ex.Aggregate) or part.is_known else None

    return term._replace(value=ex.rewritten(term.value, rule)) if totals and len(term.binders) < 2 else term


def _without_barren(
    terms: list[Term], attributes: list[Attribute], needed: list[Attribute]
) -> tuple[list[Term], list[Attribute]]:
    cpds = {term.child: term for term in terms if term.child}
    pending = [*needed, *(attribute for term in terms if not term.child for attribute in term.attributes)]
    kept = {attribute for attribute in attributes if attribute not in cpds}
    while pending:
        if (attribute := pending.pop()) not in kept:
            kept.add(attribute)
            pending += cpds[attribute].attributes
    return [term for term in terms if not term.child or term.child in kept], [a for a in attributes if a in kept]


def global_atoms(part: Part) -> list[Atom]:
    named = (read for term in (*part.terms, *part.targets) for read in term.value.parts(ex.Read) if not read.slots)
    atoms = [Atom(attribute, (), True) for attribute in part.attributes if not attribute.arguments]
    return list(dict.fromkeys([*atoms, *(atom_of(read, {}, part.world) for read in named)]))


def pinned(part: Part) -> Part:
    """A variable of a named object is counted as a global one, and a constraint ties the object to it."""
    return part._replace(terms=[*part.terms, *_pins(part)])


def _pins(part: Part) -> Iterator[Term]:
    for attribute, objects, _ in global_atoms(part):
        own, span = own_read(attribute), attribute.span
        named = named_read(attribute, objects, span)
        tests = [ex.Apply(BOOL, span, pair, "==") for pair in zip(own.operands, named.operands)]
        agrees = ex.Apply(BOOL, span, (own, named), "==")
        if objects:
            yield Term(attribute.arguments, (*tests, *attribute.plate.guards), log_indicator(agrees))
