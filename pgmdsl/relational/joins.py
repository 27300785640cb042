"""Guards as joins: the assignments that pass, without a cross product wherever a join exists."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from math import prod
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Array, Ints, offsets, runs
from pgmdsl.diagnostics import Span, error
from pgmdsl.limits import MOST_GROUNDINGS
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Binder, Plate, Relation
from pgmdsl.model.types import TIME
from pgmdsl.relational import evaluate
from pgmdsl.relational.bands import narrowest_band
from pgmdsl.relational.frame import Fault, Frame, World
from pgmdsl.relational.keys import combined_keys, distinct_rows, in_order
from pgmdsl.relational.skeleton import Rows

_FEW_MATCHES = 16  # for each row; past this a band may be narrower than an equality


class _Step(NamedTuple):
    """A join that is sized but not made: each row of the frame meets a run of the candidates, or a few."""

    candidates: dict[int, Array]  # a column for each binder that it binds
    starts: Ints
    counts: Ints
    settled: list[ex.Expr]  # the conditions that it makes true


def plate_rows(plate: Plate, world: World) -> Rows:
    if plate not in world.plates and (relation := _as_relation(plate)):
        world.plates[plate] = world.skeleton.tuples[relation]
    if plate not in world.plates:
        frame = Frame(world, 1)
        if plate.span is not None:
            frame = expand(frame, plate.binders, plate.guards, plate.span)
        columns = tuple(frame[binder.slot] for binder in plate.binders)
        world.plates[plate] = Rows(world.skeleton, tuple(binder.type for binder in plate.binders), columns, frame.size)
    return world.plates[plate]


def _as_relation(plate: Plate) -> Relation | None:
    """The relation whose tuples are the plate's assignments just as they stand."""
    guard = plate.guards[0] if len(plate.guards) == 1 else None
    if not isinstance(guard, ex.Holds) or guard.relation.place_types != tuple(each.type for each in plate.binders):
        return None
    slots = [operand.slot if type(operand) is ex.Variable else None for operand in guard.operands]
    return guard.relation if slots == [binder.slot for binder in plate.binders] else None


def rows_of_plate(plate: Plate, frame: Frame) -> Ints:
    """For a frame that lies inside the plate, the assignment that each of its rows belongs to."""
    return plate_rows(plate, frame.world).find([frame[binder.slot] for binder in plate.binders], frame.size)


def plate_frame(plate: Plate, world: World) -> Frame:
    rows = plate_rows(plate, world)
    columns = {binder.slot: column for binder, column in zip(plate.binders, rows.columns)}
    return Frame(world, rows.count, columns, plate.binders)


def expand(frame: Frame, binders: Sequence[Binder], conditions: Sequence[ex.Expr], span: Span) -> Frame:
    """Each row of the frame with each assignment that passes the known conditions, in order, once."""
    parts = list(_Join(span).bind(frame, list(binders), list(conditions)))
    rows = _concatenated([part.rows_in(frame) for part in parts])
    columns = [_concatenated([part[binder.slot] for part in parts]) for binder in binders]
    positions = [frame.world.skeleton.positions(binder.type, column) for binder, column in zip(binders, columns)]
    if (order := distinct_rows([rows, *positions], len(rows))) is not None:
        rows, columns = rows[order], [column[order] for column in columns]
    return frame.take(rows, {binder.slot: column for binder, column in zip(binders, columns)}, binders)


def _concatenated(arrays: list[Array]) -> Array:
    return arrays[0] if len(arrays) == 1 else np.concatenate([np.empty(0, np.int64), *arrays])


