"""What `pgm compile` says of a model that is counted: the sizes that its ground network would have."""

from math import log10
from typing import Any

import numpy as np

from pgmdsl.data.dataset import Dataset
from pgmdsl.ground.evidence import no_evidence
from pgmdsl.ground.grounding import Grounding
from pgmdsl.lifted.facts import Facts
from pgmdsl.lifted.kinds import instance_count
from pgmdsl.lifted.terms import Term, each_instance
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Attribute
from pgmdsl.model.template import Template
from pgmdsl.query.summary import summarise
from pgmdsl.relational.frame import World

_OF_TABLES = ("helper_variables", "parameters", "width", "exact_bytes", "plan_complete")


def summarise_template(template: Template, singles: Grounding, facts: Facts, dataset: Dataset) -> dict[str, Any]:
    world, children, rows, digits = singles.world, {cpd.attribute for cpd in template.cpds}, [], 0.0
    for attribute in template.attributes:
        count, observed = instance_count(each_instance(attribute), world), _observed(attribute, facts, world)
        rows.append(_row(attribute.signature, "attribute", count, observed, count * (attribute in children)))
        digits += count * log10(len(world.skeleton.finite(attribute.type)))
    for factor in template.factors:
        count = instance_count(Term(factor.plate.binders, factor.plate.guards, factor.value), world)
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
    return sum(instance_count(term, world) for term in pairs.values())
