"""Expressions over a few representative objects, for every state of their variables."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import NamedTuple, TypeAlias

import numpy as np

from pgmdsl.arrays import Array, Floats, Mask, sums_by
from pgmdsl.diagnostics import squeezed
from pgmdsl.ground.aggregates import split_guard
from pgmdsl.lifted.terms import NotLiftable, Term, guard_of, own_read
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Attribute, Binder
from pgmdsl.model.types import BOOL, REAL
from pgmdsl.query.mentions import exists
from pgmdsl.relational.draws import outcomes
from pgmdsl.relational.evaluate import evaluate, truth
from pgmdsl.relational.frame import Fault, Frame, World

Roles: TypeAlias = Mapping[Binder, int]  # which of the scene's objects each binder stands for
_FIRST_SLOT = 2**30


class Atom(NamedTuple):
    """A variable of the scene's objects, by their roles; or if it is global, of particular objects, by value."""

    attribute: Attribute
    arguments: tuple[int, ...]
    is_global: bool = False


class Total(NamedTuple):
    value: Array
    is_empty: Mask


def atom_of(read: ex.Read, roles: Roles, world: World) -> Atom:
    if read.slots:
        by_slot = {binder.slot: role for binder, role in roles.items()}
        return Atom(read.attribute, tuple(by_slot[min(each.slots)] for each in read.operands))
    try:
        values = [evaluate(each, Frame(world, 1))[0] for each in read.operands]
    except Fault:  # which a guard may rule out
        raise NotLiftable(read.span, "an argument is missing") from None
    return Atom(read.attribute, tuple(int(np.nan_to_num(value, nan=-1)) for value in values), True)


def along(values: Array, axis: int, rank: int) -> Array:
    return values.reshape([-1 if each == axis else 1 for each in range(rank)])


@dataclass(frozen=True)
class Scene:
    """All of its arrays broadcast against each other, and so do the results."""

    world: World
    objects: Sequence[Array]
    states: Mapping[Atom, Array]
    totals: Mapping[Hashable, Total] = field(default_factory=dict)  # by the aggregate's key
    is_possible: Mask = field(default_factory=lambda: np.ones((), bool))  # nothing is evaluated elsewhere

    def exists(self, atom: Atom) -> Mask:
        arguments = [np.array(each) if atom.is_global else self.objects[each] for each in atom.arguments]
        return exists(atom.attribute, arguments, self.world)

    def absences(self, atom: Atom) -> Floats:
        """Log weights that leave a variable which does not exist with one state."""
        return np.where(self.exists(atom) | (self.states[atom] == 0), 0.0, -np.inf)

    def values(self, expr: ex.Expr, roles: Roles, guard: ex.Expr | None = None, otherwise: float = 0.0) -> Floats:
        rows = _Rows(self, expr, roles, guard)
        return rows.spread(evaluate(rows.expr, rows.frame), otherwise)

    def chances(self, expr: ex.Expr, roles: Roles, guard: ex.Expr, wanted: Array, otherwise: float) -> Floats:
        """The probability that an expression with draws takes the wanted value."""
        rows = _Rows(self, expr, roles, guard, wanted)
        found = outcomes(rows.expr, rows.frame)
        is_wanted = found.values == rows.frame[_FIRST_SLOT][found.rows]
        return rows.spread(sums_by(found.rows, found.weights * is_wanted, rows.frame.size), otherwise)

    def log_weights(self, term: Term, roles: Roles) -> Floats:
        if term.child is None:
            return self.values(term.value, roles, term.guard)
        child = self.states[atom_of(own_read(term.child), roles, self.world)]
        with np.errstate(divide="ignore"):
            return np.log(self.chances(term.value, roles, term.guard, child, 1.0))

    def elements(self, aggregate: ex.Aggregate, roles: Roles, owner: ex.Expr) -> Floats:
        """The value of each element, NaN where there is none."""
        (body, guard, _), span = aggregate.operands, aggregate.span
        known, random = split_guard(guard)
        element = ex.Cases(REAL, span, (ex.all_of(random, span), body, ex.constant(np.nan, REAL, span)))
        return self.values(element, roles, ex.both(owner, guard_of(aggregate.binders, known, span), span), np.nan)

    def firing(self, aggregate: ex.Aggregate, roles: Roles, owner: ex.Expr) -> tuple[Floats, Floats]:
        """The chances that an element settles its `any` or `all`, and that it does not."""
        (body, guard, _), span = aggregate.operands, aggregate.span
        known, random = split_guard(guard)
        fires = ex.all_of([*random, body if aggregate.operator == "any" else ex.negation(body)], span)
        guard = ex.both(owner, guard_of(aggregate.binders, known, span), span)
        return self.chances(fires, roles, guard, np.array(1), 0.0), self.chances(fires, roles, guard, np.array(0), 1.0)


