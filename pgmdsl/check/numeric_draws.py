"""Draws of numbers: Normal, Uniform, Exponential, Gamma, Beta, Poisson and Geometric."""

from functools import partial

import numpy as np

from pgmdsl.check import algebra
from pgmdsl.check.folding import constant_value, folded, without_data
from pgmdsl.check.labels import label_of
from pgmdsl.check.scope import Scope
from pgmdsl.diagnostics import PgmError, Span, error
from pgmdsl.model import expressions as ex
from pgmdsl.model.types import INT, REAL, UNKNOWN, Tensor, shape_of, width_of
from pgmdsl.relational import families
from pgmdsl.syntax import tree

# For each argument, the names that it may have. One with a choice of meanings must be named.
_ARGUMENTS: dict[str, list[tuple[str, ...]]] = {
    "Poisson": [("rate",)],
    "Geometric": [("p",)],
    "Normal": [("mean",), ("sd", "var", "cov")],
    "Uniform": [("lo",), ("hi",)],
    "Exponential": [("rate",)],
    "Gamma": [("shape",), ("rate", "scale")],
    "Beta": [("a",), ("b",)],
}
UNBOUNDED = tuple(_ARGUMENTS)


def check_numeric_draw(name: str, syntax: tree.Call, scope: Scope) -> ex.Expr:
    written, span = _arguments(name, syntax), syntax.span
    if name == "Normal":
        (_, mean), (kind, spread) = written
        return _normal(scope.quantity(mean), kind, scope.quantity(spread), span)
    operands = [scope.number(value) for _, value in written]
    if written[-1][0] == "scale":
        operands[-1] = algebra.real("/", ex.constant(1, REAL, span), _positive(operands[-1]), operands[-1].span)
    return _checked(ex.Draw(INT if families.FAMILIES[name].is_whole else REAL, span, tuple(operands), name, ()))


def _arguments(name: str, syntax: tree.Call) -> list[tuple[str, tree.Expr]]:
    wanted = _ARGUMENTS[name]
    forms = [[each[0] for each in wanted]]
    if len(wanted[-1]) > 1:
        forms = [[wanted[0][0], f"{key}: ..."] for key in wanted[-1]]
    hint = "write " + " or ".join(f"`{name}({', '.join(form)})`" for form in forms)
    found: dict[int, tuple[str, tree.Expr]] = {}
    for place, item in enumerate(syntax.arguments if len(syntax.arguments) == len(wanted) else ()):
        if item.key is None and len(wanted[place]) > 1:
            raise error(item.span, f"say whether this is the {' or the '.join(wanted[place])}", hint)
        key = label_of(item.key) if item.key else wanted[place][0]
        found.update((at, (key, item.value)) for at, keys in enumerate(wanted) if key is not None and key in keys)
    if len(found) != len(wanted):
        raise error(syntax.span, f"these are not the arguments of {name}", hint)
    return [found[place] for place in range(len(wanted))]


def _positive(spread: ex.Expr) -> ex.Expr:
    return folded(ex.Apply(REAL, spread.span, (spread,), "spread"))


def _variance(kind: str, spread: ex.Expr) -> ex.Expr:
    span, spread = spread.span, _positive(spread)
    return folded(ex.Apply(REAL, span, (spread, ex.constant(2, INT, span)), "**")) if kind == "sd" else spread


def _normal(mean: ex.Expr, kind: str, spread: ex.Expr, span: Span) -> ex.Expr:
    if UNKNOWN in (mean.type, spread.type):
        raise PgmError()
    shape = shape_of(mean.type) or shape_of(spread.type)[:1]
    if not shape and kind != "cov":
        return _checked(ex.Draw(REAL, span, (mean, _variance(kind, spread)), "Normal", ()))
    if kind == "cov" and (len(shape) != 1 or shape_of(spread.type) != shape * 2):
        hint = "`cov:` takes a square matrix with a row for each element of the mean; a number is a `var:`"
        raise error(spread.span, f"the mean is {mean.type}, so its covariance cannot be {spread.type}", hint)
    if kind != "cov" and shape_of(spread.type) not in ((), shape):
        hint = f"`{kind}:` takes a number, or one for each element of the mean; a matrix is a `cov:`"
        raise error(spread.span, f"the mean is {mean.type}, so its {kind} cannot be {spread.type}", hint)
    if spread.has_draws:
        raise algebra.needs_an_attribute(spread.span)
    cells, zeros = algebra.elements(spread), np.broadcast_to(algebra.elements(ex.constant(0, REAL, span)), shape)
    if kind != "cov":
        variances = np.broadcast_to(np.vectorize(partial(_variance, kind), [object])(cells), shape)
        pairs = zip(zeros.ravel(), variances.ravel())
        noise: ex.Expr = ex.Vector(Tensor(shape), span, tuple(ex.Draw(REAL, span, p, "Normal", ()) for p in pairs))
    else:
        noise = algebra.multi_normal(zeros, np.vectorize(folded, [object])(cells), span)
        assert isinstance(noise, ex.Draw)
        _checked(noise)
    return algebra.combined("+", mean, noise, span)


def _checked(draw: ex.Draw) -> ex.Draw:
    """Written numbers need no data to be found wrong."""
    is_written = [constant_value(each) is not None for each in draw.operands]
    with without_data() as one_row:
        if all(is_written):
            families.parameters(draw, one_row)
        elif width_of(draw.type) == 1 and draw.family in families.FAMILIES:
            for place in np.flatnonzero(is_written):
                families.parameter(draw, int(place), one_row)
    return draw
