"""`Choice` and `Softmax` among objects, and products inside `Bernoulli`: draws whose parameters are aggregates."""

from __future__ import annotations

from dataclasses import replace
from math import inf
from typing import TYPE_CHECKING

import numpy as np

from pgmdsl.arrays import Floats, Ints, offsets, owners, sums_by
from pgmdsl.diagnostics import PgmError, rounded
from pgmdsl.ground.aggregates import elements_of, has_default_fallback
from pgmdsl.ground.builder import Builder
from pgmdsl.ground.chains import apply, running_totals
from pgmdsl.ground.tabulate import add_helpers
from pgmdsl.model import expressions as ex
from pgmdsl.model.types import BOOL, REAL, Type
from pgmdsl.network.factors import FactorGroup, Role
from pgmdsl.relational.evaluate import evaluate
from pgmdsl.relational.frame import Fault, Frame, require
from pgmdsl.relational.keys import group_rows, starts_of_runs

if TYPE_CHECKING:
    from pgmdsl.ground.lowering import Lowering, Place

_NOTHING = "this has nothing to choose"
_NOTHING_HINT = "at least one object must pass the guard with a weight above zero; rule the case out with `if`"


def lower_pick(expr: ex.Pick, outer: Lowering, place: Place) -> ex.Expr:
    if all(operand.is_known for operand in expr.operands) and not outer.builder.tape.learns(expr):
        return outer.helper_column(None, expr.type, expr, place, lambda rows: _known_pick(expr, rows, outer.builder))
    return _random_pick(expr, outer, place)


def _known_pick(expr: ex.Pick, frame: Frame, builder: Builder) -> Ints:
    """A variable with no parents for each row. Rows that agree on all that it reads share a table."""
    alike = group_rows([frame[slot] for slot in expr.slots], frame.size)
    choosers = frame.take(alike.first)
    elements, counts, _ = elements_of(expr, choosers)
    owner_of, weights = owners(counts), evaluate(expr.operands[0], elements).astype(np.float64)
    _require_weights(expr, weights, elements)
    if expr.family == "Softmax":
        top = np.full(choosers.size, -np.finfo(np.float64).max)
        np.maximum.at(top, owner_of, weights)
        weights = np.exp(weights - top[owner_of])
    totals, is_possible = sums_by(owner_of, weights, choosers.size), weights > 0
    require(totals > 0, choosers, expr.span, _NOTHING, _NOTHING_HINT)
    sizes, chances = np.bincount(owner_of[is_possible]), (weights / totals[owner_of])[is_possible]
    builder.reserve_cells(len(chances), expr.span)
    helpers = builder.new_helpers(alike.of_row, sizes, elements[expr.binder.slot][is_possible], expr.span)
    builder.groups.append(FactorGroup(Role.CPD, helpers[:, None], alike.of_row, offsets(sizes)[:-1], chances))
    return helpers


def _require_weights(expr: ex.Pick, weights: Floats, elements: Frame) -> None:
    is_valid = (weights < inf) & ((weights >= 0) | (expr.family == "Softmax"))
    hint = "weights are finite and never negative"
    require(is_valid, elements, expr.operands[0].span, lambda row: f"{rounded(weights[row])} is not a weight", hint)


