"""Lowering: working out the known part of an expression over a frame.

What is left, the residual, reads only columns: known values, and parents. Conditions on known data decide which rows
read what, and anything too wide for one table is cut into helper variables.
"""

from collections.abc import Callable, Hashable
from dataclasses import replace
from math import ceil, floor, inf, prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from pgmdsl.arrays import Array, Ints, Mask
from pgmdsl.ground import aggregates, choices
from pgmdsl.ground.builder import Builder
from pgmdsl.ground.open_lowering import OpenLowering, is_boundary
from pgmdsl.ground.tabulate import add_helpers
from pgmdsl.ground.variables import variables_read
from pgmdsl.model import expressions as ex
from pgmdsl.model.bounds import bounds
from pgmdsl.model.types import BOOL, Finite, Type, is_whole
from pgmdsl.relational.evaluate import evaluate, truth
from pgmdsl.relational.frame import Fault, Frame
from pgmdsl.relational.joins import plate_frame, rows_of_plate

_Rows: TypeAlias = Any  # a mask over some rows, or one np.bool_ for them all
SMALL_TABLE = 1024  # combinations of parent states past which cutting is worth a try


class Place(NamedTuple):
    """The rows that reach a part of an expression, and whether a random condition stands before it."""

    rows: Ints | None = None  # None for all
    is_conditional: bool = False

    def where(self, mask: _Rows) -> "Place":
        if mask.all():
            return self
        return self._replace(rows=np.flatnonzero(mask) if self.rows is None else self.rows[mask])


EVERYWHERE = Place()


def _is_tidied(expr: ex.Expr) -> bool:
    return isinstance(expr, ex.Apply) and expr.operator == "tidy"


