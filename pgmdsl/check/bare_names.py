"""What a bare name means: a variable, a column, a declaration, a value or an object, told apart by type."""

from collections.abc import Sequence
from dataclasses import replace

from pgmdsl.check import constants
from pgmdsl.check.labels import has_name, not_a_value
from pgmdsl.check.reads import attribute_path, read
from pgmdsl.check.scope import Argument, Inner, Scope, invalid, present
from pgmdsl.diagnostics import PgmError, closest, error, listing, suggest
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Attribute
from pgmdsl.model.template import ROW_NUMBER
from pgmdsl.model.types import (
    BOOL,
    INT,
    REAL,
    TEXT,
    TIME,
    UNKNOWN,
    Class,
    Finite,
    Maybe,
    Type,
    base_of,
    common_type,
    fits,
    has_objects,
    is_names,
    is_numeric,
)
from pgmdsl.syntax import tree

# How much an expression needs to be told its type. Among siblings, the least needy is checked first.
_RIGID, _HAS_DEFAULT, _NEEDS_TYPE, _CELL = range(4)


def check_name(name: tree.Name, scope: Scope, expected: Type | None) -> ex.Expr:
    if (column := column_named(name, scope)) is not None:
        is_value = has_name(expected, name.text)
        is_constant = isinstance(scope.names.declared.get(name.text), tree.Constant)
        if (is_value or is_constant) and name.is_word(name.text):
            other = f'write "{name.text}" for the value' if is_value else "rename the const"
            message = f"`{name.text}` is both a column and a {'value' if is_value else 'const'}"
            raise error(name.span, message, f"put it in backticks for the column, or {other}")
        return _cell(column, name, scope, expected)
    if has_name(expected, name.text):
        rival = _rival_type(name, scope)
        # A def cannot know the names of the programs that call it, so its own names win.
        if rival == expected and scope.expanding and name.text in scope.locals:
            return _local(name, scope, expected)
        if rival == expected and name.span.called_at is None:
            hint = f"rename one of them; `{name.text}` reads either way here"
            raise error(name.span, f"`{name.text}` is both a value of {expected} and a name of that type", hint)
        if rival != UNKNOWN:
            return ex.constant(expected.state_by_label[name.text], expected, name.span)
    may_be_object = scope.names_objects and has_objects(expected)
    if may_be_object and expected is not None and not fits(_rival_type(name, scope) or TEXT, expected):
        return ex.Named(expected, name.span, (), name.text)
    if name.text in scope.locals:
        return _local(name, scope, expected)
    if name.is_word("true") or name.is_word("false"):
        return ex.constant(name.text == "true", BOOL, name.span)
    if _stands_alone(name, scope):
        return _declared(name, scope, expected)
    return _value(name, scope, expected)


def is_object_argument(syntax: tree.Expr, scope: Scope) -> bool:
    """Whether this is a def's parameter that was given an object by name, whose class only a later use may tell."""
    argument = scope.locals.get(syntax.text) if isinstance(syntax, tree.Name) else None
    if not isinstance(argument, Argument) or not isinstance(argument.syntax, tree.Name):
        return False
    name, home = argument.syntax, argument.scope
    is_declared = name.text in home.locals or name.text in home.names.declared
    is_unknown = _neediness(name, home) == _NEEDS_TYPE and not is_declared
    return is_object_argument(name, home) or (home.names_objects and is_unknown and not name.is_word("none"))


def column_named(syntax: tree.Expr, scope: Scope) -> str | None:
    """In a load block, the column that a name reads: by its exact name, or else in any letter case."""
    if scope.columns is None or not isinstance(syntax, tree.Name) or syntax.text in scope.locals:
        return None
    if syntax.text in scope.columns.headers:
        return syntax.text
    if syntax.is_word("row"):
        return ROW_NUMBER
    declaration = scope.names.declared.get(syntax.text)
    needs_arguments = isinstance(declaration, tree.Attribute) and bool(declaration.parameters)
    if (declaration and not needs_arguments) or syntax.text in scope.names.value_types:
        return None
    matches = [header for header in scope.columns.headers if header.casefold() == syntax.text.casefold()]
    return matches[0] if len(matches) == 1 else None


