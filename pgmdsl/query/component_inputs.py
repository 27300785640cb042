"""Observed numbers that a component's factors read, as in a CRF. Its normaliser needs those factors as whole tables."""

import numpy as np

from pgmdsl.arrays import Floats
from pgmdsl.diagnostics import error
from pgmdsl.ground.grounding import faults_as_errors
from pgmdsl.network.factors import FactorGroup, Factors
from pgmdsl.network.graph import Pairs
from pgmdsl.network.network import Network
from pgmdsl.query.enumeration import Enumeration

StandIns = tuple[tuple[int, FactorGroup], ...]


def _is_held(network: Network, factor: int) -> bool:
    return any(factor in component.factors for component in network.components)


def with_inputs(network: Network, factors: Factors, values: Floats, stand_ins: StandIns) -> tuple[Factors, StandIns]:
    """The stand-ins of a component get their true tables, where all the numbers that they read are known."""
    known, left = values.copy(), []
    for block in (block for block in network.blocks if not block.is_real and len(block.states) == 1):
        known[block.variables] = 0
    for first, group in stand_ins:
        if not (group.stands_for and _is_held(network, first)):
            left.append((first, group))
            continue
        rows, places = np.nonzero((group.scopes >= 0) & (factors.sizes[group.scopes] > 1))
        formula, members = group.stands_for[0], Pairs(rows, group.scopes[rows, places])
        if np.count_nonzero(np.isnan(known[formula.scope.second])) > len(rows):
            left.append((first, group))
            continue
        copies, starts = Enumeration(members, len(group.scopes), factors.sizes, known), factors.table_start.copy()
        with faults_as_errors():
            logs = formula.log_factor(copies.piece_of, np.arange(copies.starts[-1]), copies.read)
        starts[first : first + len(group.scopes)] = len(factors.cells) + copies.starts[:-1]
        factors = factors._replace(table_start=starts, cells=np.append(factors.cells, logs))
    return factors, tuple(left)


def require_inputs(network: Network, stand_ins: StandIns) -> None:
    for first, group in stand_ins:
        if group.stands_for and _is_held(network, first):
            message = "a component's factor needs every Real that it reads observed, and few finite variables"
            raise error(group.stands_for[0].value.span, message, "state the component's inputs with `given`")
