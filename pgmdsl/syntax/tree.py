"""The syntax tree: what was written, before any name has a meaning."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from pgmdsl.diagnostics import Span


class Name(NamedTuple):
    span: Span
    text: str

    def is_word(self, word: str) -> bool:
        """Whether this is `word` without backticks, which would make it an ordinary name."""
        return self.text == word and "`" not in self.span.text


class Number(NamedTuple):
    span: Span
    text: str  # as written: `007` may name an object


class String(NamedTuple):
    span: Span
    text: str


class Unary(NamedTuple):
    span: Span
    operator: str
    operand: Expr


class Binary(NamedTuple):
    span: Span
    operator: str
    left: Expr
    right: Expr


class Is(NamedTuple):
    span: Span
    operand: Expr
    test: Name


class In(NamedTuple):
    span: Span
    operand: Expr
    collection: Expr


class Range(NamedTuple):
    span: Span
    low: Expr
    high: Expr


class If(NamedTuple):
    span: Span
    condition: Expr
    then: Expr
    otherwise: Expr


class Arm(NamedTuple):
    span: Span
    patterns: tuple[tuple[Expr, ...], ...]  # for each subject, the alternatives
    body: Expr


class Match(NamedTuple):
    span: Span
    subjects: tuple[Expr, ...]
    arms: tuple[Arm, ...]


class Item(NamedTuple):
    """`value` or `key: value`, as an argument or between braces."""

    span: Span
    key: Expr | None
    value: Expr


class Call(NamedTuple):
    span: Span
    callee: Expr
    arguments: tuple[Item, ...]


class Parameter(NamedTuple):
    span: Span
    name: Name
    type: Expr | None


class Binder(NamedTuple):
    span: Span
    name: Name
    type: Expr


class Generator(NamedTuple):
    span: Span
    binders: tuple[Binder, ...]
    guard: Expr | None
    fallback: Expr | None


class Comprehension(NamedTuple):
    span: Span
    callee: Expr
    body: Expr
    generator: Generator


class Index(NamedTuple):
    span: Span
    base: Expr
    indices: tuple[Expr, ...]


class FieldOf(NamedTuple):
    span: Span
    owner: Expr
    field: Name


class List(NamedTuple):
    span: Span
    items: tuple[Expr, ...]


class Braces(NamedTuple):
    span: Span
    items: tuple[Item, ...]


Expr: TypeAlias = (
    Name | Number | String | Unary | Binary | Is | In | Range | If | Match | Call | Comprehension | Index | FieldOf
) | (List | Braces)


class Import(NamedTuple):
    span: Span
    target: String | tuple[Name, ...]


class TypeAliasOf(NamedTuple):
    span: Span
    name: Name
    type: Expr


class Field(NamedTuple):
    span: Span
    name: Name
    type: Expr
    optional: bool
    default: Expr | None


class Class(NamedTuple):
    span: Span
    name: Name
    parent: Name | None
    fields: tuple[Field, ...]


class Relation(NamedTuple):
    span: Span
    name: Name
    places: tuple[Item, ...]
    fields: tuple[Field, ...]
    symmetric: bool


class Constant(NamedTuple):
    """A `const` or a `param`."""

    span: Span
    name: Name
    axes: tuple[Expr, ...]
    type: Expr | None
    value: Expr | None
    learnable: bool


class Run(NamedTuple):
    """Plain statements that are not parsed yet: facts in a skeleton, evidence, or `set` lines. See `runs`."""

    span: Span


class Set(NamedTuple):
    span: Span
    target: Expr
    value: Expr | Run  # A run sets cells of one table, which the target names with no indices.


class Def(NamedTuple):
    span: Span
    name: Name
    parameters: tuple[Parameter, ...]
    body: Expr


class BlockDef(NamedTuple):
    span: Span
    name: Name
    parameters: tuple[Parameter, ...]
    body: tuple[Statement, ...]


class Return(NamedTuple):
    span: Span
    value: Expr


class Use(NamedTuple):
    span: Span
    call: Expr


class Plate(NamedTuple):
    span: Span
    binders: tuple[Binder, ...]
    guard: Expr | None
    body: tuple[Statement, ...]


class Attribute(NamedTuple):
    span: Span
    name: Name
    parameters: tuple[Parameter, ...]
    type: Expr
    cpd: Expr | None
    deterministic: bool


class Factor(NamedTuple):
    span: Span
    keyword: str
    label: Expr | None
    value: Expr


class Component(NamedTuple):
    span: Span
    body: tuple[Statement, ...]


class Listing(NamedTuple):
    span: Span
    owner: Expr
    members: tuple[Expr, ...]


class Claim(NamedTuple):
    """`Takes(a, b)` or `bob.mother = ann`."""

    span: Span
    target: Expr
    value: Expr | None


class Evidence(NamedTuple):
    """`observe`, `given` or `do`. Only inside a block is `= value` kept apart from the subject."""

    span: Span
    keyword: str
    subject: Expr
    value: Expr | None
    likelihood: Expr | None


class Retract(NamedTuple):
    span: Span
    targets: tuple[Expr, ...]


class Fact(NamedTuple):
    span: Span
    content: Listing | Claim | Evidence
    guard: Expr | None


class Skeleton(NamedTuple):
    span: Span
    facts: tuple[Fact | Run, ...]


class Load(NamedTuple):
    span: Span
    path: String
    options: tuple[Item, ...]
    facts: tuple[Fact, ...]


class Query(NamedTuple):
    span: Span
    kind: Name
    targets: tuple[tuple[Expr, ...], ...]  # the groups between semicolons
    generator: Generator | None
    conditions: tuple[Expr, ...]


Statement: TypeAlias = (Import | TypeAliasOf | Class | Relation | Constant | Set | Def | BlockDef | Return | Use) | (
    Plate | Attribute | Factor | Component | Evidence | Retract | Skeleton | Load | Query | Run
)


def nested(statements: Sequence[Statement]) -> Iterator[Statement]:
    """The statements, and those inside their plates and components."""
    for statement in statements:
        yield statement
        if isinstance(statement, Plate | Component):
            yield from nested(statement.body)


def walk(root: Any, skipping: type = Span) -> Iterator[Any]:
    """Every node at or under this one, or under these, parents first; but for one kind of node, and all under it."""
    pending = [root]
    while pending:
        if isinstance(node := pending.pop(), tuple | list) and not isinstance(node, skipping):
            is_node = type(node) not in (tuple, list)
            if is_node:
                yield node
            pending += node[:0:-1] if is_node else node[::-1]


def calls_in(syntax: Expr | Claim | Evidence, into_aggregates: bool = True) -> Iterator[Call]:
    return (node for node in walk(syntax, Span if into_aggregates else Comprehension) if isinstance(node, Call))
