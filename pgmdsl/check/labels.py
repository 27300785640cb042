"""The values of finite types, as they are written."""

from collections.abc import Iterable
from typing import TypeGuard

from pgmdsl.diagnostics import PgmError, Span, counted, error, suggest
from pgmdsl.model.types import Finite, Type
from pgmdsl.syntax import tree


def label_of(syntax: tree.Expr) -> str | None:
    """The text of a name or a number, as it would name a value or an object."""
    if isinstance(syntax, tree.Unary) and syntax.operator == "-" and isinstance(syntax.operand, tree.Number):
        return f"-{syntax.operand.text}"
    return syntax.text if isinstance(syntax, tree.Name | tree.Number) else None


def has_name(type_: Type | None, label: str) -> TypeGuard[Finite]:
    """Whether the type lists names, with this among them."""
    return isinstance(type_, Finite) and type_.kind == "names" and label in type_.state_by_label


def not_a_value(label: str, type_: Finite, span: Span, also_known: Iterable[str] = ()) -> PgmError:
    hint = suggest(label, [*type_.labels, *also_known], f"its values are {type_.spelled_out}")
    return error(span, f"`{label}` is not a value of {type_}", hint)


def by_state(syntax: tree.Expr, type_: Finite, may_omit: bool) -> dict[int, tree.Expr]:
    """The entries of `[a, b]` or `{low: a, high: b}`, in the order of the type."""
    if isinstance(syntax, tree.List) and len(syntax.items) == len(type_):
        return dict(enumerate(syntax.items))
    if not isinstance(syntax, tree.Braces | tree.Call):
        found = counted(len(syntax.items), "item") if isinstance(syntax, tree.List) else "one value"
        raise error(syntax.span, f"expected {counted(len(type_), 'item')}, found {found}", _one_each(type_))
    entries: dict[int, tree.Expr] = {}
    for item in syntax.items if isinstance(syntax, tree.Braces) else syntax.arguments:
        label = item.key and label_of(item.key)
        if item.key is None or label is None:
            raise error(item.span, "expected `value: number`", f"for example `{type_.labels[0]}: 0.5`")
        state = type_.state_by_label.get(label)
        if state is None:
            raise not_a_value(label, type_, item.key.span)
        if state in entries:
            raise error(item.key.span, f"`{label}` is given twice", "give each value once")
        entries[state] = item.value
    if not may_omit and len(entries) < len(type_):
        absent = next(label for state, label in enumerate(type_.labels) if state not in entries)
        raise error(syntax.span, f"there is no entry for `{absent}`", _one_each(type_))
    return dict(sorted(entries.items()))


def _one_each(type_: Finite) -> str:
    return f"give one for each of {type_.spelled_out}"
