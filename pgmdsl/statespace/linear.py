"""The Gaussian lanes of a batch as a linear system, with slopes derived from their expressions."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Array, Floats, Ints, owners
from pgmdsl.model import expressions as ex
from pgmdsl.model.derivatives import derivative
from pgmdsl.model.types import REAL, width_of
from pgmdsl.relational.evaluate import evaluate
from pgmdsl.relational.families import covariances, parameter
from pgmdsl.relational.frame import Frame
from pgmdsl.relational.keys import Groups, group_rows, starts_of_runs
from pgmdsl.statespace.batches import Batch, Unit, frame_at
from pgmdsl.statespace.conditionals import Leaf, degree, has_density, is_listable, is_normal, leaves, results
from pgmdsl.statespace.moments import roots_of
from pgmdsl.statespace.recursions import System
from pgmdsl.statespace.sources import Link, Role, Source, Unfit


class _Form(NamedTuple):
    """Of a Normal, or of a value with no draw."""

    means: Sequence[ex.Expr]
    slopes: list[tuple[Link, int, int, ex.Expr]]  # with the parent's element, and its own
    shape_slots: frozenset[int]  # what its slopes and its spread read


def _form_of(expr: ex.Expr, source: Source) -> _Form:
    means = expr.operands[: width_of(expr.type)] if is_normal(expr) else (expr,)
    slopes = []
    for place, mean in enumerate(means):
        parents = {part.slot: part for part in mean.parts(ex.Parent)}
        for slot, link, element in source.parents():
            if slot in parents and link.parent.is_real:
                slopes.append((link, element, place, derivative(mean, parents[slot])))
    shaping = [*(slope for *_, slope in slopes), *(expr.operands[len(means) :] if is_normal(expr) else ())]
    return _Form(means, slopes, frozenset().union(*(each.slots for each in shaping)))


class Lanes:
    """A batch's units by what can be done with them. Raises `Unfit` unless all are of one of these sorts."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self.gaussian: list[Unit] = []
        self.others: list[Unit] = []  # they read no hidden Real, and are observed or finite
        for unit in batch.units:
            (self.gaussian if _is_gaussian(unit.source) else self.others).append(unit)
        for source, _, _ in self.others:
            if source.real_slots:
                what = f"`{source.name}`, which is no Normal," if source.width else "a condition or factor"
                raise Unfit(f"{what} reads a hidden Real", source.span)
            if not (is_scored(source) or (is_listable(source.value) and not source.is_real)):
                raise Unfit(f"`{source.name}` is hidden, and neither finite nor a Normal", source.span)
        sources = {unit.source for unit in self.gaussian}
        self._forms = {each: _form_of(each, source) for source in sources for each in results(source.value)}

    @cached_property
    def finite(self) -> list[Unit]:
        return [unit for unit in self.others if not is_scored(unit.source)]

    @cached_property
    def nonlinear(self) -> list[Unit]:
        return [unit for unit in self.gaussian if degree(unit.source.value, unit.source.real_slots) > 1]

    @cached_property
    def readings(self) -> Floats:
        """(node, lane): those of the Gaussian lanes."""
        readings, slots = self.batch.readings.copy() if self.others else self.batch.readings, self.batch.slots
        for _, columns, _ in self.others:
            readings[:, columns.start - slots : columns.stop - slots] = np.nan
        return readings

    def system(self) -> System:
        """For a batch that is linear, with no finite lanes. Nodes that are alike share their matrices."""
        kinds, alike = self._kinds(is_of_shape=True), self._kinds(is_of_shape=False)
        system = self.linearised(kinds.first, np.zeros((len(kinds.first), self.batch.width)))
        offsets = np.zeros((len(alike.first), system.offsets.shape[1]))
        origin = np.broadcast_to(0.0, (len(offsets), self.batch.width))
        for column, entries, _, leaf in self._leaves(self.gaussian, alike.first, origin):
            for place, mean in enumerate(self._means(leaf)):
                offsets[entries, column + place - self.batch.slots] = mean
        kind_of, offset_of = (each.of_row for each in (kinds, alike))
        return system._replace(kind_of=kind_of, offsets=offsets, offset_of=offset_of, readings=self.readings)

    def linearised(self, nodes: Ints, joints: Floats) -> System:
        """A node for each of these, linearised at its joint. If need be, the lanes are first set to their means."""
        count, slots, width = len(nodes), self.batch.slots, self.batch.width
        slopes, noise = np.zeros((count, width - slots, width)), np.zeros((count, width - slots, width - slots))
        offsets, own = joints[:, slots:].copy(), np.arange(count)
        for column, entries, rows, leaf in self._leaves(self.gaussian, nodes, joints):
            lane = column - slots
            for place, mean in enumerate(self._means(leaf)):
                offsets[entries, lane + place] = mean
                if self.nonlinear:
                    joints[entries, column + place] = mean
            for link, element, place, slope in self._forms[leaf.expr].slopes:
                columns = np.maximum(link.columns[rows], -element) + element
                slopes[entries, lane + place, columns.clip(0, width - 1)] += _finite(slope, leaf.frame)
            if is_normal(leaf.expr):
                block = slice(lane, lane + width_of(leaf.expr.type))
                noise[entries, block, block] = _noise(leaf)
        if self.nonlinear:
            offsets -= np.einsum("nlj,nj->nl", slopes, joints)
        return System(slopes, noise, own, offsets, own, self.readings[nodes], self.batch.keep, self.batch.wanted)

    def at_points(self, nodes: Ints, joints: Floats) -> Iterator[tuple[int, Ints, Floats, Floats]]:
        """For each nonlinear lane: its number, some entries, and its mean and its own sd given their parents."""
        for column, entries, _, leaf in self._leaves(self.nonlinear, nodes, joints):
            means = self._means(leaf)
            noise = _noise(leaf) if is_normal(leaf.expr) else np.zeros((len(entries), 1, 1))
            for place, mean in enumerate(means):
                yield column + place - self.batch.slots, entries, mean, noise[:, place, place]

    def _means(self, leaf: Leaf) -> list[Array]:
        return [_finite(mean, leaf.frame) for mean in self._forms[leaf.expr].means]

    def _leaves(self, units: list[Unit], nodes: Ints, joints: Floats) -> Iterator[tuple[int, Ints, Ints, Leaf]]:
        """Each leaf with its column, and the entries and the rows that reach it."""
        for source, columns, rows in units:
            entries = np.flatnonzero(rows[nodes] >= 0)
            own = rows[nodes[entries]]
            for leaf in leaves(source.value, frame_at(source, own, joints, entries)) if len(own) else ():
                yield columns.start + leaf.element, entries[leaf.rows], own[leaf.rows], leaf

    def _kinds(self, is_of_shape: bool) -> Groups:
        """Nodes that agree on all that their matrices read, or else their offsets."""
        count, columns = self.batch.node_count, list[Array]()
        for source, _, rows in self.gaussian:
            forms = [self._forms[each] for each in results(source.value)]
            read = [form.shape_slots for form in forms] if is_of_shape else [source.value.slots]
            slots = _condition_slots(source.value).union(*read) - {slot for slot, _, _ in source.parents()}
            columns += [rows >= 0, *(source.frame[slot][rows] for slot in slots)]
            columns += [link.columns[rows] for link in source.links if is_of_shape]
        is_new = np.arange(count) == 0
        for column in columns:
            is_new |= starts_of_runs(column)
        starts = np.flatnonzero(is_new)
        lengths = np.diff(starts, append=count)
        if 2 * len(starts) > count:
            return Groups(starts, owners(lengths))
        alike = group_rows(
            [np.nan_to_num(column[starts], nan=np.pi, posinf=1e300, neginf=-1e300) for column in columns], len(starts)
        )
        return Groups(starts[alike.first], np.repeat(alike.of_row, lengths))


