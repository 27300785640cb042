"""What a const or a param holds, and the table of its values after `set`."""

from contextlib import suppress
from dataclasses import replace
from math import prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from pgmdsl.arrays import Floats
from pgmdsl.check.folding import required_constant
from pgmdsl.check.labels import by_state
from pgmdsl.check.names import Names
from pgmdsl.check.scope import Scope
from pgmdsl.check.set_runs import cells_of
from pgmdsl.check.types import enumerable_type, resolve_type
from pgmdsl.diagnostics import PgmError, Span, error, rounded
from pgmdsl.limits import MOST_TABLE_CELLS
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Cells, Setting, Table
from pgmdsl.model.types import INT, REAL, Finite, Tensor, Type, common_type, integers
from pgmdsl.relational.draws import SUM_TOLERANCE
from pgmdsl.syntax import tree
from pgmdsl.syntax.parser import parse_run

Index: TypeAlias = tuple[tree.Expr, Scope]


def unwrapped(syntax: tree.Expr, scope: Scope) -> tuple[tree.Expr, Scope, list[Index]]:
    """`a[i][j, k]` as `a` and its three indices, looking through the parameters of defs."""
    if isinstance(syntax, tree.Index):
        base, home, indices = unwrapped(syntax.base, scope)
        return base, home, [*indices, *((index, scope) for index in syntax.indices)]
    followed, home = scope.follow(syntax)
    return (syntax, scope, []) if followed is syntax else unwrapped(followed, home)


class Kind(NamedTuple):
    """What each cell of a const or param holds."""

    name: str
    type: Type | None  # None if the values decide
    outcomes: Finite | None = None  # for a distribution
    shape: tuple[int, ...] = ()  # for a vector

    @staticmethod
    def of(declaration: tree.Constant, names: Names) -> "Kind":
        match declaration.type:
            case None:
                return Kind("", None)
            case tree.Name(text="Real" | "Prob" | "Positive" as name):
                return Kind(name, REAL)
            case tree.Call(callee=tree.Name(text="Dist"), arguments=(only,)):
                outcomes = resolve_type(only.value, names)
                if not isinstance(outcomes, Finite):
                    raise error(only.span, f"there is no `Dist` over {outcomes}", "`Dist` takes a finite type")
                return Kind("Dist", REAL, outcomes)
        type_ = resolve_type(declaration.type, names)
        if isinstance(type_, Tensor):
            return Kind("Real", REAL, shape=type_.shape)
        if declaration.learnable or not (isinstance(type_, Finite) or type_ == INT):
            hint = "a param is a `Real`, `Prob`, `Positive` or `Dist(T)`; a const may also be an Int or finite"
            raise error(declaration.type.span, f"`{declaration.name.text}` cannot have the type {type_}", hint)
        return Kind("", type_)

    def checked(self, values: Floats, span: Span) -> Floats:
        """With each distribution normalised."""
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
        return values / values.sum(axis=-1, keepdims=True) if self.outcomes else values


def table_of(declaration: tree.Constant, names: Names) -> Table:
    return names.once("table", declaration.name, lambda: _TableBuilder(declaration, names).build())


class _TableBuilder:
    def __init__(self, declaration: tree.Constant, names: Names) -> None:
        self._declaration = declaration
        self._scope = Scope(names, known_only="a const")
        self._kind = Kind.of(declaration, names)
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
        for statement in names.settings.get(declaration.name.text, []):
            settings += self._settings(statement)
        is_distribution, name = self._kind.outcomes is not None, declaration.name
        axes, type_ = tuple(self._axes), self._type or REAL
        learnable, kind = declaration.learnable, self._kind.name
        is_open = learnable and any(isinstance(each.target, tree.Name) for each in names.settings.get(name.text, []))
        return Table(name.text, axes, type_, tuple(settings), is_distribution, learnable, name.span, kind, is_open)

    def _settings(self, statement: tree.Set) -> list[Setting | Cells]:
        if isinstance(statement.value, tree.Run):
            if cells := self._cells(statement.span):
                return [cells]
            return [setting for each in parse_run(statement.span) for setting in self._settings(each)]
        with self._scope.names.reporting():
            _, _, indices = unwrapped(statement.target, replace(self._scope, names_objects=True))
            return [self._setting(indices, statement.value)]
        return []

    def _cells(self, run: Span) -> Cells | None:
        """None if any line is unusual or wrong, which leaves them all to the parser and the checker."""
        outcomes = self._kind.outcomes
        axes = self._axes[:-1] if outcomes else self._axes
        cells = cells_of(run, axes, outcomes) if self._type == REAL else None
        if cells and all(map(self._scope.names.declared.keys().isdisjoint, cells.labels)):
            with suppress(PgmError):
                return cells._replace(values=self._kind.checked(cells.values, run))
        return None

    def _setting(self, indices: list[Index], value: tree.Expr) -> Setting:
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
        return Setting(keys, self._kind.checked(values, value.span), value.span)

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