def _random_pick(expr: ex.Pick, outer: Lowering, place: Place) -> ex.Expr:
    """Each candidate in turn takes over with its share of the weight so far, which picks each in proportion."""
    weight, span, frame = expr.operands[0], expr.span, outer.at(place)
    elements, counts, random = elements_of(expr, frame)
    require(counts > 0, frame, span, _NOTHING, _NOTHING_HINT)
    inner, everywhere, zero = outer.nested(elements), place._replace(rows=None), ex.constant(0, REAL, span)
    weight = apply("exp", weight) if expr.family == "Softmax" else weight
    weight = ex.Cases(REAL, span, (ex.all_of(random, span), apply("weight", weight), zero))
    own = inner.as_helper(inner.residual(weight, everywhere), everywhere)

    def chained(operator: str, element: ex.Expr) -> Ints:
        return running_totals(operator, element, element.type, inner.frame, counts, outer.builder)

    def last(totals: Ints, type_: Type) -> ex.Parent:
        return outer.helper_column(None, type_, expr, place, lambda _: totals[np.cumsum(counts) - 1])

    so_far = inner.helper_column(None, REAL, expr, everywhere, lambda _: chained("+", own))
    # The total includes this weight, so it is the larger in every state that can arise.
    share = apply("/", own, apply("max", own, so_far))
    wins = ex.both(apply(">", own, 0), ex.Draw(BOOL, span, (share,), "Bernoulli", (0, 1)), span)
    # The first is picked until another wins, so every state is an object, and no search has to rule one out.
    is_first = ex.Variable(BOOL, span, (), inner.column(None, everywhere, lambda _: starts_of_runs(owners(counts)), 0))
    arms = (ex.either(is_first, wins, span), ex.variable(expr.binder, span), ex.constant(-inf, REAL, span))
    picked = last(chained("max", inner.as_helper(ex.Cases(expr.type, span, arms), everywhere)), expr.type)
    is_none = outer.as_helper(apply("==", last(inner.frame[so_far.slot], REAL), 0), place)
    return ex.Cases(expr.type, span, (is_none, ex.Fail(expr.type, span, (), _NOTHING, _NOTHING_HINT), picked))


def as_independent_causes(draw: ex.Draw, outer: Lowering, place: Place) -> ex.Expr | None:
    """`Bernoulli(1 - a * prod(q ...))` as `not (Bernoulli(a) and all(Bernoulli(q) ...))`, if all are probabilities.

    The product takes exponentially many values, and the noisy-or that it means takes two.
    """
    chance = draw.operands[0] if draw.family == "Bernoulli" else None
    is_complement = isinstance(chance, ex.Apply) and chance.operator == "-" and ex.is_literal(chance.operands[0], 1)
    terms = _multiplied(chance.operands[1] if is_complement else chance) if chance else []
    if not any(map(_is_random_product, terms)) or not all(_are_probabilities(term, outer, place) for term in terms):
        return None
    trials: list[ex.Expr] = []
    for term in terms:
        if isinstance(term, ex.Aggregate) and _is_random_product(term):
            body, guard, _ = term.operands
            each = (replace(draw, operands=(body,)), guard, ex.constant(1, BOOL, term.span))
            trials.append(ex.Aggregate(BOOL, term.span, each, "all", term.binders))
        else:
            trials.append(replace(draw, operands=(term,)))
    return ex.negation(ex.all_of(trials, draw.span)) if is_complement else ex.all_of(trials, draw.span)


def _multiplied(expr: ex.Expr) -> list[ex.Expr]:
    is_product = isinstance(expr, ex.Apply) and expr.operator == "*"
    return [term for operand in expr.operands for term in _multiplied(operand)] if is_product else [expr]


def _is_random_product(expr: ex.Expr) -> bool:
    return (
        isinstance(expr, ex.Aggregate) and expr.operator == "prod" and not expr.is_known and has_default_fallback(expr)
    )


def _are_probabilities(term: ex.Expr, outer: Lowering, place: Place) -> bool:
    """Tabulated on a builder that is thrown away."""
    if any(isinstance(part, ex.Parent | ex.Shared) or part.is_open for part in term.walk()):
        return False
    scratch, frame = outer.builder.scratch(), outer.at(place)
    try:
        if isinstance(term, ex.Aggregate) and _is_random_product(term):
            frame, term = elements_of(term, frame)[0], term.operands[0]
        if not frame.size:
            return True
        trial = type(outer)(scratch, frame)
        values = scratch.values_of(add_helpers(trial.residual(term), trial.frame, scratch))
    except (Fault, PgmError):
        return False
    return bool(((values >= 0) & (values <= 1)).all())
