"""Derivatives of typed expressions, as expressions that the evaluator computes.

Conditions, comparisons, indices and `floor` are flat between their jumps, so they contribute nothing. At a kink
(`abs`, `min`, `max`) the derivative is that of one side.
"""

from collections.abc import Callable
from functools import reduce

from pgmdsl.diagnostics import error
from pgmdsl.model import expressions as ex
from pgmdsl.model.types import BOOL, REAL

_TRANSPARENT = ("tidy", "present", "log weight", "weight", "finite", "spread")  # checks, which pass their operand on


def derivative(expr: ex.Expr, leaf: ex.Expr) -> ex.Expr:
    """The derivative with respect to every part that says the same as `leaf`. It is the literal 0 if none does."""
    one = ex.constant(1, REAL, leaf.span)
    return differential(expr, lambda part: one if type(part) is type(leaf) and part.key == leaf.key else None)


def differential(expr: ex.Expr, seed: Callable[[ex.Expr], ex.Expr | None]) -> ex.Expr:
    """The chain rule. `seed` gives the derivative of a part, or None to look inside it."""
    found: dict[ex.Expr, ex.Expr] = {}
    named = {part.slot: part.operands[0] for part in expr.parts(ex.Let)}

    def slope(part: ex.Expr) -> ex.Expr:
        if isinstance(part, ex.Parent) and part.slot in named:
            return slope(named[part.slot])
        if part not in found:
            found[part] = seed(part) or _from_operands(part, slope)
        return found[part]

    return slope(expr)


def _from_operands(expr: ex.Expr, slope: Callable[[ex.Expr], ex.Expr]) -> ex.Expr:
    zero = _number(0, expr)
    if expr.type != REAL or isinstance(expr, ex.Read | ex.Lookup | ex.FieldOf | ex.Fail):
        return zero
    slopes = [slope(operand) for operand in expr.operands]
    if all(map(_is_zero, slopes)):
        return zero
    if isinstance(expr, ex.Cases):
        operands = slopes.copy()
        operands[:-1:2] = expr.operands[:-1:2]
        return expr.with_operands(operands)
    if isinstance(expr, ex.Let):
        return expr.with_operands((expr.operands[0], slopes[1]))
    if isinstance(expr, ex.Aggregate):
        return _of_aggregate(expr, slopes[0], slopes[2])
    if isinstance(expr, ex.Apply):
        return _of_operator(expr, slopes)
    raise error(expr.span, "this has no derivative", "give the random part of it an attribute of its own")


def _of_operator(expr: ex.Apply, slopes: list[ex.Expr]) -> ex.Expr:
    if expr.operator in _TRANSPARENT:
        return slopes[0]
    if expr.operator in ("min", "max"):
        arms = [(_test("==", operand, expr), slope) for operand, slope in zip(expr.operands[:-1], slopes)]
        return ex.Cases(REAL, expr.span, (*(part for arm in arms for part in arm), slopes[-1]))
    return reduce(_plus, map(_times, _partials(expr), slopes))


def _partials(expr: ex.Apply) -> list[ex.Expr]:
    """The derivative of an operator's result with respect to each operand."""
    x, y, one = expr.operands[0], expr.operands[-1], _number(1, expr)
    match expr.operator:
        case "+":
            return [one] * len(expr.operands)
        case "-":
            return [one, _number(-1, expr)]
        case "negate":
            return [_number(-1, expr)]
        case "*":
            return [y, x]
        case "/":
            return [_apply("/", one, y), _apply("negate", _apply("/", expr, y))]
        case "%":
            return [one, _apply("negate", _apply("floor", _apply("/", x, y)))]
        case "**":
            lower = _number(y.value - 1, y) if isinstance(y, ex.Literal) else _apply("-", y, one)
            by_base = _unless_zero(y, _times(y, _apply("**", x, lower)))
            return [by_base, _unless_zero(x, _times(expr, _apply("log", x)))]
        case "exp":
            return [expr]
        case "log" | "log of factor":
            return [_apply("/", one, x)]
        case "sqrt":
            return [_apply("/", _number(0.5, expr), expr)]
        case "abs":
            return [ex.Cases(REAL, expr.span, (_test("<", x, _number(0, x)), _number(-1, x), one))]
        case "sin":
            return [_apply("cos", x)]
        case "cos":
            return [_apply("negate", _apply("sin", x))]
        case "atan2":
            square = _plus(_times(x, x), _times(y, y))
            return [_apply("/", y, square), _apply("negate", _apply("/", x, square))]
        case "sigmoid":
            return [_times(expr, _apply("sigmoid", _apply("negate", x)))]
        case "floor":
            return [_number(0, expr)]
    raise error(expr.span, f"`{expr.operator}` has no derivative", "write this with arithmetic on numbers")


def _of_aggregate(expr: ex.Aggregate, of_body: ex.Expr, of_fallback: ex.Expr) -> ex.Expr:
    body, guard, _ = expr.operands

    def over(operator: str, element: ex.Expr, fallback: ex.Expr) -> ex.Expr:
        return ex.Aggregate(REAL, expr.span, (element, guard, fallback), operator, expr.binders)

    if expr.operator in ("sum", "mean"):
        return over(expr.operator, of_body, of_fallback)
    if expr.operator == "select":  # one element passes the guard
        return over("sum", of_body, of_fallback)
    zero, one = _number(0, expr), _number(1, expr)
    if expr.operator == "prod":
        # With one element at zero only its own slope counts, and with two none does.
        is_zero = _test("==", body, zero)
        zeros, nonzero = over("sum", is_zero, zero), _choice(is_zero, one, body)
        counts = [_test("==", zeros, number) for number in (zero, one)]
        sums = [over("sum", _apply("/", of_body, nonzero), of_fallback), over("sum", _times(is_zero, of_body), zero)]
        return _times(over("prod", nonzero, one), _choice(counts[0], sums[0], _choice(counts[1], sums[1], zero)))
    is_chosen = ex.both(guard, _test("==", body, expr), expr.span)  # `min`, `max` or `mode`; ties share it
    return ex.Aggregate(REAL, expr.span, (of_body, is_chosen, of_fallback), "mean", expr.binders)


def _is_zero(expr: ex.Expr) -> bool:
    return ex.is_literal(expr, 0)


def _number(value: float, near: ex.Expr) -> ex.Expr:
    return ex.constant(value, REAL, near.span)


def _apply(operator: str, *operands: ex.Expr) -> ex.Expr:
    return ex.Apply(REAL, operands[-1].span, operands, operator)


def _test(operator: str, first: ex.Expr, second: ex.Expr) -> ex.Expr:
    return ex.Apply(BOOL, first.span, (first, second), operator)


def _choice(condition: ex.Expr, then: ex.Expr, otherwise: ex.Expr) -> ex.Expr:
    return ex.Cases(REAL, then.span, (condition, then, otherwise))


def _unless_zero(operand: ex.Expr, value: ex.Expr) -> ex.Expr:
    if isinstance(operand, ex.Literal):
        return value if operand.value else operand
    return _choice(_test("==", operand, _number(0, operand)), _number(0, operand), value)


def _plus(first: ex.Expr, second: ex.Expr) -> ex.Expr:
    return second if _is_zero(first) else first if _is_zero(second) else _apply("+", first, second)


def _times(first: ex.Expr, second: ex.Expr) -> ex.Expr:
    if _is_zero(first) or _is_zero(second):
        return _number(0, first)
    return second if ex.is_literal(first, 1) else first if ex.is_literal(second, 1) else _apply("*", first, second)
