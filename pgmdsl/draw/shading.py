"""How much of each attribute is observed or set, for the pictures of a template."""

from collections.abc import Iterator, Mapping
from typing import TypeAlias

import numpy as np

from pgmdsl.data.dataset import Statement
from pgmdsl.draw.diagram import Known
from pgmdsl.ground.evidence import Evidence
from pgmdsl.ground.grounding import Grounding
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Attribute
from pgmdsl.model.template import Fact, Load, Observation, Observed, Template
from pgmdsl.query.graphs import softly_observed
from pgmdsl.query.instance import Stated
from pgmdsl.query.situation import situate

Shading: TypeAlias = Mapping[Attribute, Known]


def real_shading(grounding: Grounding, evidence: Evidence) -> Shading:
    is_set = np.zeros(len(evidence.states), np.bool_)
    is_set[evidence.forced] = True
    is_fixed = is_set | (evidence.states >= 0)
    is_touched = is_fixed.copy()
    if evidence.weightings:
        is_touched[softly_observed(situate(grounding, evidence))] = True
    shading = {}
    for attribute, block in grounding.blocks.items():
        rows = slice(block.first, block.first + block.size)
        if is_touched[rows].any():
            known = Known.FULLY if is_fixed[rows].all() else Known.PARTLY
            shading[attribute] = Known.SET if is_set[rows].all() else known
    return shading


def stated_shading(template: Template, stated: Stated | None = None) -> Shading:
    """What this evidence says, or else the program's own with its load blocks, without reading any data."""
    by_name = {attribute.name: attribute for attribute in template.attributes}
    marks = [(by_name[finding.name], Known.FULLY) for finding in template.imported.findings]
    for item in stated or ():
        marks += _marks(item.observation) if isinstance(item, Statement) else [_mark(item.target)]
    for entry in template.data if stated is None else ():
        for statement in [line.content for line in entry.lines] if isinstance(entry, Load) else [entry]:
            marks += _marks(statement)
    return dict(sorted(marks, key=lambda mark: list(Known).index(mark[1])))


def _mark(target: Observed) -> tuple[Attribute, Known]:
    return target.attribute, _fixed(target.keyword, target.attribute)


def _marks(statement: Fact | Observation) -> Iterator[tuple[Attribute, Known]]:
    if isinstance(statement, Fact):
        if isinstance(statement.target, Observed):
            yield _mark(statement.target)
        return
    for condition in ex.conjuncts(statement.subject):
        is_every = isinstance(condition, ex.Aggregate) and condition.operator == "all"
        assignment = ex.as_assignment(condition.operands[0] if is_every else condition)
        if assignment and statement.likelihood is None:
            yield assignment[0].attribute, _fixed(statement.keyword, assignment[0].attribute)
        else:
            yield from ((attribute, Known.PARTLY) for attribute in ex.attributes_read(condition))


def _fixed(keyword: str, attribute: Attribute) -> Known:
    """Setting some instances leaves the template's edges in force for the others."""
    if keyword != "do":
        return Known.FULLY
    return Known.PARTLY if attribute.arguments else Known.SET
