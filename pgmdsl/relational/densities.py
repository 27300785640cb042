"""Drawing the value of an expression, and the density of a value, where the values of its parents are known."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from pgmdsl.arrays import Floats, offsets
from pgmdsl.model import expressions as ex
from pgmdsl.model.types import REAL, Tensor, width_of
from pgmdsl.relational.draws import mixed, outcomes
from pgmdsl.relational.evaluate import evaluate
from pgmdsl.relational.families import FAMILIES, parameters, sequential
from pgmdsl.relational.frame import Frame, require, require_in_range

_OPERAND_SLOT = 2**41  # above every slot that a model uses
_INVERTIBLE = ("+", "-", "*", "/", "negate", "exp", "log")
# A generator; or for a single draw of a Real, what gives the standard normal score whose quantile each row takes.
Randomness: TypeAlias = "np.random.Generator | Callable[[Frame], Floats]"


def drawn(expr: ex.Expr, frame: Frame, rng: Randomness) -> Floats:
    """A value for each row; a row of values for a vector."""
    if isinstance(expr, ex.Vector):
        return np.column_stack([drawn(operand, frame, rng) for operand in expr.operands])
    if not frame.size or isinstance(expr, ex.Fail) or not (expr.has_draws or isinstance(expr.type, Tensor)):
        return evaluate(expr, frame).astype(np.float64, copy=False)
    if isinstance(expr, ex.Let):
        return drawn(expr.operands[1], frame.extended({expr.slot: drawn(expr.operands[0], frame, rng)}), rng)
    if isinstance(expr, ex.Cases):
        return _drawn_by_cases(expr, frame, rng)
    columns = {_OPERAND_SLOT + at: drawn(each, frame, rng) for at, each in enumerate(expr.operands) if each.has_draws}
    if columns:
        slots = enumerate(expr.operands, _OPERAND_SLOT)
        operands = (ex.Variable(each.type, each.span, (), slot) if slot in columns else each for slot, each in slots)
        expr, frame = replace(expr, operands=tuple(operands)), frame.extended(columns)
    return _draw(expr, frame, rng) if isinstance(expr, ex.Draw) else evaluate(expr, frame).astype(np.float64)


def _drawn_by_cases(expr: ex.Cases, frame: Frame, rng: Randomness) -> Floats:
    values = np.empty((frame.size, width_of(expr.type)) if isinstance(expr.type, Tensor) else frame.size)
    rest = np.arange(frame.size)
    for condition, body in [*expr.arms, (None, expr.operands[-1])]:
        holds = np.ones(len(rest), bool) if condition is None else drawn(condition, frame.take(rest), rng) != 0
        if holds.any():
            values[rest[holds]] = drawn(body, frame.take(rest[holds]), rng)
        rest = rest[~holds]
    return values


def _draw(draw: ex.Draw, frame: Frame, rng: Randomness) -> Floats:
    if not isinstance(rng, np.random.Generator):
        at_score = FAMILIES[draw.family].at_score
        assert at_score is not None
        return at_score(rng(frame), *parameters(draw, frame))
    if draw.family == "MultiNormal":
        mean, covariance = parameters(draw, frame)
        lower, variances = sequential(covariance)
        return mean + np.einsum("rij,rj->ri", lower, rng.normal(0, np.sqrt(variances)))
    if draw.family in FAMILIES:
        return FAMILIES[draw.family].sample(rng, *parameters(draw, frame))
    found = outcomes(draw, frame)
    starts = offsets(np.bincount(found.rows, minlength=frame.size))
    totals = np.append(0, np.cumsum(found.weights))
    picks = np.searchsorted(totals, totals[starts[:-1]] + rng.random(frame.size), "right") - 1
    return found.values[np.minimum(picks, starts[1:] - 1)].astype(np.float64)


def has_density(expr: ex.Expr) -> bool:
    """Whether `log_density` applies: the value is one draw of a family, or a function of it that can be undone."""
    if isinstance(expr, ex.Cases):
        is_plain = not any(condition.has_draws and condition.is_hybrid for condition, _ in expr.arms)
        return is_plain and all(isinstance(each, ex.Fail) or has_density(each) for each in ex.results(expr))
    if isinstance(expr, ex.Vector):
        return all(map(has_density, expr.operands))
    random = [operand for operand in expr.operands if operand.has_draws]
    if isinstance(expr, ex.Draw):
        return expr.family in (*FAMILIES, "MultiNormal") and not random
    return len(random) == 1 and can_be_undone(expr, random[0]) and has_density(random[0])


def can_be_undone(expr: ex.Expr, operand: ex.Expr) -> bool:
    """Whether this operand can be found from the result and the other operands. A count may only be shifted."""
    if not isinstance(expr, ex.Apply) or expr.operator not in _INVERTIBLE:
        return False
    if operand.type != REAL:
        return expr.operator in ("+", "-", "negate")
    return expr.operator != "/" or operand is expr.operands[0]


def log_density(expr: ex.Expr, values: Floats, frame: Frame) -> Floats:
    """Of the value on each row. A vector's elements that are NaN are left out."""
    if not frame.size or isinstance(expr, ex.Fail):
        return evaluate(expr, frame)
    if isinstance(expr, ex.Cases):
        return _mixture(expr, values, frame)
    if isinstance(expr, ex.Vector):
        total = np.zeros(frame.size)
        for operand, column in zip(expr.operands, values.T):
            is_seen = ~np.isnan(column)
            total[is_seen] += log_density(operand, column[is_seen], frame.where(is_seen))
        return total
    if isinstance(expr, ex.Apply):
        inner, earlier, log_slope = undone(expr, values, frame)
        is_reached = np.isfinite(earlier)
        return np.where(is_reached, log_density(inner, np.where(is_reached, earlier, 1), frame) - log_slope, -np.inf)
    assert isinstance(expr, ex.Draw)
    arguments, hint = parameters(expr, frame), "give it some variance, or observe less of it"
    if expr.family == "MultiNormal":
        residuals, variances = _innovations(values - arguments[0], arguments[1])
        require(variances.min(axis=1) > 0, frame, expr.span, "this covariance is singular, so it has no density", hint)
        logs = FAMILIES["Normal"].log_density(residuals, 0, variances)
        return np.where(np.isnan(values), 0, logs).sum(axis=1)
    if expr.family == "Normal":
        require_in_range(arguments[1] > 0, frame, expr.span, "this variance is 0, so it has no density", hint)
    return FAMILIES[expr.family].log_density(values, *arguments)


