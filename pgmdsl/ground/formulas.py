"""Ground statements that hold numbers with no finite list of values, and so stay expressions in place of tables.

A formula is evaluated on *copies* of its rows: one for each sample, or for each state of some finite parents.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from pgmdsl.arrays import Array, Floats, Ints, Mask, owners, runs
from pgmdsl.model import expressions as ex
from pgmdsl.model.types import REAL
from pgmdsl.network.graph import Pairs, distinct
from pgmdsl.relational import evaluate as evaluator
from pgmdsl.relational.densities import log_density
from pgmdsl.relational.draws import log_probability
from pgmdsl.relational.evaluate import aggregated, branches, evaluate, truth
from pgmdsl.relational.families import covariances, sequential
from pgmdsl.relational.frame import Frame

COPY = 2**42  # the slot that says which copy a row belongs to
Reader: TypeAlias = Callable[[Ints, Ints], Floats]  # (variables, copies): a number, a finite state, or NaN if hidden


class Hidden(Exception):
    """An expression needs the value of a variable that has none."""


@dataclass(frozen=True, eq=False)
class Meanings:
    """The values that the states of finite variables stand for."""

    values: Array
    start_slot: int | None = None  # for helpers: where the values of each row's variable begin


@ex.node
class Input(ex.Expr):
    """The value of the variable whose id is in a column; the id is -1 on rows that do not read it."""

    slot: int
    node_slot: int | None  # the variable in the graph: for an element, its vector; None for the child's own
    states: int  # the most that one of the variables has
    meanings: Meanings | None

    def _own_facts(self, slots: frozenset[int]) -> dict[str, Any]:
        return {"slots": frozenset((self.slot,)), "reads_attributes": True}


@dataclass(frozen=True, eq=False)
class Pool:
    """The elements of an aggregate."""

    frame: Frame
    starts: Ints
    body: ex.Expr
    guard: ex.Expr


@ex.node
class Pooled(ex.Expr):
    """An aggregate. Its operand is the value over nothing, and its column says which run of the pool a row has."""

    operator: str
    slot: int
    pool: Pool

    def _own_facts(self, slots: frozenset[int]) -> dict[str, Any]:
        return {"slots": slots | {self.slot}, "reads_attributes": True}

    def elements(self, frame: Frame) -> tuple[Frame, Ints]:
        """Those that pass the guard, and the row of the frame that each belongs to."""
        rows, owner_of = self.members(frame[self.slot])
        elements = Frame(frame.world, len(rows), {COPY: frame[COPY][owner_of]}, (), self.pool.frame, rows)
        passes = truth(self.pool.guard, elements)
        return elements.where(passes), owner_of[passes]

    def members(self, which: Ints) -> tuple[Ints, Ints]:
        starts = self.pool.starts
        counts = np.where(which < 0, 0, starts[which + 1] - starts[which])
        return runs(starts[which], counts), owners(counts)


@ex.node
class Regression(ex.Expr):
    """In a Gaussian vector, the slope of one element on an earlier one, or on itself the variance that is left.

    The operands are the cells of the covariance.
    """

    draw: ex.Draw
    element: int
    on: int


class Use(NamedTuple):
    """Rows, and what one input reads on each."""

    rows: Ints
    variables: Ints
    nodes: Ints | None
    states: int
    is_pooled: bool = False


def uses(exprs: list[ex.Expr], frame: Frame) -> Iterator[Use]:
    parts = (part for expr in exprs for part in expr.walk() if isinstance(part, Input | Pooled))
    for part in {part.slot: part for part in parts}.values():
        column = frame[part.slot]
        if isinstance(part, Input):
            rows = np.flatnonzero(column >= 0)
            yield Use(rows, column[rows], None if part.node_slot is None else frame[part.node_slot][rows], part.states)
        else:
            members, owner_of = part.members(column)
            for use in uses([part.pool.body, part.pool.guard], part.pool.frame.take(members)):
                yield use._replace(rows=owner_of[use.rows], is_pooled=True)


@dataclass(frozen=True, eq=False)
class Formula:
    """The value of a variable on each row, or with no children the log of a factor.

    A number's only draws are those that `log_density` takes, and its conditions hold none.
    """

    value: ex.Expr
    frame: Frame
    children: Ints | None
    states: Array | None = None  # for finite children, the value that each state stands for

    @cached_property
    def reads(self) -> Pairs:
        """(row, variable that it reads). A pair may repeat."""
        found = list(uses([self.value], self.frame))
        nothing = np.empty(0, np.int64)
        return Pairs(*(np.concatenate([nothing, *(use[place] for use in found)]) for place in (0, 1)))

    @cached_property
    def scope(self) -> Pairs:
        """(row, variable), with the child, sorted and each once."""
        own = [] if self.children is None else [Pairs(np.arange(self.frame.size), self.children)]
        return distinct(self.reads, *own)

    @cached_property
    def has_atoms_and_densities(self) -> bool:
        return self.value.type == REAL and len({each.has_draws for each in results(self.value)}) == 2

    def is_fixed(self, rows: Ints, copies: Ints, read: Reader) -> Mask:
        """Where the value comes down to a result that draws nothing."""
        is_fixed = np.zeros(len(rows), bool)
        for leaf, within, _ in leaves(self.value, self.at(rows, copies, read)):
            is_fixed[within] = not leaf.has_draws
        return is_fixed

    def on(self, rows: Ints) -> Formula:
        if len(rows) == self.frame.size:
            return self
        children = None if self.children is None else self.children[rows]
        return replace(self, frame=self.frame.take(rows), children=children)

    def at(self, rows: Ints, copies: Ints, read: Reader) -> Frame:
        return Frame(replace(self.frame.world, read=read), len(rows), {COPY: copies}, (), self.frame, rows)

    def log_factor(self, rows: Ints, copies: Ints, read: Reader) -> Floats:
        """The log of the factor, or of the child's probability or density, where all that it reads has a value."""
        frame = self.at(rows, copies, read)
        if self.children is None:
            return evaluate(self.value, frame).astype(np.float64)
        own = read(self.children[rows], copies)
        if self.states is None:
            return log_chance(self.value, own, frame)
        return log_probability(self.value, self.states[own.astype(np.int64)], frame)


