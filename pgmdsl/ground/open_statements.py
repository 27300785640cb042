"""CPDs and factors with open numbers, as formulas. A vector has one for each element, given those before it."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from pgmdsl.arrays import Ints
from pgmdsl.ground.builder import Builder
from pgmdsl.ground.chains import apply
from pgmdsl.ground.formulas import Formula, Input, Regression, regressions
from pgmdsl.ground.lowering import Lowering
from pgmdsl.ground.open_lowering import Keep, OpenLowering
from pgmdsl.ground.stand_ins import add_stand_ins
from pgmdsl.ground.validity import require_valid
from pgmdsl.model import expressions as ex
from pgmdsl.model.template import Cpd
from pgmdsl.model.types import REAL
from pgmdsl.relational.evaluate import branches, evaluate
from pgmdsl.relational.frame import Frame


def add_open_potential(weight: ex.Expr, frame: Frame, builder: Builder) -> None:
    lowering = OpenLowering(Lowering(builder, frame))
    formula = Formula(lowering.whole(weight, Keep.NONE), lowering.frame, None)
    require_valid(formula)
    add_stand_ins([formula], None, builder)


def add_open_cpds(cpd: Cpd, frame: Frame, children: Ints, builder: Builder) -> None:
    value, block = cpd.value, builder.blocks[cpd.attribute]
    if isinstance(value, ex.Cases) and all(condition.is_known for condition, _ in value.arms):
        for body, rows, inner in branches(value, frame):
            add_open_cpds(Cpd(cpd.attribute, body), inner, children[rows], builder)
        return
    lowering = OpenLowering(Lowering(builder, frame))
    residual, frame = lowering.whole(value, Keep.LAST if block.is_real else Keep.FINITE), lowering.frame
    if isinstance(residual, ex.Fail):
        evaluate(residual, frame)
    if not block.is_real:
        domain = builder.domain(cpd.attribute)
        if residual.operands[0].type == domain:  # It needs no check of its range.
            formulas = [Formula(residual.operands[0], frame, children, domain.values)]
        else:
            formulas = [Formula(residual, frame, children, np.arange(len(domain)))]
    elif not block.shape:
        formulas = [Formula(residual, frame, children)]
    else:
        columns = block.elements(children - block.first).T
        own = [Input(REAL, value.span, (), builder.new_slot(), None, 1, None) for _ in columns]
        frame.columns.update(zip((each.slot for each in own), columns))
        slopes = cache(partial(_slopes, len(own), frame))
        values = (ex.element(residual, at, partial(_given_earlier, at, own, slopes)) for at in range(len(own)))
        formulas = [Formula(each, frame, column) for each, column in zip(values, columns)]
    for formula in formulas:
        require_valid(formula)
    add_stand_ins(formulas, children, builder)


def _given_earlier(
    at: int, own: list[Input], slopes: Callable[[ex.Draw], list[list[ex.Expr]]], expr: ex.Draw
) -> ex.Expr:
    span, mean = expr.span, expr.operands[at]
    for on in range(at):
        if not ex.is_literal(slope := slopes(expr)[at][on], 0):
            mean = apply("+", mean, apply("*", slope, apply("-", own[on], expr.operands[on])))
    variance = slopes(expr)[at][at]
    return mean if ex.is_literal(variance, 0) else ex.Draw(REAL, span, (mean, variance), "Normal", ())


def _slopes(width: int, frame: Frame, draw: ex.Draw) -> list[list[ex.Expr]]:
    """For each element, its regression on those up to it."""
    cells = draw.operands[width:]
    if not all(isinstance(cell, ex.Literal) for cell in cells):
        return [[Regression(REAL, draw.span, cells, draw, at, on) for on in range(at + 1)] for at in range(width)]
    known = regressions(draw, frame.take(np.zeros(1, np.int64)))[0].tolist()
    return [[ex.constant(slope, REAL, draw.span) for slope in known[at][: at + 1]] for at in range(width)]
