"""Each built-in distribution as an exponential family, in its minimal form."""

from collections.abc import Callable, Sequence
from importlib import import_module
from math import lgamma, log, log1p, pi
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Floats, sums_by
from pgmdsl.diagnostics import error
from pgmdsl.information.exponential import FamilyView
from pgmdsl.information.gaussian import Normal, family_view
from pgmdsl.information.meter import BIT, entropy_of
from pgmdsl.information.span import Span
from pgmdsl.model import expressions as ex
from pgmdsl.model.types import Finite
from pgmdsl.query.reports import Report
from pgmdsl.relational.draws import outcomes
from pgmdsl.relational.families import FAMILIES, parameters
from pgmdsl.relational.frame import Frame

_MOST_SUMMED_VARIANCE = 1e7  # A count with more has the entropy of a Normal, to eight digits.
_DEVIATIONS = 40  # from the mean, past which a count adds nothing to its entropy


class _Formulas(NamedTuple):
    """In the parameters as the language names them."""

    statistics: tuple[str, ...]
    natural: tuple[str, ...]
    expected: tuple[str, ...]
    log_partition: str
    base: str = "1"

    def lines(self) -> list[str]:
        natural = f"θ = ({', '.join(self.natural)})"
        return [f"{natural}; A = {self.log_partition}; h(x) = {self.base}"]


_CATEGORICAL = _Formulas(
    ("x = v, for each value v but the first",), ("log(P(v) / P(first))",), ("P(v)",), "-log P(first)"
)
FORMULAS = {
    "Bernoulli": _Formulas(("x",), ("log(p / (1 - p))",), ("p",), "-log(1 - p)"),
    "Binomial": _Formulas(
        ("x",), ("log(p / (1 - p))",), ("n p",), "-n log(1 - p)", "n! / (x! (n - x)!), for a fixed n"
    ),
    "Choice": _CATEGORICAL,
    "Softmax": _CATEGORICAL,
    "Poisson": _Formulas(("x",), ("log rate",), ("rate",), "rate", "1 / x!"),
    "Geometric": _Formulas(("x",), ("log(1 - p)",), ("(1 - p) / p",), "-log p"),
    "Normal": _Formulas(
        ("x", "x²"), ("mean / var", "-1 / (2 var)"), ("mean", "mean² + var"), "mean² / (2 var) + log(2π var) / 2"
    ),
    "Uniform": _Formulas(
        (), (), (), "log(hi - lo)", "1 from lo to hi, for fixed ends; in its ends it is no exponential family"
    ),
    "Exponential": _Formulas(("x",), ("-rate",), ("1 / rate",), "-log rate"),
    "Gamma": _Formulas(
        ("log x", "x"), ("shape - 1", "-rate"), ("ψ(shape) - log rate", "shape / rate"), "log Γ(shape) - shape log rate"
    ),
    "Beta": _Formulas(
        ("log x", "log(1 - x)"), ("a - 1", "b - 1"), ("ψ(a) - ψ(a + b)", "ψ(b) - ψ(a + b)"), "log B(a, b)"
    ),
}


def _digamma(x: float) -> float:
    return float(import_module("scipy.special").digamma(x))


# The natural parameters, the expected statistics and the log-partition function, from the parameters of `FAMILIES`.
_NUMBERS: dict[str, Callable[..., tuple[Sequence[float], Sequence[float], float]]] = {
    "Binomial": lambda n, p: ([log(p) - log1p(-p)], [n * p], -n * log1p(-p)),
    "Poisson": lambda rate: ([log(rate)], [rate], rate),
    "Geometric": lambda p: ([log1p(-p)], [(1 - p) / p], -log(p)),
    "Normal": lambda m, v: ([m / v, -0.5 / v], [m, m * m + v], (m * m / v + log(2 * pi * v)) / 2),
    "Uniform": lambda low, high: ([], [], log(high - low)),
    "Exponential": lambda rate: ([-rate], [1 / rate], -log(rate)),
    "Gamma": lambda k, rate: ([k - 1, -rate], [_digamma(k) - log(rate), k / rate], lgamma(k) - k * log(rate)),
    "Beta": lambda a, b: (
        [a - 1, b - 1],
        [_digamma(a) - _digamma(a + b), _digamma(b) - _digamma(a + b)],
        lgamma(a) + lgamma(b) - lgamma(a + b),
    ),
}


