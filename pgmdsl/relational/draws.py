"""The distribution of an expression with draws, on each row of a frame."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from pgmdsl.arrays import Array, Floats, Ints, Mask, offsets, owners, places_in_runs, runs, sums_by
from pgmdsl.diagnostics import Span, error, rounded
from pgmdsl.limits import MOST_TABLE_CELLS
from pgmdsl.model import expressions as ex
from pgmdsl.model.types import REAL, Type
from pgmdsl.relational.evaluate import evaluate
from pgmdsl.relational.frame import Frame, require
from pgmdsl.relational.keys import group_rows

_ROUNDING = 1e-12  # what arithmetic may leave a probability outside [0, 1] by
SUM_TOLERANCE = 0.001 + _ROUNDING
_OPERAND_SLOT = 2**40  # above every slot that a model uses


class Outcomes(NamedTuple):
    """Possible values with their positive probabilities. A row's values may repeat, in any order."""

    rows: Ints
    values: Array
    weights: Floats


class Arithmetic:
    """What `outcomes` computes with. A fit has its own, whose values and weights are functions of the params."""

    def value(self, expr: ex.Expr, frame: Frame) -> Any:
        return evaluate(expr, frame)

    def draw(self, expr: ex.Draw, frame: Frame) -> Outcomes:
        _check_count(frame.size * len(expr.operands), expr.span)
        if expr.family == "Binomial":
            return _binomial(expr, frame, *_arguments(expr, frame))
        return _categorical(_chances(expr, frame), expr.outcomes)

    def summed(self, groups: Ints, weights: Any, count: int) -> Any:
        return sums_by(groups, weights, count)

    def joined(self, parts: Sequence[Any]) -> Any:
        return np.concatenate(parts)

    def merged(self, found: Outcomes, type_: Type) -> Outcomes:
        """By row, with each value once."""
        first, of_row = group_rows([found.rows, comparable(found.values, type_)], len(found.rows))
        return Outcomes(found.rows[first], found.values[first], self.summed(of_row, found.weights, len(first)))

    def bound(self, place: int, values: Any, rows: Ints) -> tuple[int, dict[int, Array]]:
        """A slot for the operand at this place, and the columns with which a frame holds these of its values."""
        return _OPERAND_SLOT + place, {_OPERAND_SLOT + place: values[rows]}


_PLAIN = Arithmetic()


def outcomes(expr: ex.Expr, frame: Frame, by: Arithmetic = _PLAIN) -> Outcomes:
    if not expr.has_draws or not frame.size:
        return Outcomes(np.arange(frame.size), by.value(expr, frame), np.ones(frame.size))
    if isinstance(expr, ex.Cases):
        return _mixture(expr, frame, by)
    joint, weights, operands = _joint(expr, frame, by)
    expr = expr.with_operands(operands)
    if isinstance(expr, ex.Draw):
        rows, values, chances = by.draw(expr, joint)
        return Outcomes(joint.rows_in(frame, rows), values, weights[rows] * chances)
    return Outcomes(joint.rows_in(frame), by.value(expr, joint), weights)


def comparable(values: Array, type_: Type) -> Array:
    """The values, with Reals that differ only by rounding made equal."""
    if type_ != REAL:
        return values
    mantissa, exponent = np.frexp(values)
    return np.ldexp(np.round(mantissa * 2.0**46), exponent - 46)


def _joint(expr: ex.Expr, frame: Frame, by: Arithmetic) -> tuple[Frame, Floats, tuple[ex.Expr, ...]]:
    """A row for each combination of the operands' outcomes, which are independent given a row of the frame."""
    joint, weights, operands = frame, np.ones(frame.size), []
    for place, operand in enumerate(expr.operands):
        if operand.has_draws:
            own = by.merged(outcomes(operand, frame, by), operand.type)
            tally = np.bincount(own.rows, minlength=frame.size)
            rows = joint.rows_in(frame)
            _check_count(tally[rows].sum(), expr.span)
            picks, repeated = runs(offsets(tally)[rows], tally[rows]), owners(tally[rows])
            slot, columns = by.bound(place, own.values, picks)
            joint = joint.take(repeated, columns)
            weights = weights[repeated] * own.weights[picks]
            operand = ex.Variable(operand.type, operand.span, (), slot)
        operands.append(operand)
    return joint, weights, tuple(operands)


def _check_count(count: float, span: Span) -> None:
    if count > 2 * MOST_TABLE_CELLS:
        message = f"these draws have {count:,.0f} outcomes in all; the limit is {2 * MOST_TABLE_CELLS:,}"
        raise error(span, message, "give a part of this expression an attribute of its own, with fewer values")


def mixed(expr: ex.Cases, frame: Frame, by: Arithmetic = _PLAIN) -> Iterator[tuple[ex.Expr, Ints, Floats]]:
    """Each result, with the rows that may reach it and the chance that they do."""

    def where(found: Outcomes, holds: Mask) -> tuple[Ints, Floats]:
        own = np.flatnonzero(holds)
        rows = np.flatnonzero(np.bincount(found.rows[own]))
        return rest[rows], (reach * by.summed(found.rows[own], found.weights[own], len(rest)))[rows]

    rest, reach = np.arange(frame.size), np.ones(frame.size)
    for condition, body in expr.arms:
        found = outcomes(condition, frame.take(rest), by)
        if (holds := found.values.astype(bool)).any():
            yield body, *where(found, holds)
            rest, reach = where(found, ~holds)
    yield expr.operands[-1], rest, reach


