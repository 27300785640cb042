"""Typing expressions: the dispatcher, literals, operators, tests and fields."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from pgmdsl.check import algebra, bare_names, calls, constants, distributions, matches
from pgmdsl.check.bare_names import check_alike
from pgmdsl.check.labels import has_name, label_of
from pgmdsl.check.reads import attribute_path, read
from pgmdsl.check.scope import Scope, around, invalid, present
from pgmdsl.check.types import resolve_type
from pgmdsl.diagnostics import PgmError, Span, error, listing, suggest
from pgmdsl.limits import MOST_EXPRESSION_SIZE, MOST_NESTING
from pgmdsl.model import expressions as ex
from pgmdsl.model.bounds import bounds
from pgmdsl.model.declarations import Field
from pgmdsl.model.types import (
    BOOL,
    INT,
    REAL,
    TEXT,
    TIME,
    UNKNOWN,
    Class,
    Finite,
    Maybe,
    Tensor,
    Type,
    base_of,
    element_type,
    has_objects,
)
from pgmdsl.syntax import tree

_LONG_CHAIN = 16
_CHAINS = {"+": ("+", "-"), "-": ("+", "-"), "*": ("*",), "and": ("and",), "or": ("or",), "xor": ("xor",)}
_SHIFTS = {("+", True, False), ("+", False, True), ("-", True, False)}  # with which sides are times


def check_expression(syntax: tree.Expr, scope: Scope, expected: Type | None) -> ex.Expr:
    names = scope.names
    nesting, names.nesting = names.nesting, names.nesting + (type(syntax) is not tree.Name)
    try:
        if nesting > MOST_NESTING:
            raise _too_complex(syntax.span)
        expr = _CHECKERS[type(syntax)](syntax, scope, expected)
        if expr.depth > MOST_NESTING or expr.size > MOST_EXPRESSION_SIZE:
            raise _too_complex(syntax.span)
    except PgmError as failure:
        return scope.report(failure, syntax.span)
    except RecursionError:
        return scope.report(_too_complex(syntax.span), syntax.span)
    finally:
        names.nesting = nesting
    return expr


def _too_complex(span: Span) -> PgmError:
    message = (
        f"with its defs expanded, this nests past {MOST_NESTING} levels or has over {MOST_EXPRESSION_SIZE:,} terms"
    )
    return error(span, message, "give a part of it an attribute of its own")


def _number(syntax: tree.Number | tree.Unary, scope: Scope, expected: Type | None) -> ex.Expr:
    text = label_of(syntax) or ""
    if isinstance(expected, Class) and scope.names_objects:
        return ex.Named(expected, syntax.span, (), text)
    if has_name(expected, text):
        return ex.constant(expected.state_by_label[text], expected, syntax.span)
    if scope.columns is not None and text.isdecimal() and float(text) >= 2**53:
        raise error(syntax.span, "this number is too long to compare exactly", f'compare it as text: "{text}"')
    return ex.constant(float(text), INT if text.removeprefix("-").isdecimal() else REAL, syntax.span)


def _string(syntax: tree.String, scope: Scope, expected: Type | None) -> ex.Expr:
    if isinstance(expected, Finite) and syntax.text in expected.state_by_label:
        return ex.constant(expected.values[expected.state_by_label[syntax.text]], expected, syntax.span)
    if expected is not None and has_objects(expected) and scope.names_objects:
        return ex.Named(expected, syntax.span, (), syntax.text)
    if scope.columns is None:
        hint = f"write a value or an object as a name: `{syntax.text}`, in backticks if need be"
        raise error(syntax.span, "text in quotes belongs only in a `load` block", hint)
    return ex.Named(TEXT, syntax.span, (), syntax.text)


def _unary(syntax: tree.Unary, scope: Scope, expected: Type | None) -> ex.Expr:
    if syntax.operator == "not":
        return ex.Apply(BOOL, syntax.span, (scope.condition(syntax.operand),), "not")
    if isinstance(syntax.operand, tree.Number):
        return _number(syntax, scope, expected)
    operand = scope.quantity(syntax.operand)
    if algebra.is_tensor(operand):
        return algebra.combined("*", ex.constant(-1, REAL, syntax.span), operand, syntax.span)
    return algebra.with_noise_gathered(ex.Apply(algebra.arithmetic_type([operand]), syntax.span, (operand,), "negate"))


def _binary(syntax: tree.Binary, scope: Scope, expected: Type | None) -> ex.Expr:
    operator, span = syntax.operator, syntax.span
    if operator in _CHAINS:
        return _chain(syntax, scope)
    if operator in ("implies", "iff"):
        left, right = scope.condition(syntax.left), scope.condition(syntax.right)
        if operator == "iff":
            return ex.Apply(BOOL, span, (left, right), "==")
        return ex.Cases(BOOL, span, (left, right, ex.constant(1, BOOL, span)))
    if operator not in ("/", "%", "**", "@"):
        return _comparison(syntax, scope)
    left, right = scope.quantity(syntax.left), scope.quantity(syntax.right)
    if operator == "@" or algebra.is_tensor(left) or algebra.is_tensor(right):
        return algebra.combined(operator, left, right, span)
    stays_whole = operator == "%" or (operator == "**" and bounds(right)[0] >= 0)
    type_ = algebra.arithmetic_type([left, right]) if stays_whole else REAL
    return algebra.with_noise_gathered(ex.Apply(type_, span, (left, right), operator))


def _chain(syntax: tree.Binary, scope: Scope) -> ex.Expr:
    """`a + b - c + ...`, without recursion, so that generated source may have thousands of terms."""
    family, rest = _CHAINS[syntax.operator], []
    first: tree.Expr = syntax
    while isinstance(first, tree.Binary) and first.operator in family:
        rest.append((first.operator, first.right))
        first = first.left
    check = scope.quantity if family[0] in "+*" else scope.condition
    terms = [(operator, check(term)) for operator, term in [(family[0], first), *reversed(rest)]]
    while len(terms) > _LONG_CHAIN:
        terms = [_combined_run(terms[start : start + 2], family[0]) for start in range(0, len(terms), 2)]
    return replace(_combined_run(terms, family[0])[1], span=syntax.span)


def _combined_run(terms: list[tuple[str, ex.Expr]], operator: str) -> tuple[str, ex.Expr]:
    """Consecutive terms as one, which keeps the sign of the first: `- a + b` is `- (a - b)`."""
    sign, total = terms[0]
    for own_sign, term in terms[1:]:
        total = _combined(operator if own_sign == sign else "-", total, term)
    return sign, total


def _combined(operator: str, left: ex.Expr, right: ex.Expr) -> ex.Expr:
    span = left.span.through(right.span) if left.span.source is right.span.source else left.span
    if operator in ("and", "or"):
        return ex.both(left, right, span) if operator == "and" else ex.either(left, right, span)
    if operator == "xor":
        return ex.Apply(BOOL, span, (left, right), "!=")
    if algebra.is_tensor(left) or algebra.is_tensor(right):
        return algebra.combined(operator, left, right, span)
    type_ = algebra.arithmetic_type([left, right])
    if type_ == INT and (operator, left.type == TIME, right.type == TIME) in _SHIFTS:
        type_ = TIME
    return algebra.with_noise_gathered(ex.Apply(type_, span, (left, right), operator))


def _comparison(syntax: tree.Binary, scope: Scope) -> ex.Expr:
    sides, is_equality = (syntax.left, syntax.right), syntax.operator in ("==", "!=")
    are_cells = not is_equality and all(bare_names.column_named(side, scope) for side in sides)
    operands, type_ = check_alike(sides, scope, REAL if are_cells else None)
    if isinstance(type_, Tensor):
        return algebra.compared(syntax.operator, operands[0], operands[1], syntax.span)
    compared = calls.without_rounding_noise(tuple(operands if is_equality else map(present, operands)))
    return ex.Apply(BOOL, syntax.span, compared, syntax.operator)


def _if(syntax: tree.If, scope: Scope, expected: Type | None) -> ex.Expr:
    conditions, results = [], []
    rest: tree.Expr = syntax
    while isinstance(rest, tree.If):
        conditions.append(scope.condition(rest.condition))
        results.append(rest.then)
        rest = rest.otherwise
    bodies, type_ = check_alike([*results, rest], scope, expected)
    return ex.Cases(type_, syntax.span, (*(part for arm in zip(conditions, bodies) for part in arm), bodies[-1]))


def _is(syntax: tree.Is, scope: Scope, expected: Type | None) -> ex.Expr:
    if not syntax.test.is_word("none"):
        return _is_a(syntax.operand, syntax.test, syntax.span, scope)
    if bare_names.is_object_argument(syntax.operand, scope):
        return ex.constant(0, BOOL, syntax.span)
    operand = scope.expr(syntax.operand)
    if algebra.is_tensor(operand):
        operand = algebra.elements(operand).ravel()[0]
        if not (isinstance(operand, ex.Apply) and operand.operator == "present"):
            return ex.constant(0, BOOL, syntax.span)
    if isinstance(operand, ex.Apply) and operand.operator == "present":
        operand = operand.operands[0]
    if operand.type == TIME:
        return calls.is_outside_plate(operand, syntax.span, scope)
    return ex.Apply(BOOL, syntax.span, (operand,), "is none")


def _is_a(operand: tree.Expr, name: tree.Name, span: Span, scope: Scope) -> ex.Expr:
    type_ = resolve_type(name, scope)
    if isinstance(type_, Class):
        return ex.IsA(BOOL, span, (scope.value(operand, Maybe(type_.root)),), type_)
    if type_ == TIME:
        return ex.InPlate(BOOL, span, (scope.value(operand, Maybe(TIME)),), None)
    if not isinstance(type_, Finite):
        raise error(name.span, f"nothing can be tested against {type_}", "test against a class or a finite type")
    ranges = tuple((value, value) for value in type_.values.tolist())
    return ex.Member(BOOL, span, (scope.value(operand, Maybe(type_)),), ranges)


def _in(syntax: tree.In, scope: Scope, expected: Type | None) -> ex.Expr:
    collection, span = syntax.collection, syntax.span
    if isinstance(collection, tree.Name):
        return _is_a(syntax.operand, collection, span, scope)
    if isinstance(collection, tree.Range):
        (operand, low, high), _ = check_alike([syntax.operand, collection.low, collection.high], scope, None)
        if element_type(base_of(operand.type)) == REAL and scope.columns is None:
            raise error(collection.span, "a range never applies to a Real", "write `low <= x and x <= high`")
        once = scope.once(present(operand))
        above = ex.Apply(BOOL, span, (once.reference, present(low)), ">=")
        return once.around(ex.both(above, ex.Apply(BOOL, span, (once.reference, present(high)), "<="), span))
    if not isinstance(collection, tree.Braces) or any(item.key for item in collection.items):
        raise error(collection.span, "`in` takes a set, a range or a class", "write `x in {a, b}` or `x in 1..3`")
    (operand, *members), _ = check_alike([syntax.operand, *(item.value for item in collection.items)], scope, None)
    operand = scope.coerce(operand, REAL) if algebra.is_tensor(operand) else operand
    operand, *members = calls.without_rounding_noise((operand, *members))
    values = [member.value for member in members if isinstance(member, ex.Literal)]
    if len(values) == len(members):
        return ex.Member(BOOL, span, (operand,), tuple((value, value) for value in values))
    once = scope.once(operand)
    differences: list[ex.Expr] = [ex.Apply(BOOL, span, (once.reference, member), "!=") for member in members]
    return once.around(ex.negation(ex.all_of(differences, span)))


def _field(syntax: tree.FieldOf, scope: Scope, expected: Type | None) -> ex.Expr:
    name = syntax.field.text
    if not scope.known_only and (path := attribute_path(syntax, scope)):
        return read(path, syntax.span, scope)
    if (flat := "".join(syntax.span.text.split("`"))) in scope.names.declared:
        return scope.expr(tree.Name(syntax.span, flat), expected)  # in an exported network
    candidates = scope.names.fields.get(name, [])
    classes = {field.owner.root if isinstance(field.owner, Class) else field.owner for field in candidates}
    guide = classes.pop() if len(classes) == 1 else None
    owner = scope.expr(syntax.owner, guide if isinstance(guide, Class) else TIME if guide == TIME else None)
    if owner.type == UNKNOWN:
        return invalid(syntax.span)
    field = _field_of(owner.relation if isinstance(owner, ex.Holds) else base_of(owner.type), syntax.field, scope)
    keys = owner.operands if isinstance(owner, ex.Holds) else (owner,)
    if field.vector is None:
        return ex.FieldOf(field.type, syntax.span, tuple(map(present, keys)), field)
    once = [scope.once(present(key)) for key in keys]  # all the elements see the same draw of an owner
    keys = tuple(each.reference for each in once)
    cells = [present(ex.FieldOf(each.type, syntax.span, keys, each)) for each in scope.names.elements[field]]
    return around(once, ex.whole(field.vector.type, cells, syntax.span))


def _field_of(owner: Any, name: tree.Name, scope: Scope) -> Field:
    """The field that the owner has or inherits, or else the one that a subclass has."""
    candidates = scope.names.fields.get(name.text, [])
    owners = owner.lineage if isinstance(owner, Class) else [owner]
    found = [field for field in candidates if field.owner in owners] or [
        field for field in candidates if isinstance(field.owner, Class) and owner in field.owner.lineage
    ]
    if len(found) == 1:
        return found[0]
    if found:
        subclasses = listing(field.owner for field in found)
        raise error(name.span, f"{subclasses} each have a field `{name.text}`", f"declare it once, in {owner}")
    known = [text for text, fields in scope.names.fields.items() for field in fields if field.owner in owners]
    otherwise = f"its fields are {listing(known)}" if known else "it has no fields"
    if name.text in scope.names.attributes:
        otherwise = f"`{name.text}` is an attribute: write `{name.text}(...)`"
    owner_name = getattr(owner, "name", "") or owner
    raise error(name.span, f"{owner_name} has no field `{name.text}`", suggest(name.text, known, otherwise))


def _misplaced_range(syntax: tree.Range, scope: Scope, expected: Type | None) -> ex.Expr:
    raise error(syntax.span, "a range is not a value", "a range is a type, a pattern, or follows `in`")


_CHECKERS: dict[type, Callable[[Any, Scope, Type | None], ex.Expr]] = {
    tree.Name: bare_names.check_name,
    tree.Number: _number,
    tree.String: _string,
    tree.Unary: _unary,
    tree.Binary: _binary,
    tree.If: _if,
    tree.Is: _is,
    tree.In: _in,
    tree.FieldOf: _field,
    tree.Range: _misplaced_range,
    tree.Match: matches.check_match,
    tree.Call: calls.check_call,
    tree.Comprehension: calls.check_comprehension,
    tree.Index: constants.check_index,
    tree.List: distributions.check_table,
    tree.Braces: distributions.check_table,
}
