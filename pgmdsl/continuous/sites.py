"""A hybrid network in the form that samplers need: its factors, scored and drawn on many states at once.

The states are one array (variable, particle), of numbers and finite states.
"""

from collections.abc import Iterator
from typing import Protocol

import numpy as np
from scipy.special import ndtr

from pgmdsl.arrays import Floats, Ints, Mask, owners, places_in_runs, runs
from pgmdsl.ground.formulas import COPY, Formula, Input, Reader, results
from pgmdsl.model import expressions as ex
from pgmdsl.model.types import REAL
from pgmdsl.network.factors import Factors, Role
from pgmdsl.network.graph import Pairs
from pgmdsl.relational.densities import drawn
from pgmdsl.relational.frame import Overflow

_WIDTH = 10.0  # of the Cauchy that a Real with no CPD starts from
_OWN_SLOT = COPY + 2


class Site(Protocol):
    """Factors of one form. Results are (row, particle)."""

    size: int
    children: Ints | None
    reads: Pairs  # (row, variable)
    is_function: bool
    is_whole: bool  # whether its children are unbounded whole numbers
    is_continuous: bool  # whether all that it draws is Real; then it has `at_scores`

    def logs(self, rows: Ints, states: Floats) -> Floats: ...

    def draw(self, rows: Ints, states: Floats, rng: np.random.Generator) -> Floats: ...


class FormulaSite:
    def __init__(self, formula: Formula) -> None:
        self._formula = formula
        self.size, self.children, self.reads = formula.frame.size, formula.children, formula.reads
        self.is_function = formula.children is not None and not formula.value.has_draws
        self.is_whole = formula.states is None and all(
            each.type != REAL for each in results(formula.value) if each.has_draws
        )
        self.is_continuous = formula.states is None and all(draw.type == REAL for draw in formula.value.parts(ex.Draw))

    def logs(self, rows: Ints, states: Floats) -> Floats:
        """A particle so far out that its numbers overflow has no weight."""
        count, particles = states.shape[1], np.arange(states.shape[1])
        logs = np.full((len(rows), count), -np.inf)
        while len(particles):
            try:
                found = self._formula.log_factor(*_copied(rows, particles, states))
            except Overflow as fault:
                particles = np.setdiff1d(particles, fault.frame[COPY][fault.rows])
                if not len(particles) and count > 1:
                    raise
            else:
                found = found.reshape(len(rows), -1)
                if len(particles) == count:
                    return found
                logs[:, particles] = found
                break
        return logs

    def draw(self, rows: Ints, states: Floats, rng: np.random.Generator) -> Floats:
        formula = self._formula
        frame = formula.at(*_copied(rows, np.arange(states.shape[1]), states))
        values = drawn(formula.value, frame, rng)
        if formula.states is not None:
            order = np.argsort(formula.states)
            values = order[np.searchsorted(formula.states, values, sorter=order)].astype(np.float64)
        return values.reshape(len(rows), -1)

    def at_scores(self, rows: Ints, states: Floats, scores: Floats) -> Floats:
        """The quantiles that match a standard normal score for each particle."""
        frame = self._formula.at(*_copied(rows, np.arange(states.shape[1]), states))
        return drawn(self._formula.value, frame, lambda inner: scores[inner[COPY]]).reshape(len(rows), -1)


def _copied(rows: Ints, particles: Ints, states: Floats) -> tuple[Ints, Ints, Reader]:
    flat, count = states.reshape(-1), np.int64(states.shape[1])
    return np.repeat(rows, len(particles)), np.tile(particles, len(rows)), lambda ids, own: flat[ids * count + own]


def formula_sites(formula: Formula, is_hidden: Mask, first_spare: int) -> tuple[list[Site], int]:
    """Also returns how many more variables they use.

    A hidden number that is drawn in some cases and fixed in others becomes a function of a spare one that is always
    drawn, so that a move can pass between the cases.
    """
    kinds = {each.has_draws for each in results(formula.value)}
    if formula.children is None or formula.states is not None or len(kinds) < 2:
        return [FormulaSite(formula)], 0
    hidden, observed = (np.flatnonzero(is_hidden[formula.children] == each) for each in (True, False))
    own, span, spare = formula.on(hidden), formula.value.span, first_spare + np.arange(len(hidden))
    like = next(each for each in results(formula.value) if each.has_draws)
    one = ex.constant(1, REAL, span)
    idle = ex.Draw(like.type, span, (one,), "Poisson", ())
    idle = ex.Draw(REAL, span, (one, one), "Normal", ()) if like.type == REAL else idle
    value = _with_results(own.value, True, Input(like.type, span, (), _OWN_SLOT, _OWN_SLOT, 1, None))
    formulas = [
        formula.on(observed),
        Formula(_with_results(own.value, False, idle), own.frame, spare),
        Formula(value, own.frame.extended({_OWN_SLOT: spare}), own.children),
    ]
    return [FormulaSite(each) for each in formulas if each.frame.size], len(spare)


