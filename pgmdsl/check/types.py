"""Written types, classes, relations and binders, resolved."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

from pgmdsl.check.folding import required_constant
from pgmdsl.check.labels import label_of
from pgmdsl.check.names import Names
from pgmdsl.check.scope import Scope
from pgmdsl.diagnostics import error, suggest
from pgmdsl.limits import MOST_VALUES
from pgmdsl.model.declarations import Binder, Relation
from pgmdsl.model.types import BOOL, INT, REAL, TIME, UNKNOWN, Class, Finite, Tensor, Type, integers, is_unbounded
from pgmdsl.syntax import tree

_MOST_ELEMENTS = 400
BUILT_IN: dict[str, Type] = {"Bool": BOOL, "Int": INT, "Real": REAL, "Time": TIME}
_NOT_TYPES = {
    **dict.fromkeys(("Prob", "Positive", "Dist"), "only a param or a const has this type"),
    **dict.fromkeys(("Float", "Double", "Number"), "a number is a `Real` or an `Int`"),
    **dict.fromkeys(("String", "Str", "Text"), "list the values, as in `{low, high}`, or use a class for ids"),
}


def resolve_type(written: tree.Expr, place: Scope | Names) -> Type:
    syntax, scope = (place if isinstance(place, Scope) else Scope(place)).follow(written)
    names = scope.names
    match syntax:
        case tree.Name():
            return named_type(syntax, names)
        case tree.Range():
            members = integer_range(syntax, replace(scope, known_only="a type", columns=None))
            if len(members) > MOST_VALUES:
                message = f"this type has {len(members):,} values; the limit is {MOST_VALUES:,}"
                raise error(syntax.span, message, "use a class for a long run of ids, or `Int` for a field")
            return integers(members)
        case tree.Braces():
            return _listed_type(syntax, names)
        case tree.Index(base=tree.Name(text="Real")):
            return _tensor_type(syntax, replace(scope, known_only="a type", columns=None))
    raise error(syntax.span, "this is not a type", "a type is a name, `{low, high}` or `1..5`")


def _tensor_type(syntax: tree.Index, scope: Scope) -> Tensor:
    shape = tuple(int(required_constant(scope.value(each, INT), "the length of a vector")) for each in syntax.indices)
    if not 0 < len(shape) < 3 or min(shape) < 1 or prod(shape) > _MOST_ELEMENTS:
        hint = f"write `Real[n]` or `Real[n, m]`, with 1 to {_MOST_ELEMENTS:,} elements; for more, use a plate"
        raise error(syntax.span, "no vector or matrix has this shape", hint)
    return Tensor(shape)


def named_type(name: tree.Name, names: Names) -> Type:
    names.uses_time |= name.text == "Time"
    if name.text in BUILT_IN:
        return BUILT_IN[name.text]
    declaration = names.types.get(name.text)
    if declaration is None:
        otherwise = f"declare it with `class {name.text}` or `type {name.text} = {{...}}`"
        hint = suggest(name.text, [*names.types, *BUILT_IN], _NOT_TYPES.get(name.text.capitalize(), otherwise))
        raise error(name.span, f"no type or class named `{name.text}`", hint)
    return names.once("type", name, lambda: _declared_type(declaration, names))


def _declared_type(declaration: tree.TypeAliasOf | tree.Class, names: Names) -> Type:
    if isinstance(declaration, tree.TypeAliasOf):
        type_ = resolve_type(declaration.type, names)
        return replace(type_, name=declaration.name.text) if isinstance(type_, Finite) else type_
    if declaration.parent is None:
        return Class(declaration.name.text, None)
    parent = named_type(declaration.parent, names)
    if not isinstance(parent, Class):
        raise error(declaration.parent.span, f"`{parent}` cannot be extended", "only a class that you declare can")
    return Class(declaration.name.text, parent)


def integer_range(syntax: tree.Range, scope: Scope) -> range:
    low, high = (int(required_constant(scope.value(end, INT), "the end of a range")) for end in syntax[1:])
    if low > high:
        raise error(syntax.span, f"the range {low}..{high} is empty", "the lower end comes first")
    if max(-low, high) > 2**53:
        raise error(syntax.span, "this range is too large", "whole numbers are exact up to 2**53")
    return range(low, high + 1)


def _listed_type(syntax: tree.Braces, names: Names) -> Finite:
    labels: dict[str, None] = {}
    for item in syntax.items:
        label = label_of(item.value)
        if label is None or item.key is not None:
            raise error(item.span, "a type lists names or whole numbers", "put any other name in backticks")
        if label in labels:
            raise error(item.span, f"`{label}` is listed twice", "each value of a type is listed once")
        labels[label] = None
    if not labels:
        raise error(syntax.span, "this type has no values", "list them, as in `{low, high}`")
    return finite_type(tuple(labels), names)


def finite_type(labels: tuple[str, ...], names: Names) -> Finite:
    """The type with these values: Bool, integers if all are written as integers, or else names."""
    if labels == BOOL.labels:
        return BOOL
    if all(len(label) < 16 and label.removeprefix("-").isdecimal() and str(int(label)) == label for label in labels):
        return integers([int(label) for label in labels])
    type_ = Finite(labels, "names")
    homes = [names.value_types.setdefault(label, []) for label in labels]
    if type_ not in min(homes, key=len, default=[]):  # It is in all or in none, and thousands of types may have `no`.
        for home in homes:
            home.append(type_)
    return type_


def enumerable_type(syntax: tree.Expr, place: Scope | Names) -> Type:
    """A type that a variable can range over."""
    type_ = resolve_type(syntax, place)
    if is_unbounded(type_):
        raise error(syntax.span, f"nothing can range over all of {type_}", "use a class or a range such as `1..5`")
    return type_


def resolve_binders(syntax: Sequence[tree.Binder], scope: Scope) -> tuple[Binder, ...]:
    binders: list[Binder] = []
    for binder in syntax:
        type_: Type = UNKNOWN
        with scope.names.reporting():
            if any(other.name == binder.name.text for other in binders):
                raise error(binder.name.span, f"`{binder.name.text}` is named twice", "give each variable its own name")
            type_ = enumerable_type(binder.type, scope)
        binders.append(Binder(binder.name.text, scope.next_slot + len(binders), type_))
    return tuple(binders)


def resolve_relation(declaration: tree.Relation, names: Names) -> Relation:
    def resolve() -> Relation:
        types = tuple(enumerable_type(place.value, names) for place in declaration.places)
        if declaration.symmetric and (len(types) != 2 or types[0] != types[1]):
            hint = f"write `symmetric relation {declaration.name.text}({types[0]}, {types[0]})`"
            raise error(declaration.name.span, "a symmetric relation has two places of one class", hint)
        place_names = tuple(place.key and label_of(place.key) for place in declaration.places)
        return Relation(declaration.name.text, place_names, types, declaration.symmetric, declaration.name.span)

    return names.once("relation", declaration.name, resolve)
