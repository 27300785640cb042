"""Splitting sums, products and conjunctions over aggregates into one term for each element.

A feature of a sum is a feature for each term, and an expectation of a sum is a sum of expectations, so neither needs
the distribution of the total.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import TypeAlias

from pgmdsl.ground.aggregates import elements_of, guarded, has_default_fallback
from pgmdsl.ground.chains import apply
from pgmdsl.model import expressions as ex
from pgmdsl.model.types import BOOL, INT, REAL
from pgmdsl.relational.evaluate import branches
from pgmdsl.relational.frame import Frame

Terms: TypeAlias = Iterator[tuple[ex.Expr, Frame]]
_MOST_READS_IN_ONE_TERM = 4


def summands(expr: ex.Expr, frame: Frame, scale: ex.Expr | None = None) -> Terms:
    """Terms whose sum, over the rows that descend from a row of the frame, is `scale * expr` there."""
    span, operator = expr.span, expr.operator if isinstance(expr, ex.Apply | ex.Aggregate) else ""
    if not frame.size:
        return
    if not _is_large(expr):
        yield _scaled(expr, scale), frame
    elif operator in ("+", "-", "negate"):
        opposite = _scaled(ex.constant(-1, INT, span), scale)
        yield from summands(expr.operands[0], frame, opposite if operator == "negate" else scale)
        for second in expr.operands[1:]:
            yield from summands(second, frame, opposite if operator == "-" else scale)
    elif operator == "*" and not all(map(_is_large, expr.operands)):
        small, large = sorted(expr.operands, key=_is_large)
        yield from summands(large, frame, _scaled(small, scale))
    elif operator == "/" and expr.operands[1].is_known:
        inverse = replace(expr, operands=(ex.constant(1, INT, span), expr.operands[1]))
        yield from summands(expr.operands[0], frame, _scaled(inverse, scale))
    elif isinstance(expr, ex.Cases) and all(condition.is_known for condition, _ in expr.arms):
        for body, _, rows in branches(expr, frame):
            yield from summands(body, rows, scale)
    elif isinstance(expr, ex.Aggregate) and operator == "mean" and expr.operands[1].is_known:
        yield from summands(_as_ratio(expr), frame, scale)
    elif isinstance(expr, ex.Aggregate) and operator in ("sum", "count") and _can_open(expr, scale):
        yield from summands(*_opened(expr, frame), scale)
    else:
        yield _scaled(expr, scale), frame


def multiplicands(expr: ex.Expr, frame: Frame) -> Terms:
    if isinstance(expr, ex.Aggregate) and expr.operator == "prod" and not expr.is_known and _can_open(expr):
        yield from multiplicands(*_opened(expr, frame))
    elif frame.size:
        yield expr, frame


def conditions(expr: ex.Expr, frame: Frame) -> Terms:
    """Conditions that all hold exactly where this one does."""
    parts = ex.conjuncts(expr)
    denied = ex.negation(expr)
    if not frame.size:
        return
    is_plain = all(ex.as_assignment(part) or isinstance(part, ex.Aggregate) for part in parts)
    if len(parts) > 1 and (is_plain or any(part.is_hybrid and ex.as_assignment(part) for part in parts)):
        for part in parts:
            yield from conditions(part, frame)
    elif isinstance(expr, ex.Aggregate) and expr.operator == "all" and _can_open(expr):
        yield from conditions(*_opened(expr, frame))
    elif isinstance(denied, ex.Aggregate) and denied.operator == "any" and _can_open(denied):
        element, elements = _opened(denied, frame)
        yield from conditions(ex.negation(element), elements)
    else:
        yield expr, frame


def _is_large(expr: ex.Expr) -> bool:
    random = [part for part in expr.walk() if part.reads_attributes]
    reads = {part.key for part in random if isinstance(part, ex.Read)}
    return len(reads) > _MOST_READS_IN_ONE_TERM or any(isinstance(part, ex.Aggregate) for part in random)


def _scaled(expr: ex.Expr, scale: ex.Expr | None) -> ex.Expr:
    return expr if scale is None else ex.Apply(REAL, expr.span, (scale, expr), "*")


def _can_open(expr: ex.Aggregate, scale: ex.Expr | None = None) -> bool:
    hides_a_variable = scale is not None and any(binder.slot in scale.slots for binder in expr.binders)
    return has_default_fallback(expr) and not hides_a_variable


def _opened(expr: ex.Aggregate, frame: Frame) -> tuple[ex.Expr, Frame]:
    (body, _, neutral), (elements, _, random) = expr.operands, elements_of(expr, frame)
    return guarded(body, random, neutral, expr.type), elements


def _as_ratio(mean: ex.Aggregate) -> ex.Expr:
    (body, guard, fallback), span = mean.operands, mean.span
    zero = ex.constant(0, INT, span)
    count = ex.Aggregate(INT, span, (ex.constant(1, BOOL, span), guard, zero), "count", mean.binders)
    total = ex.Aggregate(REAL, span, (body, guard, zero), "sum", mean.binders)
    return ex.Cases(REAL, span, (apply("==", count, 0), fallback, apply("/", total, count)))