def _innovations(deviations: Floats, covariance: Floats) -> tuple[Floats, Floats]:
    if (is_missing := np.isnan(deviations)).any():
        covariance = np.where(is_missing[:, :, None] | is_missing[:, None, :], np.eye(is_missing.shape[1]), covariance)
    (lower, variances), residuals = sequential(covariance), np.nan_to_num(deviations)
    for at in range(1, residuals.shape[1]):
        residuals[:, at] -= np.einsum("rj,rj->r", lower[:, at, :at], residuals[:, :at])
    return residuals, variances


def undone(expr: ex.Apply, values: Floats, frame: Frame) -> tuple[ex.Expr, Floats, Floats | float]:
    """The operand that is drawn, the value that it must have had, and the log of the slope there."""
    place = next(at for at, operand in enumerate(expr.operands) if operand.has_draws)
    inner, operator = expr.operands[place], expr.operator
    other = evaluate(expr.operands[1 - place], frame).astype(np.float64) if len(expr.operands) == 2 else values
    if operator in ("*", "/"):
        require(other != 0, frame, expr.span, "a draw that is scaled by 0 has no density", "rule this out with `if`")
    with np.errstate(all="ignore"):
        match operator:
            case "+":
                return inner, values - other, 0.0
            case "-":
                return inner, other - values if place else values + other, 0.0
            case "*":
                return inner, values / other, np.log(np.abs(other))
            case "/":
                return inner, values * other, -np.log(np.abs(other))
            case "exp":
                return inner, np.log(values), np.log(np.where(values > 0, values, 1))
            case "log":
                return inner, np.exp(values), -values
    return inner, -values, 0.0


def _mixture(expr: ex.Cases, values: Floats, frame: Frame) -> Floats:
    total = np.full(frame.size, -np.inf)
    for body, rows, shares in mixed(expr, frame):
        total[rows] = np.logaddexp(total[rows], log_density(body, values[rows], frame.take(rows)) + np.log(shares))
    return total