class _Join:
    """Conditions are tried early and out of order for speed; one that faults then waits for its turn."""

    def __init__(self, span: Span) -> None:
        self._span = span
        self._passed_over: Fault | None = None

    def bind(self, frame: Frame, unbound: list[Binder], conditions: list[ex.Expr]) -> Iterator[Frame]:
        """Frames that together hold every assignment; there are several only for an `or`."""
        frame, conditions = self._filter(frame, unbound, conditions)
        if frame.size == 0:
            return
        if not unbound:
            yield frame
            return
        steps = [*self._relation_steps(frame, unbound, conditions), *self._equality_steps(frame, unbound, conditions)]
        if not steps and (parts := self._alternatives(frame, unbound, conditions)) is not None:
            yield from parts
            return
        if all(step.counts.sum() > _FEW_MATCHES * frame.size for step in steps):
            steps += self._band_steps(frame, unbound, conditions, or_product=not steps)
        step = min(steps, key=lambda step: step.counts.sum())
        bound = [binder for binder in unbound if binder.slot in step.candidates]
        unbound = [binder for binder in unbound if binder.slot not in step.candidates]
        conditions = [condition for condition in conditions if condition not in step.settled]
        self._check_size(frame, int(step.counts.sum()), unbound, conditions)
        starts, counts = step.starts.ravel(), step.counts.ravel()
        is_one_run = np.array_equal(starts[1:], (starts + counts)[:-1])
        picks = slice(starts[0], starts[-1] + counts[-1]) if is_one_run else runs(starts, counts)
        rows = np.arange(frame.size, dtype=np.int32).repeat(step.counts.reshape(frame.size, -1).sum(axis=1))
        columns = {slot: column[picks] for slot, column in step.candidates.items()}
        yield from self.bind(frame.take(rows, columns, bound), unbound, conditions)

    def _check_size(self, frame: Frame, size: int, unbound: list[Binder], conditions: list[ex.Expr]) -> None:
        free = [binder for binder in unbound if not any(binder.slot in condition.slots for condition in conditions)]
        size *= prod(len(frame.world.skeleton.values(binder.type)) for binder in free)
        if size > MOST_GROUNDINGS:
            raise self._passed_over or error(
                self._span,
                f"grounding this would go through {size:,} assignments; the limit is {MOST_GROUNDINGS:,}",
                "tie its variables together with a relation or an equality after `where`",
            )

    def _filter(self, frame: Frame, unbound: list[Binder], conditions: list[ex.Expr]) -> tuple[Frame, list[ex.Expr]]:
        slots, pending = {binder.slot for binder in unbound}, []
        for condition in conditions:
            if condition.slots & slots:
                pending.append(condition)
                continue
            try:
                frame = frame.where(evaluate.truth(condition, frame))
            except Fault:
                if not pending:
                    raise
                pending.append(condition)
        return frame, pending

    def _domain(self, frame: Frame, binder: Binder, conditions: list[ex.Expr]) -> tuple[Frame, list[ex.Expr]]:
        """The binder's values that pass the conditions on it alone, and those conditions."""
        values = frame.world.skeleton.values(binder.type)
        domain, settled = Frame(frame.world, len(values), {binder.slot: values}, [binder]), []
        for condition in conditions:
            if condition.slots == {binder.slot}:
                with suppress(Fault):
                    domain = domain.where(evaluate.truth(condition, domain))
                    settled.append(condition)
        return domain, settled

    def _relation_steps(self, frame: Frame, unbound: list[Binder], conditions: list[ex.Expr]) -> Iterator[_Step]:
        by_slot = {binder.slot: binder for binder in unbound}
        for condition in conditions:
            if not isinstance(condition, ex.Holds):
                continue
            is_open = [bool(operand.slots & by_slot.keys()) for operand in condition.operands]
            if any(is_open) and all(type(e) is ex.Variable for e, open_ in zip(condition.operands, is_open) if open_):
                try:
                    yield _relation_step(frame, condition, by_slot)
                except Fault as fault:
                    self._passed_over = fault

    def _equality_steps(self, frame: Frame, unbound: list[Binder], conditions: list[ex.Expr]) -> Iterator[_Step]:
        for binder in unbound:
            if not (equalities := dict(_equalities(binder, unbound, conditions))):
                continue
            domain, settled = self._domain(frame, binder, conditions)
            try:
                own = [evaluate.evaluate(side, domain) for side, _ in equalities.values()]
                other = [evaluate.evaluate(side, frame) for _, side in equalities.values()]
            except Fault as fault:
                self._passed_over = fault
                continue
            yield _equijoin(other, own, {binder.slot: domain[binder.slot]}, [*settled, *equalities])

    def _alternatives(self, frame: Frame, unbound: list[Binder], conditions: list[ex.Expr]) -> list[Frame] | None:
        """For an `or` whose every branch is a join, the union of those joins."""
        slots = {binder.slot for binder in unbound}
        for place, condition in enumerate(conditions):
            branches = [ex.conjuncts(branch) for branch in ex.disjuncts(condition)]
            if len(branches) > 1 and all(any(_joins(part, slots) for part in branch) for branch in branches):
                rewritten = [[*conditions[:place], *branch, *conditions[place + 1 :]] for branch in branches]
                try:
                    parts = [part for each in rewritten for part in self.bind(frame, unbound, each)]
                except Fault as fault:
                    self._passed_over = fault
                    continue
                self._check_size(frame, sum(part.size for part in parts), [], [])
                return parts
        return None

    def _band_steps(
        self, frame: Frame, unbound: list[Binder], conditions: list[ex.Expr], or_product: bool
    ) -> Iterator[_Step]:
        """Bind one binder to the stretches of its domain that comparisons allow, or else to all of it."""
        # Time goes last, since its bounds are usually fields of the other variables.
        binder = min(unbound, key=lambda binder: binder.type == TIME)
        domain, settled = self._domain(frame, binder, conditions)
        values = domain[binder.slot]
        if band := narrowest_band(frame, domain, binder.slot, {each.slot for each in unbound}, conditions):
            yield _Step({binder.slot: values[band.order]}, band.starts, band.ends - band.starts, settled + band.settled)
        elif or_product:
            yield _product({binder.slot: values}, frame, settled)