def _cell(column: str, name: tree.Name, scope: Scope, expected: Type | None) -> ex.Expr:
    assert scope.columns is not None
    type_ = expected or (INT if column == ROW_NUMBER else TEXT)
    if is_numeric(type_) and type_ not in (BOOL, TIME) and column != ROW_NUMBER:
        type_ = REAL
    return present(ex.Variable(Maybe(type_), name.span, (), scope.columns.cell(column, type_).slot))


def _stands_alone(name: tree.Name, scope: Scope) -> bool:
    """Whether a declaration of this name is a value with no arguments."""
    declaration = scope.names.declared.get(name.text)
    if isinstance(declaration, tree.Attribute):
        return not declaration.parameters and not (scope.known_only and name.text in scope.names.value_types)
    return isinstance(declaration, tree.Constant | Attribute)


def _rival_type(name: tree.Name, scope: Scope) -> Type | None:
    """The type of the variable, attribute or const of this name."""
    local = scope.locals.get(name.text)
    if isinstance(local, Argument) and _neediness(name, scope):
        return UNKNOWN
    if local is not None:
        return base_of(_local(name, scope, None).type)
    if not _stands_alone(name, scope):
        return None
    if attribute := scope.names.attributes.get(name.text):
        return attribute.type
    declaration = scope.names.declared[name.text]
    is_plain = isinstance(declaration, tree.Constant) and not constants.is_table(declaration)
    return _declared(name, scope, None).type if is_plain else None


def _local(name: tree.Name, scope: Scope, expected: Type | None) -> ex.Expr:
    local = scope.locals[name.text]
    if isinstance(local, Inner):
        return _attribute(name, scope)
    if not isinstance(local, Argument):
        return replace(local, span=name.span)
    if local.bound:
        return local.bound.reference
    key = expected if local.declared is None and _neediness(local.syntax, local.scope) else None
    if key not in local.checked:
        caller = local.scope
        value = caller.expr(local.syntax, local.declared or key)
        if local.declared:
            value = caller.coerce(value, Maybe(local.declared))
        once = scope.once(value, caller.plate if local.is_shared else None)
        local.checked[key] = once.reference
        local.bound = once if once.reference is not value else None
    return local.checked[key]


def _declared(name: tree.Name, scope: Scope, expected: Type | None) -> ex.Expr:
    declaration = scope.names.declared[name.text]
    if isinstance(declaration, tree.Constant):
        return constants.read(declaration, (), name.span, scope, expected)
    return _attribute(name, scope)


def _attribute(name: tree.Name, scope: Scope) -> ex.Expr:
    path = attribute_path(name, scope)
    assert path is not None
    return read(path, name.span, scope)


def _value(name: tree.Name, scope: Scope, expected: Type | None) -> ex.Expr:
    types = scope.names.value_types.get(name.text, [])
    if expected == UNKNOWN and (types or scope.names_objects):
        return invalid(name.span)
    if types and isinstance(expected, Finite):
        raise not_a_value(name.text, expected, name.span)
    if len(types) == 1:
        return ex.constant(types[0].state_by_label[name.text], types[0], name.span)
    if types:
        message = f"`{name.text}` is a value of several types: {listing(types)}"
        raise error(name.span, message, "compare it with, or assign it to, something of the type that you mean")
    if expected is None and scope.names_objects and scope.columns is None:
        return _object(name, scope)
    raise _unknown(name, scope, expected)


def _object(name: tree.Name, scope: Scope) -> ex.Expr:
    names = scope.names
    roots = [each for each in names.classes_of(name.text) if isinstance(each, Class) and each.parent is None]
    if len(roots) == 1:
        return ex.Named(roots[0], name.span, (), name.text)
    if roots:
        message = f"`{name.text}` names an object in each of {listing(sorted(map(str, roots)))}"
        raise error(name.span, message, "say which by a type, as in `def f(x: Class) = ...`")
    has_classes = any(isinstance(each, tree.Class) for each in names.types.values())
    if names.awaits_data and has_classes and name.text not in names.declared and not closest(name.text, names.declared):
        return invalid(name.span)
    raise _unknown(name, scope, None)


