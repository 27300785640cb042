"""An expression as a polynomial of degree two, at most, in the hidden numbers that it reads."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Floats, Ints, Mask, offsets, owners, runs, sums_by
from pgmdsl.diagnostics import Span
from pgmdsl.ground.formulas import Hidden, Input, Pooled, held, leaves
from pgmdsl.model import expressions as ex
from pgmdsl.relational.evaluate import evaluate
from pgmdsl.relational.families import FAMILIES, parameter, parameters
from pgmdsl.relational.frame import Frame, require

# In place of a variable: the expression's own draw, scaled to a variance of 1.
GAUSSIAN_NOISE, OTHER_NOISE = -1, -2
_MOST_PRODUCTS = 100_000_000


class NotExact(Exception):
    """Why there is no closed form."""

    def __init__(self, span: Span | None, reason: str) -> None:
        super().__init__(reason)
        self.span = span
        self.reason = reason


class Terms(NamedTuple):
    """Each adds to one row its weight times its variables."""

    rows: Ints
    weights: Floats
    variables: tuple[Ints, ...]  # one, or two

    @staticmethod
    def joined(parts: Sequence[Terms], degree: int) -> Terms:
        if len(parts) == 1:
            return parts[0]
        nothing = np.empty(0, np.int64)
        variables = (np.concatenate([nothing, *(part.variables[at] for part in parts)]) for at in range(degree))
        rows = np.concatenate([nothing, *(part.rows for part in parts)])
        return Terms(rows, np.concatenate([np.empty(0), *(part.weights for part in parts)]), tuple(variables))

    def where(self, mask: Mask) -> Terms:
        return (
            self if mask.all() else Terms(self.rows[mask], self.weights[mask], tuple(v[mask] for v in self.variables))
        )


class Polynomial(NamedTuple):
    constant: Floats  # (row,)
    terms: tuple[Terms, ...] = ()

    def of_degree(self, degree: int) -> Terms:
        return Terms.joined([each for each in self.terms if len(each.variables) == degree], degree)

    def scaled(self, by: Floats) -> Polynomial:
        """Terms that vanish are dropped, so that they make nothing nonlinear."""
        with np.errstate(all="ignore"):
            terms = (each._replace(weights=each.weights * by[each.rows]) for each in self.terms)
            return Polynomial(self.constant * by, tuple(each.where(each.weights != 0) for each in terms))

    def moved(self, rows: Ints, count: int) -> Polynomial:
        """Each row added to one of `count` others."""
        terms = tuple(each._replace(rows=rows[each.rows]) for each in self.terms)
        return Polynomial(sums_by(rows, self.constant, count), terms)


def _sum(parts: Sequence[Polynomial]) -> Polynomial:
    constant = sum((part.constant for part in parts[1:]), parts[0].constant)
    return Polynomial(constant, tuple(each for part in parts for each in part.terms))


def _product(first: Polynomial, second: Polynomial, span: Span) -> Polynomial:
    count = len(first.constant)
    terms = [*first.scaled(second.constant).terms, *second.scaled(first.constant).terms]
    for left, right in ((first, second), (second, first)):
        squares = left.of_degree(2).rows
        if len(squares) and any(np.isin(each.rows, squares).any() for each in right.terms):
            raise NotExact(span, "this is of a degree above two in the unobserved Reals")
    left_terms, right_terms = first.of_degree(1), second.of_degree(1)
    if len(left_terms.rows) and len(right_terms.rows):
        tally, order = np.bincount(right_terms.rows, minlength=count), np.argsort(right_terms.rows, kind="stable")
        lengths = tally[left_terms.rows]
        if lengths.sum() > _MOST_PRODUCTS:
            raise NotExact(span, f"this product has {lengths.sum():,} terms; give the sum in it an attribute")
        a, b = owners(lengths), order[runs(offsets(tally)[left_terms.rows], lengths)]
        pairs = (left_terms.variables[0][a], right_terms.variables[0][b])
        terms.append(Terms(left_terms.rows[a], left_terms.weights[a] * right_terms.weights[b], pairs))
    return Polynomial(first.constant * second.constant, tuple(terms))


def numbers(expr: ex.Expr, frame: Frame) -> Floats:
    """The values of an expression that may hold no hidden number."""
    try:
        if not expr.has_draws:
            return evaluate(expr, frame).astype(np.float64, copy=False)
    except Hidden:
        pass
    raise NotExact(expr.span, "this is not linear in the unobserved Reals")


def polynomial(expr: ex.Expr, frame: Frame) -> Polynomial:
    """Raises `Hidden` where a hidden number decides a condition or a spread."""
    if not frame.size or expr.is_known:
        return Polynomial(numbers(expr, frame))
    if isinstance(expr, Input) and expr.meanings is None:
        values = held(expr, frame)
        rows = np.flatnonzero(np.isnan(values))
        values[rows] = 0
        return Polynomial(values, (Terms(rows, np.ones(len(rows)), (frame[expr.slot][rows],)),) if len(rows) else ())
    if isinstance(expr, ex.Cases):
        return _sum([polynomial(leaf, inner).moved(rows, frame.size) for leaf, rows, inner in leaves(expr, frame)])
    if isinstance(expr, Pooled) and expr.operator in ("sum", "mean"):
        return _total(expr, frame)
    if isinstance(expr, ex.Draw):
        return _noise(expr, frame)
    return _applied(expr, frame) if isinstance(expr, ex.Apply) else Polynomial(numbers(expr, frame))


def _total(expr: Pooled, frame: Frame) -> Polynomial:
    elements, owner_of = expr.elements(frame)
    counts = np.bincount(owner_of, minlength=frame.size)
    total, empty = polynomial(expr.pool.body, elements).moved(owner_of, frame.size), np.flatnonzero(counts == 0)
    total = total.scaled(1 / counts.clip(1)) if expr.operator == "mean" else total
    return _sum([total, polynomial(expr.operands[0], frame.take(empty)).moved(empty, frame.size)])


def _noise(draw: ex.Draw, frame: Frame) -> Polynomial:
    if draw.family == "Normal":
        mean, variance, kind = polynomial(draw.operands[0], frame), parameter(draw, 1, frame), GAUSSIAN_NOISE
    else:
        family, values = FAMILIES[draw.family], parameters(draw, frame)
        mean, variance, kind = Polynomial(family.mean(*values)), family.variance(*values), OTHER_NOISE
    noise = Terms(np.arange(frame.size), np.sqrt(variance), (np.full(frame.size, kind),))
    return mean._replace(terms=(*mean.terms, noise))


def _applied(expr: ex.Apply, frame: Frame) -> Polynomial:
    operator, first, last = expr.operator, expr.operands[0], expr.operands[-1]
    if operator in ("log weight", "finite", "tidy"):
        return polynomial(first, frame)
    if operator in ("+", "-", "negate"):
        right = polynomial(last, frame)
        right = right if operator == "+" else right.scaled(np.broadcast_to(-1.0, frame.size))
        return right if operator == "negate" else _sum([polynomial(first, frame), right])
    if operator == "*":
        return _product(polynomial(first, frame), polynomial(last, frame), expr.span)
    if operator == "/":
        divisor = numbers(last, frame)
        require(divisor != 0, frame, expr.span, "division by zero", "rule out a divisor of zero with `if`")
        return polynomial(first, frame).scaled(1 / divisor)
    if operator == "**" and (ex.is_literal(last, 1) or ex.is_literal(last, 2)):
        base = polynomial(first, frame)
        return base if ex.is_literal(last, 1) else _product(base, base, expr.span)
    return Polynomial(numbers(expr, frame))
