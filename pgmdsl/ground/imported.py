"""The tables of an imported network, as factor groups."""

from collections.abc import Mapping, Sequence

import numpy as np

from pgmdsl.arrays import Floats, offsets
from pgmdsl.model.declarations import Attribute
from pgmdsl.model.imported import TableNetwork
from pgmdsl.network.factors import FactorGroup, Role
from pgmdsl.network.network import Block, Part


def imported_parts(network: TableNetwork, blocks: Mapping[Attribute, Block]) -> list[Part]:
    variable = {block.name: block.first for block in blocks.values()} if network.nodes else {}
    cpds = [((*node.parents, node.name), node.table) for node in network.nodes if node.table is not None]
    potentials = [(factor.scope, factor.log_table) for factor in network.factors]
    count = next(block.size for block in blocks.values() if block.name == network.nodes[0].name) if variable else 1
    parts = []
    if cpds:
        parts.append(Part("tables", "", network.nodes[0].span, len(cpds), (_group(Role.CPD, cpds, variable, count),)))
    if potentials:
        group = _group(Role.POTENTIAL, potentials, variable, count)
        parts.append(Part("factor", "", network.factors[0].span, len(potentials), (group,)))
    return parts


def _group(
    role: Role, tables: Sequence[tuple[Sequence[str], Floats]], variable: Mapping[str, int], count: int
) -> FactorGroup:
    """Where cases are stacked, each node has `count` instances, which share its table."""
    width = max(len(scope) for scope, _ in tables)
    scopes = [[-1] * (width - len(scope)) + [variable[name] for name in scope] for scope, _ in tables]
    starts = offsets(np.array([table.size for _, table in tables]))[:-1]
    cells = np.concatenate([table.ravel() for _, table in tables])
    firsts = np.repeat(np.array(scopes, np.int32).reshape(len(tables), width), count, axis=0)
    ids = np.where(firsts < 0, firsts, firsts + np.tile(np.arange(count, dtype=np.int32), len(tables))[:, None])
    return FactorGroup(role, ids, np.repeat(np.arange(len(tables)), count), starts, cells)
