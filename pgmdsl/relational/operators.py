"""What each operator and function computes, and when it has no value."""

from collections.abc import Callable
from functools import reduce
from importlib import import_module

import numpy as np

from pgmdsl.arrays import Array, Floats
from pgmdsl.diagnostics import rounded
from pgmdsl.model.expressions import Apply
from pgmdsl.model.types import spelled_out
from pgmdsl.relational.frame import Frame, require, require_in_range

_TESTS: dict[str, Callable[..., Array]] = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "not": np.logical_not,
    "is none": np.isnan,
}

_ARITHMETIC: dict[str, Callable[..., Floats]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "%": np.mod,
    "**": np.power,
    "negate": np.negative,
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "abs": np.abs,
    "floor": np.floor,
    "sin": np.sin,
    "cos": np.cos,
    "atan2": np.arctan2,
    "sigmoid": lambda x: np.exp(-np.logaddexp(0, -x)),
    "log normal cdf": lambda x: import_module("scipy.special").log_ndtr(x),
    "min": lambda *values: reduce(np.minimum, values),
    "max": lambda *values: reduce(np.maximum, values),
}


def apply(expr: Apply, operands: list[Array], frame: Frame) -> Array:
    if test := _TESTS.get(expr.operator):
        return test(*operands)
    if expr.operator == "tidy":
        return _to_twelve_digits(operands[0].astype(np.float64))
    if check := _CHECKS.get(expr.operator):
        return check(expr, operands[0], frame)
    numbers = [operand.astype(np.float64, copy=False) for operand in operands]
    if expr.operator in ("/", "%"):
        require(numbers[1] != 0, frame, expr.span, "division by zero", "rule out a divisor of zero with `if`")
    with np.errstate(all="ignore"):
        result = _ARITHMETIC[expr.operator](*numbers)

    def undefined(row: int) -> str:
        return f"`{expr.operator}` is not defined for {' and '.join(rounded(number[row]) for number in numbers)}"

    require(~np.isnan(result), frame, expr.span, undefined, "rule this case out with `if`")
    return result


def _to_twelve_digits(values: Floats) -> Floats:
    with np.errstate(all="ignore"):
        scale = 10.0 ** (11 - np.floor(np.log10(np.abs(values))))
        return np.where((scale >= 1) & (scale < 1e300), np.round(values * scale) / scale, values)


def _present(expr: Apply, values: Array, frame: Frame) -> Array:
    hint = "test for it first with `is none` or `is not none`"
    require(~np.isnan(values), frame, expr.span, lambda _: f"`{expr.span.text}` is missing", hint, missing=True)
    return values


def _state(expr: Apply, values: Array, frame: Frame) -> Array:
    """The position of each value in the expression's finite type."""
    type_ = frame.world.skeleton.finite(expr.type)
    states = type_.states(values)

    def outside(row: int) -> str:
        value = frame.world.skeleton.label(expr.type, values[row])
        return f"the value {value} is outside the type {spelled_out(expr.type)}"

    require(states >= 0, frame, expr.span, outside, "widen the type, or bound the value with `min` or `max`")
    return states


def _log_of_factor(expr: Apply, values: Array, frame: Frame) -> Array:
    def negative(row: int) -> str:
        return f"this factor is negative: {rounded(values[row])}"

    require(values >= 0, frame, expr.span, negative, "a weight that may be negative belongs in a `feature`")
    with np.errstate(divide="ignore"):
        return _log_weight(expr, np.log(values.astype(np.float64)), frame)


def _log_weight(expr: Apply, values: Array, frame: Frame) -> Array:
    is_usable = (np.abs(values) < 1e200) | (values == -np.inf)  # so that no sum of them overflows
    hint = "write a hard rule as a `constraint`"
    require_in_range(is_usable, frame, expr.span, "this weight is infinite or too large", hint)
    return values


def _weight(expr: Apply, values: Array, frame: Frame) -> Array:
    is_valid, hint = (values >= 0) & (values < np.inf), "weights are finite and never negative"
    require(is_valid, frame, expr.span, lambda row: f"{rounded(values[row])} is not a weight", hint)
    return values


def _finite(expr: Apply, values: Array, frame: Frame) -> Array:
    require(np.isfinite(values), frame, expr.span, "this value is infinite", "rule this case out with `if`")
    return values


def _spread(expr: Apply, values: Array, frame: Frame) -> Array:
    hint = "an sd, a variance or a scale is finite and above 0"
    require_in_range(values != np.inf, frame, expr.span, "a spread cannot be infinite", hint)
    require(values > 0, frame, expr.span, lambda row: f"a spread cannot be {rounded(values[row])}", hint)
    return values


_CHECKS = {
    "spread": _spread,
    "present": _present,
    "state": _state,
    "log of factor": _log_of_factor,
    "log weight": _log_weight,
    "weight": _weight,
    "finite": _finite,
}
