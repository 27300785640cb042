"""The distribution of an expression with draws, as a function of the params: the twin of `relational.draws`."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Floats, Ints, offsets, owners, runs
from pgmdsl.diagnostics import rounded
from pgmdsl.learn.roles import is_row_of_dist
from pgmdsl.learn.tracing import densities, graph
from pgmdsl.learn.tracing.formulas import Formulas, operation
from pgmdsl.learn.tracing.graph import Node, Untraceable, Value
from pgmdsl.model import expressions as ex
from pgmdsl.relational import draws
from pgmdsl.relational.frame import Frame, require
from pgmdsl.relational.keys import group_rows


class Outcomes(NamedTuple):
    rows: Ints
    values: Value
    weights: Value

    def take(self, which: Ints) -> "Outcomes":
        return Outcomes(self.rows[which], self.values[which], self.weights[which])


def outcomes(expr: ex.Expr, frame: Frame, formulas: Formulas) -> Outcomes:
    if not frame.size or not formulas.depends(expr):
        fixed = draws.outcomes(expr, frame)
        return Outcomes(fixed.rows, fixed.values.astype(np.float64), fixed.weights)
    if not expr.has_draws:
        return Outcomes(np.arange(frame.size), formulas.value(expr, frame), np.ones(frame.size))
    if isinstance(expr, ex.Cases):
        return _mixture(expr, frame, formulas)
    joint, weights, operands = _joint(expr, frame, formulas)
    expr = replace(expr, operands=operands)
    if not isinstance(expr, ex.Draw):
        return Outcomes(joint.rows_in(frame), formulas.value(expr, joint), weights)
    rows, values, chances = _draw(expr, joint, formulas)
    return Outcomes(joint.rows_in(frame, rows), values, weights[rows] * chances)


def _joint(expr: ex.Expr, frame: Frame, formulas: Formulas) -> tuple[Frame, Value, tuple[ex.Expr, ...]]:
    weights: Value = np.ones(frame.size)
    joint, operands = frame, []
    for operand in expr.operands:
        if operand.has_draws:
            own, slot = _in_order(outcomes(operand, frame, formulas), operand), formulas.new_slot()
            tally, rows = np.bincount(own.rows, minlength=frame.size), joint.rows_in(frame)
            picks, repeated = runs(offsets(tally)[rows], tally[rows]), owners(tally[rows])
            joint = joint.take(repeated, formulas.bind(slot, own.values, picks))
            weights = weights[repeated] * own.weights[picks]
            operand = ex.Variable(operand.type, operand.span, (), slot)
        operands.append(operand)
    return joint, weights, tuple(operands)


def _in_order(found: Outcomes, expr: ex.Expr) -> Outcomes:
    """By row, with equal values merged unless they depend on the params."""
    if isinstance(found.values, Node):
        return found.take(np.argsort(found.rows, kind="stable"))
    first, of_row = group_rows([found.rows, draws.comparable(found.values, expr.type)], len(found.rows))
    return Outcomes(found.rows[first], found.values[first], graph.summed(found.weights, of_row, len(first)))


def _mixture(expr: ex.Cases, frame: Frame, formulas: Formulas) -> Outcomes:
    parts: list[Outcomes] = []

    def add(body: ex.Expr, rows: Ints, shares: Value) -> None:
        found = outcomes(body, frame.take(rows), formulas)
        weights = found.weights * shares[found.rows]
        parts.append(Outcomes(rows[found.rows], found.values, weights))

    def where(found: Outcomes, holds: bool) -> tuple[Ints, Value]:
        own = found.take(np.flatnonzero((graph.now(found.values) != 0) == holds))
        rows, places = np.unique(own.rows, return_inverse=True)
        return rest[rows], reach[rows] * graph.summed(own.weights, places, len(rows))

    reach: Value = np.ones(frame.size)
    rest = np.arange(frame.size)
    for condition, body in expr.arms:
        found = outcomes(condition, frame.take(rest), formulas)
        add(body, *where(found, True))
        rest, reach = where(found, False)
    add(expr.operands[-1], rest, reach)
    rows, values, weights = zip(*parts)
    return Outcomes(np.concatenate(rows), graph.joined(values), graph.joined(weights))


def _draw(expr: ex.Draw, frame: Frame, formulas: Formulas) -> Outcomes:
    if not formulas.depends(expr):
        return outcomes(expr, frame, formulas)
    if expr.family == "Binomial":
        trials = graph.now(formulas.value(expr.operands[0], frame))
        lengths = trials.astype(np.int64) + 1
        rows, hits = owners(lengths), runs(np.zeros_like(lengths), lengths).astype(np.float64)
        chances = (each[rows] for each in formulas.chances(expr.operands[1], frame))
        return Outcomes(rows, hits, graph.exponential(densities.binomial(hits, trials[rows], *chances)))
    rows = np.tile(np.arange(frame.size), len(expr.outcomes))
    found = Outcomes(rows, np.repeat(np.array(expr.outcomes, np.float64), frame.size), _chances(expr, frame, formulas))
    return found.take(np.flatnonzero(graph.now(found.weights))) if expr.family in ("Table", "Choice") else found


def _chances(expr: ex.Draw, frame: Frame, formulas: Formulas) -> Value:
    """For each outcome in turn, its chance on every row."""
    if expr.family == "Bernoulli":
        return graph.joined(formulas.chances(expr.operands[0], frame))
    if expr.family not in ("Table", "Choice", "Softmax"):
        raise Untraceable
    weights = formulas.end_to_end(expr.operands, frame)
    if is_row_of_dist(expr):
        return weights
    if expr.family == "Softmax":
        if isinstance(weights, Node):
            return graph.Softmax(weights, len(expr.operands))
        return graph.softmax(weights.reshape(-1, frame.size))[0].ravel()

    def checked(values: Floats) -> Floats:
        lowest, totals = values.reshape(-1, frame.size).min(axis=0), values.reshape(-1, frame.size).sum(axis=0)
        hint = "keep them valid for all values of the params: make them one `Dist`, or use `Softmax`"
        require(lowest >= 0, frame, expr.span, lambda row: f"the fit leads to the weight {rounded(lowest[row])}", hint)
        is_one = (np.abs(totals - 1) < 1e-9) | (np.abs(totals - first) < 1e-9) | (expr.family == "Choice")
        require(is_one, frame, expr.span, "the sum of these probabilities changes with the params", hint)
        return values

    rows, first = np.tile(np.arange(frame.size), len(expr.operands)), graph.now(weights).reshape(-1, frame.size).sum(0)
    weights = graph.passed(checked, weights)
    totals = graph.summed(weights, rows, frame.size)[rows]
    return operation("/", expr.span, frame.take(rows), weights, totals)