def _unknown(name: tree.Name, scope: Scope, expected: Type | None) -> PgmError:
    text, names = name.text, scope.names
    declaration = names.declared.get(text)
    if declaration is not None and not isinstance(declaration, tree.Constant | Attribute):
        places = declaration.places if isinstance(declaration, tree.Relation) else declaration.parameters
        example = f"{text}({', '.join(place.span.text for place in places)})"
        return error(name.span, f"`{text}` needs its arguments", f"it is declared as `{example}`")
    if text == "none":
        return error(name.span, "a missing value equals nothing", "test for one with `is none` or `is not none`")
    if scope.columns is not None:
        headers = scope.columns.headers
        hint = suggest(text, headers, f'the columns are {listing(headers, 12)}; text goes in quotes, as in "{text}"')
        return error(name.span, f"the file has no column `{text}`", hint)
    known = [*scope.locals, *names.declared]
    if isinstance(expected, Finite) and is_names(expected):
        return not_a_value(text, expected, name.span, known)
    otherwise = f"`{text}` is a type, not a value" if text in names.types else "declare it, or check its spelling"
    if has_objects(expected):
        otherwise = "objects are named only in data and queries; a model reaches them through plates and fields"
    hint = suggest(text, [*known, "true", "false", *names.value_types], otherwise)
    return error(name.span, f"nothing named `{text}` is declared", hint)


def _neediness(syntax: tree.Expr, scope: Scope) -> int:
    match syntax:
        case tree.Name():
            return _neediness_of_name(syntax, scope)
        case tree.Number() | tree.String() | tree.Index() | tree.Unary(operand=tree.Number()):
            return _HAS_DEFAULT
        case tree.List() | tree.Braces():
            return _NEEDS_TYPE
        case tree.If():
            return _neediness(syntax.then, scope)
        case tree.Match():
            return _neediness(syntax.arms[0].body, scope)
        case tree.Call(callee=tree.Name(text=callee)) | tree.Comprehension(callee=tree.Name(text=callee)):
            is_def = isinstance(scope.names.declared.get(callee), tree.Def)
            return _HAS_DEFAULT if is_def or callee in ("min", "max", "mode", "Choice", "Softmax") else _RIGID
    return _RIGID


def _neediness_of_name(name: tree.Name, scope: Scope) -> int:
    local = scope.locals.get(name.text)
    if isinstance(local, Argument):
        return _RIGID if local.declared or local.bound else _neediness(local.syntax, local.scope)
    if column_named(name, scope) is not None:
        return _CELL
    if local is None and not _stands_alone(name, scope):
        return _HAS_DEFAULT if name.text in ("true", "false") else _NEEDS_TYPE
    is_constant = local is None and isinstance(scope.names.declared[name.text], tree.Constant)
    return _HAS_DEFAULT if is_constant or name.text in scope.names.value_types else _RIGID


def check_alike(siblings: Sequence[tree.Expr], scope: Scope, expected: Type | None) -> tuple[list[ex.Expr], Type]:
    """Expressions that must have a common type, each guided by those that need no guide."""
    guide = expected or _type_with_values(siblings, scope)
    checked: dict[int, ex.Expr] = {}
    common: Type | None = None
    for place in sorted(range(len(siblings)), key=lambda place: _neediness(siblings[place], scope)):
        expr = checked[place] = scope.expr(siblings[place], guide)
        wider = expr.type if common is None else common_type(common, expr.type)
        if wider is None and common is not None:
            if expected is not None:
                checked.update({at: scope.coerce(each, Maybe(expected)) for at, each in checked.items()})
            else:
                checked[place] = scope.coerce(expr, Maybe(REAL if is_numeric(base_of(common)) else base_of(common)))
        common = wider or UNKNOWN
        guide = guide or base_of(common)
    return [checked[place] for place in range(len(siblings))], common or UNKNOWN


def _type_with_values(siblings: Sequence[tree.Expr], scope: Scope) -> Finite | None:
    """If the siblings are all bare values, the one type that has them all."""
    labels = [each.text for each in siblings if isinstance(each, tree.Name) and _neediness(each, scope) == _NEEDS_TYPE]
    types = scope.names.types_with(labels) if len(labels) == len(siblings) else []
    return types[0] if len(types) == 1 else None
