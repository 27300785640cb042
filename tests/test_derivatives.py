"""Symbolic derivatives, against central differences."""

import numpy as np
import pytest

import pgmdsl
from pgmdsl.model import expressions as ex
from pgmdsl.model.derivatives import derivative
from pgmdsl.relational.evaluate import evaluate
from pgmdsl.relational.frame import Frame, World
from pgmdsl.relational.skeleton import Skeleton


def value_and_slope(text, at):
    model = pgmdsl.loads(f"param w: Real = {at}\nparam v: Real = 2\nfeature {text}")
    expr = model.program.template.factors[0].value
    leaf = next(part for part in expr.walk() if isinstance(part, ex.Lookup) and part.table.name == "w")
    frame = Frame(World(Skeleton()), 1)
    return evaluate(expr, frame)[0], evaluate(derivative(expr, leaf), frame)[0]


@pytest.mark.parametrize("at", [0.7, 1.9])
@pytest.mark.parametrize(
    "text",
    [
        "3 * w - w * w + v",
        "-v / (1 + w) + w / v",
        "(0 - w) ** 2 + v ** w + w ** w + w ** 0",
        "exp(w) * log(w) + sqrt(w) + abs(1 - w)",
        "sin(w) * cos(v * w) + atan2(w, 1 - w)",
        "sigmoid(v * w) + floor(w) + 5 % w + w % 1",
        "min(w, 1, v) + max(w * w, 1)",
        "if w > 1 then w * w else sin(w)",
        "sum(w ** k for k: 1..3 where k != 2) + mean(k * w for k: 1..3)",
        "prod(w + k for k: 1..3) + prod(w - 0.7 * k for k: 1..2)",
        "max(sin(k * w) for k: 1..4)",
    ],
)
def test_a_derivative_matches_central_differences(text, at):
    above, below = (value_and_slope(text, at + step)[0] for step in (1e-5, -1e-5))
    assert value_and_slope(text, at)[1] == pytest.approx((above - below) / 2e-5, rel=1e-5)


def test_what_does_not_depend_on_the_leaf_has_the_literal_zero():
    template = pgmdsl.loads("param w: Real = 1\nfeature w\nfeature floor(w) + (w > 0)").program.template
    leaf, flat = (factor.value for factor in template.factors)
    assert ex.is_literal(derivative(flat, leaf), 0)
    assert np.isclose(value_and_slope("w ** 2", 0)[1], 0)
