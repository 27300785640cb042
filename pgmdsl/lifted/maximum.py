"""The most probable values of whole attributes, by maximising over histograms."""

from collections.abc import Iterator, Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Array, Ints
from pgmdsl.lifted.asking import Impossible
from pgmdsl.lifted.counting import charge
from pgmdsl.lifted.logs import log_sums, starts_of, times
from pgmdsl.lifted.pairs import Meeting
from pgmdsl.lifted.populations import Population
from pgmdsl.lifted.scene import Atom
from pgmdsl.lifted.tables import Tables
from pgmdsl.lifted.terms import NotLiftable, roots
from pgmdsl.lifted.weighing import Weighing, weighings
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Attribute
from pgmdsl.relational.keys import group_rows

_TIES_OBJECTS = "`map` leaves out a variable that ties the objects together"


class _Candidate(NamedTuple):
    score: Array
    weighing: Weighing
    totals: Ints  # (1, class)
    counts: Ints  # (slot,)
    cells: Ints  # (slot,): a cell that has its best values


class Best:
    """The attributes that are not asked for are summed out, which is possible while that leaves the objects apart.

    The tables' targets are the asked attributes that have no arguments.
    """

    def __init__(self, tables: Tables, asked: Sequence[Attribute]) -> None:
        self._tables, self._asked = tables, asked
        own = [states for atom, states in tables.globals.states.items() if atom.attribute in asked]
        noisy = [read for term in tables.part.terms if term.is_noisy for read in term.value.parts(ex.Read)]
        if len(group_rows(own, tables.count).first) < tables.count:
            raise NotLiftable(None, _TIES_OBJECTS)
        for read in (read for read in noisy if len(read.slots) == 2 and read.attribute in asked):
            raise NotLiftable(read.span, "`map` asks for the pairs that this aggregate reads")
        plan = weighings(tables, *tables.pair_weights(asked))
        charge(tables, plan)
        best = max(
            (each for weighing in plan for each in self._candidates(weighing)), key=lambda c: c.score, default=None
        )
        if best is None or best.score == -np.inf:
            raise Impossible
        self._state = best.weighing.state
        self._values = dict(zip((each for each in asked if not each.arguments), best.weighing.targets(best.totals)))
        self._cells = {population.type: _cells_of(population, best) for population in tables.populations}

    def _candidates(self, weighing: Weighing) -> Iterator[_Candidate]:
        census, cells = weighing.census, weighing.census.cells
        shown = weighing.columns(self._asked)
        choices = group_rows([census.slots, *shown, cells.face], len(cells.face))
        if len(choices.first) > len(group_rows([cells.group, *shown], len(cells.face)).first):
            raise NotLiftable(None, _TIES_OBJECTS)
        order, starts = np.argsort(choices.of_row, kind="stable"), starts_of(choices.of_row)
        slot_of = census.slots[choices.first]
        slot_starts = starts_of(slot_of)
        for totals, counts in map(census.histograms, weighing.chunks):
            logs = log_sums(weighing.of_cells(totals)[:, order], starts)
            slot_logs = np.maximum.reduceat(logs, slot_starts, axis=1)
            members = np.zeros((len(totals), len(slot_starts)), np.int64)
            members[:, census.fixed_slots] = census.fixed_sizes
            for axis, own in zip(census.axes, counts):
                members[:, axis.slots.ravel()] = axis.best_counts(own, slot_logs)
            scores = weighing.of_histograms(totals) + times(members, slot_logs).sum(axis=1)
            row = int(scores.argmax())
            ranked = np.lexsort((-logs[min(row, len(logs) - 1)], slot_of))
            yield _Candidate(scores[row], weighing, totals[[row]], members[row], choices.first[ranked[slot_starts]])

    def states(self, attribute: Attribute, positions: Sequence[Ints]) -> Ints:
        """Of the instances with these arguments."""
        if not positions:
            return self._tables.part.world.skeleton.finite(attribute.type).states(self._values[attribute])
        types, states = roots(attribute.arguments), np.zeros(len(positions[0]), np.int64)
        if len(set(types)) == 1:
            population = next(each for each in self._tables.populations if each.type == types[0])
            states[:] = population.states[Atom(attribute, (0,) * len(types))][self._cells[types[0]][positions[0]]]
        for meeting in self._tables.weighted:
            for axis, atom in enumerate(meeting.atoms):
                if atom.attribute is attribute:
                    first, second = (positions[role] for role in atom.arguments)
                    rows = first < second if types[0] == types[1] else slice(None)
                    states[rows] = self._of_pairs(meeting, axis, (first[rows], second[rows]))
        return states

    def _of_pairs(self, meeting: Meeting, axis: int, objects: Sequence[Ints]) -> Ints:
        logs = meeting.summed(self._asked)[self._state]
        best = logs.reshape(*logs.shape[:3], prod(logs.shape[3:])).argmax(axis=3)
        table = np.zeros((self._tables.face_count,) * 2, np.int64)
        table[meeting.faces] = np.unravel_index(best, logs.shape[3:])[axis]
        faces = [side.faces[side.kinds.of_object, self._cells[side.type]] for side in meeting.sides]
        return table[faces[0][objects[0]], faces[1][objects[1]]]


def _cells_of(population: Population, best: _Candidate) -> Ints:
    """For each object, its cell of its kind."""
    cells = best.weighing.census.cells.take(best.cells)
    own = cells.population == best.weighing.tables.populations.index(population)
    found = np.empty(len(population.objects), np.int64)
    found[np.argsort(population.kinds.of_object, kind="stable")] = np.repeat(cells.state[own], best.counts[own])
    return found
