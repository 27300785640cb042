"""CPDs and factors with open numbers, as formulas. A vector has one for each element, given those before it."""

from dataclasses import replace

import numpy as np

from pgmdsl.arrays import Ints
from pgmdsl.ground.builder import Builder
from pgmdsl.ground.formulas import Formula, Input, Regression
from pgmdsl.ground.lowering import Lowering
from pgmdsl.ground.open_lowering import Keep, OpenLowering
from pgmdsl.ground.stand_ins import add_stand_ins
from pgmdsl.model import expressions as ex
from pgmdsl.model.template import Cpd
from pgmdsl.model.types import REAL, Tensor
from pgmdsl.relational.densities import branches
from pgmdsl.relational.evaluate import evaluate
from pgmdsl.relational.frame import Frame


def add_open_potential(weight: ex.Expr, frame: Frame, builder: Builder) -> None:
    lowering = OpenLowering(Lowering(builder, frame))
    add_stand_ins([Formula(lowering.whole(weight, Keep.NONE), lowering.frame, None)], None, builder)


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
    if not block.shape:
        formulas = [Formula(residual, frame, children, None if block.is_real else np.arange(len(block.states)))]
    else:
        columns = block.elements(children - block.first).T
        own = [Input(REAL, value.span, (), builder.new_slot(), None, 1, None) for _ in columns]
        frame.columns.update(zip((each.slot for each in own), columns))
        formulas = [Formula(_element(residual, at, own, frame), frame, column) for at, column in enumerate(columns)]
    add_stand_ins(formulas, children, builder)


def _element(expr: ex.Expr, at: int, own: list[Input], frame: Frame) -> ex.Expr:
    if not isinstance(expr.type, Tensor):
        return expr
    if isinstance(expr, ex.Vector):
        return expr.operands[at]
    if not isinstance(expr, ex.Draw):
        return replace(expr, type=REAL, operands=tuple(_element(each, at, own, frame) for each in expr.operands))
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
