"""Calls: attributes, relations, defs, functions and aggregates."""

from collections.abc import Sequence

from pgmdsl.check import algebra, distributions
from pgmdsl.check.algebra import arithmetic_type
from pgmdsl.check.bare_names import check_alike
from pgmdsl.check.defs import check_def_call
from pgmdsl.check.labels import label_of
from pgmdsl.check.reads import attribute_path, read, require_arity, unnamed_arguments
from pgmdsl.check.scope import Scope, invalid, present
from pgmdsl.check.sources import module_with
from pgmdsl.check.types import resolve_binders, resolve_relation
from pgmdsl.diagnostics import Diagnostic, PgmError, Span, error, listing, suggest
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Binder
from pgmdsl.model.types import (
    BOOL,
    INT,
    REAL,
    TIME,
    UNKNOWN,
    Class,
    Maybe,
    Tensor,
    Type,
    base_of,
    common_type,
)
from pgmdsl.syntax import tree

AGGREGATES = ("count", "sum", "prod", "any", "all", "min", "max", "mean", "mode")
_ARITY = {**dict.fromkeys(("exp", "log", "sqrt", "abs", "floor", "sin", "cos", "sigmoid", "first"), 1), "atan2": 2}
_OVER_NOTHING = {"count": 0, "sum": 0, "prod": 1, "any": 0, "all": 1}
_FOREIGN = {
    "Categorical": "write the chances alone, as in `[0.2, 0.8]` or `{low: 0.2, high: 0.8}`",
    "DiscreteUniform": "write `Choice(1 for x: T)`",
    "Gaussian": "write `Normal(mean, sd: s)`",
    "LogNormal": "write `exp(Normal(mean, sd: s))`",
}
BUILT_IN_CALLS = (*_ARITY, *AGGREGATES, *distributions.NAMES)


def without_rounding_noise(operands: tuple[ex.Expr, ...]) -> tuple[ex.Expr, ...]:
    """Computed Reals are compared to twelve digits, so that ten times 0.1 is at least 1."""
    if any(operand.is_open for operand in operands):
        return operands
    arithmetic = (part for each in operands if each.type == REAL for part in each.walk() if part.type == REAL)
    if not any(isinstance(part, ex.Apply | ex.Aggregate) and part.operator != "present" for part in arithmetic):
        return operands
    return tuple(ex.Apply(e.type, e.span, (e,), "tidy") if base_of(e.type) == REAL else e for e in operands)


def check_call(syntax: tree.Call, scope: Scope, expected: Type | None) -> ex.Expr:
    if path := attribute_path(syntax, scope):
        return read(path, syntax.span, scope)
    followed, home = scope.follow(syntax.callee)
    if followed is not syntax.callee and (stand_in := _in_place_of_a_def(syntax, followed, home, scope, expected)):
        return stand_in
    callee = _callee(followed)
    match declaration := scope.names.declared.get(callee.text):
        case tree.Relation():
            relation, arguments = resolve_relation(declaration, scope.names), unnamed_arguments(syntax)
            require_arity(callee.text, relation.place_types, len(arguments), syntax.span)
            keys = (scope.argument(each, Maybe(type_)) for each, type_ in zip(arguments, relation.place_types))
            return ex.Holds(BOOL, syntax.span, tuple(keys), relation)
        case tree.Def() | tree.BlockDef():
            return check_def_call(declaration, syntax, scope, expected)
    if callee.text in distributions.NAMES:
        return distributions.check_distribution(callee.text, syntax, scope, expected)
    if callee.text in BUILT_IN_CALLS:
        return _function(callee.text, unnamed_arguments(syntax), syntax.span, scope, expected)
    if declaration is not None or callee.text in scope.locals:
        raise error(
            callee.span, f"`{callee.text}` cannot be called", f"a const or param is indexed: `{callee.text}[...]`"
        )
    if (flat := _flat_name(callee, syntax)) in scope.names.declared:
        return scope.expr(tree.Name(syntax.span, flat), expected)
    scope.report(_unknown(callee, scope), syntax.span)
    for argument in syntax.arguments:
        scope.expr(argument.value, UNKNOWN)
    return invalid(syntax.span)