def _with_results(expr: ex.Expr, has_draws: bool, new: ex.Expr) -> ex.Expr:
    if not isinstance(expr, ex.Cases):
        return new if expr.has_draws == has_draws and not isinstance(expr, ex.Fail) else expr
    return ex.with_results(expr, lambda each: _with_results(each, has_draws, new), expr.type)


class TableSite:
    """Factors of one role, whose children have one size."""

    is_whole = is_continuous = False

    def __init__(self, factors: Factors, which: Ints) -> None:
        self._role, self._cells, self._starts = factors.role[which[0]], factors.cells, factors.table_start[which]
        self.size, self.is_function = len(which), self._role == Role.FUNCTION
        is_conditional = int(self._role != Role.POTENTIAL)
        ends = factors.scope_start[which + 1] - is_conditional
        lengths = ends - factors.scope_start[which]
        self.children = factors.scope[ends] if is_conditional else None
        self.reads = Pairs(owners(lengths), factors.scope[runs(factors.scope_start[which], lengths)])
        self._width = int(factors.sizes[factors.scope[ends[0]]]) if self._role == Role.CPD else 1
        self._parents = np.zeros((self.size, lengths.max()), np.int64)
        sizes = np.ones_like(self._parents)
        places = (self.reads.first, places_in_runs(lengths))
        self._parents[places], sizes[places] = self.reads.second, factors.sizes[self.reads.second]
        self._strides = (np.cumprod(sizes[:, ::-1], axis=1)[:, ::-1] // sizes) * self._width * (sizes > 1)

    def _first_cells(self, rows: Ints, states: Floats) -> Ints:
        cells = np.repeat(self._starts[rows, None], states.shape[1], axis=1)
        for parents, strides in zip(self._parents[rows].T, self._strides[rows].T):
            is_read = strides > 0
            cells[is_read] += states[parents[is_read]].astype(np.int64) * strides[is_read, None]
        return cells

    def logs(self, rows: Ints, states: Floats) -> Floats:
        cells = self._first_cells(rows, states)
        if self.children is None:
            return self._cells[cells]
        own = states[self.children[rows]]
        chances = 1.0 * (self._cells[cells] == own) if self.is_function else self._cells[cells + own.astype(np.int64)]
        with np.errstate(divide="ignore"):
            return np.log(chances)

    def draw(self, rows: Ints, states: Floats, rng: np.random.Generator) -> Floats:
        cells = self._first_cells(rows, states)
        if self.is_function:
            return self._cells[cells].clip(0)
        left, picks = rng.random(cells.shape), np.zeros(cells.shape)
        for state in range(self._width - 1):
            left -= self._cells[cells + state]
            picks += left >= 0
        return picks


def table_sites(factors: Factors, is_needed: Mask) -> Iterator[Site]:
    conditional = np.flatnonzero(factors.role <= Role.FUNCTION)
    children = factors.scope[factors.scope_start[conditional + 1] - 1]
    kinds = np.where(factors.role == Role.POTENTIAL, 0, -2)
    kinds[conditional] = np.where(factors.role[conditional] == Role.CPD, factors.sizes[children], -1)
    kinds[conditional[~is_needed[children]]] = -2
    for kind in np.unique(kinds[kinds > -2]):
        yield TableSite(factors, np.flatnonzero(kinds == kind))


class StartSite:
    """Where variables with no CPD start from: uniform if finite, else a wide Cauchy. As a factor, its inverse."""

    is_function = is_whole = False

    def __init__(self, variables: Ints, sizes: Ints, is_inverse: bool) -> None:
        self._variables, self._sizes, self._sign = variables, sizes[:, None], -1 if is_inverse else 1
        self.size, self.children = len(variables), None if is_inverse else variables
        self.reads = Pairs(np.arange(self.size), variables).where(np.full(self.size, is_inverse))
        self.is_continuous = not sizes.any()

    def logs(self, rows: Ints, states: Floats) -> Floats:
        cauchy = np.log(np.pi * _WIDTH) + np.log1p((states[self._variables[rows]] / _WIDTH) ** 2)
        return -self._sign * np.where(self._sizes[rows] > 0, np.log(self._sizes[rows].clip(1)), cauchy)

    def draw(self, rows: Ints, states: Floats, rng: np.random.Generator) -> Floats:
        uniform = rng.random((len(rows), states.shape[1]))
        return np.where(self._sizes[rows] > 0, np.floor(uniform * self._sizes[rows]), _WIDTH * np.tan(np.pi * uniform))

    def at_scores(self, rows: Ints, states: Floats, scores: Floats) -> Floats:
        return np.tile(_WIDTH * np.sign(scores) / np.tan(np.pi * ndtr(-np.abs(scores))), (len(rows), 1))
