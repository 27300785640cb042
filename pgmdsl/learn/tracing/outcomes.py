"""The distribution of an expression with draws, as a function of the params."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pgmdsl.arrays import Array, Floats, Ints, owners, places_in_runs
from pgmdsl.diagnostics import rounded
from pgmdsl.learn.roles import is_row_of_dist
from pgmdsl.learn.tracing import densities, graph
from pgmdsl.learn.tracing.formulas import Formulas, operation
from pgmdsl.learn.tracing.graph import Node, Untraceable, Value
from pgmdsl.model import expressions as ex
from pgmdsl.model.types import Type
from pgmdsl.relational.draws import Arithmetic, Outcomes
from pgmdsl.relational.frame import Frame, require


class TracedArithmetic(Arithmetic):
    def __init__(self, formulas: Formulas) -> None:
        self._formulas = formulas

    def value(self, expr: ex.Expr, frame: Frame) -> Value:
        return self._formulas.value(expr, frame)

    def draw(self, expr: ex.Draw, frame: Frame) -> Outcomes:
        if not self._formulas.depends(expr):
            return super().draw(expr, frame)
        if expr.family == "Binomial":
            return _binomial(expr, frame, self._formulas)
        chances: Any = _chances(expr, frame, self._formulas)
        own = np.flatnonzero(graph.now(chances)) if expr.family in ("Table", "Choice") else np.arange(len(chances))
        return Outcomes(own % frame.size, np.array(expr.outcomes, np.float64)[own // frame.size], chances[own])

    def summed(self, groups: Ints, weights: Value, count: int) -> Value:
        return graph.summed(weights, groups, count)

    def joined(self, parts: Sequence[Value]) -> Value:
        return graph.joined(parts)

    def merged(self, found: Outcomes, type_: Type) -> Outcomes:
        """Values that depend on the params are equal only by chance."""
        if not isinstance(found.values, Node):
            return super().merged(found, type_)
        order = np.argsort(found.rows, kind="stable")
        return Outcomes(*(column[order] for column in found))

    def bound(self, place: int, values: Value, rows: Ints) -> tuple[int, dict[int, Array]]:
        slot = self._formulas.new_slot()
        return slot, self._formulas.bind(slot, values, rows)


def _binomial(expr: ex.Draw, frame: Frame, formulas: Formulas) -> Outcomes:
    trials = graph.now(formulas.value(expr.operands[0], frame))
    lengths = trials.astype(np.int64) + 1
    rows, hits = owners(lengths), places_in_runs(lengths).astype(np.float64)
    no, yes = formulas.chances(expr.operands[1], frame)
    chances: Any = graph.exponential(densities.binomial(hits, trials[rows], no[rows], yes[rows]))
    return Outcomes(rows, hits, chances)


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
