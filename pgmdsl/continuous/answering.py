"""Queries on a network with numbers. Those about finite values go the usual way, with the hybrid engine."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pgmdsl.arrays import Floats, Ints, sums_by
from pgmdsl.continuous.engine import HybridEngine
from pgmdsl.continuous.naming import element_names, instances_named
from pgmdsl.continuous.polynomials import NotExact
from pgmdsl.continuous.questions import Findings, Question
from pgmdsl.data.dataset import Statement
from pgmdsl.diagnostics import error
from pgmdsl.ground import terms
from pgmdsl.ground.builder import Builder
from pgmdsl.ground.evidence import Evidence, builder_after, with_evidence
from pgmdsl.ground.grounding import Grounding, faults_as_errors
from pgmdsl.ground.lowering import Lowering
from pgmdsl.ground.open_lowering import OpenLowering
from pgmdsl.ground.variables import variables_read
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Attribute
from pgmdsl.model.template import Query
from pgmdsl.model.types import BOOL, INT, REAL, Tensor, is_unbounded, shape_of
from pgmdsl.network.network import Argument
from pgmdsl.query import answering, results
from pgmdsl.query.failures import explained
from pgmdsl.query.marginals import Marginals
from pgmdsl.query.results import Instances, Result
from pgmdsl.query.situation import situate
from pgmdsl.query.subjects import written
from pgmdsl.relational.frame import Frame
from pgmdsl.relational.joins import expand

# Whether a comparison holds where its left side is below, at and above its right.
_HOLDS = {"<": (1, 0, 0), "<=": (1, 1, 0), ">": (0, 0, 1), ">=": (0, 1, 1)}


def is_number(target: ex.Expr | Attribute) -> bool:
    return is_unbounded(target.type) if isinstance(target, Attribute) else target.is_open or bool(shape_of(target.type))


def _is_threshold(target: ex.Expr | Attribute) -> bool:
    return isinstance(target, ex.Apply) and target.operator in _HOLDS and any(side.is_open for side in target.operands)


def answer(grounding: Grounding, evidence: Evidence, query: Query, engine: HybridEngine) -> Result:
    is_threshold = query.kind == "P" and len(query.targets) == 1 and _is_threshold(query.targets[0])
    is_hybrid_mean = query.kind == "E" and isinstance(query.targets[0], ex.Expr) and query.targets[0].is_hybrid
    if not (is_threshold or is_hybrid_mean or any(map(is_number, query.targets))):
        return answering.answer(grounding, evidence, query, engine)
    if query.kind == "map":
        first = next(filter(is_number, query.targets))
        hint = "declare it with a range, such as `3..18`" if first.type == INT else "ask for its mean with `E` or `P`"
        raise error(query.span if isinstance(first, Attribute) else first.span, "`map` takes finite variables", hint)
    grounding = replace(grounding, world=replace(grounding.world, unset=dict(grounding.world.unset)))
    if query.conditions:
        evidence = with_evidence(grounding, evidence, map(Statement, query.conditions))
    with faults_as_errors():
        asking = _Asking(grounding, evidence, query, engine)
        return asking.threshold() if is_threshold else asking.expectation() if query.kind == "E" else asking.moments()


def marginals(grounding: Grounding, evidence: Evidence, engine: HybridEngine) -> Marginals:
    answering.require_values(grounding.world)
    situation, blocks = situate(grounding, evidence), grounding.network.blocks
    finite = np.concatenate([np.empty(0, np.int64), *(block.variables for block in blocks if not block.is_real)])
    reals = [block for block in blocks if block.is_real]
    with explained(situation, None):
        found = engine.findings(situation, Question(finite, [block.elements(np.arange(block.size)) for block in reals]))
    summaries = {
        b.name: results.summaries(Instances.of(b), *each, bool(b.shape)) for b, each in zip(reals, found.moments)
    }
    return Marginals(grounding.network, found.marginals, engine.provenance, summaries)


def numbers_of(expr: ex.Expr, frame: Frame, builder: Builder) -> Ints:
    """The variable that holds a scalar expression on each row."""
    if not frame.size:
        return np.empty(0, np.int64)
    if isinstance(expr, ex.Read) and expr.is_open:
        block = builder.blocks[expr.attribute]
        return block.elements(variables_read(expr, frame, builder) - block.first)[:, expr.element]
    return OpenLowering(Lowering(builder, frame)).numbers(expr, frame)


class _Asking:
    def __init__(self, grounding: Grounding, evidence: Evidence, query: Query, engine: HybridEngine) -> None:
        self._grounding, self._evidence, self._query, self._engine = grounding, evidence, query, engine
        self._builder = builder_after(grounding, evidence)
        self._frame = Frame(self._builder.world, 1)
        if query.binders:
            self._frame = expand(self._frame, query.binders, ex.conjuncts(query.guard), query.span)

    def _findings(self, question: Question) -> Findings:
        answering.require_values(self._builder.world)
        situation = situate(self._grounding, self._evidence, self._builder.helper_sizes, self._builder.groups)
        with explained(situation, self._query.span):
            return self._engine.findings(situation, question)

    def _instances(self, target: ex.Expr) -> Instances:
        return instances_named(target, self._query.binders, self._frame)

    def moments(self) -> Result:
        first, is_vector = self._query.targets[0], isinstance(self._query.targets[0].type, Tensor)
        if isinstance(first, Attribute):
            block = self._builder.blocks[first]
            found = self._findings(Question(groups=[block.elements(np.arange(block.size))]))
            return results.summaries(Instances.of(block), *found.moments[0], is_vector)
        targets = [target for target in self._query.targets if isinstance(target, ex.Expr)]
        if finite := next((target for target in targets if not is_unbounded(target.type)), None):
            hint = "ask for them apart, or give one after `|`"
            raise error(finite.span, "a joint is of Reals or of finite values", hint)
        parts = [part for target in targets for part in elements_of(target)]
        group = np.column_stack([numbers_of(part, self._frame, self._builder) for _, part in parts])
        mean, covariance = self._findings(Question(groups=[group])).moments[0]
        if self._query.binders:
            return results.summaries(self._instances(first), mean, covariance, is_vector)
        return results.Moments([name for name, _ in parts], mean[0], covariance[0], is_vector)

    def _margins(self, comparison: ex.Expr, frame: Frame) -> tuple[Ints, Ints]:
        """Variables for the left side less the right, and whether it holds for each of their signs."""
        assert isinstance(comparison, ex.Apply)
        difference = ex.Apply(REAL, comparison.span, comparison.operands, "-")
        return numbers_of(difference, frame, self._builder), np.array(_HOLDS[comparison.operator])

    def threshold(self) -> Result:
        (target,) = self._query.targets
        assert isinstance(target, ex.Expr)
        margins, holds = self._margins(target, self._frame)
        table = self._findings(Question(signs=margins)).signs @ np.column_stack([1 - holds, holds])
        if self._query.binders:
            return results.Posteriors(self._instances(target), BOOL.labels, table)
        return results.Distribution([Argument(written(target), BOOL.labels, np.arange(2))], table[0])

    def expectation(self) -> Result:
        """A product of two linear terms is exact, from their covariance; else each term is a variable of its own."""
        (target,) = self._query.targets
        assert isinstance(target, ex.Expr)
        summands = [(term, rows) for each, rows in terms.summands(target, self._frame) for term in _summands(each)]
        if any(len(_factors(term)) == 2 for term, _ in summands):
            might_sample, self._engine.may_sample = self._engine.may_sample, False
            try:
                return self._expected(target, self._total([(_factors(term), rows) for term, rows in summands]))
            except NotExact:
                self._engine.may_sample = might_sample
        return self._expected(target, self._total([([term], rows) for term, rows in summands]))

    def _total(self, products: list[tuple[list[ex.Expr], Frame]]) -> Floats:
        tests = [(*self._margins(factors[0], rows), rows) for factors, rows in products if _is_threshold(factors[0])]
        products = [(factors, rows) for factors, rows in products if not _is_threshold(factors[0])]
        groups = [np.column_stack([numbers_of(e, rows, self._builder) for e in factors]) for factors, rows in products]
        margins = np.concatenate([np.empty(0, np.int64), *(variables for variables, _, _ in tests)])
        question = Question(groups=groups, signs=margins, wants_spread=any(group.shape[1] > 1 for group in groups))
        (_, moments, signs), total = self._findings(question), np.zeros(self._frame.size)
        for (_, rows), (mean, covariance) in zip(products, moments):
            values = mean[:, 0] if mean.shape[1] == 1 else mean.prod(axis=1) + covariance[:, 0, 1]
            total += sums_by(rows.rows_in(self._frame), values, len(total))
        for _, holds, rows in tests:
            total += sums_by(rows.rows_in(self._frame), signs[: rows.size] @ holds, len(total))
            signs = signs[rows.size :]
        return total

    def _expected(self, target: ex.Expr, values: Floats) -> Result:
        if not self._query.binders:
            return results.Number(float(values[0]))
        return results.Summaries(self._instances(target), values, None)


def elements_of(target: ex.Expr) -> list[tuple[str, ex.Expr]]:
    return [(name, ex.element(target, at)) for at, name in enumerate(element_names(written(target), target))]


def _summands(expr: ex.Expr) -> Iterator[ex.Expr]:
    if not (isinstance(expr, ex.Apply) and expr.operator in ("+", "-") and expr.is_open):
        yield expr
        return
    yield from _summands(expr.operands[0])
    for term in _summands(expr.operands[1]):
        yield term if expr.operator == "+" else ex.Apply(REAL, term.span, (ex.constant(-1, REAL, term.span), term), "*")


def _factors(expr: ex.Expr) -> list[ex.Expr]:
    """Two open expressions whose product it is, or else itself."""
    if isinstance(expr, ex.Apply) and expr.operator == "**" and expr.is_open and ex.is_literal(expr.operands[1], 2):
        return [expr.operands[0]] * 2
    if not (isinstance(expr, ex.Apply) and expr.operator in ("*", "/") and expr.is_open):
        return [expr]
    if all(operand.is_open for operand in expr.operands):
        return list(expr.operands) if expr.operator == "*" else [expr]
    place = int(expr.operands[1].is_open)
    first, *second = _factors(expr.operands[place])
    if not second or (expr.operator == "/" and place):
        return [expr]
    return [replace(expr, operands=(expr.operands[0], first) if place else (first, expr.operands[1])), *second]