def results(expr: ex.Expr) -> list[ex.Expr]:
    """What the expression may come down to, once its conditions are decided."""
    if not isinstance(expr, ex.Cases):
        return [] if isinstance(expr, ex.Fail) else [expr]
    return [each for result in ex.results(expr) for each in results(result)]


def leaves(expr: ex.Expr, frame: Frame) -> Iterator[tuple[ex.Expr, Ints, Frame]]:
    """Each result, with the rows that come down to it."""
    if not isinstance(expr, ex.Cases):
        yield expr, np.arange(frame.size), frame
        return
    for body, rows, inner in branches(expr, frame):
        yield from ((leaf, rows[within], last) for leaf, within, last in leaves(body, inner))


def is_same(first: Array, second: Array) -> Array:
    return np.abs(first - second) <= 1e-9 * np.maximum(np.abs(first), np.abs(second)) + 1e-12


def at_an_atom(expr: ex.Expr, values: Floats, frame: Frame) -> Array:
    """Where a Real is at a known point that has a probability, beside which any density counts for nothing."""
    atoms = [each for each in results(expr) if isinstance(each, ex.Literal | ex.Variable)] if expr.type == REAL else []
    return np.logical_or.reduce([np.zeros(frame.size, bool), *(values == evaluate(atom, frame) for atom in atoms)])


def log_chance(expr: ex.Expr, values: Floats, frame: Frame) -> Floats:
    if isinstance(expr, ex.Draw):
        return log_density(expr, values, frame)
    logs, is_atom = np.empty(frame.size), at_an_atom(expr, values, frame)
    for leaf, rows, inner in leaves(expr, frame):
        if leaf.has_draws:
            logs[rows] = np.where(is_atom[rows] & (leaf.type == REAL), -np.inf, log_density(leaf, values[rows], inner))
        else:
            logs[rows] = np.where(is_same(evaluate(leaf, inner), values[rows]), 0, -np.inf)
    return logs


def held(expr: Input, frame: Frame) -> Floats:
    assert frame.world.read is not None
    return frame.world.read(frame[expr.slot], frame[COPY])


def _input(expr: Input, frame: Frame) -> Array:
    values = held(expr, frame)
    if np.isnan(values).any():
        raise Hidden
    if expr.meanings is None:
        return values
    states, start_slot = values.astype(np.int64), expr.meanings.start_slot
    if start_slot is None:
        return expr.meanings.values[states]
    return frame.extended({COPY + 1: expr.meanings.values[frame[start_slot] + states]}).parent_values(COPY + 1)


def _pooled(expr: Pooled, frame: Frame) -> Array:
    return aggregated(expr.operator, expr.pool.body, expr.operands[0], frame, *expr.elements(frame))


def regressions(draw: ex.Draw, frame: Frame) -> Floats:
    """(row, element, on): every `Regression` of the draw."""
    lower, variances = sequential(covariances(draw, frame))
    slopes = -np.linalg.inv(lower).astype(np.float64, copy=False)
    np.einsum("rii->ri", slopes)[:] = variances
    return slopes


def _regression(expr: Regression, frame: Frame) -> Array:
    means = expr.draw.operands[: len(expr.draw.operands) - len(expr.operands)]
    return regressions(expr.draw.with_operands((*means, *expr.operands)), frame)[:, expr.element, expr.on]


evaluator.EVALUATORS.update({Input: _input, Pooled: _pooled, Regression: _regression})
