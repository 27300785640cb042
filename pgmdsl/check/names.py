"""A program's declarations, and the problems found in it so far."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from typing import TYPE_CHECKING, Any, TypeAlias

from pgmdsl.diagnostics import Diagnostic, PgmError, Span, error
from pgmdsl.limits import MOST_CALLS
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Attribute, Field, Relation, Table
from pgmdsl.model.types import Finite, Type
from pgmdsl.syntax import tree

if TYPE_CHECKING:
    from pgmdsl.check.scope import Scope

_MOST_PROBLEMS = 100

Declaration: TypeAlias = tree.Attribute | tree.Relation | tree.Constant | tree.Def | tree.BlockDef | Attribute


@dataclass
class Names:
    """A program's declarations. Each is worked out when first needed, so they may come in any order."""

    check: Callable[[tree.Expr, Scope, Type | None], ex.Expr]
    types: dict[str, tree.TypeAliasOf | tree.Class] = field(default_factory=dict)
    declared: dict[str, Declaration] = field(default_factory=dict)
    settings: dict[str, list[tree.Set]] = field(default_factory=dict)
    value_types: dict[str, list[Finite]] = field(default_factory=dict)  # the types that have a value of each name
    fields: dict[str, list[Field]] = field(default_factory=dict)  # A vector is known by its first element.
    elements: dict[Field, tuple[Field, ...]] = field(default_factory=dict)  # of each of those; a scalar's is itself
    attributes: dict[str, Attribute] = field(default_factory=dict)
    problems: dict[Diagnostic, None] = field(default_factory=dict)
    opened: dict[tuple[Attribute | None, int], tuple[Scope, tree.Expr]] = field(default_factory=dict)  # by CPD and call
    called: set[str] = field(default_factory=set)
    uses_time: bool = False
    classes_of: Callable[[str], Collection[Type]] = lambda _: ()  # for an id that no type places
    awaits_data: bool = False  # whether this will be checked again when `classes_of` knows every object
    nesting: int = 0  # of the expression that is being checked, with its defs expanded
    resolved: dict[tuple[object, str], Any] = field(default_factory=dict)
    _resolving: list[tuple[str, str]] = field(default_factory=list)
    _outer_calls: list[Span] = field(default_factory=list)
    _calls_within: int = 0
    _let_slots: Iterator[int] = field(default_factory=lambda: count(-1, -1))

    def once(self, kind: str, name: tree.Name, resolve: Callable[[], Type | Relation | Table | ex.Expr]) -> Any:
        """The meaning of a declaration, remembered; a failure is remembered too."""
        key = (kind, name.text)
        if key not in self.resolved:
            with self.resolving(kind, name):
                try:
                    self.resolved[key] = resolve()
                except PgmError as failure:
                    self.resolved[key] = failure
        if isinstance(self.resolved[key], PgmError):
            raise self.resolved[key]
        return self.resolved[key]

    @contextmanager
    def resolving(self, kind: str, name: tree.Name) -> Iterator[None]:
        key = (kind, name.text)
        if key in self._resolving:
            chain = " -> ".join(text for _, text in [*self._resolving[self._resolving.index(key) :], key])
            raise error(name.span, f"`{name.text}` is defined in terms of itself: {chain}", "there is no recursion")
        self._resolving.append(key)
        nesting, self.nesting = self.nesting, 0
        try:
            yield
        except RecursionError:
            message = f"`{name.text}` is defined through too long a chain of other declarations"
            raise error(name.span, message, "write some of them out") from None
        finally:
            self._resolving.pop()
            self.nesting = nesting

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Record the errors of a block and go on after it."""
        try:
            yield
        except PgmError as failure:
            self.report(failure)

    def report(self, failure: PgmError) -> None:
        """Past the limit it raises what there is, and so does every block around it: each hint costs a search."""
        if len(self.problems) < _MOST_PROBLEMS or not self.has_errors:
            self.problems.update(dict.fromkeys(failure.diagnostics))
        else:
            raise PgmError(*self._in_order(), Diagnostic(None, "the rest is not checked", "mend these first", "note"))

    @property
    def has_errors(self) -> bool:
        return any(problem.severity == "error" for problem in self.problems)

    def raise_errors(self) -> None:
        """Raise all that has been reported, if any of it is an error."""
        if self.has_errors:
            raise PgmError(*self._in_order())

    def _in_order(self) -> list[Diagnostic]:
        files = list(dict.fromkeys(problem.span.source.name for problem in self.problems if problem.span))

        def place(problem: Diagnostic) -> tuple[int, int]:
            return (files.index(problem.span.source.name), problem.span.start) if problem.span else (-1, 0)

        return sorted(self.problems, key=place)

    @contextmanager
    def expansion(self, call: Span) -> Iterator[None]:
        """Defs that each call the last twice double the work at every level, so calls within a call are counted."""
        self._outer_calls.append(call)
        cost = max(1, len(self._outer_calls) // 8) ** 2  # an argument is traced back through every call above it
        self._calls_within = self._calls_within + cost if len(self._outer_calls) > 1 else 0
        try:
            if self._calls_within > MOST_CALLS:
                message = f"this expands to too many calls of defs; the limit is {MOST_CALLS:,}"
                raise error(self._outer_calls[0], message, "give a part of it an attribute of its own")
            yield
        finally:
            self._outer_calls.pop()

    def types_with(self, labels: Collection[str]) -> list[Finite]:
        """Those that have all of these values. Thousands may have `no`, so the search starts from the rarest."""
        fewest = min((self.value_types.get(label, []) for label in labels), key=len)
        return [type_ for type_ in fewest if all(label in type_.state_by_label for label in labels)]

    def new_let_slot(self) -> int:
        return next(self._let_slots)
