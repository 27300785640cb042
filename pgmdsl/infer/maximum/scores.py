"""A reduced problem as a sum of log tables, for the methods that maximise without a junction tree."""

import math
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Floats, Ints, Mask, offsets, owners, places_in_runs, runs, sums_by
from pgmdsl.infer.indexing import CPD, FUNCTION
from pgmdsl.infer.problem import Problem
from pgmdsl.kernels import helper

TABLE, FREE_CHILD = -2, -1


class Scores(NamedTuple):
    """Variables are numbered as in the problem's `graph.variables`. A *place* is one variable of one factor."""

    first_state: Ints  # (variable + 1,): bounds in `unary`
    unary: Floats  # (state,): the tables of one variable, added up
    bounds: Ints  # (factor + 1,): bounds of its places
    variable: Ints  # (place,)
    stride: Ints  # (place,)
    start: Ints  # (factor,): in `cells`
    form: Ints  # (factor,): `TABLE`, or for a FUNCTION, `FREE_CHILD` or the state that it must give
    cells: Floats  # logarithms, or a FUNCTION's states
    constant: float

    @property
    def sizes(self) -> Ints:
        return np.diff(self.first_state)

    @property
    def factor_of_place(self) -> Ints:
        return owners(np.diff(self.bounds))

    def by_factor(self, by_place: Ints) -> Ints:
        return np.diff(offsets(by_place)[self.bounds])

    def holds_zero(self) -> Mask:
        """(factor,): true at least where some states give zero."""
        last = self.start + self.by_factor((self.sizes[self.variable] - 1) * self.stride)
        zeros = offsets(np.isneginf(self.cells).view(np.int8))
        return (self.form != TABLE) | (zeros[last + 1] > zeros[self.start])

    def by_table(self, states: Ints) -> Floats:
        """Each factor's log weight, given a state for every variable."""
        cells = self.cells[self.start + self.by_factor(states[self.variable] * self.stride)]
        wanted = np.where(self.form == FREE_CHILD, states[self.variable[self.bounds[1:] - 1]], self.form)
        return np.where(self.form == TABLE, cells, np.where(cells == wanted, 0, -np.inf))

    def of(self, states: Ints) -> float:
        return self.constant + float(self.by_table(states).sum() + self.unary[self.first_state[:-1] + states].sum())


def scores_of(problem: Problem) -> Scores:
    factors, graph, count = problem.factors, problem.graph, len(problem.source)
    number = np.full(len(problem.states), -1)
    number[graph.variables] = np.arange(len(graph.variables))
    first_state, role, arity = (
        offsets(graph.sizes[graph.variables]),
        factors.role[problem.source],
        np.diff(graph.bounds),
    )
    start, cells = factors.table_start[problem.source] + problem.views.start[:count], factors.cells
    if (role == CPD).any():
        with np.errstate(divide="ignore", invalid="ignore"):
            start, cells = start + len(cells) * (role == CPD), np.concatenate([cells, np.log(cells)])
    children = factors.scope[factors.scope_start[problem.source + 1] - 1]
    form = np.where(role == FUNCTION, problem.states[children], TABLE)
    is_unary = (arity == 1) & (form == TABLE)
    places = graph.bounds[:-1][is_unary]
    variables, sizes = number[graph.scope[places]], graph.sizes[graph.scope[places]]
    states = places_in_runs(sizes)
    logs = cells[np.repeat(start[is_unary], sizes) + states * np.repeat(problem.views.stride[places], sizes)]
    unary = sums_by(np.repeat(first_state[variables], sizes) + states, logs, int(first_state[-1]))
    rest = np.flatnonzero(~is_unary)
    places = runs(graph.bounds[rest], arity[rest])
    variable, stride, constant = number[graph.scope[places]], problem.views.stride[places], problem.constants.sum()
    return Scores(
        first_state, unary, offsets(arity[rest]), variable, stride, start[rest], form[rest], cells, float(constant)
    )