class _Rows:
    """An expression that reads only columns, and a frame with a row for each combination of what it reads."""

    def __init__(
        self, scene: Scene, expr: ex.Expr, roles: Roles, guard: ex.Expr | None, wanted: Array | None = None
    ) -> None:
        self._scene, self._roles = scene, roles
        self._columns: dict[int, Array] = {_FIRST_SLOT: np.array(0) if wanted is None else wanted}
        self._columns |= {binder.slot: scene.objects[role] for binder, role in roles.items()}
        self.expr = ex.rewritten(expr, self._as_column)
        for slot in {binder.slot for binder in roles} - self.expr.slots - (guard.slots if guard else set()):
            objects = self._columns[slot]  # Only a message would name one, so the first stands for them all.
            self._columns[slot] = objects[(slice(1),) * objects.ndim]
        self._shape = np.broadcast_shapes(scene.is_possible.shape, *(each.shape for each in self._columns.values()))
        columns = {slot: np.broadcast_to(each, self._shape).ravel() for slot, each in self._columns.items()}
        whole = Frame(scene.world, prod(self._shape), columns, list(roles))
        self._is_reached = np.broadcast_to(scene.is_possible, self._shape).flatten()
        if guard is not None and not ex.is_literal(guard, 1):
            self._is_reached[self._is_reached.copy()] = truth(guard, whole.where(self._is_reached))
        self.frame = whole.where(self._is_reached)

    def spread(self, values: Array, otherwise: float) -> Floats:
        result = np.full(len(self._is_reached), otherwise)
        result[self._is_reached] = values
        return result.reshape(self._shape)

    def _column(self, values: Array, like: ex.Expr, is_flag: bool = False) -> ex.Variable:
        slot = _FIRST_SLOT + len(self._columns)
        self._columns[slot] = np.asarray(values)
        return ex.Variable(BOOL if is_flag else like.type, like.span, (), slot)

    def _as_column(self, part: ex.Expr) -> ex.Expr | None:
        scene, span = self._scene, part.span
        if part.is_known:
            return part
        if isinstance(part, ex.Aggregate):
            total = scene.totals[part.key]
            fallback = ex.rewritten(part.operands[2], self._as_column)
            arms = (self._column(total.is_empty, part, is_flag=True), fallback, self._column(total.value, part))
            return ex.Cases(part.type, span, arms)
        if not isinstance(part, ex.Read):
            return None
        atom = atom_of(part, self._roles, scene.world)
        value = self._column(scene.world.skeleton.finite(part.type).values[scene.states[atom]], part)
        if (is_there := scene.exists(atom)).all():
            return value
        plate = part.attribute.plate.span
        assert plate is not None
        hint = f"it exists only for `{squeezed(plate.text)}` at {plate.where}"
        absent = ex.Fail(part.type, span, part.operands, f"`{part.attribute.name}` does not exist for", hint)
        return ex.Cases(part.type, span, (self._column(is_there, part, is_flag=True), value, absent))
