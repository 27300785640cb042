"""What `pgm compile` says of a model that is counted: the sizes that its ground network would have."""

from math import log10
from typing import Any

import numpy as np

from pgmdsl.arrays import Array, Ints
from pgmdsl.data.dataset import Dataset
from pgmdsl.ground.evidence import no_evidence
from pgmdsl.ground.grounding import Grounding
from pgmdsl.lifted.facts import Facts
from pgmdsl.lifted.kinds import Kinds, ordering_in, partition, traits_of_term
from pgmdsl.lifted.populations import roots
from pgmdsl.lifted.terms import Term, each_instance
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Attribute
from pgmdsl.model.template import Template
from pgmdsl.query.summary import summarise
from pgmdsl.relational.evaluate import truth
from pgmdsl.relational.frame import Frame, World
from pgmdsl.relational.joins import expand

_OF_TABLES = ("helper_variables", "parameters", "width", "exact_bytes", "plan_complete")


def summarise_template(template: Template, singles: Grounding, facts: Facts, dataset: Dataset) -> dict[str, Any]:
    world, children, rows, digits = singles.world, {cpd.attribute for cpd in template.cpds}, [], 0.0
    for attribute in template.attributes:
        count, observed = _assignments(each_instance(attribute), world), _observed(attribute, facts, world)
        rows.append(_row(attribute.signature, "attribute", count, observed, count * (attribute in children)))
        digits += count * log10(len(world.skeleton.finite(attribute.type)))
    for factor in template.factors:
        count = _assignments(Term(factor.plate.binders, factor.plate.guards, factor.value), world)
        rows.append(_row(factor.label or factor.span.where, factor.keyword, 0, 0, count))
    of_singles = summarise(singles, no_evidence(singles.network), dataset)
    return {
        **{key: value for key, value in of_singles.items() if key not in _OF_TABLES},
        **{total: sum(row[total] for row in rows) for total in ("variables", "observed", "factors")},
        "kind": template.kind,
        "joint_log10": digits,
        "templates": rows,
        "lifted": True,
    }


def _row(name: str, kind: str, variables: int, observed: int, factors: int) -> dict[str, Any]:
    return {"name": name, "kind": kind, "variables": variables, "observed": observed, "factors": factors}


def _observed(attribute: Attribute, facts: Facts, world: World) -> int:
    if attribute in facts.states:
        return int(np.count_nonzero((facts.states[attribute] >= 0) > facts.is_set.get(attribute, 0)))
    stated = ((ex.as_assignment(term.value.operands[0]), term) for term in facts.conditions)  # each a log indicator
    pairs = {found[0].key: term for found, term in stated if found and found[0].attribute is attribute}
    return sum(_assignments(term, world) for term in pairs.values())


def _assignments(term: Term, world: World) -> int:
    """How many pass the term's guards. Pairs are counted by their kinds."""
    if len(term.binders) < 2:
        return expand(Frame(world, 1), term.binders, term.guards, term.value.span).size
    types, traits = roots(term.binders), traits_of_term(term._replace(value=term.guard))
    first, second = (partition(type_, traits, world) for type_ in types)

    def passing(counts: Array, *positions: Ints) -> int:
        counts, *places = np.broadcast_arrays(counts, *positions)
        objects = (world.skeleton.values(type_)[own[counts > 0]] for type_, own in zip(types, places))
        frame = Frame(world, int(np.count_nonzero(counts)), {b.slot: own for b, own in zip(term.binders, objects)})
        return int(counts[counts > 0] @ truth(term.guard, frame))

    early, late = first.first[:, None], second.last
    if types[0] != types[1]:
        return passing(np.outer(first.sizes, second.sizes), early, late)
    alone = passing(first.sizes, first.first, first.first)
    if ordering_in([term.guard]) is None:
        return alone + passing(np.outer(first.sizes, first.sizes) - np.diag(first.sizes), early, late)
    in_order = _in_order(first)
    return alone + passing(in_order, early, late) + passing(in_order, late, early)


def _in_order(kinds: Kinds) -> Ints:
    """(kind, kind): the pairs in which the member of the first comes before that of the second."""
    order, counts = np.argsort(kinds.of_object, kind="stable"), []
    for kind in range(len(kinds.sizes)):
        earlier = np.cumsum(is_own := kinds.of_object == kind) - is_own
        counts.append(np.add.reduceat(earlier[order], np.cumsum(kinds.sizes) - kinds.sizes))
    return np.array(counts)
