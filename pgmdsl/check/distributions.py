"""Draws: categorical tables, Bernoulli, Binomial, Choice and Softmax."""

from dataclasses import replace
from math import inf

from pgmdsl.check.algebra import elements
from pgmdsl.check.folding import folded, without_data
from pgmdsl.check.labels import by_state, label_of
from pgmdsl.check.numeric_draws import UNBOUNDED, check_numeric_draw
from pgmdsl.check.scope import Scope, invalid
from pgmdsl.check.types import resolve_binders
from pgmdsl.diagnostics import PgmError, Span, error, listing
from pgmdsl.model import expressions as ex
from pgmdsl.model.types import BOOL, INT, REAL, UNKNOWN, Finite, Tensor, Type, integers, shape_of
from pgmdsl.relational.draws import outcomes
from pgmdsl.syntax import tree

FINITE = ("Bernoulli", "Binomial", "Choice", "Softmax")
NAMES = (*FINITE, *UNBOUNDED)


def check_table(syntax: tree.List | tree.Braces, scope: Scope, expected: Type | None) -> ex.Expr:
    if isinstance(syntax, tree.Braces):
        return _categorical("Table", syntax, _type_of_keys(syntax.items, syntax.span, scope, expected), scope)
    if expected == UNKNOWN:
        return invalid(syntax.span)
    if expected == BOOL:
        raise error(syntax.span, "a list is not a draw of a Bool", "write `Bernoulli(p)`, or `{true: p, false: q}`")
    if not isinstance(expected, Finite):
        return _vector(syntax, scope)
    return _categorical("Table", syntax, expected, scope)


def _vector(syntax: tree.List, scope: Scope) -> ex.Expr:
    items = [scope.quantity(item) for item in syntax.items]
    if any(item.type == UNKNOWN for item in items):
        raise PgmError()
    shapes = {shape_of(item.type) for item in items}
    if len(shapes) != 1 or len(shape := shapes.pop()) > 1:
        raise error(syntax.span, "this is not a vector or a matrix", "list numbers, or rows of one length")
    cells = tuple(cell for item in items for cell in elements(item).ravel())
    return folded(ex.Vector(Tensor((len(items), *shape)), syntax.span, cells))


def check_distribution(name: str, syntax: tree.Call, scope: Scope, expected: Type | None) -> ex.Expr:
    span = syntax.span
    if name in UNBOUNDED:
        return check_numeric_draw(name, syntax, scope)
    if name in ("Choice", "Softmax"):
        return _categorical(name, syntax, _type_of_keys(syntax.arguments, span, scope, expected), scope)
    wanted = ("p",) if name == "Bernoulli" else ("n", "p")
    keys = [label_of(item.key) if item.key else place for item, place in zip(syntax.arguments, wanted)]
    if len(syntax.arguments) != len(wanted) or tuple(keys) != wanted:
        raise error(span, f"these are not the arguments of {name}", f"write `{name}({', '.join(wanted)})`")
    arguments = tuple(scope.number(item.value) for item in syntax.arguments)
    if name == "Binomial":
        return _checked(ex.Draw(INT, span, arguments, name, ()))
    if isinstance(arguments[0], ex.Apply) and arguments[0].operator == "sigmoid":
        # `1 - sigmoid(40)` rounds to zero, which would make unlikely evidence impossible.
        return ex.Draw(BOOL, span, (ex.constant(0, REAL, span), arguments[0].operands[0]), "Softmax", (0, 1))
    return _checked(ex.Draw(BOOL, span, arguments, name, (0, 1)))


def check_choice(name: str, syntax: tree.Comprehension, scope: Scope) -> ex.Expr:
    """`Choice(w for x: T where g)`, written out for each value of T."""
    generator, span = syntax.generator, syntax.span
    if len(generator.binders) != 1 or generator.fallback:
        raise error(generator.span, f"{name} picks the value of one variable", f"write `{name}(w for x: T where g)`")
    (binder,) = resolve_binders(generator.binders, scope)
    if binder.type == UNKNOWN:
        return invalid(span)
    if not isinstance(binder.type, Finite):
        inner = scope.binding([binder], span)
        guard = inner.guard(generator.guard, span)
        return ex.Pick(binder.type, span, (inner.number(syntax.body), guard), name, binder)
    weights, values = [], binder.type.values.tolist()
    for value in values:
        inner = replace(scope, locals={**scope.locals, binder.name: ex.constant(value, binder.type, span)})
        weight = inner.number(syntax.body)
        if generator.guard:
            weight = ex.Cases(REAL, span, (inner.condition(generator.guard), weight, _never(name, span)))
        weights.append(weight)
    return ex.Draw(binder.type, span, tuple(weights), name, tuple(values))


def _never(family: str, span: Span) -> ex.Expr:
    return ex.constant(-inf if family == "Softmax" else 0, REAL, span)


def _type_of_keys(items: tuple[tree.Item, ...], span: Span, scope: Scope, expected: Type | None) -> Finite | None:
    if isinstance(expected, Finite) and expected.kind != "integers" and items and items[0].key:
        return expected
    labels = [label_of(item.key) or "" for item in items if item.key]
    if not labels:
        raise error(span, "expected `value: number` pairs", "for example `{low: 0.7, high: 0.3}`")
    is_numbers = all(label.removeprefix("-").isdecimal() for label in labels)
    if isinstance(expected, Finite) and not (is_numbers and expected.kind == "integers"):
        return expected
    if is_numbers:
        return integers(sorted({int(label) for label in labels}))
    if set(labels) <= {"true", "false"}:
        return BOOL
    types = scope.names.types_with(labels)
    if len(types) != 1 and expected != UNKNOWN:
        message = f"{'several types have' if types else 'no type has'} the values {listing(labels)}"
        raise error(span, message, "use this draw where its type is known, as in `attribute X: T ~ ...`")
    return types[0] if len(types) == 1 else None


def _categorical(family: str, syntax: tree.Expr, type_: Finite | None, scope: Scope) -> ex.Expr:
    if type_ is None:
        return invalid(syntax.span)
    entries = by_state(syntax, type_, may_omit=True)
    weights = tuple([_weight(entry, scope) for entry in entries.values()])
    return _checked(ex.Draw(type_, syntax.span, weights, family, tuple(map(type_.held_as.__getitem__, entries))))


def _weight(entry: tree.Expr, scope: Scope) -> ex.Expr:
    """A flat model is mostly fractions, which need no checking."""
    if isinstance(entry, tree.Number) and "." in entry.text:
        return ex.Literal(REAL, entry.span, (), float(entry.text))
    return scope.number(entry)


def _checked(draw: ex.Draw) -> ex.Draw:
    """A draw with written numbers needs no data to be found wrong."""
    numbers = [operand.value for operand in draw.operands if isinstance(operand, ex.Literal)]
    if len(numbers) < len(draw.operands):
        return draw
    is_whole = draw.family == "Bernoulli" or (draw.family == "Table" and abs(sum(numbers) - 1) < 1e-6)
    if not (is_whole and min(numbers) >= 0 and max(numbers) <= 1):
        with without_data() as frame:
            outcomes(draw, frame)
    return draw