def _in_place_of_a_def(
    call: tree.Call, argument: tree.Expr, home: Scope, scope: Scope, expected: Type | None
) -> ex.Expr | None:
    """Where a def calls its parameter, as in `Weight(x)`, a table is indexed and a value holds for every x."""
    declaration = scope.names.declared.get(argument.text) if isinstance(argument, tree.Name) else None
    if isinstance(declaration, tree.Constant) and declaration.axes:
        return scope.expr(tree.Index(call.span, call.callee, tuple(unnamed_arguments(call))), expected)
    is_value = not isinstance(argument, tree.Name) or isinstance(declaration, tree.Constant)
    if isinstance(argument, tree.Name) and declaration is None:
        is_value = argument.text in home.locals or argument.text in home.names.value_types
    if is_value and all(isinstance(each, tree.Name) for each in unnamed_arguments(call)):
        return home.expr(argument, expected)
    if is_value and label_of(argument) not in BUILT_IN_CALLS:
        message = f"`{call.span.text}` depends on its arguments, so `{call.callee.span.text}` cannot be one value"
        raise error(argument.span, message, "pass a def, or a table such as `const name[T]: Dist(T) = [...]`")
    return None


def _flat_name(callee: tree.Name, call: tree.Call) -> str:
    """In an exported network, `Grade(ann, cs170)` is the whole name of a variable."""
    return f"{callee.text}({', '.join(label_of(item.value) or '?' for item in call.arguments)})"


def _callee(syntax: tree.Expr) -> tree.Name:
    if not isinstance(syntax, tree.Name):
        raise error(syntax.span, "only a name can be called", "to multiply, write `*`")
    return syntax


def _unknown(name: tree.Name, scope: Scope) -> PgmError:
    otherwise = "declare it as an attribute, a relation or a def"
    if name.text in scope.names.fields:
        otherwise = f"`{name.text}` is a field: write `object.{name.text}`"
    hint = _FOREIGN.get(name.text) or suggest(name.text, [*scope.names.declared, *BUILT_IN_CALLS], otherwise)
    if module := module_with(name.text):
        hint = f"add `import {module}`"
    return error(name.span, f"no attribute, relation or function named `{name.text}`", hint)


def is_outside_plate(time: ex.Expr, span: Span, scope: Scope) -> ex.Expr:
    """`time is none`: whether the enclosing plate has no such slice, its other variables staying as they are."""
    binders = scope.plate.binders
    own = next((binder for binder in binders if binder.type == TIME and binder.slot in time.slots), None)
    if own is None:
        return ex.negation(ex.InPlate(BOOL, span, (time,), None))
    operands = tuple(time if binder is own else ex.variable(binder, span) for binder in binders)
    return ex.negation(ex.InPlate(BOOL, span, operands, scope.plate))


def _function(name: str, arguments: list[tree.Expr], span: Span, scope: Scope, expected: Type | None) -> ex.Expr:
    if name in ("min", "max") and len(arguments) > 1:
        operands, type_ = check_alike(arguments, scope, expected)
        if isinstance(type_, Tensor):
            raise error(span, "vectors have no order", f"take the `{name}` of their elements")
        return ex.Apply(base_of(type_), span, tuple(map(present, operands)), name)
    if name in AGGREGATES:
        raise error(span, f"`{name}` needs something to range over", f"write `{name}(... for x: T)`")
    require_arity(name, "yx"[-_ARITY[name] :], len(arguments), span)
    if name == "first":
        time = scope.argument(arguments[0], TIME)
        if time.type not in (TIME, UNKNOWN):
            raise error(time.span, f"`first` takes a Time, not {time.type}", "compare with the first value instead")
        return is_outside_plate(ex.Apply(TIME, span, (time, ex.constant(1, INT, span)), "-"), span, scope)
    numbers = tuple(map(scope.quantity if len(arguments) == 1 else scope.number, arguments))
    if algebra.is_tensor(numbers[0]):
        return algebra.each_element(lambda each: ex.Apply(REAL, span, (each,), name), numbers[0], span)
    numbers = without_rounding_noise(numbers) if name == "floor" else numbers
    return ex.Apply(
        arithmetic_type(numbers) if name == "abs" else INT if name == "floor" else REAL, span, numbers, name
    )