class Dual(NamedTuple):
    """Weight moved between the factors and the variables, which leaves every state's score as it was."""

    first_use: Ints  # (variable + 1,): bounds in `uses`
    uses: Ints  # places, by variable
    factor: Ints  # (place,)
    first_shift: Ints  # (place,): in `shifts`, which has an entry for each state of the place's variable
    shifts: Floats  # added to the factor, and taken from the variable
    is_open: Mask  # (state,): not yet ruled out
    digits: Ints  # scratch, (place of a factor,)
    best: Floats  # scratch, (state of a variable,)
    belief: Floats  # scratch, likewise


def dual_of(scores: Scores) -> Dual:
    sizes = scores.sizes
    uses, first_shift = np.argsort(scores.variable, kind="stable"), offsets(sizes[scores.variable])
    first_use = offsets(np.bincount(scores.variable, minlength=len(sizes)))
    digits, most = np.zeros(np.diff(scores.bounds).max(initial=1), np.int64), sizes.max(initial=1)
    shifts, is_open = np.zeros(first_shift[-1]), scores.unary > -np.inf
    return Dual(
        first_use, uses, scores.factor_of_place, first_shift, shifts, is_open, digits, np.empty(most), np.empty(most)
    )


@helper
def maximise_onto(scores: Scores, dual: Dual, place: int) -> None:
    """Fill `best`: for each state of the place, the most that its factor and the other places' shifts can add."""
    factor, own = dual.factor[place], scores.variable[place]
    first, end, size = (
        scores.bounds[factor],
        scores.bounds[factor + 1],
        scores.first_state[own + 1] - scores.first_state[own],
    )
    for state in range(size):
        dual.best[state] = -math.inf
    if end - first != 2 or scores.form[factor] != TABLE:
        _maximise_any(scores, dual, place, factor)
        return
    other = first + end - 1 - place
    base = scores.first_state[scores.variable[other]]
    for theirs in range(scores.first_state[scores.variable[other] + 1] - base):
        if dual.is_open[base + theirs]:
            cell, shift = (
                scores.start[factor] + theirs * scores.stride[other],
                dual.shifts[dual.first_shift[other] + theirs],
            )
            for state in range(size):
                dual.best[state] = max(dual.best[state], scores.cells[cell + state * scores.stride[place]] + shift)


@helper
def _maximise_any(scores: Scores, dual: Dual, place: int, factor: int) -> None:
    first, end, form, digits = scores.bounds[factor], scores.bounds[factor + 1], scores.form[factor], dual.digits
    axes = end - first - (1 if form == FREE_CHILD else 0)
    for at in range(end - first):
        digits[at] = 0
    cell = scores.start[factor]
    while True:
        value = scores.cells[cell]
        if form != TABLE:
            is_allowed = value >= 0 if form == FREE_CHILD else value == form
            if is_allowed and form == FREE_CHILD:
                digits[axes] = int(value)
            value = 0.0 if is_allowed else -math.inf
        for other in range(first, end if value > -math.inf else first):
            if not dual.is_open[scores.first_state[scores.variable[other]] + digits[other - first]]:
                value = -math.inf
                break
            if other != place:
                value += dual.shifts[dual.first_shift[other] + digits[other - first]]
        dual.best[digits[place - first]] = max(dual.best[digits[place - first]], value)
        axis = axes - 1
        while axis >= 0:
            variable = scores.variable[first + axis]
            if digits[axis] + 1 < scores.first_state[variable + 1] - scores.first_state[variable]:
                break
            cell -= digits[axis] * scores.stride[first + axis]
            digits[axis] = 0
            axis -= 1
        if axis < 0:
            return
        digits[axis] += 1
        cell += scores.stride[first + axis]


def steps_per_pass(scores: Scores) -> float:
    """About how many cells and places are read when every place is maximised onto once."""
    logs = np.log(scores.sizes[scores.variable]) * (scores.stride > 0)
    arity = np.diff(scores.bounds)
    cells = np.exp(sums_by(scores.factor_of_place, logs, len(arity)))
    is_quick = (arity == 2) & (scores.form == TABLE)
    return float((arity * (20 + cells * np.where(is_quick, 1, 2 * arity))).sum() + 5 * len(scores.unary))
