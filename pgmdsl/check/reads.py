"""Reading attributes: by name, through a def's parameter, and by a path such as `Works(pc1).Head`."""

from collections.abc import Sequence
from typing import NamedTuple

from pgmdsl.check.scope import Inner, Scope, around
from pgmdsl.check.selection import selected
from pgmdsl.diagnostics import PgmError, Span, counted, error, listing, suggest
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Attribute
from pgmdsl.model.types import Tensor, Type, base_of
from pgmdsl.syntax import tree


class Path(NamedTuple):
    """An attribute with its arguments: those that an encapsulated CPD has from its caller, then those written."""

    attribute: Attribute
    given: tuple[ex.Expr, ...]
    written: list[tuple[tree.Expr, Scope]]


def attribute_path(syntax: tree.Expr, scope: Scope) -> Path | None:
    """None if the expression is not about an attribute."""
    if isinstance(syntax, tree.Call):
        path = attribute_path(syntax.callee, scope)
        return path and path._replace(written=path.written + [(each, scope) for each in unnamed_arguments(syntax)])
    if isinstance(syntax, tree.FieldOf):
        path = attribute_path(syntax.owner, scope)
        return path and _inside(path, syntax.field, scope)
    followed, home = scope.follow(syntax)
    if followed is not syntax:
        return attribute_path(followed, home)
    if not isinstance(syntax, tree.Name):
        return None
    if isinstance(local := scope.locals.get(syntax.text), Inner):
        return Path(attribute_named(tree.Name(syntax.span, local.name), scope), local.arguments, [])
    is_attribute = local is None and isinstance(scope.names.declared.get(syntax.text), tree.Attribute | Attribute)
    return Path(attribute_named(syntax, scope), (), []) if is_attribute else None


def _inside(path: Path, name: tree.Name, scope: Scope) -> Path | None:
    prefix = f"{path.attribute.name}."
    if inner := scope.names.attributes.get(prefix + name.text):
        return path._replace(attribute=inner)
    if name.text in scope.names.fields:
        return None
    if known := [key.removeprefix(prefix) for key in scope.names.attributes if key.startswith(prefix)]:
        hint = suggest(name.text, known, f"its inner attributes are {listing(known)}")
        raise error(name.span, f"`{path.attribute.name}` has no inner attribute `{name.text}`", hint)
    return None


def attribute_named(name: tree.Name, scope: Scope) -> Attribute:
    if scope.known_only:
        hint = "only objects, fields, relations and consts are known; test the attribute with `if` inside a CPD"
        raise error(name.span, f"{scope.known_only} may use only known data, and `{name.text}` is random", hint)
    if name.text not in scope.names.attributes:
        raise PgmError()  # its declaration has been reported
    return scope.names.attributes[name.text]


def read(path: Path, span: Span, scope: Scope) -> ex.Expr:
    attribute = path.attribute
    types = [binder.type for binder in attribute.arguments[len(path.given) :]]
    require_arity(attribute.name, types, len(path.written), span)
    operands = (*path.given, *(home.argument(each, type_) for (each, home), type_ in zip(path.written, types)))
    for operand in operands:
        if (ex.time_shift(operand) or 0) > 0:
            hint = "a slice depends on itself and the past: state this from the later slice, with `t - 1`"
            raise error(operand.span, f"`{span.text}` looks forward in time", hint)
    if not isinstance(attribute.type, Tensor):
        return selected(ex.Read(attribute.type, span, operands, attribute), scope)
    once = [scope.once(operand) for operand in operands]  # all the elements see the same draw of an argument
    elements = ex.reads(attribute, tuple(each.reference for each in once), span)
    return around(once, ex.whole(attribute.type, [selected(each, scope) for each in elements], span))


def unnamed_arguments(call: tree.Call) -> list[tree.Expr]:
    if named := next((item for item in call.arguments if item.key), None):
        name = call.callee.span.text
        raise error(named.span, f"`{name}` takes no named arguments", "give them in order, without names")
    return [item.value for item in call.arguments]


def require_arity(name: str, types: Sequence[Type | str], given: int, span: Span) -> None:
    if len(types) != given:
        wanted = ", ".join(each if isinstance(each, str) else str(base_of(each)) for each in types)
        hint = f"write `{name}({wanted})`" if types else f"write `{name}` alone"
        raise error(span, f"`{name}` takes {counted(len(types), 'argument')}, not {given}", hint)
