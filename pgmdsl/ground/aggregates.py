"""Aggregates over random values, as chains of running totals, so that their cost is polynomial in the parents."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from math import comb, inf
from typing import TYPE_CHECKING

import numpy as np

from pgmdsl.arrays import Array, Ints, owners
from pgmdsl.diagnostics import error
from pgmdsl.ground.chains import apply, last_totals
from pgmdsl.ground.selection import select_by_digits
from pgmdsl.model import expressions as ex
from pgmdsl.model.bounds import bounds
from pgmdsl.model.types import BOOL, INT, Finite, Type
from pgmdsl.relational.frame import Frame
from pgmdsl.relational.joins import expand
from pgmdsl.relational.keys import group_rows

if TYPE_CHECKING:
    from pgmdsl.ground.lowering import Lowering, Place

_MOST_TALLIES = 10_000_000  # over all the links of one chain of `mode`
_SHORT_RUN = 16  # elements, whose order hardly matters
_STEPS = {"count": "+", "sum": "+", "mean": "+", "prod": "*", "all": "min", "min": "min"}
_STEPS |= dict.fromkeys(("any", "max", "select"), "max")
_NEUTRAL = {"count": 0, "sum": 0, "mean": 0, "prod": 1, "any": 0, "all": 1, "min": inf, "mode": inf}
_NEUTRAL |= dict.fromkeys(("max", "select"), -inf)


def split_guard(guard: ex.Expr) -> tuple[list[ex.Expr], list[ex.Expr]]:
    """The conditions that choose the elements, and those that are left to chance."""
    conditions = ex.conjuncts(guard)
    return [each for each in conditions if each.is_known], [each for each in conditions if not each.is_known]


def guarded(body: ex.Expr, random: list[ex.Expr], neutral: ex.Expr, type_: Type) -> ex.Expr:
    """An element, or the neutral value where these conditions fail."""
    if not random:
        return body
    guard, is_indicator = ex.all_of(random, neutral.span), ex.is_literal(body, 1) and ex.is_literal(neutral, 0)
    return guard if is_indicator else ex.Cases(type_, body.span, (guard, body, neutral))


def elements_of(expr: ex.Aggregate | ex.Pick, frame: Frame) -> tuple[Frame, Ints, list[ex.Expr]]:
    """The elements that pass the known conditions, how many each row has, and the other conditions."""
    known, random = split_guard(expr.operands[1])
    elements = expand(frame, [expr.binder] if isinstance(expr, ex.Pick) else expr.binders, known, expr.span)
    return elements, np.bincount(elements.rows_in(frame), minlength=frame.size), random


def has_default_fallback(expr: ex.Aggregate) -> bool:
    return expr.operator != "mean" and ex.is_literal(expr.operands[2], _NEUTRAL[expr.operator])


def lower_aggregate(expr: ex.Aggregate, outer: Lowering, place: Place, cap: float) -> ex.Expr:
    return _Aggregation(expr, outer, place).residual(cap)


class _Aggregation:
    def __init__(self, expr: ex.Aggregate, outer: Lowering, place: Place) -> None:
        self._expr, self._outer, self._place = expr, outer, place
        body, guard, _ = expr.operands
        frame = outer.at(place)
        self._group_of: Ints | None = None
        if not (body.has_draws or guard.has_draws):
            # Rows that agree on all that it reads share one chain.
            slots = (body.slots | guard.slots) - {binder.slot for binder in expr.binders}
            alike = group_rows([frame[slot] for slot in slots], frame.size)
            if len(alike.first) < frame.size:
                frame, self._group_of = frame.take(alike.first), alike.of_row
        self._owners = outer.nested(frame)
        elements, self._counts, self._random = elements_of(expr, self._owners.frame)
        self._inner = outer.nested(elements)
        self._everywhere = place._replace(rows=None)

    def residual(self, cap: float) -> ex.Expr:
        expr, outer, place = self._expr, self._outer, self._place
        fallback, has_none = expr.operands[2], self._per_row(self._counts == 0)
        if has_none.all():
            return outer.residual(fallback, place)
        result, is_empty = self._mode() if expr.operator == "mode" else self._total(cap)
        operands: list[ex.Expr] = []
        if has_none.any():
            flag = ex.Variable(BOOL, expr.span, (), outer.column(None, place, lambda _: has_none, 0))
            operands += [flag, outer.residual(fallback, place.where(has_none))]
        if self._random and not has_default_fallback(expr):
            operands += [is_empty(), outer.residual(fallback, place.where(~has_none)._replace(is_conditional=True))]
        return ex.Cases(expr.type, expr.span, (*operands, result)) if operands else result

    def _per_row(self, by_owner: Array) -> Array:
        return by_owner if self._group_of is None else by_owner[self._group_of]

    @cached_property
    def _guard(self) -> ex.Expr:
        """The random conditions. If they hold draws and are read twice, a helper makes both readings agree."""
        guard = ex.all_of(self._random, self._expr.span)
        if guard.has_draws and not has_default_fallback(self._expr):
            return self._inner.as_helper(self._inner.residual(guard, self._everywhere), self._everywhere)
        return guard

    def _element(self, body: ex.Expr, neutral: float) -> ex.Expr:
        if self._random:
            type_ = INT if body.type == BOOL and abs(neutral) == inf else body.type
            is_indicator = ex.is_literal(body, 1) and neutral == 0
            skipped = ex.constant(neutral, type_, body.span)
            body = self._guard if is_indicator else ex.Cases(type_, body.span, (self._guard, body, skipped))
        return self._inner.residual(body, self._everywhere)

    def _fold(self, step: str, element: ex.Expr, type_: Type, cap: float = inf) -> ex.Parent:
        totals = last_totals(step, element, type_, self._in_order(element), self._counts, self._outer.builder, cap)
        return self._column(totals, type_)

    def _in_order(self, element: ex.Expr) -> Frame:
        """The elements, with those that depend on each other side by side in each run."""
        frame, ranks = self._inner.frame, self._outer.builder.ranks
        parent = next((part for part in element.parts(ex.Parent) if part.attribute), None)
        if ranks is None or parent is None or self._counts.max() <= _SHORT_RUN:
            return frame
        return frame.take(np.lexsort((ranks()[frame[parent.slot]], owners(self._counts))))

    def _column(self, by_owner: Ints, type_: Type) -> ex.Parent:
        return self._outer.helper_column(None, type_, self._expr, self._place, lambda _: self._per_row(by_owner))

    def _total(self, cap: float) -> tuple[ex.Expr, Callable[[], ex.Expr]]:
        """The result, and how to test that chance left no element."""
        expr, operator, body = self._expr, self._expr.operator, self._expr.operands[0]
        neutral, one = _NEUTRAL[operator], ex.constant(1, BOOL, expr.span)
        if operator == "select":
            selected = select_by_digits(expr, self._owners, self._inner.frame, self._everywhere)
            if selected is not None:
                return self._column(selected, expr.type), lambda: ex.constant(0, BOOL, expr.span)
        can_stop = operator in ("count", "sum") and bounds(body)[0] >= 0
        total = self._fold(_STEPS[operator], self._element(body, neutral), expr.type, max(cap, 0) if can_stop else inf)
        if operator in ("min", "max"):
            return total, lambda: apply("==", total, neutral)
        if operator != "mean":
            return total, lambda: apply("==", self._fold("max", self._element(one, 0), BOOL), 0)
        count: ex.Expr
        if self._random:
            count = self._fold("+", self._element(one, 0), INT)
        else:
            slot = self._outer.column(None, self._place, lambda _: self._per_row(self._counts), 0)
            count = ex.Variable(INT, expr.span, (), slot)
        return apply("/", total, count), lambda: apply("==", count, 0)

    def _mode(self) -> tuple[ex.Expr, Callable[[], ex.Expr]]:
        """The running total holds a tally of each value, as the digits of one number."""
        expr, span = self._expr, self._expr.span
        element = self._inner.as_helper(self._element(expr.operands[0], inf), self._everywhere)
        values, base = self._values_in_order(element), int(self._counts.max()) + 1
        if base ** len(values) > 2**53 or comb(base - 1 + len(values), len(values)) > _MOST_TALLIES:
            message = f"this `mode` of {base - 1:,} elements with {len(values):,} values has too many tallies"
            raise error(span, message, "take it over fewer elements or fewer values, or compare two counts")
        digits = [float(base**place) for place in range(len(values))]
        arms: list[ex.Expr] = []
        for value, digit in zip(values, digits):
            arms += [apply("==", element, value), ex.constant(digit, INT, span)]
        total = self._fold("+", ex.Cases(INT, span, (*arms, ex.constant(0, INT, span))), INT)
        tallies = [apply("%", apply("floor", apply("/", total, digit), type_=INT), base, type_=INT) for digit in digits]
        most, winners = ex.Apply(INT, span, tuple(tallies), "max"), list[ex.Expr]()
        for tally, value in zip(tallies, values):
            winners += [apply("==", tally, most), ex.constant(value, expr.type, span)]
        return ex.Cases(expr.type, span, (*winners, ex.constant(0, expr.type, span))), lambda: apply("==", total, 0)

    def _values_in_order(self, element: ex.Parent) -> list[float]:
        builder, type_, helpers = self._outer.builder, self._expr.operands[0].type, self._inner.frame[element.slot]
        values = builder.values_of(helpers[group_rows([builder.value_starts_of(helpers)], len(helpers)).first])
        values = np.unique(values[np.abs(values) < 1e300])
        return (values[np.argsort(type_.states(values))] if isinstance(type_, Finite) else values).tolist()
