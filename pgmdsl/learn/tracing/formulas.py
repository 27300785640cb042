"""Expressions over a frame, as functions of the params: the evaluator's twin for whatever reads one."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import reduce
from itertools import count
from operator import mul

import numpy as np

from pgmdsl.arrays import Floats, Ints, offsets, owners, places_in_runs
from pgmdsl.diagnostics import Span, rounded
from pgmdsl.ground.tape import Tape
from pgmdsl.learn.tracing import densities, graph
from pgmdsl.learn.tracing.graph import Node, Untraceable, Value
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Table
from pgmdsl.model.derivatives import derivative
from pgmdsl.model.types import BOOL, REAL
from pgmdsl.relational.evaluate import evaluate, truth
from pgmdsl.relational.frame import Frame, World, require
from pgmdsl.relational.joins import expand
from pgmdsl.relational.keys import group_rows

_PASSING = ("tidy", "present", "log weight", "finite", "spread")
_FIRST_SLOT = 2**41  # above those of the model, of grounding and of `draws`


class Formulas:
    def __init__(self, tape: Tape, source: Node, places: Mapping[Table, Ints]) -> None:
        self._tape, self._source, self._places = tape, source, places
        self._slots = count(_FIRST_SLOT)
        self._learned: dict[int, tuple[Node, int]] = {}  # a slot's values, and the slot that indexes them

    def new_slot(self) -> int:
        return next(self._slots)

    @contextmanager
    def scope(self) -> Iterator[None]:
        yield
        self._learned.clear()

    def bind(self, slot: int, values: Value, rows: Ints) -> dict[int, Floats | Ints]:
        """The columns with which a frame holds these rows of the values in the slot."""
        if not isinstance(values, Node):
            return {slot: values[rows]}
        self._learned[slot] = (values, index := self.new_slot())
        return {slot: values.now[rows], index: rows}

    def depends(self, expr: ex.Expr) -> bool:
        """A model may not compare what depends on a param. Grounding does so only to tell a weight from zero."""
        is_test = expr.type == BOOL and not expr.has_draws
        return self._tape.learns(expr) or not (is_test or expr.slots.isdisjoint(self._learned))

    def value(self, expr: ex.Expr, frame: Frame) -> Value:
        if not frame.size or not self.depends(expr):
            return evaluate(expr, frame).astype(np.float64)
        if isinstance(expr, ex.Variable):
            node, index = self._learned[expr.slot]
            return node[frame[index]]
        if isinstance(expr, ex.Lookup) and expr.table in self._places:
            return self._source[self._cells(expr, frame)]
        if isinstance(expr, ex.Cases):
            return graph.added(*(self._among(body, rows, frame) for body, rows in self._arms(expr, frame)))
        if isinstance(expr, ex.Aggregate) and expr.operator != "mode" and not self.depends(expr.operands[1]):
            return self._aggregate(expr, frame)
        if isinstance(expr, densities.LogDensity):
            return densities.traced(expr, frame, self)
        if isinstance(expr, ex.Apply) and expr.type == REAL:
            return self._apply(expr, frame)
        raise Untraceable

    def end_to_end(self, exprs: Sequence[ex.Expr], frame: Frame) -> Value:
        cells = [each for each in exprs if isinstance(each, ex.Lookup) and each.table in self._places]
        if len(cells) < len(exprs):
            return graph.joined([self.value(each, frame) for each in exprs])
        return self._source[np.concatenate([self._cells(each, frame) for each in cells])]

    def chances(self, expr: ex.Expr, frame: Frame) -> tuple[Value, Value]:
        """One less the probability, and the probability. A Prob holds both, so that each has its own count."""
        if isinstance(expr, ex.Lookup) and expr.table in self._places and expr.table.kind == "Prob":
            cells = self._cells(expr, frame)
            return self._source[cells - 1], self._source[cells]
        chance = self.probability(expr, frame)
        return np.ones(frame.size) - chance, chance

    def probability(self, expr: ex.Expr, frame: Frame) -> Value:
        def checked(values: Floats) -> Floats:
            hint = "keep it inside for all values of the params: make one a `Prob`, or use `sigmoid`"
            message = "the fit leads to the probability {}, outside [0, 1]"
            is_inside = np.abs(values - 0.5) <= 0.5 + 1e-12
            require(is_inside, frame, expr.span, lambda row: message.format(rounded(values[row])), hint)
            return values.clip(0, 1)

        return graph.passed(checked, self.value(expr, frame))

    def _cells(self, expr: ex.Lookup, frame: Frame) -> Ints:
        if any(map(self.depends, expr.operands)):
            raise Untraceable
        skeleton, indices = frame.world.skeleton, zip(expr.table.axes, expr.operands)
        cells = tuple(skeleton.positions(axis, evaluate(index, frame)) for axis, index in indices)
        return np.broadcast_to(self._places[expr.table][cells], frame.size).copy()

    def _arms(self, expr: ex.Cases, frame: Frame) -> Iterator[tuple[ex.Expr, Ints]]:
        rest = np.arange(frame.size)
        for condition, body in expr.arms:
            if self.depends(condition):
                raise Untraceable
            holds = truth(condition, frame.take(rest))
            yield body, rest[holds]
            rest = rest[~holds]
        yield expr.operands[-1], rest

    def _among(self, expr: ex.Expr, rows: Ints, frame: Frame) -> Value:
        return graph.summed(self.value(expr, frame.take(rows)), rows, frame.size)

    def _apply(self, expr: ex.Apply, frame: Frame) -> Value:
        operator = expr.operator
        operands = [self.value(each, frame) for each in expr.operands]
        if operator in _PASSING:
            return operands[0]
        if operator == "*":
            return reduce(mul, operands)
        if operator == "+":
            return graph.added(*operands)
        if operator in ("-", "negate"):
            return graph.added(*operands[:-1], -operands[-1])
        if operator == "/" and not isinstance(operands[1], Node):
            return operands[0] * (1 / operands[1])
        return operation(operator, expr.span, frame, *operands)

    def _aggregate(self, expr: ex.Aggregate, frame: Frame) -> Value:
        """Rows that agree on all that it reads share one evaluation."""
        body, guard, fallback = expr.operands
        indexes = [self._learned[slot][1] for slot in expr.slots if slot in self._learned]
        alike = group_rows([frame[slot] for slot in (*expr.slots, *indexes)], frame.size)
        rows = frame.take(alike.first)
        elements = expand(rows, expr.binders, ex.conjuncts(guard), expr.span)
        owner, values = elements.rows_in(rows), self.value(body, elements)
        counts = np.bincount(owner, minlength=rows.size)
        if expr.operator == "mean":
            values = values * (1 / counts[owner])
        elif expr.operator != "sum":
            step = {"prod": "*", "select": "max"}.get(expr.operator, expr.operator)
            values = _folded(values, counts[counts > 0], step, expr.span, frame.world)
            owner = np.flatnonzero(counts)
        empty = self._among(fallback, np.flatnonzero(counts == 0), rows)
        return (graph.summed(values, owner, rows.size) + empty)[alike.of_row]


def _folded(values: Value, counts: Ints, operator: str, span: Span, world: World) -> Value:
    """Each run of values, combined in pairs until one is left."""
    while counts.max(initial=0) > 1:
        starts, pairs, halved = offsets(counts)[:-1], counts // 2, (counts + 1) // 2
        within, odd = places_in_runs(pairs), np.flatnonzero(counts % 2)
        firsts, bounds = starts[owners(pairs)] + 2 * within, offsets(halved)
        combined = operation(operator, span, Frame(world, len(firsts)), values[firsts], values[firsts + 1])
        left_over = graph.summed(values[(starts + counts - 1)[odd]], bounds[odd + 1] - 1, bounds[-1])
        values = graph.summed(combined, bounds[owners(pairs)] + within, bounds[-1]) + left_over
        counts = halved
    return values


def operation(operator: str, span: Span, frame: Frame, *operands: Value) -> Value:
    """An operator of the language, with the evaluator's checks and its symbolic derivatives."""
    variables = [ex.Variable(REAL, span, (), _FIRST_SLOT - 1 - place) for place in range(len(operands))]
    expr = ex.Apply(REAL, span, tuple(variables), operator)
    slopes = {at: derivative(expr, variables[at]) for at, each in enumerate(operands) if isinstance(each, Node)}

    def computed(formula: ex.Expr, *columns: Floats) -> Floats:
        return evaluate(formula, frame.extended({each.slot: own for each, own in zip(variables, columns)}))

    return graph.pointwise(
        lambda *columns: computed(expr, *columns), lambda at, _, *columns: computed(slopes[at], *columns), *operands
    )