def is_scored(source: Source) -> bool:
    """Whether it only weighs its parents."""
    return source.role is Role.WEIGHT or (source.is_observed and has_density(source))


def _is_gaussian(source: Source) -> bool:
    is_variable = source.role is Role.VARIABLE and source.is_real
    return is_variable and all(is_normal(each) or not each.has_draws for each in results(source.value))


def _condition_slots(expr: ex.Expr) -> frozenset[int]:
    if not isinstance(expr, ex.Cases | ex.Vector):
        return frozenset()
    conditions = expr.operands[:-1:2] if isinstance(expr, ex.Cases) else ()
    return frozenset().union(*(each.slots for each in conditions), *map(_condition_slots, expr.operands))


def _finite(expr: ex.Expr, frame: Frame) -> Array:
    if isinstance(expr, ex.Literal) and np.isfinite(expr.value):
        return np.float64(expr.value)  # type: ignore[return-value]
    return evaluate(ex.Apply(REAL, expr.span, (expr,), "finite"), frame)


def _noise(leaf: Leaf) -> Floats:
    assert isinstance(leaf.expr, ex.Draw)
    if leaf.expr.family == "Normal":
        return np.sqrt(parameter(leaf.expr, 1, leaf.frame))[:, None, None]
    return roots_of(covariances(leaf.expr, leaf.frame))
