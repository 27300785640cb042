"""What a ground network is made of: the facts that `pgm compile` prints."""

from math import log10
from typing import Any

import numpy as np

from pgmdsl.data.dataset import Dataset
from pgmdsl.ground.evidence import Evidence
from pgmdsl.ground.grounding import Grounding
from pgmdsl.infer.exact import measure
from pgmdsl.model.types import TIME
from pgmdsl.network.factors import FactorGroup, Role
from pgmdsl.network.network import Network, Part
from pgmdsl.query.situation import situate


def summarise(grounding: Grounding, evidence: Evidence, dataset: Dataset) -> dict[str, Any]:
    template, network, skeleton = grounding.template, grounding.network, grounding.world.skeleton
    situation = situate(grounding, evidence)
    cost = measure(situation.factors, situation.states)
    cpds = {part.name: part for part in network.parts if part.kind == "cpd"}
    tables = {node.name: node.table for node in template.imported.nodes}
    templates = []
    for attribute, block in grounding.blocks.items():
        row = _row(attribute.signature, "attribute", cpds.get(block.name), network)
        row.update(variables=block.size, observed=int((evidence.states[block.first :][: block.size] >= 0).sum()))
        if (table := tables.get(block.name)) is not None:
            row.update(factors=1, parameters=table.size - table.size // table.shape[-1])
        templates.append(row)
    factors = [part for part in network.parts if part.kind not in ("cpd", "tables")]
    templates += [_row(part.name or part.span.where, part.kind, part, network) for part in factors]
    return {
        "kind": template.kind,
        "dynamic": any(binder.type == TIME for attribute in template.attributes for binder in attribute.arguments),
        "variables": network.named_count,
        **({"continuous": sum(b.size for b in network.blocks if b.is_real)} if template.has_reals else {}),
        "helper_variables": len(network.sizes) - network.named_count,
        **{total: sum(row[total] for row in templates) for total in ("observed", "factors", "parameters")},
        "joint_log10": sum(block.size * log10(len(block.states)) for block in network.blocks),
        "width": max(cost.width, 0),
        "exact_bytes": cost.bytes,
        "plan_complete": cost.complete,
        "objects": {str(type_): len(skeleton.values(type_)) for type_ in template.classes},
        "tuples": {relation.name: rows.count for relation, rows in skeleton.tuples.items()},
        "templates": templates,
        "loads": [
            {"where": span.where, "line": span.text, "used": used, "filtered": filtered, "missing": lacking}
            for span, used, filtered, lacking in dataset.reports
        ],
    }


def _row(name: str, kind: str, part: Part | None, network: Network) -> dict[str, Any]:
    groups = part.groups if part and kind != "constraint" else ()
    return {
        "name": name,
        "kind": kind,
        "variables": 0,
        "observed": 0,
        "factors": part.instances if part else 0,
        "parameters": sum(_free_cells(group, network) for group in groups),
    }


def _free_cells(group: FactorGroup, network: Network) -> int:
    """The numbers in a group's distinct tables, less one for each row of a CPD, which the others fix."""
    if group.stands_for is not None:
        return 0
    if group.role != Role.CPD:
        return len(group.cells) if group.role == Role.POTENTIAL else 0
    sizes = np.ones(len(group.table_start), np.int64)
    sizes[group.table_of] = network.sizes[group.scopes[:, -1]]
    return len(group.cells) - int((np.diff(group.table_start, append=len(group.cells)) // sizes).sum())
