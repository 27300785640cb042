"""Lowering expressions with open numbers to formulas.

A formula keeps one draw at most. Any other becomes a helper variable: a finite one if it can be, else a number.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from enum import Enum
from math import inf
from typing import TYPE_CHECKING

import numpy as np

from pgmdsl.arrays import Ints, offsets
from pgmdsl.diagnostics import error
from pgmdsl.ground.aggregates import elements_of
from pgmdsl.ground.chains import apply
from pgmdsl.ground.formulas import Formula, Input, Meanings, Pool, Pooled
from pgmdsl.ground.stand_ins import add_stand_ins
from pgmdsl.ground.variables import variables_read
from pgmdsl.model import expressions as ex
from pgmdsl.model.types import BOOL, REAL, Class, Finite, Tensor
from pgmdsl.relational.densities import can_be_undone
from pgmdsl.relational.frame import Frame
from pgmdsl.relational.joins import plate_frame, rows_of_plate

if TYPE_CHECKING:
    from pgmdsl.ground.lowering import Lowering, Place

_MOST_FINITE_READS = 4  # in a finite expression that is kept whole
_MOST_CANDIDATES = 1000


class Keep(Enum):
    """Which draws may stay in place."""

    NONE = 0
    LAST = 1  # the one that gives a number its density
    FINITE = 2  # those that a table of outcomes can sum out


def is_boundary(expr: ex.Expr) -> bool:
    """Whether a finite expression becomes a formula. A small one does so whole, since a part may guard another."""
    if expr.is_open or isinstance(expr, ex.Let | ex.Shared | ex.Fail) or not expr.is_hybrid:
        return False
    if any(operand.is_open for operand in expr.operands):
        return True
    parts = [part for part in expr.walk() if not (part.is_known or part.is_open)]
    is_flat = not any(isinstance(part, ex.Aggregate) and part.is_hybrid for part in parts)
    reads = {part.key for part in parts if isinstance(part, ex.Read)}
    return isinstance(expr.type, Finite | Class) and is_flat and len(reads) <= _MOST_FINITE_READS


class OpenLowering:
    def __init__(self, finite: Lowering) -> None:
        self._finite, self._builder, self.frame = finite, finite.builder, finite.frame

    def residual(self, expr: ex.Expr, place: Place, keep: Keep) -> ex.Expr:
        if isinstance(expr, ex.Vector):
            return expr.with_operands(self.residual(each, place, keep) for each in expr.operands)
        if isinstance(expr, ex.Fail):
            return replace(expr, operands=())
        is_closed = expr.is_known or self._is_left_to_tables(expr, keep)
        if isinstance(expr, ex.Cases) and (isinstance(expr.type, Tensor) or not is_closed):
            return self._cases(expr, place, keep)
        if isinstance(expr, ex.Let):
            self._finite.bind(expr, place)
            return self.residual(expr.operands[1], place, keep)
        if expr.is_known:
            return self._finite.residual(expr, place)
        if isinstance(expr, ex.Read | ex.OpenParent | ex.Shared) and expr.is_open:
            return self._number(expr, place)
        if isinstance(expr, ex.Pick) and expr.is_hybrid and keep == Keep.FINITE:
            return self.residual(self._written_out(expr), place, keep)
        if is_closed:
            return self._tabulated(expr, place)
        if isinstance(expr, ex.Aggregate):
            return self._pooled(expr, place)
        return self._applied(expr, place, keep)

    def _is_left_to_tables(self, expr: ex.Expr, keep: Keep) -> bool:
        if expr.is_open:
            return False
        if isinstance(expr, ex.Aggregate):
            return expr.type != REAL or expr.has_draws or _has_few_totals(expr)
        return isinstance(expr, ex.Read | ex.Parent | ex.Shared | ex.Pick) or (expr.has_draws and keep != Keep.FINITE)

    def _applied(self, expr: ex.Expr, place: Place, keep: Keep) -> ex.Expr:
        keeps = [Keep.FINITE if keep == Keep.FINITE else Keep.NONE] * len(expr.operands)
        drawn = [at for at, operand in enumerate(expr.operands) if operand.has_draws]
        if isinstance(expr, ex.Draw) and keep != Keep.LAST:
            if keep == Keep.NONE or not (expr.outcomes or (expr.family == "Binomial" and not expr.operands[0].is_open)):
                return self._input(expr, self._finite.column(None, place, lambda f: self.numbers(expr, f), -1))
        elif keep == Keep.FINITE and (probit := _as_probit(expr)):
            return self.residual(probit, place, keep)
        elif keep == Keep.LAST and isinstance(expr, ex.Apply) and (len(drawn) == 1 or expr.operator in ("+", "-", "/")):
            for at in [at for at in drawn if expr.operands[at].is_open and can_be_undone(expr, expr.operands[at])][-1:]:
                keeps[at] = Keep.NONE if isinstance(expr.operands[at], ex.Cases | ex.Let) else Keep.LAST
        return replace(expr, operands=tuple(self.residual(e, place, own) for e, own in zip(expr.operands, keeps)))

    def _cases(self, expr: ex.Cases, place: Place, keep: Keep) -> ex.Expr:
        operands: list[ex.Expr] = []
        last = expr.operands[-1]
        for condition, body in expr.arms:
            test = self.residual(condition, place, keep if keep == Keep.FINITE else Keep.NONE)
            may_hold, may_fail = self._finite.possibilities(test, place)
            place = place._replace(is_conditional=place.is_conditional or not test.is_known)
            if not may_fail.any():
                last = body
                break
            if may_hold.any():
                operands += [test, self.residual(body, place.where(may_hold), keep)]
            place = place.where(may_fail)
        operands.append(self.residual(last, place, keep))
        return replace(expr, operands=tuple(operands)) if len(operands) > 1 else operands[0]

    def _input(self, expr: ex.Expr, slot: int) -> Input:
        return Input(expr.type, expr.span, (), slot, slot, 1, None)

    def _number(self, expr: ex.Read | ex.OpenParent | ex.Shared, place: Place) -> ex.Expr:
        column = self._finite.column
        if isinstance(expr, ex.OpenParent):
            return self._input(expr, expr.slot)
        if isinstance(expr, ex.Shared):
            return self._input(expr, column(expr.number, place, lambda frame: self._shared(expr, frame), -1))
        block, whole = self._builder.blocks[expr.attribute], replace(expr, element=0)
        nodes = column(whole.key, place, lambda frame: variables_read(expr, frame, self._builder), -1)
        if not block.shape:
            return self._input(expr, nodes)
        slot = column(("part", expr.key), place, lambda f: block.elements(f[nodes] - block.first)[:, expr.element], -1)
        return Input(REAL, expr.span, (), slot, nodes, 1, None)

    def _shared(self, expr: ex.Shared, frame: Frame) -> Ints:
        if expr.number not in self._builder.shared:
            whole = plate_frame(expr.plate, self._builder.world)
            self._builder.shared[expr.number] = self.numbers(expr.operands[0], whole)
        return self._builder.shared[expr.number][rows_of_plate(expr.plate, frame)]

    def _tabulated(self, expr: ex.Expr, place: Place) -> ex.Expr:
        """A finite variable: the attribute itself, or a helper."""
        builder, parent = self._builder, self._finite.residual(expr, place)
        if not isinstance(parent, ex.Parent):
            parent = self._finite.as_helper(parent, place)
        if parent.attribute is not None:
            meanings = Meanings(builder.domain(parent.attribute).values)
        else:
            starts = self._finite.column(None, place, lambda frame: builder.value_starts_of(frame[parent.slot]), 0)
            meanings = Meanings(builder.values, starts)
        return Input(expr.type, expr.span, (), parent.slot, parent.slot, builder.widths[parent.slot], meanings)

    def _pooled(self, expr: ex.Aggregate, place: Place) -> ex.Expr:
        (body, _, fallback), frame = expr.operands, self._finite.at(place)
        elements, counts, random = elements_of(expr, frame)
        if not elements.size:
            return self.residual(fallback, place, Keep.NONE)
        inner, everywhere = OpenLowering(self._finite.nested(elements)), place._replace(rows=None)
        guard = inner.residual(ex.all_of(random, expr.span), everywhere, Keep.NONE)
        body = inner.residual(body, everywhere._replace(is_conditional=place.is_conditional or bool(random)), Keep.NONE)
        slot = self._finite.column(None, place, lambda _: np.arange(frame.size), -1)
        if random or not counts.all():
            fallback = self.residual(fallback, place if random else place.where(counts == 0), Keep.NONE)
        else:
            fallback = ex.constant(0, expr.type, expr.span)
        pool = Pool(inner.frame, offsets(counts), body, guard)
        return Pooled(expr.type, expr.span, (fallback,), expr.operator, slot, pool)

    def _written_out(self, expr: ex.Pick) -> ex.Draw:
        values, never = self._builder.world.skeleton.values(expr.type), -inf if expr.family == "Softmax" else 0
        if not 0 < len(values) <= _MOST_CANDIDATES:
            message = f"this chooses among {len(values):,} objects by weights that are Real variables"
            raise error(expr.span, message, f"such a choice is among 1 to {_MOST_CANDIDATES:,} objects")
        (weight, guard), span = expr.operands, expr.span
        guarded = ex.Cases(REAL, span, (guard, weight, ex.constant(never, REAL, span)))
        weights = (
            ex.substituted(guarded, {expr.binder.slot: ex.constant(at, expr.binder.type, span)})
            for at in values.tolist()
        )
        return ex.Draw(expr.type, span, tuple(weights), expr.family, tuple(values.tolist()))

    def numbers(self, expr: ex.Expr, frame: Frame) -> Ints:
        """A helper for each row, that holds the expression's value."""
        helpers = self._builder.new_numbers(frame.size, expr.span)
        self._add(expr, frame, Keep.LAST, lambda value, rows: Formula(value, rows, helpers))
        return helpers

    def states(self, expr: ex.Expr, frame: Frame) -> Ints:
        """A finite helper for each row."""
        values = self._builder.world.skeleton.finite(expr.type).values
        helpers = self._builder.new_helpers(np.zeros(frame.size, np.int64), np.array([len(values)]), values, expr.span)
        self._add(expr, frame, Keep.FINITE, lambda value, rows: Formula(value, rows, helpers, values))
        return helpers

    def _add(self, expr: ex.Expr, frame: Frame, keep: Keep, make: Callable[[ex.Expr, Frame], Formula]) -> None:
        inner = OpenLowering(self._finite.nested(frame))
        formula = make(inner.whole(expr, keep), inner.frame)
        add_stand_ins([formula], formula.children, self._builder)

    def whole(self, expr: ex.Expr, keep: Keep) -> ex.Expr:
        return self.residual(expr, self._finite.everywhere, keep)


