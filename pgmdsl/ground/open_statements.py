"""CPDs and factors with open numbers, as formulas. A vector has one for each element, given those before it."""

from functools import partial

import numpy as np

from pgmdsl.arrays import Ints
from pgmdsl.ground.builder import Builder
from pgmdsl.ground.formulas import Formula, Input, Regression
from pgmdsl.ground.lowering import Lowering
from pgmdsl.ground.open_lowering import Keep, OpenLowering
from pgmdsl.ground.stand_ins import add_stand_ins
from pgmdsl.ground.validity import require_valid
from pgmdsl.model import expressions as ex
from pgmdsl.model.template import Cpd
from pgmdsl.model.types import REAL
from pgmdsl.relational.densities import branches
from pgmdsl.relational.evaluate import evaluate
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
        values = (ex.element(residual, at, partial(_given_earlier, at, own, frame)) for at in range(len(own)))
        formulas = [Formula(each, frame, column) for each, column in zip(values, columns)]
    for formula in formulas:
        require_valid(formula)
    add_stand_ins(formulas, children, builder)


def _given_earlier(at: int, own: list[Input], frame: Frame, expr: ex.Draw) -> ex.Expr:
    span, mean = expr.span, expr.operands[at]
    for on in range(at):
        if not ex.is_literal(slope := _regression(expr, at, on, len(own), frame), 0):
            surprise = ex.Apply(REAL, span, (own[on], expr.operands[on]), "-")
            mean = ex.Apply(REAL, span, (mean, ex.Apply(REAL, span, (slope, surprise), "*")), "+")
    variance = _regression(expr, at, at, len(own), frame)
    return mean if ex.is_literal(variance, 0) else ex.Draw(REAL, span, (mean, variance), "Normal", ())


def _regression(draw: ex.Draw, at: int, on: int, width: int, frame: Frame) -> ex.Expr:
    expr = Regression(REAL, draw.span, draw.operands[width:], draw, at, on)
    if not all(isinstance(cell, ex.Literal) for cell in expr.operands):
        return expr
    return ex.constant(float(evaluate(expr, frame.take(np.zeros(1, np.int64)))[0]), REAL, draw.span)
