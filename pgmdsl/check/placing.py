"""Walking plates, components, `use` and encapsulated CPDs, to declare every attribute before any is read."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from pgmdsl.check.calls import warn_of_dropped_tuples
from pgmdsl.check.defs import as_called, inside_def
from pgmdsl.check.names import Names
from pgmdsl.check.scope import TOP_LEVEL, Inner, Scope, forbid_draws
from pgmdsl.check.types import resolve_binders, resolve_type
from pgmdsl.diagnostics import PgmError, Span, error, suggest
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Attribute, Binder, Component, Plate
from pgmdsl.model.types import INT, is_unbounded
from pgmdsl.syntax import tree


class Placed(NamedTuple):
    """A statement whose body is still to be checked. An attribute's scope has it as `owner`, unless it was faulty."""

    statement: tree.Attribute | tree.Factor
    scope: Scope


class Placer:
    def __init__(self, names: Names) -> None:
        self.placed: list[Placed] = []
        self.components: list[Component] = []
        self.def_scopes: list[Scope] = []
        self._names = names
        self._has_blocks = any(isinstance(each, tree.BlockDef) for each in names.declared.values())

    def walk(self, statements: Sequence[tree.Statement], scope: Scope, caller: Attribute | None = None) -> None:
        """`caller` is the attribute whose encapsulated CPD these statements are."""
        for statement in statements:
            with self._names.reporting():
                if isinstance(statement, tree.Plate):
                    self.walk(statement.body, _inside(statement, scope), caller)
                elif isinstance(statement, tree.Attribute):
                    self._attribute(statement, scope, caller)
                elif caller is not None:
                    hint = "put factors in a block with no `return`, and `use` it"
                    raise error(statement.span, "a def with a `return` holds only attributes and plates", hint)
                elif isinstance(statement, tree.Factor):
                    self.placed.append(Placed(statement, scope))
                elif isinstance(statement, tree.Component):
                    self._component(statement, scope)
                elif isinstance(statement, tree.Use):
                    self._use(statement, scope)
                else:
                    _refuse_if_misplaced(statement, scope)

    def _component(self, syntax: tree.Component, scope: Scope) -> None:
        head = Span(syntax.span.source, syntax.span.start, syntax.span.start + len("component"))
        if scope.component:
            raise error(head, "components cannot be nested", "put them side by side; one may read the other")
        self.components.append(Component(scope.plate, head))
        self.walk(syntax.body, replace(scope, component=self.components[-1]))

    def _use(self, syntax: tree.Use, scope: Scope) -> None:
        call = syntax.call
        definition = _definition(call, scope) if isinstance(call, tree.Call) else None
        if not isinstance(definition, tree.BlockDef) or not isinstance(call, tree.Call):
            name = call.span.text.partition("(")[0]
            blocks = [key for key, each in self._names.declared.items() if isinstance(each, tree.BlockDef)]
            hint = suggest(name, blocks, "write `use Name(...)`, where `def Name(...) { ... }` is a block")
            raise error(call.span, f"`{name}` is not a call of a def with a block", hint)
        if any(isinstance(statement, tree.Return) for statement in definition.body):
            raise error(call.span, f"`{definition.name.text}` returns a value", "call it in a CPD, without `use`")
        self.def_scopes.append(inside_def(definition, call, scope, is_block=True))
        with self._names.expansion(call.span):
            self.walk(as_called(definition, call).body, self.def_scopes[-1])

    def _attribute(self, syntax: tree.Attribute, scope: Scope, caller: Attribute | None) -> None:
        try:
            attribute = _attribute(syntax, self._new_name(syntax, scope, caller), scope, caller)
        except PgmError:
            self.placed.append(Placed(syntax, replace(scope, owner=None)))
            raise
        self._names.attributes[attribute.name] = attribute
        self.placed.append(Placed(syntax, replace(scope, owner=attribute)))
        if syntax.cpd is not None and self._has_blocks:
            self._open_calls(syntax.cpd, self.placed[-1].scope, attribute)

    def _new_name(self, syntax: tree.Attribute, scope: Scope, caller: Attribute | None) -> tree.Name:
        names, name = self._names, syntax.name
        if caller is not None:
            name = tree.Name(name.span, f"{caller.name}.{name.text}")
            if name.text in names.attributes:
                message = f"two calls in the CPD of `{caller.name}` would both have an attribute `{syntax.name.text}`"
                raise error(caller.span, message, "give each call an attribute of its own, and read those")
        elif "." in name.text and syntax.parameters:
            raise error(name.span, "this name cannot hold a dot", "a dot leads to an inner attribute")
        elif scope.expanding:
            followed, _ = scope.follow(name)  # a fragment may take the name that it declares as an argument
            name = followed if isinstance(followed, tree.Name) else name
            if earlier := names.declared.get(name.text):
                hint = f"it is first declared at {earlier.span.where}; make the name a parameter of the def"
                raise error(name.span, f"`{name.text}` is declared twice", hint)
            names.declared[name.text] = syntax._replace(name=name)
        elif names.declared[name.text] is not syntax:
            raise PgmError()  # reported as declared twice
        return name

    def _open_calls(self, syntax: tree.Expr, scope: Scope, caller: Attribute) -> None:
        for call in tree.calls_in(syntax, into_aggregates=False):
            with self._names.reporting():
                definition = _definition(call, scope)
                if definition is not None and self._has_attributes(definition, set()):
                    with self._names.expansion(call.span):
                        self._open(definition, call, scope, caller)

    def _has_attributes(self, definition: tree.Def | tree.BlockDef, seen: set[str]) -> bool:
        if isinstance(definition, tree.BlockDef):
            return any(isinstance(statement, tree.Return) for statement in definition.body)
        seen.add(definition.name.text)
        called = (_definition(call, Scope(self._names)) for call in tree.calls_in(definition.body))
        return any(each and each.name.text not in seen and self._has_attributes(each, seen) for each in called)

    def _open(self, definition: tree.Def | tree.BlockDef, call: tree.Call, scope: Scope, caller: Attribute) -> None:
        body, result = _body_and_result(as_called(definition, call))
        given = tuple(ex.variable(binder, call.span) for binder in caller.arguments)
        attributes = {name: Inner(f"{caller.name}.{name}", given) for name in _attribute_names(body)}
        inner = inside_def(definition, call, scope, is_block=True)
        inner = replace(inner, locals={**inner.locals, **attributes})
        self.def_scopes.append(inner)
        self._names.opened[caller, id(call)] = (inner, result)
        self.walk(body, inner, caller)
        self._open_calls(result, inner, caller)


