"""Lowering an expression until it reads only columns: known values, and links to hidden variables."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from math import inf

import numpy as np

from pgmdsl.arrays import Array, offsets, ranks_within
from pgmdsl.ground.aggregates import elements_of, has_default_fallback, split_guard
from pgmdsl.ground.builder import Builder
from pgmdsl.ground.lowering import EVERYWHERE, Lowering, Place
from pgmdsl.ground.variables import rows_read
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Attribute
from pgmdsl.model.types import BOOL, INT, REAL, TIME, Tensor, Type
from pgmdsl.relational.keys import group_rows
from pgmdsl.statespace.sources import STATIC, Link, Role, Source, Unfit

MOST_TERMS = 256  # of one aggregate over attributes
_IS_FIRST, _SO_FAR = 2**39, 2**39 + 1  # slots above those of a model and of its lowering
_FOLDS: dict[str, tuple[str, float]] = {"prod": ("*", 1), "all": ("min", 1), "any": ("max", 0), "min": ("min", inf)}
_FOLDS |= dict.fromkeys(("count", "sum", "mean"), ("+", 0)) | dict.fromkeys(("max", "select"), ("max", -inf))


def lower(source: Source, expr: ex.Expr, source_of: Callable[[Attribute], Source]) -> list[Source]:
    """Gives the source its value and links, and returns any running totals that it needs.

    A weight or a target moves to the latest slice that it reads.
    """
    if not len(source.active):
        source.value = ex.constant(0, source.type, source.span)
        return []
    lowering = _Lowering(source, source_of)
    is_whole = len(source.active) == source.frame.size
    source.value = lowering.residual(expr, EVERYWHERE if is_whole else Place(source.active))
    source.frame = lowering.frame
    for slot, link in lowering.links.items():
        link.rows = lowering.frame[slot]
        source.links.append(link)
    return lowering.totals


class _Lowering(Lowering):
    def __init__(self, source: Source, source_of: Callable[[Attribute], Source]) -> None:
        super().__init__(Builder(source.frame.world, {}, 0), source.frame)
        self._source, self._source_of = source, source_of
        self._dated: set[Hashable] = set()
        self._expanding: set[Source] = set()
        self.totals: list[Source] = []
        self.links: dict[int, Link] = {}  # by the slot of the parent's rows

    def residual(self, expr: ex.Expr, place: Place = EVERYWHERE, cap: float = inf) -> ex.Expr:
        if isinstance(expr, ex.Cases) and not (expr.is_known and not isinstance(expr.type, Tensor)):
            return self._cases(expr, place)
        if expr.is_known and not isinstance(expr, ex.Vector):
            return super().residual(expr, place)
        if isinstance(expr, ex.Read):
            return self._linked(expr, place)
        if isinstance(expr, ex.Aggregate) and self._is_over_time(expr, place):
            return self._running_total(expr, place)
        if isinstance(expr, ex.Aggregate):
            return self.residual(self._written_out(expr, place), place)
        if isinstance(expr, ex.Pick):
            return self.residual(self._as_draw(expr), place)
        return replace(expr, operands=tuple(self.residual(operand, place) for operand in expr.operands))

    def _linked(self, read: ex.Read, place: Place) -> ex.Expr:
        parent, instance = self._source_of(read.attribute), (read.attribute, *(each.key for each in read.operands))
        rows = self.column(instance, place, lambda frame: rows_read(read, frame), -1)
        if self._source.role is not Role.VARIABLE and (place.rows is not None or instance not in self._dated):
            where, steps = slice(None) if place.rows is None else place.rows, self._source.steps
            steps[where] = np.maximum(steps[where], parent.steps[self.frame[rows][where]])
            self._dated |= {instance} if place.rows is None else set()
        if self._source.role is Role.TARGET and parent.formula is not None and parent not in self._expanding:
            self._expanding.add(parent)
            arguments = {binder.slot: each for binder, each in zip(read.attribute.arguments, read.operands)}
            value = self.residual(ex.substituted(parent.formula, arguments), place)
            self._expanding.remove(parent)
            return value
        if (readings := parent.readings) is None:
            return self._hidden(read, parent, rows)
        values = self.column(("value", read.key), place, lambda frame: readings[frame[rows], read.element], 0)
        known, is_hidden = ex.Variable(read.type, read.span, (), values), np.isnan(self.at(place)[values])
        if not is_hidden.any():
            return known
        rest = self.column(("rest", read.key), place.where(is_hidden), lambda frame: frame[rows], -1)
        if is_hidden.all():
            return self._hidden(read, parent, rest)
        flag = self.column(("is hidden", read.key), place, lambda frame: np.isnan(frame[values]), 0)
        parts = (ex.Variable(BOOL, read.span, (), flag), self._hidden(read, parent, rest), known)
        return ex.Cases(read.type, read.span, parts)

    def _hidden(self, read: ex.Read, parent: Source, rows: int) -> ex.Parent:
        slots = self.links.setdefault(rows, Link(parent, self.frame[rows], {})).slots
        if read.element not in slots:
            slots[read.element] = self.builder.new_slot()
        return ex.Parent(read.type, read.span, (), slots[read.element], read.attribute)

    def _is_over_time(self, expr: ex.Aggregate, place: Place) -> bool:
        is_plain = expr.operator in _FOLDS and expr.operator != "select"
        is_plain = is_plain and (has_default_fallback(expr) or not split_guard(expr.operands[1])[1])
        is_asked = self._source.role is Role.TARGET and self.at(place).size == 1
        return is_plain and is_asked and any(binder.type == TIME for binder in expr.binders)

    def _running_total(self, expr: ex.Aggregate, place: Place) -> ex.Expr:
        """A variable that takes in each element in its own slice, so that none need be held until the last."""
        (body, _, fallback), (operator, _) = expr.operands, _FOLDS[expr.operator]
        elements, _, random = elements_of(expr, self.at(place))
        if random:
            body = ex.Cases(expr.type, expr.span, (ex.all_of(random, expr.span), body, fallback))
        if not elements.size:
            return self.residual(fallback, place)
        rows, span, type_ = np.arange(elements.size), expr.span, REAL if expr.operator == "mean" else expr.type
        total = Source(span.text, span, type_, Role.TARGET, elements, np.full(elements.size, STATIC), rows, rows)
        self.totals += [*lower(total, body, self._source_of), total]
        order, before = np.argsort(total.steps, kind="stable"), np.full(elements.size, -1)
        before[order[1:]] = order[:-1]
        total.role, total.series = Role.VARIABLE, ranks_within(total.steps) + (total.steps != STATIC) * elements.size
        total.series = group_rows([total.series], elements.size).of_row
        total.frame = total.frame.extended({_IS_FIRST: before < 0})
        total.links.append(Link(total, before, {0: _SO_FAR}))
        step = ex.Apply(type_, span, (ex.Parent(type_, span, (), _SO_FAR, None), total.value), operator)
        total.value = ex.Cases(type_, span, (ex.Variable(BOOL, span, (), _IS_FIRST), total.value, step))
        last, where = self.column(None, place, lambda _: order[-1:], -1), 0 if place.rows is None else place.rows
        self._source.steps[where] = np.maximum(self._source.steps[where], total.steps.max())
        self.links[last] = Link(total, self.frame[last], {0: (slot := self.builder.new_slot())})
        parts = (ex.Parent(type_, span, (), slot, None), ex.constant(elements.size, INT, span))
        return ex.Apply(REAL, span, parts, "/") if expr.operator == "mean" else parts[0]

    def _written_out(self, expr: ex.Aggregate, place: Place) -> ex.Expr:
        """The first element of each row, with its second, and so on."""
        (body, _, fallback), span = expr.operands, expr.span
        if expr.operator == "mode":
            raise Unfit("it reads a `mode` of attributes", span)
        (operator, neutral), (elements, counts, random) = _FOLDS[expr.operator], elements_of(expr, self.at(place))
        if counts.max(initial=0) > MOST_TERMS:
            raise Unfit(f"an aggregate reads {counts.max():,} variables, and the limit is {MOST_TERMS}", span)

        def stored(type_: Type, values: Array) -> ex.Expr:
            return ex.Variable(type_, span, (), self.column(None, place, lambda _: values, 0))

        passes, terms = [], []
        for rank in range(counts.max(initial=0)):
            picks = np.where(counts > rank, offsets(counts)[:-1] + rank, 0)
            values = {binder.slot: stored(binder.type, elements[binder.slot][picks]) for binder in expr.binders}
            guards = (ex.substituted(each, values) for each in random)
            passes.append(ex.all_of([stored(BOOL, counts > rank), *guards], span))
            parts = (passes[-1], ex.substituted(body, values), ex.constant(neutral, REAL, span))
            terms.append(ex.Cases(REAL, span, parts))
        if not terms:
            return fallback
        total, count = _folded(operator, terms, expr.type), _folded("+", passes, INT)
        if expr.operator == "mean":
            total = ex.Apply(REAL, span, (total, count), "/")
        elif ex.is_literal(fallback, neutral):
            return total
        is_filled = ex.Apply(BOOL, span, (count, ex.constant(0, INT, span)), ">") if random else passes[0]
        return ex.Cases(expr.type, span, (is_filled, total, fallback))

    def _as_draw(self, pick: ex.Pick) -> ex.Expr:
        candidates, span = self.frame.world.skeleton.values(pick.binder.type).tolist(), pick.span
        if len(candidates) > MOST_TERMS:
            raise Unfit(f"a draw picks among {len(candidates):,} objects, and the limit is {MOST_TERMS}", span)
        (weight, guard), nothing = pick.operands, ex.constant(0 if pick.family == "Choice" else -inf, REAL, span)
        each = ex.Cases(REAL, span, (guard, weight, nothing))
        weights = (ex.substituted(each, {pick.binder.slot: ex.constant(c, pick.binder.type, span)}) for c in candidates)
        return ex.Draw(pick.type, span, tuple(weights), pick.family, tuple(candidates))


def _folded(operator: str, terms: Sequence[ex.Expr], type_: Type) -> ex.Expr:
    if len(terms) == 1:
        return terms[0]
    halves = (_folded(operator, terms[: len(terms) // 2], type_), _folded(operator, terms[len(terms) // 2 :], type_))
    return ex.Apply(type_, terms[0].span, halves, operator)
