"""Distributions and expectations of expressions, under one body of evidence."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from typing import TypeVar

import numpy as np

from pgmdsl.arrays import Array, Floats, Ints
from pgmdsl.lifted.budget import Budget
from pgmdsl.lifted.counting import Counted, count, possible_values
from pgmdsl.lifted.hiding import Hiding
from pgmdsl.lifted.kinds import Kinds, assignments, ordering_in
from pgmdsl.lifted.parts import Part, alone, named_totals, split, written_out
from pgmdsl.lifted.populations import populations_of
from pgmdsl.lifted.scene import Scene
from pgmdsl.lifted.tables import Tables
from pgmdsl.lifted.terms import NotLiftable, Term, aggregates, roots, summands
from pgmdsl.lifted.weighing import weighings
from pgmdsl.model import expressions as ex
from pgmdsl.model.types import Type
from pgmdsl.relational.frame import Frame
from pgmdsl.relational.keys import group_rows

_T = TypeVar("_T")
_QUESTION_SECONDS = 1e-2


class Impossible(Exception):
    """The total weight is zero."""


@dataclass
class Asking:
    whole: Part
    budget: Budget
    _is_possible: bool = False

    def log_mass(self) -> Array:
        total = sum((count(Tables(part, self.budget)).log_mass for part in split(self.whole)), np.zeros(()))
        if total == -np.inf:
            raise Impossible
        return total

    def asked_part(self, targets: Sequence[Term]) -> Part:
        """The other parts cannot change the answer, unless they are impossible."""
        part, *others = split(self.whole._replace(targets=targets))
        if not (self._is_possible or all(self._has_mass(Tables(other, self.budget)) for other in others)):
            raise Impossible
        self._is_possible = True
        return part

    def _has_mass(self, tables: Tables) -> bool:
        if not tables.readers and np.isfinite((pairs := tables.pair_weights())[1]).all():
            return any(weighing.census.length for weighing in weighings(tables, *pairs))
        return bool(count(tables).log_mass > -np.inf)

    def _counted(self, targets: Sequence[Term]) -> tuple[Tables, Counted]:
        tables = Tables(self.asked_part(targets), self.budget)
        if (counted := count(tables)).log_mass == -np.inf:
            raise Impossible
        return tables, counted

    def joint(self, exprs: Sequence[ex.Expr]) -> tuple[list[Floats], Floats]:
        """Of expressions about named objects: the value of each in every outcome, and the outcomes' probabilities."""
        _, counted = self._counted([Term((), (), expr) for expr in exprs])
        return counted.values, counted.probabilities

    def support(self, term: Term) -> Floats:
        """The values that it can take, whatever the evidence. It is an error if it can have none."""
        totals = {} if term.binders else named_totals(self.whole.terms, self.whole.facts.is_set)
        hidden = Hiding().of(written_out(term, totals))
        tables = Tables(alone(self.whole.world, [], [hidden]), self.budget)
        if aggregates(hidden.value):
            return np.unique(possible_values(tables))
        scene = Scene(self.whole.world, (), tables.globals.states)
        scene = tables.population_of(term).scene(tables.part, tables.globals) if term.binders else scene
        values = scene.values(hidden.value, dict.fromkeys(term.binders, 0), term.guard, np.nan)
        return np.unique(values[~np.isnan(values)])

    def is_about_cells(self, term: Term) -> bool:
        """Whether one object's cell and the global state give its value."""
        (target,) = split(self.whole._replace(targets=[term]))[0].targets
        return len(target.binders) == 1 and not aggregates(target.value)

    def by_kind(self, term: Term) -> tuple[Kinds, Ints, Floats, Floats]:
        """For a term about cells: the kinds, and then the kind, the value and the probability of each outcome."""
        tables, counted = self._counted([term])
        population, (target,) = tables.population_of(term), tables.part.targets
        posteriors = counted.cells[tables.populations.index(population)]
        values = population.scene(tables.part, tables.globals).values(target.value, {term.binders[0]: 0}, term.guard)
        where = np.nonzero(posteriors)
        return population.kinds, where[1], np.broadcast_to(values, posteriors.shape)[where], posteriors[where]

    def by_orbit(self, term: Term, frame: Frame, ask: Callable[[ex.Expr], _T]) -> tuple[Ints, list[_T]]:
        """Ask about one row of each set that the model cannot tell apart. Returns each row's set, and the answers."""
        kinds, skeleton = self._kinds(term), frame.world.skeleton
        objects = [skeleton.positions(type_, frame[b.slot]) for type_, b in zip(roots(term.binders), term.binders)]
        columns: list[Array] = [each.of_object[own] for each, own in zip(kinds, objects)]
        if len(kinds) == 2 and kinds[0] is kinds[1]:
            columns.append(np.sign(objects[0] - objects[1]))
        if not frame.size:
            self._counted([term])
        orbits, answers = group_rows(columns, frame.size), []
        for row in self.budget.paced(orbits.first.tolist(), "kinds of instance"):
            named = {b.slot: ex.constant(float(frame[b.slot][row]), b.type, term.value.span) for b in term.binders}
            answers.append(ask(ex.substituted(term.value, named)))
        return np.array(orbits.of_row), answers

    def _kinds(self, term: Term) -> list[Kinds]:
        if ordering := ordering_in(aggregates(term.value)):
            raise NotLiftable(ordering.span, "this depends on the order in which the objects are listed")
        found: dict[Type, Kinds] = {each.type: each.kinds for each in populations_of(self.asked_part([term]), 1)}
        return [found[type_] for type_ in roots(term.binders)]

    def expectation(self, expr: ex.Expr) -> float:
        return sum(map(self._expected_sum, summands(Term((), (), expr))))

    def _expected_sum(self, term: Term) -> float:
        if not term.binders:
            self.support(term)
            (values,), chances = self.joint([term.value])
            return float(values @ chances)
        if self.is_about_cells(term):
            self.support(term)
            own, kind_of, values, chances = self.by_kind(term)
            return float(own.sizes[kind_of] @ (values * chances))
        kinds = self._kinds(term)
        pairs = prod(len(each.sizes) for each in kinds)
        self.budget.expect(pairs * _QUESTION_SECONDS, f"{pairs:,} kinds of instance")
        frame, counts = assignments(term, kinds, self.whole.world, is_ordered=True)
        orbit_of, means = self.by_orbit(term, frame, self.expectation)
        return float(counts @ np.array(means)[orbit_of])