def _product(candidates: dict[int, Array], frame: Frame, settled: list[ex.Expr]) -> _Step:
    count = len(next(iter(candidates.values())))
    return _Step(candidates, np.zeros(frame.size, np.int64), np.full(frame.size, count), settled)


def _joins(condition: ex.Expr, unbound: set[int]) -> bool:
    is_equality = isinstance(condition, ex.Apply) and condition.operator == "==" and len(condition.slots) > 1
    return (is_equality or isinstance(condition, ex.Holds)) and bool(condition.slots & unbound)


def _equalities(
    binder: Binder, unbound: list[Binder], conditions: list[ex.Expr]
) -> Iterator[tuple[ex.Expr, tuple[ex.Expr, ex.Expr]]]:
    """Each equality with its two sides, where the first reads this binder alone and the second only bound ones."""
    slots = {each.slot for each in unbound}
    for condition in conditions:
        if isinstance(condition, ex.Apply) and condition.operator == "==":
            for own, other in (condition.operands, condition.operands[::-1]):
                if own.slots == {binder.slot} and other.slots and not other.slots & slots:
                    yield condition, (own, other)


def _relation_step(frame: Frame, condition: ex.Holds, unbound: dict[int, Binder]) -> _Step:
    skeleton = frame.world.skeleton
    tuples = skeleton.tuples[condition.relation]
    candidates: dict[int, Array] = {}
    wanted, offered, requirements = [], [], []
    for operand, type_, column in zip(condition.operands, tuples.types, tuples.columns):
        if not isinstance(operand, ex.Variable) or operand.slot not in unbound:
            wanted.append(evaluate.evaluate(operand, frame))
            offered.append(column)
        elif operand.slot in candidates:
            requirements.append(column == candidates[operand.slot])
        else:
            candidates[operand.slot] = column
            if unbound[operand.slot].type != type_:
                requirements.append(skeleton.positions(unbound[operand.slot].type, column) >= 0)
    if requirements:
        keep = np.logical_and.reduce(requirements)
        candidates = {slot: column[keep] for slot, column in candidates.items()}
        offered = [column[keep] for column in offered]
    return _equijoin(wanted, offered, candidates, [condition]) if wanted else _product(candidates, frame, [condition])


def _equijoin(wanted: list[Array], offered: list[Array], candidates: dict[int, Array], settled: list[ex.Expr]) -> _Step:
    """Meet each row's `wanted` keys with the candidates whose `offered` keys are equal. NaN equals nothing."""
    size, count = len(wanted[0]), len(offered[0])
    columns = [np.concatenate(pair) for pair in zip(wanted, offered)]
    gaps = [np.isnan(column) for column in columns if column.dtype.kind == "f"]
    if gaps and (is_missing := np.logical_or.reduce(gaps)).any():
        side = np.where(np.arange(size + count) < size, 1, 2)
        columns = [np.where(is_missing, side, 0), *(np.where(is_missing, 0, column) for column in columns)]
    keys, extent = combined_keys(columns, size + count)
    (order, own), others = in_order(keys[size:]), keys[:size]
    if order is not None:
        candidates = {slot: column[order] for slot, column in candidates.items()}
    if extent <= 4 * len(keys):
        tally = np.bincount(own, minlength=extent)
        return _Step(candidates, offsets(tally)[others], tally[others], settled)
    starts = np.searchsorted(own, others, "left")
    return _Step(candidates, starts, np.searchsorted(own, others, "right") - starts, settled)
