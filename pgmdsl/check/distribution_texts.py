"""A distribution that is written on its own, with no attribute to give it a type."""

from dataclasses import replace

from pgmdsl.check.labels import label_of
from pgmdsl.check.names import Names
from pgmdsl.check.scope import Scope
from pgmdsl.check.types import finite_type
from pgmdsl.diagnostics import error
from pgmdsl.model import expressions as ex
from pgmdsl.model.types import Type, integers
from pgmdsl.syntax import tree


def check_lone_draw(syntax: tree.Query, names: Names) -> ex.Expr:
    """`syntax` is `P(distribution)`. A categorical has the values that it names, and a list the values from 0."""
    if [len(each) for each in syntax.targets] != [1] or syntax.generator or syntax.conditions:
        raise error(syntax.span, "this is not one distribution", "write one, such as `Gamma(2, rate: 3)`")
    ((draw,),) = syntax.targets
    return Scope(names).expr(draw, _own_type(draw, names))


def _own_type(draw: tree.Expr, names: Names) -> Type | None:
    if isinstance(draw, tree.List) and draw.items:
        return integers(range(len(draw.items)))
    items = draw.items if isinstance(draw, tree.Braces) else ()
    if isinstance(draw, tree.Call) and draw.callee.span.text in ("Choice", "Softmax"):
        items = draw.arguments
    labels = tuple(dict.fromkeys(label for item in items if item.key and (label := label_of(item.key))))
    if not labels or set(labels) <= {"false", "true"}:
        return None
    return finite_type(labels, replace(names, value_types={}))