def _mixture(expr: ex.Cases, frame: Frame, by: Arithmetic) -> Outcomes:
    parts = []
    for body, rows, shares in mixed(expr, frame, by):
        found = outcomes(body, frame.take(rows), by)
        parts.append(Outcomes(rows[found.rows], found.values, found.weights * shares[found.rows]))
    return Outcomes(*map(by.joined, zip(*parts)))


def _arguments(expr: ex.Draw, frame: Frame) -> list[Floats]:
    return [evaluate(operand, frame).astype(np.float64, copy=False) for operand in expr.operands]


def log_probability(expr: ex.Expr, values: Array, frame: Frame) -> Floats:
    """That the expression takes these values."""
    is_plain = isinstance(expr, ex.Draw) and expr.outcomes and not any(each.has_draws for each in expr.operands)
    with np.errstate(divide="ignore"):
        if not (is_plain and isinstance(expr, ex.Draw)):
            found = outcomes(expr, frame)
            return np.log(sums_by(found.rows, found.weights * (found.values == values[found.rows]), frame.size))
        if expr.family == "Softmax" and expr.outcomes == (0, 1) and ex.is_literal(expr.operands[0], 0):
            against = evaluate(expr.operands[1], frame) * (1 - 2.0 * values)
            return -np.maximum(against, 0) - np.log1p(np.exp(-np.abs(against)))
        return np.log(np.einsum("ij,ij->i", _chances(expr, frame), values[:, None] == np.array(expr.outcomes)))


def _chances(expr: ex.Draw, frame: Frame) -> Floats:
    """(row, outcome)."""
    arguments = _arguments(expr, frame)
    if expr.family == "Bernoulli":
        chance = _probabilities(arguments[0], frame, expr.operands[0].span)
        return np.column_stack([1 - chance, chance])
    weights = np.column_stack(arguments)
    if expr.family == "Table":
        weights = np.column_stack([_probabilities(a, frame, e.span) for a, e in zip(arguments, expr.operands)])
    elif expr.family == "Softmax":
        top = weights.max(axis=1, keepdims=True)
        hint = "at least one choice must pass the guard, and every score must be finite"
        require(
            np.isfinite(top[:, 0]), frame, expr.span, "this Softmax has nothing to choose, or an infinite score", hint
        )
        weights = np.exp(weights - top)
    return weights / _totals(expr, weights, frame)[:, None]


def _totals(expr: ex.Draw, weights: Floats, frame: Frame) -> Floats:
    totals, lowest = weights.sum(axis=1), weights.min(axis=1)
    if expr.family == "Table":
        hint = "make them sum to 1, or write `Choice(...)` to pick in proportion to weights"
        is_one = np.abs(totals - 1) <= SUM_TOLERANCE
        require(is_one, frame, expr.span, lambda row: f"these probabilities sum to {rounded(totals[row])}, not 1", hint)
    hint = "weights are finite and never negative, and at least one is above zero"
    require(lowest >= 0, frame, expr.span, lambda row: f"the weight {rounded(lowest[row])} is negative", hint)
    is_usable = (totals > 0) & np.isfinite(totals)
    require(is_usable, frame, expr.span, lambda row: f"these weights sum to {rounded(totals[row])}", hint)
    return totals


def _categorical(chances: Floats, values: Sequence[float]) -> Outcomes:
    rows, columns = np.nonzero(chances)
    return Outcomes(rows, np.array(values, np.float64)[columns], chances[rows, columns])


def _probabilities(values: Floats, frame: Frame, span: Span) -> Floats:
    inside = (values >= -_ROUNDING) & (values <= 1 + _ROUNDING)
    hint = "a probability lies between 0 and 1; `sigmoid` turns any score into one"
    require(inside, frame, span, lambda row: f"the probability {rounded(values[row])} is outside [0, 1]", hint)
    return values.clip(0, 1)


def _binomial(expr: ex.Draw, frame: Frame, trials: Floats, chance: Floats) -> Outcomes:
    def not_a_count(row: int) -> str:
        return f"a Binomial cannot have {rounded(trials[row])} trials"

    is_count = (trials >= 0) & (trials == np.floor(trials))
    require(is_count, frame, expr.operands[0].span, not_a_count, "the number of trials is a whole number, 0 or more")
    chance = _probabilities(chance, frame, expr.operands[1].span)
    _check_count((trials + 1).sum(), expr.span)
    lengths = trials.astype(np.int64) + 1
    rows, hits = owners(lengths), places_in_runs(lengths)
    misses = lengths[rows] - 1 - hits
    log_factorial = np.array([math.lgamma(n + 1) for n in range(lengths.max())])
    logs = log_factorial[hits + misses] - log_factorial[hits] - log_factorial[misses]
    with np.errstate(divide="ignore", invalid="ignore"):
        logs += np.where(hits > 0, hits * np.log(chance)[rows], 0)
        logs += np.where(misses > 0, misses * np.log1p(-chance)[rows], 0)
    possible = logs > -np.inf
    return Outcomes(rows[possible], hits[possible], np.exp(logs[possible]))
