"""Consts and params: their values after `set`, and reading them."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from pgmdsl.arrays import Floats
from pgmdsl.check import algebra, set_runs
from pgmdsl.check.folding import constant_value, folded, required_constant
from pgmdsl.check.names import Names
from pgmdsl.check.scope import Once, Scope, around, forbid_draws, invalid
from pgmdsl.check.types import enumerable_type, label_of, resolve_type
from pgmdsl.diagnostics import Span, counted, error, rounded, suggest
from pgmdsl.limits import MOST_TABLE_CELLS
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Cells, Setting, Table
from pgmdsl.model.types import BOOL, INT, REAL, UNKNOWN, Finite, Tensor, Type, common_type, integers, is_numeric
from pgmdsl.relational.draws import SUM_TOLERANCE
from pgmdsl.syntax import tree

_Index: TypeAlias = tuple[tree.Expr, Scope]


def is_table(declaration: tree.Constant) -> bool:
    is_distribution = isinstance(declaration.type, tree.Call)
    return bool(
        declaration.learnable or declaration.axes or is_distribution or isinstance(declaration.value, tree.List)
    )


def check_constant(declaration: tree.Constant, scope: Scope) -> None:
    """Find the errors of a declaration and its `set` statements, whether or not anything reads it."""
    if is_table(declaration):
        _table(declaration, scope.names)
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
    base, home, indices = _unwrapped(syntax, scope)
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


def _unwrapped(syntax: tree.Expr, scope: Scope) -> tuple[tree.Expr, Scope, list[_Index]]:
    """`a[i][j, k]` as `a` and its three indices, looking through the parameters of defs."""
    if isinstance(syntax, tree.Index):
        base, home, indices = _unwrapped(syntax.base, scope)
        return base, home, [*indices, *((index, scope) for index in syntax.indices)]
    followed, home = scope.follow(syntax)
    return (syntax, scope, []) if followed is syntax else _unwrapped(followed, home)


def _item_of(vector: tree.List, scope: Scope, index: ex.Expr, span: Span, expected: Type | None) -> ex.Expr:
    items, type_ = [scope.expr(item, expected or REAL) for item in vector.items], expected or REAL
    type_ = items[0].type if items and algebra.is_tensor(items[0]) else type_
    outside = ex.Fail(type_, span, (), f"this list has {counted(len(vector.items), 'item')}", "indices start at 0")
    return _chosen([scope.coerce(item, type_) for item in items], scope.once(index), outside)


def read(
    declaration: tree.Constant, indices: Sequence[_Index], span: Span, scope: Scope, expected: Type | None
) -> ex.Expr:
    name = declaration.name.text
    if not is_table(declaration):
        written = [declaration.value, *(each.value for each in scope.names.settings.get(name, ()))]
        last_set = next(each for each in reversed(written) if not isinstance(each, tree.Run))
        value = _plain_value(declaration, last_set, scope.names, expected)
        return replace(value, span=span) if isinstance(value, ex.Literal | ex.Vector) else value
    table = _table(declaration, scope.names)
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
    key = ((id(syntax), expected, getattr(expected, "name", "")), declaration.name.text)
    if key not in names.resolved:
        with names.resolving("const", declaration.name):
            scope = Scope(names, known_only="a const")
            kind = _Kind.of(declaration, names)
            type_ = Tensor(kind.shape) if kind.shape else kind.type
            value = folded(scope.value(syntax, type_) if type_ else scope.expr(syntax, expected))
            if not isinstance(syntax, tree.Braces | tree.List):
                forbid_draws(value, "a const", "write a `def`, whose draws are fresh at each call")
            number = constant_value(value)
            if number is not None:
                kind.check(np.array(number), syntax.span)
            names.resolved[key] = value if number is None else ex.constant(number, value.type, value.span)
    return names.resolved[key]


class _Kind(NamedTuple):
    """What each cell of a const or param holds."""

    name: str
    type: Type | None  # None if the values decide
    outcomes: Finite | None = None  # for a distribution
    shape: tuple[int, ...] = ()  # for a vector

    @staticmethod
    def of(declaration: tree.Constant, names: Names) -> "_Kind":
        match declaration.type:
            case None:
                return _Kind("", None)
            case tree.Name(text="Real" | "Prob" | "Positive" as name):
                return _Kind(name, REAL)
            case tree.Call(callee=tree.Name(text="Dist"), arguments=(only,)):
                outcomes = resolve_type(only.value, names)
                if not isinstance(outcomes, Finite):
                    raise error(only.span, f"there is no `Dist` over {outcomes}", "`Dist` takes a finite type")
                return _Kind("Dist", REAL, outcomes)
        type_ = resolve_type(declaration.type, names)
        if isinstance(type_, Tensor):
            return _Kind("Real", REAL, shape=type_.shape)
        if declaration.learnable or not (isinstance(type_, Finite) or type_ == INT):
            hint = "a param is a `Real`, `Prob`, `Positive` or `Dist(T)`; a const may also be an Int or finite"
            raise error(declaration.type.span, f"`{declaration.name.text}` cannot have the type {type_}", hint)
        return _Kind("", type_)

    def check(self, values: Floats, span: Span) -> None:
        wrong, rule = ~np.isfinite(values) & bool(self.name), "finite"
        if self.name in ("Prob", "Dist"):
            wrong, rule = (values < 0) | (values > 1), "between 0 and 1"
        elif self.name == "Positive":
            wrong, rule = wrong | (values <= 0), "above 0"
        elif isinstance(self.type, Finite):
            wrong, rule = self.type.states(values.ravel()).reshape(values.shape) < 0, f"in {self.type.spelled_out}"
        if wrong.any():
            what = self.name or self.type
            raise error(span, f"{rounded(values[wrong][0])} is not {rule}", f"the values of a {what} are {rule}")
        if self.outcomes and (off := np.abs(values.sum(axis=-1) - 1) > SUM_TOLERANCE).any():
            total = rounded(np.asarray(values.sum(axis=-1))[off][0])
            raise error(span, f"these probabilities sum to {total}, not 1", "they must sum to 1 within 0.001")


def _table(declaration: tree.Constant, names: Names) -> Table:
    return names.once("table", declaration.name, lambda: _TableBuilder(declaration, names).build())


class _TableBuilder:
    def __init__(self, declaration: tree.Constant, names: Names) -> None:
        self._declaration = declaration
        self._scope = Scope(names, known_only="a const")
        self._kind = _Kind.of(declaration, names)
        self._axes = [enumerable_type(axis, names) for axis in declaration.axes]
        self._declared = len(self._axes)
        self._type = self._kind.type
        if self._kind.outcomes:
            self._axes.append(self._kind.outcomes)
        elif self._kind.shape:
            self._axes += [integers(range(length)) for length in self._kind.shape]
        elif declaration.value is not None and not declaration.learnable:
            self._axes += self._vector_axes(_nesting(declaration.value)[self._declared :])

    def _vector_axes(self, levels: list[tree.List | tree.Braces]) -> list[Type]:
        for level in levels:
            if isinstance(level, tree.Braces) or not level.items:
                hint = f"declare the type, as in `const {self._declaration.name.text}[...]: Dist(T)`"
                raise error(level.span, "a const's cells are values, lists or distributions of a declared type", hint)
        return [integers(range(len(level.items))) for level in levels]

    def build(self) -> Table:
        declaration, names = self._declaration, self._scope.names
        cells = prod(len(axis) for axis in self._axes if isinstance(axis, Finite))
        if cells > MOST_TABLE_CELLS:
            message = f"`{declaration.name.text}` has {cells:,} cells; the limit is {MOST_TABLE_CELLS:,}"
            raise error(declaration.name.span, message, "index it by fewer or smaller types")
        settings: list[Setting | Cells] = [] if declaration.value is None else [self._setting([], declaration.value)]
        with_objects = replace(self._scope, names_objects=True)
        for statement in set_runs.taken(names.settings.get(declaration.name.text, []), self._axes, self._kind.name):
            if isinstance(statement, Cells):
                settings.append(statement)
                continue
            with names.reporting():
                _, _, indices = _unwrapped(statement[0], with_objects)
                settings.append(self._setting(indices, statement[1]))
        is_distribution, name = self._kind.outcomes is not None, declaration.name
        axes, type_ = tuple(self._axes), self._type or REAL
        learnable, kind = declaration.learnable, self._kind.name
        is_open = learnable and any(isinstance(each.target, tree.Name) for each in names.settings.get(name.text, []))
        return Table(name.text, axes, type_, tuple(settings), is_distribution, learnable, name.span, kind, is_open)

    def _setting(self, indices: list[_Index], value: tree.Expr) -> Setting:
        name = self._declaration.name.text
        if len(indices) > len(self._axes) - bool(self._kind.outcomes):
            raise error(
                indices[-1][0].span, f"`{name}` has fewer indices than this", "a distribution is set as a whole"
            )
        keys = tuple(scope.argument(index, axis) for (index, scope), axis in zip(indices, self._axes))
        for key in keys:
            if not isinstance(key, ex.Named):
                required_constant(key, "an index in `set`")
        open_axes, rank = self._axes[len(keys) :], len(_nesting(value))
        ranks = (len(open_axes), min(len(open_axes), len(self._axes) - self._declared))
        if rank not in ranks and (rank or not self._kind.shape):
            shape = " of ".join(f"a list over {axis}" for axis in open_axes) or "one value"
            raise error(value.span, f"this value does not have the shape of `{name}`", f"write {shape}")
        values = np.array(self._values(value, open_axes[len(open_axes) - rank :]), np.float64)
        self._kind.check(values, value.span)
        return Setting(keys, values / values.sum(axis=-1, keepdims=True) if self._kind.outcomes else values, value.span)

    def _values(self, syntax: tree.Expr, axes: list[Type]) -> Any:
        if not axes:
            value = (
                self._scope.value(syntax, self._kind.type) if self._kind.type else self._scope.expr(syntax, self._type)
            )
            number = required_constant(value, "each cell")
            self._type = self._kind.type or common_type(self._type or value.type, value.type)
            if self._type is None:
                raise error(syntax.span, "the cells of a const have one type", f"this one is {value.type}")
            return number
        axis = axes[0]
        if not isinstance(axis, Finite):
            hint = f"give one value for all, then `set {self._declaration.name.text}[object] = ...`"
            raise error(syntax.span, f"the objects of {axis} are not known here", hint)
        may_omit = len(axes) == 1 and self._kind.outcomes is not None
        entries = by_state(syntax, axis, may_omit)
        return [self._values(entries[state], axes[1:]) if state in entries else 0 for state in range(len(axis))]


def _nesting(syntax: tree.Expr) -> list[tree.List | tree.Braces]:
    """The lists and braces around the first value, outermost first."""
    if isinstance(syntax, tree.List):
        return [syntax, *(_nesting(syntax.items[0]) if syntax.items else ())]
    if isinstance(syntax, tree.Braces):
        return [syntax, *(_nesting(syntax.items[0].value) if syntax.items else ())]
    return []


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
            hint = suggest(label, type_.labels, f"its values are {type_.spelled_out}")
            raise error(item.key.span, f"`{label}` is not a value of {type_}", hint)
        if state in entries:
            raise error(item.key.span, f"`{label}` is given twice", "give each value once")
        entries[state] = item.value
    if not may_omit and len(entries) < len(type_):
        absent = next(label for state, label in enumerate(type_.labels) if state not in entries)
        raise error(syntax.span, f"there is no entry for `{absent}`", _one_each(type_))
    return dict(sorted(entries.items()))


def _one_each(type_: Finite) -> str:
    return f"give one for each of {type_.spelled_out}"
