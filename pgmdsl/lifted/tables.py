"""A part, tabulated over cells and faces."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from math import prod
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Array, Floats
from pgmdsl.lifted.budget import Budget
from pgmdsl.lifted.kinds import ordering_in
from pgmdsl.lifted.logs import Wide, log_quiet
from pgmdsl.lifted.pairs import FaceTable, meetings_of
from pgmdsl.lifted.parts import Part
from pgmdsl.lifted.populations import ROW_SECONDS, Population, globals_of, is_applied, is_owned, populations_of
from pgmdsl.lifted.scene import Roles, Scene, along
from pgmdsl.lifted.terms import NotLiftable, Term, aggregates, roots
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Attribute
from pgmdsl.relational.frame import Fault

_MOST_AGGREGATED = 512  # faces; comparing them is quadratic, and the ground network is linear
_START_SECONDS, _STEP_SECONDS = 4e-3, 4e-9


class Elements(NamedTuple):
    """What objects add to an aggregate: NaN for nothing, and to a noisy one, the log chance of leaving it unsettled."""

    aggregate: ex.Aggregate
    of_others: Floats  # (global state, the owner's face or just one row, the element's face)
    of_owner: Floats | None  # (global state, kind, cell of a kind), if each object has a total of its own


class Reader(NamedTuple):
    """A term, with the aggregates that it reads."""

    term: Term
    elements: list[Elements]


class Tables:
    def __init__(self, part: Part, budget: Budget) -> None:
        self.part, self.budget = part, budget
        self.globals = globals_of(part, budget)
        self.count = len(self.globals.log_weights)
        self.populations = populations_of(part, self.count)
        self._charge()
        self.face_count = sum(each.faces_of_seen_kinds.size for each in self.populations)
        if self.face_count > _MOST_AGGREGATED and any(aggregates(each.value) for each in (*part.terms, *part.targets)):
            raise NotLiftable(None, f"an aggregate tells over {_MOST_AGGREGATED} states of its objects apart")
        self.cells = [each.log_weights(part, self.globals) for each in self.populations]
        self.meetings = meetings_of(part, self.globals, self.populations)
        self.weighted = [each for each in self.meetings if each.atoms or each.terms]
        for meeting in self.weighted:
            meeting.require_independent_elements()
        self.noise = sum(meeting.noise for meeting in self.weighted)
        self.readers = [self._reader(term) for term in part.terms if aggregates(term.value) and is_applied(term, part)]
        self.targets = [self._reader(term) for term in part.targets]

    def _charge(self) -> None:
        self.budget.spent += _START_SECONDS
        for each in self.populations:
            states, terms = self.count * prod(each.sizes.values()), sum(map(each.owns, self.part.terms))
            cells = states * len(each.kinds.sizes)
            steps = 8 * len(each.objects) + cells * (4 + len(each.sizes) + terms)
            self.budget.spend(steps * _STEP_SECONDS + states * terms * ROW_SECONDS, f"{cells:,} states of objects")

    def pair_weights(self, maximised: Collection[Attribute] = ()) -> tuple[Array, Array]:
        """For each global state, a log weight common to all pairs, and then the rest for each two faces."""
        table, common = FaceTable(self.count, self.face_count, np.zeros((), Wide)), np.zeros(self.count, Wide)
        for meeting in self.weighted:
            totals = meeting.totals(maximised)
            top = totals.max(axis=tuple(range(1, totals.ndim)), keepdims=True, initial=-np.inf)
            top[np.isneginf(top)] = 0
            common += top.ravel() * meeting.count
            for role in (0, 1):
                table.fill(meeting, role, totals - top, self.noise, _ordering(self.part))
        return common, _snapped(table.values, self.noise)

    def _reader(self, term: Term) -> Reader:
        found = []
        for aggregate in {each.key: each for each in aggregates(term.value)}.values():
            with _if_surely_reached(aggregate, term):
                found.append((self._owned if is_owned(aggregate, term) else self._shared)(aggregate, term))
        return Reader(term, found)

    def _shared(self, aggregate: ex.Aggregate, term: Term) -> Elements:
        population, always = self.population_of(aggregate), ex.all_of([], aggregate.span)
        states = {atom: along(each, 2, 3) for atom, each in population.seen_states.items()}
        objects = along(population.objects[population.seen_kinds.first], 1, 3)
        scene = Scene(self.part.world, [objects], states | self.globals.along_first_of(3))
        values = np.full((self.count, 1, self.face_count), np.nan)
        values[:, 0, population.faces_of_seen_kinds] = _added(scene, aggregate, {aggregate.binders[0]: 0}, term, always)
        return Elements(aggregate, values, None)

    def _owned(self, aggregate: ex.Aggregate, term: Term) -> Elements:
        binders, table = [*term.binders, *aggregate.binders], FaceTable(self.count, self.face_count, np.array(np.nan))
        for meeting in self.meetings:
            for roles in meeting.roles(binders):
                added = meeting.quiet if term.is_noisy else meeting.scene.elements
                table.fill(meeting, roles[binders[0]], added(aggregate, roles, term.guard), 0, _ordering(self.part))
        owner = self.population_of(term)
        own = np.full((self.count, *owner.faces.shape), np.nan)
        if owner is self.population_of(aggregate):
            own[:] = _added(
                owner.scene(self.part, self.globals), aggregate, dict.fromkeys(binders, 0), term, term.guard
            )
        return Elements(aggregate, table.values, own)

    def population_of(self, holder: Term | ex.Aggregate) -> Population:
        return next(each for each in self.populations if [each.type] == roots(holder.binders))


def _added(scene: Scene, aggregate: ex.Aggregate, roles: Roles, term: Term, owner: ex.Expr) -> Floats:
    if term.is_noisy:
        return log_quiet(*scene.firing(aggregate, roles, owner))
    return scene.elements(aggregate, roles, owner)


@contextmanager
def _if_surely_reached(aggregate: ex.Aggregate, term: Term) -> Iterator[None]:
    """Elements are evaluated whatever the conditions around their aggregate, so those may rule a fault out."""
    try:
        yield
    except Fault as fault:
        branches = (arm for part in term.value.parts(ex.Cases) for arm in part.operands[1:])
        if term.is_noisy or any(aggregate in arm.walk() for arm in branches):
            raise NotLiftable(fault.span, f"this may have no value: {fault.message()}") from None
        raise


def _ordering(part: Part) -> ex.Expr | None:
    return ordering_in(expr for term in part.terms for expr in (*term.guards, term.value))


def _snapped(values: Array, noise: float) -> Array:
    """With the values that differ only by rounding made equal."""
    distinct, places = np.unique(values, return_inverse=True)
    is_new = np.append(True, distinct[1:] > distinct[:-1] + noise)[: len(distinct)]
    return distinct[is_new][np.cumsum(is_new) - 1][places]
