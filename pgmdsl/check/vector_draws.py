"""A vector that holds draws, taken apart into scalar draws, so that it can be read in several places."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pgmdsl.arrays import Array
from pgmdsl.check.algebra import elements, is_tensor, needs_an_attribute, real, vector
from pgmdsl.diagnostics import Span
from pgmdsl.model import expressions as ex
from pgmdsl.model.types import BOOL, REAL, shape_of, width_of
from pgmdsl.relational.families import SINGULAR, sequential

_Bind = Callable[[ex.Expr], ex.Expr]


def without_draws(expr: ex.Expr, bind: _Bind) -> ex.Expr:
    """`bind` takes a scalar that holds draws, and gives what reads its one value."""
    if not expr.has_draws:
        return expr
    cells = elements(_scalar_draws(expr, bind, is_reached=True))
    return vector(np.vectorize(lambda each: bind(each) if each.has_draws else each, [object])(cells), expr.span)


def _scalar_draws(expr: ex.Expr, bind: _Bind, is_reached: bool = False) -> ex.Expr:
    """With no draw that several elements share. What is bound is always evaluated, so it cannot be under a guard."""
    if not (is_tensor(expr) and expr.has_draws) or isinstance(expr, ex.Vector):
        return expr
    if isinstance(expr, ex.Draw):
        return _from_standard_noise(expr, bind)
    first, *rest = expr.operands
    if first.has_draws and not is_reached:
        raise needs_an_attribute(first.span)
    first = bind(first) if first.has_draws else first
    return replace(expr, operands=(first, *(_scalar_draws(each, bind) for each in rest)))


def _from_standard_noise(draw: ex.Draw, bind: _Bind) -> ex.Expr:
    width, span = width_of(draw.type), draw.span
    cells, standard = np.fromiter(draw.operands, object), tuple(ex.constant(each, REAL, span) for each in (0, 1))
    if any(cell.has_draws for cell in cells):
        raise needs_an_attribute(span)
    values, root = cells[:width], _square_root(cells[width:].reshape(width, width), span)
    for column in root.T:
        noise = bind(ex.Draw(REAL, span, standard, "Normal", ()))
        values = np.fromiter((real("+", v, real("*", w, noise, span), span) for v, w in zip(values, column)), object)
    return vector(values.reshape(shape_of(draw.type)), span)


def _square_root(covariance: Array, span: Span) -> Array:
    """Its Cholesky factor."""
    if all(isinstance(cell, ex.Literal) for cell in covariance.ravel()):
        (lower,), (variances,) = sequential(np.vectorize(lambda cell: cell.value, [float])(covariance)[None])
        return np.vectorize(lambda number: ex.constant(number, REAL, span), [object])(lower * np.sqrt(variances))
    zero, left = ex.constant(0, REAL, span), covariance.copy()
    root = np.full(covariance.shape, zero, object)
    for at in range(len(root)):
        rounding = real("*", ex.constant(SINGULAR, REAL, span), covariance[at, at], span)
        is_spent = ex.Apply(BOOL, span, (ex.Apply(REAL, span, (left[at, at],), "abs"), rounding), "<=")
        sd = ex.Apply(REAL, span, (ex.Apply(REAL, span, (left[at, at],), "spread"),), "sqrt")
        for row in range(at, len(root)):
            if not ex.is_literal(left[row, at], 0):
                root[row, at] = ex.Cases(REAL, span, (is_spent, zero, real("/", left[row, at], sd, span)))
            for column in range(at + 1, row + 1):
                left[row, column] = real("-", left[row, column], real("*", root[row, at], root[column, at], span), span)
    return root