def _has_few_totals(expr: ex.Aggregate) -> bool:
    """As `sum(0.5 * On(i) ...)` has: no term has a weight of its own."""
    pending = [expr.operands[0]]
    for part in pending:
        if (part.is_known and part.slots) or (isinstance(part, ex.Read | ex.Parent | ex.Shared) and part.type != BOOL):
            return False
        pending += () if isinstance(part, ex.Read) else part.operands
    return True


def _as_probit(expr: ex.Expr) -> ex.Expr | None:
    """`Normal(m, v) > c` as a draw of a Bool, whose chance is known exactly."""
    if not (isinstance(expr, ex.Apply) and expr.operator in ("<", "<=", ">", ">=")):
        return None
    drawn, span = [at for at, operand in enumerate(expr.operands) if operand.has_draws], expr.span
    noise = expr.operands[drawn[0]] if len(drawn) == 1 else None
    if not (isinstance(noise, ex.Draw) and noise.family == "Normal") or any(e.has_draws for e in noise.operands):
        return None
    (mean, variance), other = noise.operands, expr.operands[1 - drawn[0]]
    margin = ex.Apply(REAL, span, (mean, other) if (expr.operator[0] == ">") != drawn[0] else (other, mean), "-")
    score = apply("/", margin, apply("sqrt", variance))
    logs = apply("log normal cdf", apply("negate", score)), apply("log normal cdf", score)
    return ex.Draw(BOOL, span, logs, "Softmax", (0, 1))
