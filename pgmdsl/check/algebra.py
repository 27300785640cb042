"""Arithmetic on checked expressions. Vectors are written out element by element, and Gaussian noise is gathered."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import isfinite
from operator import add, mul, sub

import numpy as np

from pgmdsl.arrays import Array
from pgmdsl.diagnostics import PgmError, Span, error
from pgmdsl.model import expressions as ex
from pgmdsl.model.types import BOOL, INT, REAL, UNKNOWN, Tensor, Type, is_whole, shape_of, width_of

_ON_NUMBERS = {"+": add, "-": sub, "*": mul}


def arithmetic_type(operands: Sequence[ex.Expr]) -> Type:
    if any(operand.type == UNKNOWN for operand in operands):
        return UNKNOWN
    return INT if all(is_whole(operand.type) for operand in operands) else REAL


def is_tensor(expr: ex.Expr) -> bool:
    return isinstance(expr.type, Tensor)


def real(operator: str, left: ex.Expr, right: ex.Expr, span: Span) -> ex.Expr:
    """Scalar arithmetic without the terms that a literal 0 or 1 makes idle."""
    if isinstance(left, ex.Literal) and isinstance(right, ex.Literal) and operator in _ON_NUMBERS:
        value = _ON_NUMBERS[operator](left.value, right.value)
        return ex.constant(value, REAL, span) if isfinite(value) else ex.Apply(REAL, span, (left, right), operator)
    if operator == "*" and (ex.is_literal(left, 0) or ex.is_literal(right, 0)):
        return ex.constant(0, REAL, span)
    idle = 0 if operator in ("+", "-") else 1
    if operator != "%" and ex.is_literal(right, idle) and left.type == REAL:
        return left
    if operator in ("+", "*") and ex.is_literal(left, idle) and right.type == REAL:
        return right
    return with_noise_gathered(ex.Apply(REAL, span, (left, right), operator))


def with_noise_gathered(expr: ex.Apply) -> ex.Expr:
    """`a + b * Normal(m, v)`, and a sum of Normals, as one Normal."""
    operator, span, operands = expr.operator, expr.span, expr.operands
    is_noise = [isinstance(each, ex.Draw) and each.family == "Normal" for each in operands]
    if not any(is_noise) or expr.type == UNKNOWN:
        return expr
    zero = ex.constant(0, REAL, span)
    pairs = [each.operands if noisy else (each, zero) for each, noisy in zip(operands, is_noise)]
    (mean, variance), (other, other_variance) = pairs[0], pairs[-1]
    if operator == "negate":
        mean = real("-", zero, mean, span)
    elif operator in ("+", "-"):
        mean, variance = real(operator, mean, other, span), real("+", variance, other_variance, span)
    elif operator in ("*", "/")[: 1 + is_noise[0]] and not (scale := operands[is_noise[0]]).has_draws:
        mean, variance = pairs[not is_noise[0]]
        mean = real(operator, mean, scale, span)
        variance = real(operator, variance, real("*", scale, scale, span), span)
    else:
        return expr
    return ex.Draw(REAL, span, (mean, variance), "Normal", ())


def vector(cells: Array, span: Span) -> ex.Expr:
    """An array of expressions as one expression."""
    return ex.Vector(Tensor(cells.shape), span, tuple(cells.ravel())) if cells.ndim else cells.item()


def elements(expr: ex.Expr) -> Array:
    """An array of scalar expressions, for a value whose elements share no draw."""
    _require_apart(expr)
    parts = (ex.element(expr, at) for at in range(width_of(expr.type)))
    return np.fromiter(parts, object).reshape(shape_of(expr.type))


def _require_apart(expr: ex.Expr) -> None:
    if is_tensor(expr) and not isinstance(expr, ex.Vector | ex.Fail):
        if not _has_branches(expr) or any(each.has_draws for each in expr.operands if not is_tensor(each)):
            raise needs_an_attribute(expr.span)
        for operand in expr.operands:
            _require_apart(operand)


def needs_an_attribute(span: Span) -> PgmError:
    hint = "give it an attribute of its own, and read that"
    return error(span, "a draw in a vector cannot be used in this way", hint)


def _has_branches(expr: ex.Expr) -> bool:
    return is_tensor(expr) and isinstance(expr, ex.Cases | ex.Let)


def within_branches(change: Callable[[ex.Expr], ex.Expr], expr: ex.Expr) -> ex.Expr:
    """A change to a vector, made to each result that it may have, so that a draw among them is seen whole."""
    if not (_has_branches(expr) and expr.has_draws):
        return change(expr)
    return ex.with_results(expr, lambda result: within_branches(change, result))


def each_element(change: Callable[[ex.Expr], ex.Expr], expr: ex.Expr, span: Span) -> ex.Expr:
    return within_branches(lambda each: vector(np.vectorize(change, [object])(elements(each)), span), expr)


def multi_normal(mean: Array, covariance: Array, span: Span) -> ex.Expr:
    if not mean.ndim:
        return ex.Draw(REAL, span, (mean.item(), covariance.item()), "Normal", ())
    return ex.Draw(Tensor(mean.shape), span, (*mean.ravel(), *covariance.ravel()), "MultiNormal", ())


def diagonal(entries: Array, span: Span) -> Array:
    return np.where(np.eye(entries.size, dtype=bool), entries.ravel(), elements(ex.constant(0, REAL, span)))


def _moments(expr: ex.Expr) -> tuple[Array, Array]:
    """The mean and the covariance of a vector whose only draws are Gaussian."""
    width, zero = width_of(expr.type), ex.constant(0, REAL, expr.span)
    if isinstance(expr, ex.Draw) and expr.family == "MultiNormal":
        cells = np.fromiter(expr.operands, object)
        mean, covariance = cells[:width], cells[width:].reshape(width, width)
    else:
        parts = elements(expr).ravel()
        pairs = [p.operands if isinstance(p, ex.Draw) and p.family == "Normal" else (p, zero) for p in parts]
        mean, variances = (np.fromiter(column, object) for column in zip(*pairs))
        covariance = diagonal(variances, expr.span)
    if any(cell.has_draws for cell in (*mean, *covariance.ravel())):
        raise needs_an_attribute(expr.span)
    return mean.reshape(shape_of(expr.type)), covariance


def _pairwise(operator: str, left: Array, right: Array, span: Span) -> Array:
    return np.vectorize(lambda a, b: real(operator, a, b, span), [object])(left, right)


def _total(terms: Sequence[ex.Expr], span: Span) -> ex.Expr:
    middle = len(terms) // 2
    return real("+", _total(terms[:middle], span), _total(terms[middle:], span), span) if middle else terms[0]


def _product(left: Array, right: Array, span: Span) -> Array:
    rows, columns = left.reshape(-1, left.shape[-1]), right.reshape(len(right), -1).T
    cells = (_total([real("*", a, b, span) for a, b in zip(row, column)], span) for row in rows for column in columns)
    return np.fromiter(cells, object).reshape(left.shape[:-1] + right.shape[1:])


def _mapped(weights: Array, expr: ex.Expr, span: Span) -> ex.Expr:
    """`weights @ expr`, for a Gaussian vector."""
    mean, covariance = _moments(expr)
    spread = _product(_product(weights, covariance, span), weights.T, span)
    return multi_normal(_product(weights, mean, span), spread, span)


def item(expr: ex.Expr, index: int, span: Span) -> ex.Expr:
    def picked(each: ex.Expr) -> ex.Expr:
        if isinstance(each, ex.Draw):
            mean, covariance = _moments(each)
            return ex.Draw(REAL, span, (mean[index], covariance[index, index]), "Normal", ())
        return replace(vector(elements(each)[index, ...], span), span=span)

    return within_branches(picked, expr)


def combined(operator: str, left: ex.Expr, right: ex.Expr, span: Span) -> ex.Expr:
    """Arithmetic in which one side, at least, is a vector or a matrix."""
    if UNKNOWN in (left.type, right.type):
        raise PgmError()
    _require_shapes(operator, left, right, span)
    return within_branches(lambda a: within_branches(lambda b: _combined(operator, a, b, span), right), left)


def _require_shapes(operator: str, left: ex.Expr, right: ex.Expr, span: Span) -> None:
    first, second = shape_of(left.type), shape_of(right.type)
    message = f"`{operator}` cannot join {left.type} and {right.type}"
    if operator == "@" and not (first and second and first[-1] == second[0]):
        raise error(span, message, "`@` takes vectors and matrices; the left has a column for each row of the right")
    if operator != "@" and first and second and first != second:
        raise error(span, message, f"`{operator}` works element by element; the matrix product is `@`")
    for side in (left, right):
        if side.has_draws and not is_tensor(side):
            hint = "for noise on each element write `Normal(vector, sd: s)`; give one shared draw an attribute"
            raise error(side.span, "this is one draw, and it meets a whole vector", hint)


def _combined(operator: str, left: ex.Expr, right: ex.Expr, span: Span) -> ex.Expr:
    if operator == "@":
        if not (left.has_draws or right.has_draws):
            return vector(_product(elements(left), elements(right), span), span)
        weights, noise = (right, left) if left.has_draws else (left, right)
        if weights.has_draws or len(shape_of(noise.type)) > 1:
            raise needs_an_attribute(noise.span)
        return _mapped(elements(weights).T if left.has_draws else elements(weights), noise, span)
    if not any(is_tensor(side) and isinstance(side, ex.Draw) for side in (left, right)):
        return vector(_pairwise(operator, elements(left), elements(right), span), span)
    if operator in ("+", "-"):
        (first, spread), (second, other_spread) = _moments(left), _moments(right)
        return multi_normal(_pairwise(operator, first, second, span), _pairwise("+", spread, other_spread, span), span)
    noise, scale = (left, right) if left.has_draws else (right, left)
    if scale.has_draws or operator not in ("*", "/")[: 1 + left.has_draws]:
        raise needs_an_attribute(noise.span)
    factors = _pairwise(operator, elements(ex.constant(1, REAL, span)), elements(scale), span)
    return _mapped(diagonal(np.broadcast_to(factors, shape_of(noise.type)), span), noise, span)


def compared(operator: str, left: ex.Expr, right: ex.Expr, span: Span) -> ex.Expr:
    if operator not in ("==", "!="):
        raise error(span, "vectors have no order", "compare their elements, as in `x[0] < y[0]`")
    pairs = zip(elements(left).ravel(), elements(right).ravel())
    equal = ex.all_of([ex.Apply(BOOL, span, pair, "==") for pair in pairs], span)
    return equal if operator == "==" else ex.negation(equal)
