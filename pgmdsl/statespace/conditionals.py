"""A source's distribution given its parents' values: its form, its outcomes, draws from it, and its density."""

from collections.abc import Iterator
from math import inf
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Array, Floats, Ints, sums_by
from pgmdsl.model import expressions as ex
from pgmdsl.model.types import width_of
from pgmdsl.relational import densities, operators
from pgmdsl.relational.draws import Outcomes, log_probability, outcomes
from pgmdsl.relational.evaluate import branches, evaluate
from pgmdsl.relational.families import covariances
from pgmdsl.relational.frame import Frame
from pgmdsl.statespace.sources import Role, Source

_LINEAR = ("+", "-", "negate", "tidy", "finite")


class Leaf(NamedTuple):
    """The result of some `Cases` on the rows that reach it, and the first element that it gives."""

    expr: ex.Expr
    element: int
    rows: Ints
    frame: Frame


def leaves(expr: ex.Expr, frame: Frame, element: int = 0, rows: Ints | None = None) -> Iterator[Leaf]:
    rows = np.arange(frame.size) if rows is None else rows
    if isinstance(expr, ex.Cases):
        for body, taken, part in branches(expr, frame):
            yield from leaves(body, part, element, rows if part is frame else rows[taken])
    elif isinstance(expr, ex.Vector):
        for place, operand in enumerate(expr.operands):
            yield from leaves(operand, frame, element + place, rows)
    else:
        yield Leaf(expr, element, rows, frame)


def results(expr: ex.Expr) -> Iterator[ex.Expr]:
    """All that `leaves` may give."""
    if isinstance(expr, ex.Cases | ex.Vector):
        for operand in expr.operands if isinstance(expr, ex.Vector) else ex.results(expr):
            yield from results(operand)
    else:
        yield expr


def is_normal(expr: ex.Expr) -> bool:
    return isinstance(expr, ex.Draw) and expr.family in ("Normal", "MultiNormal")


def is_listable(expr: ex.Expr) -> bool:
    """Whether it has finitely many outcomes."""
    if isinstance(expr, ex.Draw) and not expr.outcomes and expr.family != "Binomial":
        return False
    return all(is_listable(operand) for operand in expr.operands if operand.has_draws)


def degree(expr: ex.Expr, slots: frozenset[int]) -> float:
    """As a polynomial in these slots; inf if it is none. A Normal with a fixed spread has that of its mean."""
    if not expr.slots & slots:
        return 0
    degrees = [degree(operand, slots) for operand in expr.operands]
    operator = expr.operator if isinstance(expr, ex.Apply) else ""
    if isinstance(expr, ex.Variable):
        return 1
    if isinstance(expr, ex.Vector) or operator in _LINEAR:
        return max(degrees)
    if isinstance(expr, ex.Cases):
        return inf if any(degrees[:-1:2]) else max(degrees)
    if is_normal(expr):
        return inf if any(degrees[width_of(expr.type) :]) else max(degrees)
    if operator == "*" or (operator == "/" and not degrees[1]):
        return sum(degrees)
    if operator == "**" and isinstance(power := expr.operands[1], ex.Literal) and power.value in range(1, 9):
        return degrees[0] * power.value
    return inf


def _require_in_domain(source: Source, values: Array, frame: Frame, rows: Ints) -> None:
    operators.apply(ex.Apply(source.type, source.value.span, (source.value,), "state"), [values], frame.take(rows))


def outcomes_of(source: Source, frame: Frame) -> Outcomes:
    parts = [Outcomes(np.empty(0, np.int64), np.empty(0), np.empty(0))]
    for expr, _, rows, part in leaves(source.value, frame):
        found = outcomes(expr, part)
        parts.append(found if part is frame else found._replace(rows=rows[found.rows]))
    found = parts[1] if len(parts) == 2 else Outcomes(*(np.concatenate(column) for column in zip(*parts)))
    if source.domain is not None:
        _require_in_domain(source, found.values, frame, found.rows)
    return found


def chances_of(source: Source, frame: Frame) -> Floats:
    """(value, row), over the source's domain."""
    assert source.domain is not None
    found = outcomes_of(source, frame)
    cells = frame.world.skeleton.finite(source.type).states(found.values) * np.int64(frame.size) + found.rows
    return sums_by(cells, found.weights, len(source.domain) * frame.size).reshape(-1, frame.size)


def drawn(source: Source, frame: Frame, rng: np.random.Generator, readings: Floats | None = None) -> Floats:
    """(row, element), given any elements that are read."""
    values = np.empty((frame.size, source.width))
    for expr, element, rows, part in leaves(source.value, frame):
        own = densities.drawn(expr, part, rng).reshape(part.size, -1)
        values[slice(None) if part is frame else rows, element : element + own.shape[1]] = own
    if source.domain is not None:
        _require_in_domain(source, values[:, 0], frame, np.arange(frame.size))
    if readings is None:
        return values
    gaps, values = np.nan_to_num(readings - values), np.where(np.isnan(readings), values, readings)
    for expr, _, rows, part in leaves(source.value, frame):
        if isinstance(expr, ex.Draw) and expr.family == "MultiNormal":
            is_read, covariance = ~np.isnan(readings[rows]), covariances(expr, part)
            of_read = np.where(is_read[:, :, None] & is_read[:, None, :], covariance, np.eye(source.width))
            values[rows] += ~is_read * (covariance @ np.linalg.solve(of_read, gaps[rows, :, None]))[:, :, 0]
    return values


def has_density(source: Source) -> bool:
    """Whether `log_density` applies. A value with no draw has density 1 at that value."""
    return all(is_listable(each) or densities.has_density(each) for each in results(source.value))


def log_density(source: Source, frame: Frame, values: Floats) -> Floats:
    """Of values (row, element), where NaN is left out. For a weight, its logarithm."""
    if source.role is Role.WEIGHT:
        return evaluate(source.value, frame).astype(np.float64, copy=False)
    total = np.zeros(frame.size)
    for expr, element, rows, part in leaves(source.value, frame):
        where = slice(None) if part is frame else rows
        if isinstance(expr, ex.Draw) and expr.family == "MultiNormal":
            total[where] += densities.log_density(expr, values[where], part)
        elif (is_read := ~np.isnan(values[where, element])).all():
            total[where] += _of_scalar(expr, values[where, element], part)
        else:
            total[rows[is_read]] += _of_scalar(expr, values[rows[is_read], element], part.where(is_read))
    return total


def _of_scalar(expr: ex.Expr, values: Floats, frame: Frame) -> Floats:
    if not is_listable(expr):
        return densities.log_density(expr, values, frame)
    if expr.has_draws:
        return log_probability(expr, values, frame)
    return np.where(np.abs(evaluate(expr, frame) - values) <= 1e-12 * np.abs(values), 0, -inf)
