"""Giving the sums in a target lanes of their own.

The variance of a sum follows from the covariance of its terms, unless they are far vaguer than it is. Then the digits
cancel, and only the filter, which keeps roots, has them.
"""

from dataclasses import replace

import numpy as np

from pgmdsl.arrays import ranks_within
from pgmdsl.model import expressions as ex
from pgmdsl.model.types import REAL, Tensor
from pgmdsl.relational.keys import group_rows
from pgmdsl.statespace.conditionals import degree
from pgmdsl.statespace.sources import Link, Role, Source

_FIRST_SLOT = 2**40  # above those of a model and of its lowering


def margin_of(test: ex.Expr) -> ex.Expr | None:
    """The greater side of a comparison less the other."""
    if not (isinstance(test, ex.Apply) and test.operator in ("<", "<=", ">", ">=")):
        return None
    return ex.Apply(REAL, test.span, test.operands[:: 1 if ">" in test.operator else -1], "-")


def with_sums_apart(target: Source) -> list[Source]:
    """The target, and then any variable that it now reads its sums from."""
    sums: list[ex.Expr] = []

    def apart(expr: ex.Expr) -> ex.Expr:
        if len(expr.slots & target.real_slots) < 2:
            return expr
        if expr.type == REAL and degree(expr, target.real_slots) == 1:
            sums.append(expr)
            return ex.Parent(REAL, expr.span, (), _FIRST_SLOT + len(sums) - 1, None)
        if isinstance(expr, ex.Apply) and (margin := margin_of(expr)):
            operands = (apart(margin), ex.constant(0, REAL, expr.span))
            return replace(expr, operator=expr.operator.replace("<", ">"), operands=operands)
        if isinstance(expr, ex.Apply | ex.Vector):
            return replace(expr, operands=tuple(map(apart, expr.operands)))
        return expr

    value, count = apart(target.value), len(target.steps)
    if not sums:
        return [target]
    ranks = ranks_within(group_rows([target.series, target.steps], count).of_row)
    series, type_ = group_rows([target.series, ranks], count).of_row, Tensor((len(sums),))
    lanes = replace(target, type=type_, role=Role.VARIABLE, steps=target.steps.copy(), series=series)
    lanes.value = ex.Vector(type_, target.span, tuple(sums))
    links = [Link(each.parent, each.rows, each.slots) for each in target.links if value.slots & {*each.slots.values()}]
    links.append(Link(lanes, np.arange(count), {at: _FIRST_SLOT + at for at in range(len(sums))}))
    reader = replace(target, series=series, links=links)
    reader.value = value
    return [reader, lanes]