def _definition(call: tree.Call, scope: Scope) -> tree.Def | tree.BlockDef | None:
    callee, _ = scope.follow(call.callee)
    declaration = scope.names.declared.get(callee.text) if isinstance(callee, tree.Name) else None
    return declaration if isinstance(declaration, tree.Def | tree.BlockDef) else None


def _body_and_result(definition: tree.Def | tree.BlockDef) -> tuple[list[tree.Statement], tree.Expr]:
    if isinstance(definition, tree.Def):
        return [], definition.body
    first, *others = (statement for statement in definition.body if isinstance(statement, tree.Return))
    if others:
        raise error(others[0].span, "a def has one `return`", "choose between values with `if`")
    return [statement for statement in definition.body if statement is not first], first.value


def _attribute_names(statements: Sequence[tree.Statement]) -> Iterator[str]:
    return (statement.name.text for statement in tree.nested(statements) if isinstance(statement, tree.Attribute))


def _refuse_if_misplaced(statement: tree.Statement, scope: Scope) -> None:
    if isinstance(statement, tree.Return):
        raise error(statement.span, "`return` belongs directly in the block of a `def`", "remove it, or move it there")
    if scope.plate is not TOP_LEVEL or scope.component or scope.expanding:
        hint = "move it to the top level"
        if isinstance(statement, tree.Evidence):
            hint += "; evidence on many objects is `observe all(... for x: T)`"
        raise error(statement.span, "a block holds only attributes, factors, plates, components and `use`", hint)


def _inside(syntax: tree.Plate, scope: Scope) -> Scope:
    for binder in syntax.binders:
        if binder.name.text in scope.locals:
            message = f"`{binder.name.text}` is already a variable here"
            scope.report(error(binder.name.span, message, "give this one another name"), binder.span)
    binders = resolve_binders(syntax.binders, scope)
    inner, guards = scope.binding(binders, syntax.span), scope.plate.guards
    if syntax.guard:
        with scope.names.reporting():
            guard = replace(inner, known_only="a plate's guard").condition(syntax.guard)
            forbid_draws(guard, "a plate's guard", "which variables exist is decided by known data alone")
            if not guard.is_known:  # through an argument of a def, which is checked where it was written
                raise error(guard.span, "a plate's guard may use only known data", "pass a relation, not an attribute")
            guards = (*guards, *ex.conjuncts(guard))
            warn_of_dropped_tuples(guards, scope)
    head = syntax.span.through((syntax.guard or syntax.binders[-1]).span)
    return replace(inner, plate=Plate((*scope.plate.binders, *binders), guards, head))


def _attribute(syntax: tree.Attribute, name: tree.Name, scope: Scope, caller: Attribute | None) -> Attribute:
    inherited = caller.arguments if caller else ()
    own = _own_arguments(syntax, scope.plate.binders[len(inherited) :], scope)
    type_ = resolve_type(syntax.type, scope)
    if type_ == INT and syntax.cpd is None:
        raise error(syntax.type.span, "an Int attribute needs a CPD", "give it one, or a range such as `0..100`")
    if scope.component and is_unbounded(type_):
        raise error(syntax.type.span, "the attributes of a component are finite", "declare this one outside it")
    if scope.component and syntax.cpd is not None:
        raise error(syntax.cpd.span, "an attribute in a component has no CPD", "the component's factors shape it")
    if caller and syntax.cpd is None:
        raise error(name.span, "an attribute in an encapsulated CPD needs a CPD", "add `~ ...` or `= ...`")
    segments = (*(caller.segments if caller else ()), *[name.text.count(".")] * len(own))
    return Attribute(name.text, type_, scope.plate, (*inherited, *own), name.span, segments, scope.component)


def _own_arguments(syntax: tree.Attribute, binders: Sequence[Binder], scope: Scope) -> list[Binder]:
    by_slot, own = {binder.slot: binder for binder in binders}, []
    for parameter in syntax.parameters:
        followed, home = scope.follow(parameter.name)
        local = home.locals.get(followed.text) if isinstance(followed, tree.Name) and not parameter.type else None
        if isinstance(local, ex.Variable) and local.slot in by_slot:
            own.append(by_slot.pop(local.slot))
    if by_slot or len(own) < len(syntax.parameters):
        name, wanted = syntax.name, ", ".join(binder.name for binder in binders)
        hint = f"write `{name.text}({wanted})`" if binders else "put it inside `plate x: Class { ... }`"
        span = name.span.through(syntax.parameters[-1].span) if syntax.parameters else name.span
        raise error(span, f"the arguments of `{name.text}` must be exactly the variables of its plates", hint)
    return own
