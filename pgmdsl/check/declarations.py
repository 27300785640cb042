"""Entering a program's names, the values of its types, and its fields."""

from collections.abc import Sequence
from contextlib import suppress

from pgmdsl.check import algebra
from pgmdsl.check.folding import required_constant
from pgmdsl.check.labels import has_name
from pgmdsl.check.names import Names
from pgmdsl.check.scope import TOP_LEVEL, Scope
from pgmdsl.check.types import BUILT_IN, finite_type, named_type, resolve_relation, resolve_type
from pgmdsl.diagnostics import PgmError, Span, error, rounded, suggest
from pgmdsl.model.declarations import Attribute, Field, Relation, VectorField
from pgmdsl.model.imported import TableNode
from pgmdsl.model.types import REAL, TIME, Class, Finite, Maybe, Tensor, Type, has_objects, width_of
from pgmdsl.syntax import tree


def declare_imported(nodes: Sequence[TableNode], names: Names) -> None:
    for node in nodes:
        with names.reporting():
            _require_new(node.name, node.span, names.declared.get(node.name))
            attribute = Attribute(node.name, finite_type(node.states, names), TOP_LEVEL, (), node.span)
            names.declared[node.name] = names.attributes[node.name] = attribute


def declare(statements: Sequence[tree.Statement], names: Names) -> None:
    """Types and classes have one namespace, and all else another, so `Grade` may be a type and an attribute."""
    for statement in tree.nested(statements):
        with names.reporting():
            if isinstance(statement, tree.TypeAliasOf | tree.Class):
                _declare_type(statement, names)
            elif isinstance(statement, tree.Attribute | tree.Relation | tree.Constant | tree.Def | tree.BlockDef):
                _require_new(statement.name.text, statement.name.span, names.declared.get(statement.name.text))
                names.declared[statement.name.text] = statement
            if isinstance(statement, tree.Def):
                seen: dict[str, tree.Parameter] = {}
                for parameter in statement.parameters:
                    _require_new(parameter.name.text, parameter.span, seen.get(parameter.name.text))
                    seen[parameter.name.text] = parameter
    for statement in statements:
        if isinstance(statement, tree.Set):
            with names.reporting():
                names.settings.setdefault(_name_to_set(statement, names), []).append(statement)


def _declare_type(statement: tree.TypeAliasOf | tree.Class, names: Names) -> None:
    name = statement.name
    if name.text in BUILT_IN and not (
        name.text == "Time" and isinstance(statement, tree.Class) and not statement.parent
    ):
        raise error(name.span, f"`{name.text}` is built in", "choose another name")
    _require_new(name.text, name.span, names.types.get(name.text))
    names.types[name.text] = statement


def _require_new(name: str, span: Span, earlier: tree.Statement | tree.Parameter | Attribute | Field | None) -> None:
    if earlier is not None:
        raise error(span, f"`{name}` is declared twice", f"it is first declared at {earlier.span.where}; rename one")


def _name_to_set(statement: tree.Set, names: Names) -> str:
    target = statement.target
    while isinstance(target, tree.Index):
        target = target.base
    name = target.text if isinstance(target, tree.Name) else target.span.text
    if not isinstance(names.declared.get(name), tree.Constant):
        known = [key for key, each in names.declared.items() if isinstance(each, tree.Constant)]
        hint = suggest(name, known, "`set` changes a const or a param; an attribute takes `observe` or `do`")
        raise error(target.span, f"no const or param named `{name}`", hint)
    return name


def register_values(statements: Sequence[tree.Statement], names: Names) -> None:
    """Resolve the types that list values, wherever they stand, so that a bare value is known before its type."""
    written: list[tree.Expr] = []
    for statement in tree.nested(statements):
        if isinstance(statement, tree.TypeAliasOf | tree.Class):
            with names.reporting():
                named_type(statement.name, names)
        if isinstance(statement, tree.Attribute):
            written.append(statement.type)
        elif isinstance(statement, tree.Class | tree.Relation):
            written += [field.type for field in statement.fields]
    for syntax in written:
        if isinstance(syntax, tree.Braces):
            with suppress(PgmError):  # reported when the declaration itself is checked
                resolve_type(syntax, names)


def declare_fields(statements: Sequence[tree.Statement], names: Names) -> list[Field]:
    for each in (statement for statement in statements if isinstance(statement, tree.Class | tree.Relation)):
        for syntax in each.fields:
            with names.reporting():
                owner = named_type(each.name, names) if isinstance(each, tree.Class) else resolve_relation(each, names)
                rivals = names.fields.setdefault(syntax.name.text, [])
                _require_new(syntax.name.text, syntax.name.span, next((f for f in rivals if _overlap(f, owner)), None))
                first, *others = _fields(syntax, owner, names)
                rivals.append(first)
                names.elements[first] = (first, *others)
    return [field for fields in names.elements.values() for field in fields]


def _overlap(field: Field, owner: Type | Relation) -> bool:
    if isinstance(field.owner, Class) and isinstance(owner, Class):
        return field.owner in owner.lineage or owner in field.owner.lineage
    return field.owner == owner


def _fields(syntax: tree.Field, owner: Type | Relation, names: Names) -> list[Field]:
    """One, or one for each element of a vector."""
    type_, name = resolve_type(syntax.type, names), syntax.name
    vector = VectorField(name.text, type_) if isinstance(type_, Tensor) else None
    each = Maybe(REAL if vector else type_) if syntax.optional else REAL if vector else type_
    pairs = zip(vector.element_names if vector else [name.text], _defaults(syntax, type_, names))
    return [Field(text, owner, each, default, name.span, vector) for text, default in pairs]


def _defaults(syntax: tree.Field, type_: Type, names: Names) -> Sequence[float | None]:
    written = syntax.default
    is_none = isinstance(written, tree.Name) and written.is_word("none") and syntax.optional
    if written is None or (is_none and not has_name(type_, "none")):
        return [None] * width_of(type_)
    if has_objects(type_) and type_ != TIME:
        raise error(written.span, "an object cannot be a default", f"write `{type_}?` to allow none")
    value = Scope(names, known_only="a default").value(written, type_)
    defaults = [required_constant(each, "a default") for each in algebra.elements(value).ravel()]
    if isinstance(type_, Finite) and defaults[0] not in type_.values:
        message = f"the default {rounded(defaults[0])} is outside the type {type_.spelled_out}"
        raise error(written.span, message, "choose a value of the type")
    return defaults
