"""Log densities of observed Reals and Ints: as expressions, and as functions of the params."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy  # It loads each submodule, which is slow, at its first use.

from pgmdsl.arrays import Floats
from pgmdsl.ground.grounding import log_indicator
from pgmdsl.learn.roles import independent_elements, standard_deviation
from pgmdsl.learn.tracing import graph
from pgmdsl.learn.tracing.graph import Linear, Node, Pointwise, Untraceable, Value
from pgmdsl.model import expressions as ex
from pgmdsl.model.types import BOOL, INT, REAL
from pgmdsl.relational.evaluate import EVALUATORS, evaluate
from pgmdsl.relational.families import FAMILIES, parameters
from pgmdsl.relational.frame import Frame, require

if TYPE_CHECKING:
    from pgmdsl.learn.tracing.formulas import Formulas

_FIRST_SLOT = 2**42
# The derivatives of the log density by each parameter. A Normal's spread is its standard deviation.
_PARTIALS: dict[str, tuple[Callable[..., Floats], ...]] = {
    "Normal": (lambda x, m, s: (x - m) / s**2, lambda x, m, s: (((x - m) / s) ** 2 - 1) / s),
    "Poisson": (lambda x, rate: np.where(x > 0, x / rate, 0) - 1,),
    "Exponential": (lambda x, rate: 1 / rate - x,),
    "Gamma": (
        lambda x, shape, rate: np.log(rate * x) - scipy.special.digamma(shape),
        lambda x, shape, rate: shape / rate - x,
    ),
    "Beta": (
        lambda x, a, b: np.log(x) + scipy.special.digamma(a + b) - scipy.special.digamma(a),
        lambda x, a, b: np.log1p(-x) + scipy.special.digamma(a + b) - scipy.special.digamma(b),
    ),
    "Uniform": (lambda x, low, high: 1 / (high - low), lambda x, low, high: 1 / (low - high)),
}


@ex.node
class LogDensity(ex.Expr):
    """The operands are the point, and then the parameters of the family."""

    family: str


def log_density(expr: ex.Expr, point: Sequence[ex.Expr], slots: Iterator[int]) -> ex.Expr:
    """`point` has the elements of the value, which may be missing if there are several.

    A condition with a draw becomes a hidden variable, so a mixture is fitted by EM like any other.
    """
    span, parts = expr.span, list(expr.operands)
    if isinstance(expr, ex.Fail):
        return replace(expr, type=REAL)
    if isinstance(expr, ex.Let):
        return replace(expr, type=REAL, operands=(parts[0], log_density(parts[1], point, slots)))
    if isinstance(expr, ex.Cases):
        condition, body, *rest = parts
        otherwise = rest[0] if len(rest) == 1 else replace(expr, operands=tuple(rest))
        arms, slot = [log_density(each, point, slots) for each in (body, otherwise)], next(slots)
        if not condition.has_draws:
            more = arms[1].operands if isinstance(arms[1], ex.Cases) else arms[1:]
            return ex.Cases(REAL, span, (condition, arms[0], *more))
        drawn = ex.Parent(condition.type, span, (), slot, None)
        return ex.Let(REAL, span, (condition, ex.Cases(REAL, span, (drawn, *arms))), slot)
    if elements := independent_elements(expr):
        zero = ex.constant(0, REAL, span)
        terms = ((is_there(x), log_density(each, [x], slots), zero) for each, x in zip(elements, point))
        return _total([ex.Cases(REAL, span, term) for term in terms])
    if isinstance(expr, ex.Apply) and expr.operator == "exp":
        logarithm = ex.Apply(REAL, span, tuple(point), "log")
        return ex.Apply(REAL, span, (log_density(parts[0], [logarithm], slots), logarithm), "-")
    if isinstance(expr, ex.Draw) and expr.family in FAMILIES and not any(part.has_draws for part in parts):
        return LogDensity(REAL, span, (*point, *parts), expr.family)
    if point[0].type == INT and not expr.has_draws:
        return log_indicator(ex.Apply(BOOL, span, (*point, expr), "=="))
    raise Untraceable


def is_there(value: ex.Expr) -> ex.Expr:
    return ex.negation(ex.Apply(BOOL, value.span, (value,), "is none"))


def _total(terms: list[ex.Expr]) -> ex.Expr:
    half = len(terms) // 2
    return ex.Apply(REAL, terms[0].span, (_total(terms[:half]), _total(terms[half:])), "+") if half else terms[0]


def _evaluated(expr: LogDensity, frame: Frame) -> Floats:
    draw = ex.Draw(REAL, expr.span, expr.operands[1:], expr.family, ())
    return FAMILIES[expr.family].log_density(evaluate(expr.operands[0], frame), *parameters(draw, frame))


EVALUATORS[LogDensity] = _evaluated


def traced(expr: LogDensity, frame: Frame, formulas: Formulas) -> Value:
    point, *operands = expr.operands
    x, family = graph.now(formulas.value(point, frame)), expr.family
    if family == "Binomial":
        trials = graph.now(formulas.value(operands[0], frame))
        return binomial(x, trials, *formulas.chances(operands[1], frame))
    if family == "Geometric":
        no, yes = formulas.chances(operands[0], frame)
        return graph.logarithm(no) * x + graph.logarithm(yes)
    spread = standard_deviation(operands[1]) if family == "Normal" else None
    if spread is not None:
        operands[1] = spread
    values = [graph.added(formulas.value(each, frame)) for each in operands]  # so that each has its matrices
    return Density(expr, frame, x, values, is_variance=family == "Normal" and spread is None)


def binomial(hits: Floats, trials: Floats, no: Value, yes: Value) -> Value:
    gammaln = scipy.special.gammaln
    ways = gammaln(trials + 1) - gammaln(hits + 1) - gammaln(trials - hits + 1)
    return graph.added(ways, graph.logarithm(yes) * hits, graph.logarithm(no) * (trials - hits))


class Density(Pointwise):
    def __init__(self, expr: LogDensity, frame: Frame, x: Floats, operands: list[Value], is_variance: bool) -> None:
        self._expr, self._frame, self._x, self._is_variance = expr, frame, x, is_variance
        parts = enumerate(expr.operands[1:], _FIRST_SLOT)
        variables = tuple(ex.Variable(REAL, part.span, (), slot) for slot, part in parts)
        self._draw = ex.Draw(REAL, expr.span, variables, expr.family, ())
        super().__init__(self._log_density, self._slope, *operands)

    def _log_density(self, *operands: Floats) -> Floats:
        if self._expr.family == "Normal":
            self._require_spread(self._standard(operands)[1])
            operands = (operands[0], operands[1] if self._is_variance else operands[1] ** 2)
        checked = parameters(self._draw, self._frame.extended(dict(enumerate(operands, _FIRST_SLOT))))
        return FAMILIES[self._expr.family].log_density(self._x, *checked)

    def _require_spread(self, spread: Floats) -> None:
        message = "this spread shrinks to nothing, because the means fit their data exactly"
        hint = "the likelihood has no maximum: `--fix` the spread, share it among more data, or use fewer states"
        is_resolved = spread > 1e-11 * np.abs(self._x) + 1e-45
        require(is_resolved, self._frame, self._expr.operands[2].span, message, hint)

    def _standard(self, operands: tuple[Floats, ...]) -> tuple[Floats, ...]:
        return (operands[0], np.sqrt(operands[1])) if self._is_variance else operands

    def _slope(self, place: int, _: Floats, *operands: Floats) -> Floats:
        standard = self._standard(operands)
        slope = _PARTIALS[self._expr.family][place](self._x, *standard)
        return slope / (2 * standard[1]) if self._is_variance and place else slope

    def statistics(self, source: Node, results: dict[Node, Floats], weights: Floats) -> tuple[Floats, Any]:
        """What the closed forms need besides the slopes: see `Score`. `weights` are the rows' expected counts."""
        operands = self.arguments([results[each] for each in self.inputs])
        first, last = self.operands[0], self.operands[-1]
        exposure, normal_matrix, family = np.zeros(len(source)), None, self._expr.family
        if family in ("Normal", "Poisson", "Exponential") and isinstance(last, Linear) and source in last.terms:
            loss = self._x if family == "Exponential" else 1 if family == "Poisson" else 1 / operands[1]
            exposure += results[source] * (last.transposes[source] @ (weights * loss)) / (2 if self._is_variance else 1)
        if family == "Normal" and isinstance(first, Linear) and source in first.terms:
            exposure += first.squares[source] @ weights
            normal_matrix = first.normal_matrix(source, weights / self._standard(tuple(operands))[1] ** 2)
        return exposure, normal_matrix
