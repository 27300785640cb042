"""Factors that hold the place of formulas in the network, so that its graph is right. Their tables say nothing."""

from collections.abc import Sequence

import numpy as np

from pgmdsl.arrays import Ints, offsets, owners, runs
from pgmdsl.diagnostics import Span
from pgmdsl.ground.builder import Builder
from pgmdsl.ground.formulas import Formula, uses
from pgmdsl.network.factors import FactorGroup, Role
from pgmdsl.network.graph import Pairs, distinct

_MOST_CELLS = 1024
_MOST_JOINED = 16  # variables with one state, in one factor


def add_stand_ins(formulas: Sequence[Formula], children: Ints | None, builder: Builder) -> None:
    """One factor for each row of formulas that share a frame. Many parents reach it through helpers."""
    first, values = formulas[0], [formula.value for formula in formulas]
    count, cells, widest = first.frame.size, 1, 1
    columns: list[Ints] = []
    joined: list[Pairs] = []
    for use in uses(values, first.frame):
        if use.nodes is None:
            continue
        if use.is_pooled or cells * use.states > _MOST_CELLS or len(columns) == _MOST_JOINED:
            joined.append(Pairs(use.rows, use.nodes))
            widest = max(widest, use.states)
            continue
        column = np.full(count, -1, np.int32)
        column[use.rows] = use.nodes
        for earlier in columns:
            column[column == earlier] = -1
        if column.max() >= 0:
            columns.append(column)
            cells *= use.states
    if joined:
        columns.append(_joined(distinct(*joined), widest, count, first.value.span, builder))
    scopes = np.array([*columns, *([] if children is None else [children])], np.int32).reshape(-1, count).T
    if children is None:
        role, table = Role.POTENTIAL, np.zeros(cells)
    elif first.states is None and not any(value.has_draws for value in values):
        role, table = Role.FUNCTION, np.zeros(cells)
    else:
        size = 1 if first.states is None else len(first.states)
        role, table = Role.CPD, np.full(cells * size, 1 / size)
    builder.groups.append(FactorGroup.sharing(role, scopes, table, tuple(formulas)))


def _joined(reads: Pairs, widest: int, count: int, span: Span, builder: Builder) -> Ints:
    """For each row, the top of a tree of helpers whose leaves are the variables that it reads; or -1."""
    lengths, below, fan = np.bincount(reads.first, minlength=count), reads.second, 1 if widest > 1 else _MOST_JOINED
    while len(below):
        fan = min(fan, lengths.max())
        groups = -(-lengths // fan)
        helpers, places = builder.new_numbers(int(groups.sum()), span), runs(np.zeros(count, np.int64), lengths)
        scopes = np.full((len(helpers), fan + 1), -1, np.int32)
        scopes[offsets(groups)[owners(lengths)] + places // fan, places % fan], scopes[:, -1] = below, helpers
        builder.groups.append(FactorGroup.sharing(Role.FUNCTION, scopes, np.zeros(widest), ()))
        lengths, below, fan = groups, helpers, _MOST_JOINED
        if lengths.max() == 1:
            break
    tops = np.full(count, -1, np.int32)
    tops[lengths > 0] = below
    return tops