def check_comprehension(syntax: tree.Comprehension, scope: Scope, expected: Type | None) -> ex.Expr:
    callee, generator, span = _callee(syntax.callee), syntax.generator, syntax.span
    operator = callee.text
    if operator in ("Choice", "Softmax"):
        return distributions.check_choice(operator, syntax, scope)
    if operator not in AGGREGATES:
        hint = suggest(operator, AGGREGATES, f"the aggregates are {listing(AGGREGATES, 9)}")
        raise error(callee.span, f"`{operator}` is not an aggregate", hint)
    binders = resolve_binders(generator.binders, scope)
    inner = scope.binding(binders, span)
    guard = inner.guard(generator.guard, span)
    warn_of_dropped_tuples(ex.conjuncts(guard), scope)
    body, type_ = _aggregated(operator, syntax.body, inner, expected)
    if algebra.is_tensor(body):
        return _of_vectors(operator, body, guard, binders, syntax, scope)
    fallback: ex.Expr
    if generator.fallback:
        fallback = scope.value(generator.fallback, REAL if type_ == INT else type_)
        type_ = common_type(type_, fallback.type) or UNKNOWN
    else:
        fallback = _over_nothing(operator, type_, span)
        body, guard = _conditions_moved_to_guard(operator, body, guard)
    return ex.Aggregate(type_, span, (body, guard, fallback), operator, binders)


def _over_nothing(operator: str, type_: Type, span: Span) -> ex.Expr:
    if operator in _OVER_NOTHING:
        return ex.constant(_OVER_NOTHING[operator], type_, span)
    hint = f"give a fallback, as in `{operator}(... for ... else value)`"
    return ex.Fail(type_, span, (), f"this `{operator}` ranges over nothing", hint)


def _of_vectors(
    operator: str, body: ex.Expr, guard: ex.Expr, binders: tuple[Binder, ...], syntax: tree.Comprehension, scope: Scope
) -> ex.Expr:
    """An aggregate for each element."""
    span, written, cells = syntax.span, syntax.generator.fallback, algebra.elements(body).ravel()
    if guard.has_draws:
        raise algebra.needs_an_attribute(guard.span)
    fallbacks = [_over_nothing(operator, REAL, span)] * len(cells)
    if written:
        fallbacks = list(algebra.elements(scope.value(written, body.type)).ravel())
    totals = [ex.Aggregate(REAL, span, (cell, guard, each), operator, binders) for cell, each in zip(cells, fallbacks)]
    return ex.whole(body.type, totals, span)


def _aggregated(operator: str, syntax: tree.Expr, scope: Scope, expected: Type | None) -> tuple[ex.Expr, Type]:
    """The body of an aggregate, and the type of the result."""
    if operator in ("count", "any", "all"):
        return scope.condition(syntax), INT if operator == "count" else BOOL
    if operator in ("sum", "prod", "mean"):
        body = scope.quantity(syntax)
        return body, REAL if operator == "mean" else arithmetic_type([body])
    body = present(scope.expr(syntax, expected))
    return body, body.type


def _conditions_moved_to_guard(operator: str, body: ex.Expr, guard: ex.Expr) -> tuple[ex.Expr, ex.Expr]:
    """`any(Knows(p, q) and Sick(q) for q: Person)` joins on Knows, as if it stood after `where`."""
    span = body.span
    if operator in ("count", "any"):
        return ex.constant(1, BOOL, span), ex.both(guard, body, span)
    if operator == "all" and isinstance(body, ex.Cases) and len(body.operands) == 3:
        premise, conclusion, otherwise = body.operands
        if ex.is_literal(otherwise, 1):
            return conclusion, ex.both(guard, premise, span)
    return body, guard


def warn_of_dropped_tuples(conditions: Sequence[ex.Expr], scope: Scope) -> None:
    def pair(expr: ex.Expr) -> frozenset[int] | None:
        is_plain = len(expr.operands) == 2 and all(type(operand) is ex.Variable for operand in expr.operands)
        return expr.slots if is_plain and isinstance(expr.operands[0].type, Class) else None

    orderings = {
        pair(each): each
        for each in conditions
        if isinstance(each, ex.Apply) and each.operator in ("<", "<=", ">", ">=")
    }
    for each in conditions:
        if isinstance(each, ex.Holds) and not each.relation.symmetric and pair(each) and pair(each) in orderings:
            ordering, name = orderings[pair(each)].span, each.relation.name
            message = f"`{ordering.text}` drops the tuples of `{name}` that are listed in the other order"
            hint = f"if the order means nothing, declare `symmetric relation {name}`"
            scope.names.problems[Diagnostic(ordering, message, hint, "warning")] = None
