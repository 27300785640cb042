"""A finite model's sufficient statistics: one for each weighted feature, and one for each cell of any other table."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Literal, NamedTuple

import numpy as np

from pgmdsl.analysis.potentials import Potential, Scope
from pgmdsl.analysis.tabular import Reader
from pgmdsl.arrays import Floats, Ints
from pgmdsl.ground import terms
from pgmdsl.ground.builder import Builder
from pgmdsl.ground.grounding import add_log_weights, faults_as_errors
from pgmdsl.model import expressions as ex
from pgmdsl.model.template import Factor
from pgmdsl.model.types import REAL
from pgmdsl.network.factors import Role, append, potentials_of
from pgmdsl.query.situation import Situation
from pgmdsl.query.subjects import written
from pgmdsl.relational.evaluate import evaluate
from pgmdsl.relational.frame import Frame
from pgmdsl.relational.joins import plate_frame


class Tied(NamedTuple):
    """One table, with every scope that it is used on."""

    kind: Literal["cpd", "factor", "normaliser", "base", "feature"]  # the base measure has no parameters
    scopes: Ints  # (instance, place)
    cells: Floats  # logarithms, or a feature's values

    @property
    def has_indicators(self) -> bool:
        return self.kind not in ("base", "feature")


class Feature(NamedTuple):
    text: str
    weight: float
    instances: int
    tables: list[Tied]


class Statistics(NamedTuple):
    features: list[Feature]
    tables: list[Tied]


def statistics_of(situation: Situation, ready: Situation) -> Statistics:
    """`ready` is the situation with the factors that depend on its evidence."""
    network, factors = situation.network, ready.factors
    statements = situation.grounding.template.factors
    bounds = network.part_bounds
    features, replaced, base = [], [bounds[:0]], [situation.factors_of(situation.evidence.weightings)]
    for at, statement in enumerate(statements, len(network.parts) - len(statements)):
        if statement.keyword == "constraint":
            base.append(np.arange(bounds[at], bounds[at + 1]))
        elif weighted := _weighted_terms(statement):
            features += [_feature(statement, *each, situation) for each in weighted]
            replaced.append(np.arange(bounds[at], bounds[at + 1]))
    reader = Reader(factors, np.full(len(factors.sizes), -1), network)
    real = np.setdiff1d(reader.real_factors, np.concatenate(replaced))
    is_base = np.isin(real, np.concatenate(base))
    is_normaliser = (real >= len(situation.factors.role)) & (factors.role[real] == Role.POTENTIAL)
    tables = _tied(reader.potentials(real[~is_base & ~is_normaliser]), "factor")
    tables += _tied(reader.potentials(real[is_normaliser]), "normaliser")
    tables += _tied(reader.potentials(real[is_base]), "base")
    return Statistics(features, tables)


def _tied(potentials: Sequence[Potential], kind: Literal["factor", "normaliser", "base", "feature"]) -> list[Tied]:
    users: dict[int, list[Potential]] = defaultdict(list)
    for potential in potentials:
        users[id(potential.logs)].append(potential)
    found = []
    for alike in users.values():
        first = alike[0] if alike[0].child is None else alike[0].ending_with(alike[0].child)
        places: Scope = tuple(map(alike[0].scope.index, first.scope))
        scopes = np.array([each.scope for each in alike], np.int64).reshape(len(alike), -1)[:, list(places)]
        is_rule = np.isneginf(first.logs).any() and not first.logs[first.logs > -np.inf].any()
        is_base = kind != "feature" and (is_rule or not places)
        found.append(Tied("base" if is_base else kind if first.child is None else "cpd", scopes, first.logs))
    return found


def _weighted_terms(statement: Factor) -> list[tuple[list[ex.Expr], ex.Expr]]:
    """For `feature a * f + b * g`: each term's constant factors and the rest. None if a term holds its own weights."""
    value = statement.value
    if statement.keyword == "factor":
        if not (isinstance(value, ex.Apply) and value.operator == "exp"):
            return []
        value = value.operands[0]
    weighted = []
    for term in _summands(value):
        parts = list(_operands(term, "*"))
        weights = [part for part in parts if part.is_known and not part.slots]
        rest = [part for part in parts if part not in weights]
        if not rest or (not weights and any(part.type == REAL for part in rest)):
            return []
        product = rest[0]
        for part in rest[1:]:
            product = ex.Apply(REAL, product.span.through(part.span), (product, part), "*")
        weighted.append((weights, product))
    return weighted


def _summands(expr: ex.Expr) -> Iterator[ex.Expr]:
    for term in _operands(expr, "+"):
        if isinstance(term, ex.Apply) and term.operator in ("-", "negate") and term.reads_attributes:
            *added, taken = term.operands
            yield from (each for operand in added for each in _summands(operand))
            minus = ex.constant(-1, REAL, term.span)
            yield from (ex.Apply(REAL, term.span, (minus, each), "*") for each in _summands(taken))
        else:
            yield term


def _operands(expr: ex.Expr, operator: str) -> Iterator[ex.Expr]:
    if isinstance(expr, ex.Apply) and expr.operator == operator and not expr.is_known:
        for operand in expr.operands:
            yield from _operands(operand, operator)
    else:
        yield expr


def _feature(statement: Factor, weights: list[ex.Expr], value: ex.Expr, situation: Situation) -> Feature:
    """Its values are ground afresh, since a weight of zero would hide them."""
    grounding, factors = situation.grounding, situation.factors
    builder = Builder(grounding.world, grounding.blocks, len(factors.sizes))
    with faults_as_errors():
        weight = np.prod([evaluate(each, Frame(builder.world, 1))[0] for each in weights])
        frame = plate_frame(statement.plate, builder.world)
        for term, rows in terms.summands(value, frame):
            add_log_weights(ex.Apply(REAL, term.span, (term,), "log weight"), rows, builder)
    extended = append(factors, builder.helper_sizes, builder.groups)
    own = potentials_of(extended)
    reader = Reader(extended, np.full(len(extended.sizes), -1), situation.network)
    tables = _tied(reader.potentials(own[own >= len(factors.role)]), "feature")
    text = _unwrapped(written(value))
    return Feature(f"{statement.label}: {text}" if statement.label else text, float(weight), frame.size, tables)


def _unwrapped(text: str) -> str:
    """Without any parentheses around the whole."""
    depths = list(accumulate((each == "(") - (each == ")") for each in text))
    return text[1:-1] if len(text) > 1 and all(depths[:-1]) else text