class Lowering:
    everywhere = EVERYWHERE

    def __init__(self, builder: Builder, frame: Frame) -> None:
        self.builder = builder
        self.frame = frame.extended({})  # gains the residuals' columns
        self._columns: dict[Hashable, tuple[int, Mask | None]] = {}  # a slot, and which rows are still unfilled
        self._aggregates: dict[Hashable, ex.Expr] = {}

    def nested(self, frame: Frame) -> "Lowering":
        return Lowering(self.builder, frame)

    def at(self, place: Place) -> Frame:
        return self.frame if place.rows is None else self.frame.take(place.rows)

    def residual(self, expr: ex.Expr, place: Place = EVERYWHERE, cap: float = inf) -> ex.Expr:
        """`cap` says that all values from it upward are treated alike, which lets a count stop there."""
        if isinstance(expr, ex.Literal | ex.Fail | ex.Parent) and not expr.operands:
            return expr
        if expr.is_known and not self.builder.tape.learns(expr):
            return self._known(expr, place)
        if is_boundary(expr):
            return self.helper_column(None, expr.type, expr, place, lambda rows: OpenLowering(self).states(expr, rows))
        if isinstance(expr, ex.Fail) and expr.is_hybrid:
            return replace(expr, operands=())
        if isinstance(expr, ex.Read):
            return self._read(expr, place)
        if isinstance(expr, ex.Cases):
            return self._cases(expr, place)
        if isinstance(expr, ex.Aggregate):
            return expr if expr.is_known else self._aggregate(expr, place, cap)
        if isinstance(expr, ex.Pick):
            return choices.lower_pick(expr, self, place)
        if isinstance(expr, ex.Draw) and (causes := choices.as_independent_causes(expr, self, place)):
            return self.residual(causes, place)
        if isinstance(expr, ex.Shared):
            return self.helper_column(expr.number, expr.type, expr, place, lambda frame: self._shared(expr, frame))
        if isinstance(expr, ex.Let):
            self.bind(expr, place)
            return self.residual(expr.operands[1], place)
        caps = [cap if _is_tidied(expr) else self._cap(expr, each, place) for each in expr.operands]
        operands = [self.residual(each, place, own_cap) for each, own_cap in zip(expr.operands, caps)]
        return self._narrowed(expr, operands, [place] * len(operands))

    def bind(self, expr: ex.Let, place: Place) -> None:
        if expr.operands[0].is_open:
            self._fill(expr.slot, place.rows, OpenLowering(self).numbers(expr.operands[0], self.at(place)), -1)
            return
        value = self.as_helper(self.residual(expr.operands[0], place), place)
        self._fill(expr.slot, place.rows, self.at(place)[value.slot], -1)
        self.builder.widths[expr.slot] = self.builder.widths[value.slot]

    def _read(self, read: ex.Read, place: Place) -> ex.Expr:
        builder, domain = self.builder, self.builder.domain(read.attribute)
        slot = self.column(read.key, place, lambda frame: variables_read(read, frame, builder), -1)
        if (known := builder.known_states) is not None and (known[self.at(place)[slot]] >= 0).any():
            states = self.column(("state", read.key), place, lambda frame: known[frame[slot]], -1)
            is_known = self.column(("is known", read.key), place, lambda frame: frame[states] >= 0, 0)
            values = self.column(("value", read.key), place, lambda frame: domain.values[frame[states]], 0)
            value = ex.Variable(read.type, read.span, (), values)
            if self.at(place)[is_known].all():
                return value
            slot = self.column(("rest", read.key), place, lambda frame: np.where(frame[is_known], -1, frame[slot]), -1)
            parent, flag = self._parent(read, slot), ex.Variable(BOOL, read.span, (), is_known)
            return ex.Cases(read.type, read.span, (flag, value, parent))
        return self._parent(read, slot)

    def _parent(self, read: ex.Read, slot: int) -> ex.Parent:
        self.builder.widths[slot] = len(self.builder.domain(read.attribute))
        return ex.Parent(read.type, read.span, (), slot, read.attribute)

    def _aggregate(self, expr: ex.Aggregate, place: Place, cap: float) -> ex.Expr:
        if (residual := self._aggregates.get((expr.key, cap))) is None:
            residual = aggregates.lower_aggregate(expr, self, place, cap)
            if place.rows is None and not expr.has_draws:
                self._aggregates[expr.key, cap] = residual
        return residual

    def _shared(self, expr: ex.Shared, frame: Frame) -> Ints:
        if expr.number not in self.builder.shared:
            whole = self.nested(plate_frame(expr.plate, self.builder.world))
            helper = whole.as_helper(whole.residual(expr.operands[0]), EVERYWHERE)
            self.builder.shared[expr.number] = whole.frame[helper.slot]
        return self.builder.shared[expr.number][rows_of_plate(expr.plate, frame)]

    def column(self, key: Hashable | None, place: Place, compute: Callable[[Frame], Array], filler: int) -> int:
        """The slot of a column that holds `compute` on these rows. Equal keys share one, filled once."""
        slot, unfilled = self._columns.get(key) or (self.builder.new_slot(), np.ones(self.frame.size, bool))
        if unfilled is not None:
            place = place.where(unfilled if place.rows is None else unfilled[place.rows])
            if place.rows is None or len(place.rows):
                self._fill(slot, place.rows, compute(self.at(place)), filler)
            if place.rows is not None:
                unfilled[place.rows] = False
            if key is not None:
                self._columns[key] = (slot, None if place.rows is None else unfilled)
        return slot

    def _fill(self, slot: int, rows: Ints | None, values: Array, filler: int) -> None:
        if rows is not None:
            column = self.frame.columns.get(slot)
            column = np.full(self.frame.size, filler, values.dtype) if column is None else column
            column = column.astype(np.result_type(column, values))
            column[rows], values = values, column
        self.frame.columns[slot] = values

    def helper_column(
        self, key: Hashable | None, type_: Type, near: ex.Expr, place: Place, make: Callable[[Frame], Ints]
    ) -> ex.Parent:
        slot = self.column(key, place, make, -1)
        helpers = self.frame[slot]
        self.builder.widths[slot] = int(self.builder.sizes_of(helpers[helpers >= 0]).max(initial=1))
        return ex.Parent(type_, near.span, (), slot, None)

    def as_helper(self, residual: ex.Expr, place: Place) -> ex.Parent:
        if isinstance(residual, ex.Parent) and residual.attribute is None:
            return residual
        return self.helper_column(
            None, residual.type, residual, place, lambda f: add_helpers(residual, f, self.builder)
        )

    def _known(self, expr: ex.Expr, place: Place) -> ex.Expr:
        try:
            if not expr.slots:
                value = evaluate(expr, self.at(place).take(np.zeros(1, np.int64)))[0]
                return ex.constant(float(value), expr.type, expr.span)
            return ex.Variable(expr.type, expr.span, (), self.column(expr.key, place, lambda f: evaluate(expr, f), 0))
        except Fault as fault:
            if fault.missing or not place.is_conditional:
                raise
            # Whether the random conditions before it can hold for these rows shows only in the table.
            failure = ex.Fail(expr.type, fault.span, (), fault.message(), fault.hint)
            fails = np.zeros(self.frame.size, bool)
            fails[fault.rows_in(self.frame) if expr.slots else slice(None)] = True
        rest = place.where(~fails if place.rows is None else ~fails[place.rows])
        if rest.rows is not None and not len(rest.rows):
            return failure
        flag = ex.Variable(BOOL, expr.span, (), self.column(None, EVERYWHERE, lambda _: fails, 0))
        return ex.Cases(expr.type, expr.span, (flag, failure, self._known(expr, rest)))

    def _cap(self, expr: ex.Expr, operand: ex.Expr, place: Place) -> float:
        """In `count(...) >= 2` or `min(count(...), 2)`, the count need not go past 2."""
        if operand.is_known or not isinstance(operand.operands[0] if _is_tidied(operand) else operand, ex.Aggregate):
            return inf
        if isinstance(expr, ex.Member):
            return max((floor(high) + 1 if high < inf else inf for _, high in expr.ranges), default=inf)
        if not isinstance(expr, ex.Apply) or expr.operator not in ("==", "!=", "<", "<=", ">", ">=", "min"):
            return inf
        other = expr.operands[operand is expr.operands[0]]
        try:
            limit = float(evaluate(other, self.at(place)).max()) if other.is_known else inf
        except Fault:
            return inf
        is_tight = expr.operator in (("min", ">=", "<") if operand is expr.operands[0] else ("min", "<=", ">"))
        return inf if not abs(limit) < inf else ceil(limit) if is_tight else floor(limit) + 1

    def _cases(self, expr: ex.Cases, place: Place) -> ex.Expr:
        operands: list[ex.Expr] = []
        places: list[Place] = []
        last, unreached = expr.operands[-1], ex.constant(0, expr.type, expr.span)
        for condition, body in expr.arms:
            test = self.residual(condition, place)
            may_hold, may_fail = self.possibilities(test, place)
            after = place._replace(is_conditional=place.is_conditional or not test.is_known)
            is_settled = isinstance(test, ex.Literal | ex.Variable)  # anything else may hold a fault, so it stays
            if is_settled and not may_fail.any():
                last = body
                break
            if may_hold.any():
                operands += [test, self.residual(body, after.where(may_hold))]
                places += [place, after.where(may_hold)]
            elif not is_settled:
                operands += [test, unreached]
                places += [place, place]
            if not may_fail.any():
                last = unreached
                break
            place = after.where(may_fail)
        operands.append(self.residual(last, place))
        return self._narrowed(expr, *self._tail_cut(expr, operands, [*places, place])) if places else operands[0]

    def possibilities(self, test: ex.Expr, place: Place) -> tuple[_Rows, _Rows]:
        """Where known data leaves it open that a residual is true, and that it is false."""
        if isinstance(test, ex.Literal):
            return np.bool_(test.value), np.bool_(not test.value)
        if type(test) is ex.Variable:
            holds = truth(test, self.at(place))
            return holds, ~holds
        if isinstance(test, ex.Apply) and test.operator == "not":
            may_hold, may_fail = self.possibilities(test.operands[0], place)
            return may_fail, may_hold
        if not isinstance(test, ex.Cases):
            return self._where_observed(test, place)
        may_hold, may_fail, reach = np.False_, np.False_, np.True_
        for condition, body in [*test.arms, (ex.constant(1, BOOL, test.span), test.operands[-1])]:
            (enters, passes), (holds, fails) = self.possibilities(condition, place), self.possibilities(body, place)
            may_hold, may_fail = may_hold | (reach & enters & holds), may_fail | (reach & enters & fails)
            reach = reach & passes
        return may_hold, may_fail

    def _where_observed(self, test: ex.Expr, place: Place) -> tuple[_Rows, _Rows]:
        """With known states, a comparison is decided on the rows where all of its parents have one."""
        if self.builder.known_states is None or test.has_draws:
            return np.True_, np.True_
        parents = test.parts(ex.Parent)
        is_formula = test.reads_attributes and not parents
        if is_formula or any(parent.attribute is None for parent in parents):
            return np.True_, np.True_
        frame = self.at(place)
        is_decided, holds = np.ones(frame.size, bool), np.zeros(frame.size, bool)
        for parent in parents:
            is_decided &= frame[parent.slot] < 0
        try:
            holds[is_decided] = truth(test, frame.where(is_decided))
        except Fault:
            return np.True_, np.True_
        return holds | ~is_decided, ~holds

    def _combinations(self, slots: frozenset[int]) -> int:
        return prod(self.builder.widths.get(slot, 1) for slot in slots)

    def _is_worth_cutting(self, part: ex.Expr, elsewhere: frozenset[int]) -> bool:
        """Whether a helper for this part has fewer states than the parents that only it reads."""
        private = [slot for slot in part.slots - elsewhere if slot in self.builder.widths]
        low, high = bounds(part) if is_whole(part.type) else (-inf, inf)
        states = len(part.type) if isinstance(part.type, Finite) else high - low + 1
        return len(private) > 1 if states == inf else states < self._combinations(frozenset(private))

    def _narrowed(self, expr: ex.Expr, operands: list[ex.Expr], places: list[Place]) -> ex.Expr:
        result = replace(expr, operands=tuple(operands))
        if len(operands) > 1 and self._combinations(result.slots) > SMALL_TABLE:
            widest = sorted(range(len(operands)), key=lambda at: -self._combinations(operands[at].slots))
            for at in widest[:32]:
                elsewhere = frozenset().union(*(each.slots for other, each in enumerate(operands) if other != at))
                if self._combinations(elsewhere | operands[at].slots) <= SMALL_TABLE:
                    break
                if self._is_worth_cutting(operands[at], elsewhere):
                    operands[at] = self.as_helper(operands[at], places[at])
            result = replace(expr, operands=tuple(operands))
        return result

    def _tail_cut(
        self, expr: ex.Cases, operands: list[ex.Expr], places: list[Place]
    ) -> tuple[list[ex.Expr], list[Place]]:
        """A long run of arms that read different parents, as a chain: the later arms become one helper."""
        before = [frozenset[int]()]
        for operand in operands:
            before.append(before[-1] | operand.slots)
        if self._combinations(before[-1]) <= SMALL_TABLE:
            return operands, places
        tail_slots = operands[-1].slots
        for start in range(len(operands) - 3, 0, -2):
            tail_slots |= operands[start].slots | operands[start + 1].slots
            if (
                self._combinations(tail_slots - before[start]) >= 16
                and self._combinations(tail_slots) > SMALL_TABLE / 4
            ):
                tail = replace(expr, operands=tuple(operands[start:]))
                if self._is_worth_cutting(tail, before[start]):
                    helper = self.as_helper(tail, places[start])
                    operands, places, tail_slots = [*operands[:start], helper], places[: start + 1], helper.slots
        return operands, places
