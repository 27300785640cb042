"""The least and greatest value of an expression, as far as its form shows."""

from math import inf

from pgmdsl.model import expressions as ex
from pgmdsl.model.types import Finite, base_of, is_whole


def bounds(expr: ex.Expr) -> tuple[float, float]:
    type_ = base_of(expr.type)
    if isinstance(expr, ex.Literal):
        return expr.value, expr.value
    if isinstance(type_, Finite):
        return float(type_.values.min()), float(type_.values.max())
    if isinstance(expr, ex.Apply):
        return _of_operator(expr)
    if isinstance(expr, ex.Cases):
        return _hull([bounds(body) for body in ex.results(expr) if type(body) is not ex.Fail])
    if isinstance(expr, ex.Draw):
        least = -inf if expr.family in ("Normal", "MultiNormal", "Uniform") else 0
        most = bounds(expr.operands[0])[1] if expr.family == "Binomial" else inf
        return min(expr.outcomes, default=least), max(expr.outcomes, default=most)
    if isinstance(expr, ex.Aggregate) and expr.operator in ("count", "sum") and bounds(expr.operands[0])[0] >= 0:
        return min(0, bounds(expr.operands[2])[0]), inf
    return bounds(expr.operands[1]) if isinstance(expr, ex.Let) else (-inf, inf)


def _hull(ranges: list[tuple[float, float]]) -> tuple[float, float]:
    return min((low for low, _ in ranges), default=-inf), max((high for _, high in ranges), default=inf)


def _of_operator(expr: ex.Apply) -> tuple[float, float]:
    operator, ranges = expr.operator, [bounds(operand) for operand in expr.operands]
    (low, high), (other_low, other_high) = ranges[0], ranges[-1]
    match operator:
        case "+":
            return low + other_low, high + other_high
        case "-":
            return low - other_high, high - other_low
        case "negate":
            return -high, -low
        case "present" | "tidy":
            return low, high
        case "*":
            products = [a * b if a and b else 0 for a in (low, high) for b in (other_low, other_high)]
            return min(products), max(products)
        case "%" if other_low > 0:
            return 0, other_high - is_whole(expr.type)
        case "abs":
            return max(0, low, -high), max(-low, high)
        case "min" | "max":
            pick = min if operator == "min" else max
            return pick(low for low, _ in ranges), pick(high for _, high in ranges)
    return -inf, inf
