"""Reading consts and params, and indexing them, lists and vectors."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pgmdsl.check import algebra
from pgmdsl.check.folding import constant_value, folded
from pgmdsl.check.names import Names
from pgmdsl.check.scope import Once, Scope, around, forbid_draws, invalid
from pgmdsl.check.tables import Index, Kind, table_of, unwrapped
from pgmdsl.diagnostics import Span, counted, error, rounded
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Table
from pgmdsl.model.types import BOOL, INT, REAL, UNKNOWN, Finite, Tensor, Type, common_type, is_numeric
from pgmdsl.syntax import tree


def is_table(declaration: tree.Constant) -> bool:
    is_distribution = isinstance(declaration.type, tree.Call)
    return bool(
        declaration.learnable or declaration.axes or is_distribution or isinstance(declaration.value, tree.List)
    )


def check_constant(declaration: tree.Constant, scope: Scope) -> None:
    """Find the errors of a declaration and its `set` statements, whether or not anything reads it."""
    if is_table(declaration):
        table_of(declaration, scope.names)
        return
    assert declaration.value is not None
    original = _plain_value(declaration, declaration.value, scope.names, UNKNOWN)
    for setting in scope.names.settings.get(declaration.name.text, []):
        if not isinstance(setting.target, tree.Name) or isinstance(setting.value, tree.Run):
            raise error(setting.target.span, f"`{declaration.name.text}` has no indices", "set it as a whole")
        value = _plain_value(declaration, setting.value, scope.names, original.type)
        if common_type(value.type, original.type) is None:
            scope.coerce(value, original.type)


def check_index(syntax: tree.Index, scope: Scope, expected: Type | None) -> ex.Expr:
    base, home, indices = unwrapped(syntax, scope)
    declaration = scope.names.declared.get(base.text) if isinstance(base, tree.Name) else None
    is_named = isinstance(declaration, tree.Constant) and declaration.name.text not in home.locals
    if is_named and isinstance(declaration, tree.Constant) and is_table(declaration):
        return read(declaration, indices, syntax.span, scope, expected)
    if isinstance(base, tree.List) and len(indices) == 1:
        return _item_of(base, home, indices[0][1].number(indices[0][0]), syntax.span, expected)
    value = home.expr(base)
    if is_named and not algebra.is_tensor(value):
        raise error(syntax.span, f"`{base.span.text}` has no indices", "it is a single value")
    for index, place in indices:
        if value.type == UNKNOWN:
            return invalid(syntax.span)
        if not isinstance(value.type, Tensor):
            message = "only a const, a param, a list or a vector has indices"
            raise error(value.span, message, "an attribute takes its arguments in `(...)`, not `[...]`")
        value = _element(value, value.type.shape[0], place.value(index, INT), syntax.span, scope)
    return value


def _element(vector: ex.Expr, length: int, index: ex.Expr, span: Span, scope: Scope) -> ex.Expr:
    message, hint = f"this vector has {counted(length, 'item')}", "indices start at 0"
    if (place := constant_value(index)) is not None:
        if not 0 <= place < length:
            raise error(index.span, f"{message}, so it has none at {rounded(place)}", hint)
        return algebra.item(vector, int(place), span)
    items = [algebra.item(vector, at, span) for at in range(length)]
    return _chosen(items, scope.once(index), ex.Fail(items[0].type, span, (), message, hint))


def _chosen(items: Sequence[ex.Expr], index: Once, outside: ex.Fail) -> ex.Expr:
    tests = (ex.Member(BOOL, outside.span, (index.reference,), ((at, at),)) for at in range(len(items)))
    arms = (part for arm in zip(tests, items) for part in arm)
    return index.around(ex.Cases(outside.type, outside.span, (*arms, outside)))


def _item_of(vector: tree.List, scope: Scope, index: ex.Expr, span: Span, expected: Type | None) -> ex.Expr:
    items, type_ = [scope.expr(item, expected or REAL) for item in vector.items], expected or REAL
    type_ = items[0].type if items and algebra.is_tensor(items[0]) else type_
    outside = ex.Fail(type_, span, (), f"this list has {counted(len(vector.items), 'item')}", "indices start at 0")
    return _chosen([scope.coerce(item, type_) for item in items], scope.once(index), outside)


def read(
    declaration: tree.Constant, indices: Sequence[Index], span: Span, scope: Scope, expected: Type | None
) -> ex.Expr:
    name = declaration.name.text
    if not is_table(declaration):
        written = [declaration.value, *(each.value for each in scope.names.settings.get(name, ()))]
        last_set = next(each for each in reversed(written) if not isinstance(each, tree.Run))
        value = _plain_value(declaration, last_set, scope.names, expected)
        return replace(value, span=span) if isinstance(value, ex.Literal | ex.Vector) else value
    table = table_of(declaration, scope.names)
    last = table.axes[-1] if len(indices) == len(table.axes) - 1 else None
    drawn = last if table.is_distribution else _drawn_type(last, expected)
    shape = () if drawn else _vector_shape(table, len(indices), len(declaration.axes))
    if len(indices) != len(table.axes) and not isinstance(drawn, Finite) and not shape:
        axes = table.axes[: len(table.axes) - table.is_distribution]
        hint = f"it is indexed by {', '.join(map(str, axes))}" if axes else "it is a single value"
        raise error(span, f"`{name}` takes {len(axes)} in brackets, not {len(indices)}", hint)
    keys = [home.once(home.argument(index, axis)) for (index, home), axis in zip(indices, table.axes)]
    references = tuple(key.reference for key in keys)
    result: ex.Expr = ex.Lookup(table.type, span, references, table)
    if isinstance(drawn, Finite) and isinstance(last, Finite):
        cells = [(*references, ex.constant(value, last, span)) for value in last.values.tolist()]
        chances = tuple(ex.Lookup(REAL, span, cell, table) for cell in cells)
        result = ex.Draw(drawn, span, chances, "Table", tuple(drawn.values.tolist()))
    elif shape:
        places = ([ex.constant(at, INT, span) for at in cell] for cell in np.ndindex(shape))
        lookups = tuple(ex.Lookup(REAL, span, (*references, *place), table) for place in places)
        result = folded(ex.Vector(Tensor(shape), span, lookups))
    return around(keys, result)


def _vector_shape(table: Table, given: int, declared: int) -> tuple[int, ...]:
    """What is left of a table of vectors or matrices after these indices."""
    is_vector = declared <= given and len(table.axes) - given < 3 and is_numeric(table.type)
    return tuple(len(axis) for axis in table.axes[given:] if isinstance(axis, Finite)) if is_vector else ()


def _drawn_type(last: Type | None, expected: Type | None) -> Finite | None:
    """A list of numbers is a draw where a finite type other than Bool is expected."""
    if isinstance(last, Finite) and isinstance(expected, Finite) and expected != BOOL and len(last) == len(expected):
        return expected
    return None


def _plain_value(declaration: tree.Constant, syntax: tree.Expr | None, names: Names, expected: Type | None) -> ex.Expr:
    assert syntax is not None
    expected = None if isinstance(syntax, tree.Binary) else expected  # It would guide nothing.
    key = ((syntax.span, expected, getattr(expected, "name", "")), declaration.name.text)
    if key not in names.resolved:
        with names.resolving("const", declaration.name):
            scope = Scope(names, known_only="a const")
            kind = Kind.of(declaration, names)
            type_ = Tensor(kind.shape) if kind.shape else kind.type
            value = folded(scope.value(syntax, type_) if type_ else scope.expr(syntax, expected))
            if not isinstance(syntax, tree.Braces | tree.List):
                forbid_draws(value, "a const", "write a `def`, whose draws are fresh at each call")
            number = constant_value(value)
            if number is not None:
                kind.checked(np.array(number), syntax.span)
            names.resolved[key] = value if number is None else ex.constant(number, value.type, value.span)
    return names.resolved[key]