def formula_report(family: str) -> Report:
    statistics, natural, expected, log_partition, base = FORMULAS[family]
    value = {
        "statistics": list(statistics),
        "natural_parameters": list(natural),
        "expected_statistics": list(expected),
        "log_partition": log_partition,
        "base_measure": base,
        "linear": True,
        "redundant": False,
    }
    notes = [f"log-partition function: {log_partition}", f"base measure: {base}", "linear: yes", "redundant: no"]
    return Report(value, "", [("statistic", statistics), ("natural parameter", natural), ("expected", expected)], notes)


def draw_view(expr: ex.Expr, frame: Frame) -> FamilyView:
    """`frame` has one row."""
    draws = expr.operands if isinstance(expr, ex.Vector) else (expr,)
    if not all(isinstance(each, ex.Draw) and all(part.is_known for part in each.operands) for each in draws):
        hint = "write one with numbers, such as `Gamma(2, rate: 3)`, or just its name"
        raise error(expr.span, f"`{expr.span.text}` is not one built-in distribution with known parameters", hint)
    if not isinstance(expr, ex.Draw) or expr.family == "MultiNormal":
        return _vector_view(expr, frame)
    if expr.family not in _NUMBERS:
        return _categorical_view(expr, frame)
    values, formulas = [float(each[0]) for each in parameters(expr, frame)], FORMULAS[expr.family]
    try:
        natural, expected, log_partition = _NUMBERS[expr.family](*values)
    except (ValueError, ArithmeticError):
        natural, expected, log_partition = [], [], np.inf
    if not np.isfinite([*natural, *expected, log_partition]).all():
        message = f"`{expr.span.text}` lies on the edge of its family, where a natural parameter is infinite"
        raise error(expr.span, message, "move its parameters inside their range")
    entropy, span = _entropy(expr.family, values) / BIT, Span(len(natural), False, True)
    return FamilyView(formulas.statistics, natural, expected, log_partition, entropy, span, notes=formulas.lines())


def _entropy(name: str, values: list[float]) -> float:
    family = FAMILIES[name]
    if family.entropy:
        return float(family.entropy(*values))
    mean, variance = float(family.mean(*values)), float(family.variance(*values))
    if variance > _MOST_SUMMED_VARIANCE:
        return (log(2 * pi * variance) + 1) / 2
    reach = _DEVIATIONS * (variance**0.5 + 1)
    chances = np.exp(family.log_density(np.arange(max(mean - reach, 0) // 1, mean + reach), *values))
    return entropy_of(chances / chances.sum())


def _categorical_view(draw: ex.Draw, frame: Frame) -> FamilyView:
    """Over the values that it can take."""
    assert isinstance(draw.type, Finite)
    found = outcomes(draw, frame)
    chances: Floats = sums_by(draw.type.states(found.values), found.weights, len(draw.type))
    first, *others = np.flatnonzero(chances).tolist()
    logs = np.log(chances[others]) - log(chances[first])
    return FamilyView(
        [f"x = {draw.type.labels[state]}" for state in others],
        logs.tolist(),
        chances[others].tolist(),
        0 - log(chances[first]),
        entropy_of(chances) / BIT + 0.0,
        Span(len(others), False, True),
        notes=FORMULAS["Bernoulli" if draw.family == "Bernoulli" else "Choice"].lines(),
    )


def _vector_view(expr: ex.Expr, frame: Frame) -> FamilyView:
    if isinstance(expr, ex.Draw):
        mean, covariance = (each[0] for each in parameters(expr, frame))
    else:
        normals = [each for each in expr.operands if isinstance(each, ex.Draw) and each.family == "Normal"]
        if len(normals) < len(expr.operands):
            raise error(expr.span, "of the draws of a vector, only a Normal has this view", "ask for each element")
        mean, variances = np.array([parameters(each, frame) for each in normals])[..., 0].T
        covariance = np.diag(variances)
    return family_view(Normal(mean, covariance, "x[{}]".format))
