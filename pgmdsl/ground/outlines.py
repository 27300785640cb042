"""A stand-in for a CPD whose sums take too many values to tabulate, until evidence fixes most of their terms.

It has the true parents, so the graph is right, and a uniform table. `query.specialising` replaces it for each query.
"""

from dataclasses import replace

import numpy as np

from pgmdsl.arrays import Ints
from pgmdsl.ground.lowering import EVERYWHERE, Lowering
from pgmdsl.model import expressions as ex
from pgmdsl.model.types import BOOL, REAL
from pgmdsl.network.factors import FactorGroup, Role


def add_outline(value: ex.Expr, lowering: Lowering, children: Ints, size: int) -> None:
    builder = lowering.builder
    parents = lowering.as_helper(
        lowering.residual(_with_one_total(value), EVERYWHERE._replace(is_conditional=True)), EVERYWHERE
    )
    scopes = np.column_stack([lowering.frame[parents.slot], children])
    builder.groups.append(FactorGroup.sharing(Role.CPD, scopes, np.full(builder.widths[parents.slot] * size, 1 / size)))


def _with_one_total(expr: ex.Expr) -> ex.Expr:
    """The same reads, with every term of a sum or a product made 1."""
    if expr.is_known or isinstance(expr, ex.Shared):
        return expr
    operands = [_with_one_total(operand) for operand in expr.operands]
    if isinstance(expr, ex.Aggregate) and expr.operator in ("sum", "prod", "mean"):
        operands[0] = _one(operands[0])
    elif isinstance(expr, ex.Apply) and expr.operator in ("+", "-", "*") and expr.type == REAL:
        operands = [operand if operand.is_known else _one(operand) for operand in operands]
    return replace(expr, operands=tuple(operands))


def _one(term: ex.Expr) -> ex.Expr:
    return ex.Member(BOOL, term.span, (term,), ((-np.inf, np.inf),))
