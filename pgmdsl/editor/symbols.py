"""What a name at some place in a file refers to. It needs only the syntax, so it works on a model with errors."""

from collections.abc import Iterator, Sequence
from textwrap import dedent
from typing import Any, NamedTuple

from pgmdsl.diagnostics import Span
from pgmdsl.syntax import tree
from pgmdsl.syntax.parser import parse_run

_KINDS = {
    tree.TypeAliasOf: "type",
    tree.Class: "class",
    tree.Relation: "relation",
    tree.Constant: "const",
    tree.Def: "def",
    tree.BlockDef: "def",
    tree.Attribute: "attribute",
    tree.Field: "field",
}
DECLARATIONS = (tree.TypeAliasOf, tree.Class, tree.Relation, tree.Constant, tree.Def, tree.BlockDef, tree.Attribute)
_MOST_LINES = 14


class Symbol(NamedTuple):
    name: tree.Name
    kind: str
    declaration: Span

    @property
    def source_text(self) -> str:
        """The declaration as written, cut short if it is long."""
        span = self.declaration
        lines = dedent(" " * (span.column - 1) * ("\n" in span.text) + span.text).splitlines()
        return "\n".join(lines[:_MOST_LINES] + ["..."] * (len(lines) > _MOST_LINES))

    @property
    def remarks(self) -> str:
        """The comment lines just above a declaration that starts its line."""
        *above, before = self.declaration.source.text[: self.declaration.start].rsplit("\n", _MOST_LINES)
        remarks: list[str] = []
        while above and not before.strip() and above[-1].lstrip().startswith("#"):
            remarks.insert(0, above.pop().strip("# \t"))
        return " ".join(remarks)


def kind_of(declaration: Any) -> str:
    is_param = isinstance(declaration, tree.Constant) and declaration.learnable
    return "param" if is_param else _KINDS.get(type(declaration), "variable")


def _symbol(declaration: Any) -> Symbol:
    return Symbol(declaration.name, kind_of(declaration), declaration.span)


def _path_to(statements: Sequence[tree.Statement], file: str, offset: int) -> list[Any]:
    """The nodes around a place, outermost first."""
    path = []
    pending: list[Any] = [each for each in reversed(statements) if each.span.source.name == file]
    while pending:
        if type(node := pending.pop()) is tuple:
            pending += node[::-1]
        elif isinstance(node, tuple) and (span := node[0]).start <= offset <= span.end:
            path.append(node)
            pending += parse_run(span)[::-1] if isinstance(node, tree.Run) else node[:0:-1]
    return path


def locals_at(statements: Sequence[tree.Statement], file: str, offset: int) -> Iterator[Symbol]:
    """Innermost first."""
    for node in reversed(_path_to(statements, file, offset)):
        if isinstance(node, tree.Comprehension | tree.Query) and node.generator:
            yield from map(_symbol, node.generator.binders)
        elif isinstance(node, tree.Plate):
            yield from map(_symbol, node.binders)
        elif isinstance(node, tree.Def | tree.BlockDef):
            yield from map(_symbol, node.parameters)
        if isinstance(node, tree.BlockDef):
            yield from (_symbol(each) for each in tree.nested(node.body) if isinstance(each, tree.Attribute))


def globals_of(statements: Sequence[tree.Statement]) -> Iterator[Symbol]:
    """Declarations, and then the values of their types."""
    declarations = [each for each in tree.nested(statements) if isinstance(each, DECLARATIONS)]
    yield from map(_symbol, declarations)
    for each in declarations:
        if isinstance(type_ := getattr(each, "type", None), tree.Braces):
            values = (item.value for item in type_.items if isinstance(item.value, tree.Name))
            yield from (Symbol(value, "value", each.span) for value in values)


def members_of(statements: Sequence[tree.Statement]) -> Iterator[Symbol]:
    """What may follow a dot: fields, and the attributes of encapsulated CPDs."""
    for each in statements:
        if isinstance(each, tree.Class | tree.Relation):
            yield from map(_symbol, each.fields)
        elif isinstance(each, tree.BlockDef):
            yield from (_symbol(inner) for inner in tree.nested(each.body) if isinstance(inner, tree.Attribute))


def symbols_at(statements: Sequence[tree.Statement], file: str, offset: int) -> list[Symbol]:
    """All that the name there may mean; types alone tell a value from an attribute of the same name."""
    path = _path_to(statements, file, offset)
    if not path or not isinstance(name := path[-1], tree.Name):
        return []
    members = [node.field for node in path if isinstance(node, tree.FieldOf)]
    if name in members + [node.name for node in path if isinstance(node, tree.Field)]:
        return [each for each in members_of(statements) if each.name.text == name.text]
    if local := next((each for each in locals_at(statements, file, offset) if each.name.text == name.text), None):
        return [local]
    found = [each for each in globals_of(statements) if each.name.text == name.text]
    is_called = any(isinstance(node, tree.Call) and node.callee is name for node in path)
    return [each for each in found if not (is_called and each.kind == "value")]
