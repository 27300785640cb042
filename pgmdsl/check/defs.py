"""Calls of defs. An expression def is inlined; a block's attributes are declared beforehand, in `placing`."""

from dataclasses import replace
from typing import Any, TypeVar

from pgmdsl.check.reads import require_arity, unnamed_arguments
from pgmdsl.check.scope import Argument, Scope, around
from pgmdsl.check.types import resolve_type
from pgmdsl.diagnostics import Span, error
from pgmdsl.model import expressions as ex
from pgmdsl.model.types import UNKNOWN, Type
from pgmdsl.syntax import tree

_Definition = TypeVar("_Definition", bound=tree.Def | tree.BlockDef)


def as_called(definition: _Definition, call: tree.Call) -> _Definition:
    """A def from another file, with the call noted in every span, so that its errors lead back to the caller."""
    if definition.span.source is call.span.source and call.span.called_at is None:
        return definition
    origin = call.span.called_at or call.span

    def noted(node: Any) -> Any:
        if isinstance(node, Span):
            return node._replace(called_at=origin)
        if not isinstance(node, tuple):
            return node
        return tuple(map(noted, node)) if type(node) is tuple else type(node)(*map(noted, node))

    return noted(definition)


def inside_def(definition: tree.Def | tree.BlockDef, call: tree.Call, scope: Scope, is_block: bool) -> Scope:
    """The scope of a def's body. A block has several statements, which must all see one draw of an argument."""
    names, name, arguments = scope.names, definition.name.text, unnamed_arguments(call)
    require_arity(name, [each.name.text for each in definition.parameters], len(arguments), call.span)
    if name in scope.expanding:
        chain = " -> ".join([*scope.expanding[scope.expanding.index(name) :], name])
        raise error(call.span, f"`{name}` calls itself: {chain}", "there is no recursion; use an attribute on a plate")
    names.called.add(name)
    inner = replace(scope, names_objects=False, columns=None, expanding=(*scope.expanding, name))
    bound: dict[str, Argument] = {}
    for parameter, argument in zip(definition.parameters, arguments):
        declared = parameter.type and resolve_type(parameter.type, replace(inner, locals=bound))
        bound[parameter.name.text] = Argument(argument, scope, declared, is_block)
    return replace(inner, locals=bound)


def check_def_call(
    definition: tree.Def | tree.BlockDef, call: tree.Call, scope: Scope, expected: Type | None
) -> ex.Expr:
    if opened := scope.names.opened.get((scope.owner, id(call))):
        return opened[0].expr(opened[1], expected)
    if isinstance(definition, tree.BlockDef):
        name = definition.name.text
        if not any(isinstance(statement, tree.Return) for statement in definition.body):
            raise error(call.span, f"`{name}` returns nothing", f"splice it in with `use {name}(...)`")
        hint = "give the call an attribute of its own, on a plate if it is repeated, and read that"
        raise error(call.span, f"`{name}` has attributes, so it can be called only in a CPD, outside aggregates", hint)
    inner = inside_def(definition, call, scope, is_block=False)
    with scope.names.expansion(call.span):
        body = inner.expr(as_called(definition, call).body, expected)
    check_unread_arguments(inner)
    return around((each.bound for each in inner.locals.values() if isinstance(each, Argument) and each.bound), body)


def check_unread_arguments(scope: Scope) -> None:
    for argument in scope.locals.values():
        if isinstance(argument, Argument) and not argument.checked and not argument.is_followed:
            syntax, home = argument.scope.follow(argument.syntax)
            name = syntax.text if isinstance(syntax, tree.Name) else ""
            if name not in home.names.types and name not in home.names.declared:
                argument.scope.expr(argument.syntax, argument.declared or UNKNOWN)
