"""Data written in a program: `skeleton`, plain evidence and `load` blocks."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path

import numpy as np

from pgmdsl.check.bare_names import column_named
from pgmdsl.check.evidence import check_evidence
from pgmdsl.check.fact_runs import read_run
from pgmdsl.check.folding import required_constant
from pgmdsl.check.ids import WrittenIds
from pgmdsl.check.labels import has_name, label_of
from pgmdsl.check.names import Names
from pgmdsl.check.reads import attribute_path, require_arity, unnamed_arguments
from pgmdsl.check.scope import Columns, Scope, forbid_draws
from pgmdsl.check.types import integer_range, named_type, resolve_relation
from pgmdsl.diagnostics import Span, error, listing, suggest
from pgmdsl.limits import MOST_OBJECTS_IN_RANGE
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Field, Relation
from pgmdsl.model.template import (
    Fact,
    Listed,
    Load,
    LoadLine,
    Observation,
    Observed,
    TableFile,
    Target,
    key_types,
    value_type,
)
from pgmdsl.model.types import BOOL, INT, TEXT, Type, base_of, has_objects, is_numeric, shape_of
from pgmdsl.syntax import tree
from pgmdsl.syntax.parser import parse_run


def check_written(syntax: tree.Evidence | tree.Skeleton | tree.Run, names: Names) -> list[Fact | Observation]:
    """Evidence that stands on its own, or the facts of a skeleton."""
    reader = _FactReader(Scope(names, names_objects=True), names.classes_of)
    found: list[Fact | Observation] = []

    def add(content: tree.Listing | tree.Claim | tree.Evidence) -> None:
        with names.reporting():
            found.extend(reader.read(content))

    for entry in syntax.facts if isinstance(syntax, tree.Skeleton) else [syntax]:
        with names.reporting():
            if isinstance(entry, tree.Run):
                for each in read_run(entry.span, names):
                    if isinstance(each, Fact):
                        found.append(each)
                    else:
                        add(*parse_run(each))
            elif isinstance(entry, tree.Evidence):
                add(entry)
            elif entry.guard:
                raise error(entry.guard.span, "`where` belongs in a `load` block", "a skeleton lists plain facts")
            else:
                add(entry.content)
    return found


def _plain(observation: Observation) -> Fact | Observation:
    """`X(ann) = value` as a fact, so that thousands of them are applied together."""
    assignment = None if observation.likelihood else ex.as_assignment(observation.subject)
    if assignment is not None:
        read, value = assignment
        is_named = bool(read.operands) and all(isinstance(key, ex.Named) for key in read.operands)
        if is_named and isinstance(value, ex.Literal | ex.Named):
            target = Observed(observation.keyword, read.attribute, element=read.element)
            return Fact(target, (*read.operands, value), observation.span)
    return observation


def check_load(syntax: tree.Load, names: Names, headers_of: Callable[[TableFile], Sequence[str]]) -> Load:
    file = _table_file(syntax)
    columns = Columns(headers_of(file))
    scope = Scope(names, names_objects=True, columns=columns)
    reader, lines = _FactReader(scope, WrittenIds(syntax.facts, names).classes_of), []
    for fact in syntax.facts:
        with names.reporting():
            guard = reader.known.guard(fact.guard, fact.span)
            forbid_draws(guard, "a `where`", "it may read only the row and the skeleton")
            lines += [LoadLine(content, guard, fact.span) for content in reader.read(fact.content)]
    return Load(file, tuple(columns.cells.values()), tuple(lines))


def _table_file(syntax: tree.Load) -> TableFile:
    separator = columns = None
    for option in syntax.options:
        key = option.key and label_of(option.key)
        if key == "separator" and isinstance(option.value, tree.String) and len(option.value.text.encode()) == 1:
            separator = option.value.text
        elif key == "columns" and isinstance(option.value, tree.List):
            items = option.value.items
            columns = tuple(each.text if isinstance(each, tree.String) else label_of(each) or "" for each in items)
        else:
            hint = 'the options are `separator: ";"`, one character, and `columns: [a, b]` for a file with no header'
            raise error(option.span, "this is not an option of `load`", hint)
    return TableFile(Path(syntax.span.source.name).parent / syntax.path.text, separator, columns, syntax.path.span)


class _FactReader:
    def __init__(self, scope: Scope, classes_of: Callable[[str], Collection[Type]]) -> None:
        self._scope = scope
        self.known = Scope(scope.names, names_objects=True, columns=scope.columns, known_only="data")
        self._classes_of = classes_of

    def read(self, content: tree.Listing | tree.Claim | tree.Evidence) -> Iterator[Fact | Observation]:
        if isinstance(content, tree.Listing):
            yield from self._listing(content)
        elif isinstance(content, tree.Claim):
            yield from self._claim(content)
        elif self._scope.columns is None:
            yield _plain(check_evidence(content, self._scope))
        else:
            facts = self._observed(content)
            yield from facts if facts else [check_evidence(content, self._scope)]

    def _listing(self, syntax: tree.Listing) -> Iterator[Fact]:
        type_ = named_type(syntax.owner, self._scope.names) if isinstance(syntax.owner, tree.Name) else None
        if type_ is None or not has_objects(type_):
            raise error(syntax.owner.span, "only a class or Time is listed", "write `Class: id, id, ...`")
        if not syntax.members:
            yield Fact(Listed(type_), range(0), syntax.span)
        for member in syntax.members:
            if not isinstance(member, tree.Range):
                yield self._fact(Listed(type_), [member], member.span)
            elif re.match(r"0\d", member.span.text):
                raise error(member.span, "a range makes ids with no leading zeros", "list ids such as `001` one by one")
            elif len(ids := integer_range(member, self.known)) <= MOST_OBJECTS_IN_RANGE:
                yield Fact(Listed(type_), ids, member.span)
            else:
                message = f"this range has {len(ids):,} objects; the limit is {MOST_OBJECTS_IN_RANGE:,}"
                raise error(member.span, message, "list fewer")

    def _claim(self, syntax: tree.Claim) -> Iterator[Fact]:
        target, value = syntax.target, syntax.value
        if isinstance(target, tree.Call) and value is None:
            yield self._fact(self._relation(target), unnamed_arguments(target), syntax.span)
        elif isinstance(target, tree.FieldOf) and value is not None:
            keys = unnamed_arguments(target.owner) if isinstance(target.owner, tree.Call) else [target.owner]
            field = self._field(target)
            is_missing = (
                isinstance(value, tree.Name) and value.is_word("none") and column_named(value, self._scope) is None
            )
            if not is_missing or has_name(base_of(field.type), "none"):
                elements = self._scope.names.elements[field]
                for at, each in self._by_element(target, value, field.vector.type if field.vector else field.type):
                    yield self._fact(elements[at], [*keys, each], syntax.span)
        else:
            if isinstance(target, tree.Call):
                self._relation(target)
            hint = "a fact is `Class: id`, `Relation(a, b)`, `object.field = value` or `observe ...`"
            raise error(syntax.span, "this is not a fact", hint)

    def _relation(self, call: tree.Call) -> Relation:
        names, name = self._scope.names, call.callee.span.text.strip("`")
        declaration = names.declared.get(name)
        if isinstance(declaration, tree.Relation):
            relation = resolve_relation(declaration, names)
            require_arity(name, relation.place_types, len(call.arguments), call.span)
            return relation
        if name in names.attributes:
            raise error(call.span, f"`{name}` is an attribute, not a relation", f"write `observe {call.span.text}`")
        relations = [key for key, each in names.declared.items() if isinstance(each, tree.Relation)]
        hint = suggest(name, relations, f"declare it with `relation {name}(...)`")
        raise error(call.callee.span, f"no relation named `{name}`", hint)

    def _field(self, syntax: tree.FieldOf) -> Field:
        name, fields = syntax.field, self._scope.names.fields
        relation = self._relation(syntax.owner) if isinstance(syntax.owner, tree.Call) else None

        def is_apt(field: Field) -> bool:
            return field.owner is relation if relation else not isinstance(field.owner, Relation)

        candidates = list(filter(is_apt, fields.get(name.text, [])))
        if not candidates:
            known = [key for key, each in fields.items() if any(map(is_apt, each))]
            hint = suggest(name.text, known, "declare it between the braces of its class or relation")
            lacks = f"{relation.name} has no" if relation else "no class has a"
            raise error(name.span, f"{lacks} field `{name.text}`", hint)
        if len(candidates) > 1:
            classes = self._classes_of(label_of(syntax.owner) or "")
            fitting = [field for field in candidates if field.owner in classes]
            if len(fitting) != 1:
                owners = listing(field.owner for field in candidates)
                hint = f"say which in this block, as in `{candidates[0].owner}: {syntax.owner.span.text}`"
                raise error(syntax.span, f"{owners} each have a field `{name.text}`", hint)
            return fitting[0]
        return candidates[0]

    def _observed(self, syntax: tree.Evidence) -> list[Fact]:
        """In a load block, `observe X(key) = cell` as a fact: its keys may then name new objects."""
        subject = syntax.subject.base if isinstance(syntax.subject, tree.Index) else syntax.subject
        path = None if syntax.value is None or syntax.likelihood else attribute_path(subject, self._scope)
        if path is None or syntax.value is None:
            return []
        attribute, keys = path.attribute, [key for key, _ in path.written]
        require_arity(attribute.name, [binder.type for binder in attribute.arguments], len(keys), syntax.subject.span)
        return [
            self._fact(Observed(syntax.keyword, attribute, element=element), [*keys, value], syntax.span)
            for element, value in self._by_element(syntax.subject, syntax.value, attribute.type)
        ]

    def _by_element(self, subject: tree.Expr, value: tree.Expr, type_: Type) -> list[tuple[int, tree.Expr]]:
        """`X(t) = [x, y]` is a fact for each element, so that a row may lack one of them."""
        if isinstance(subject, tree.Index):
            place = [required_constant(self.known.value(index, INT), "this index") for index in subject.indices]
            places = list(np.ndindex(shape_of(type_)))
            if tuple(place) not in places:
                raise error(subject.span, f"{type_} has no such element", "indices start at 0")
            return [(places.index(tuple(map(int, place))), value)]
        values = [value]
        for length in shape_of(type_):
            if not all(isinstance(each, tree.List) and len(each.items) == length for each in values):
                raise error(
                    value.span, f"expected {type_}", "list a number or a column for each element, as in `[x, y]`"
                )
            values = [item for each in values if isinstance(each, tree.List) for item in each.items]
        return list(enumerate(values))

    def _fact(self, target: Target, written: list[tree.Expr], span: Span) -> Fact:
        types = [*key_types(target), value_type(target)]
        return Fact(
            target,
            tuple(self._part(part, base_of(type_)) for part, type_ in zip(written, types) if type_ is not None),
            span,
        )

    def _part(self, syntax: tree.Expr, type_: Type) -> ex.Expr:
        """A key or a value. An id stays text here, since it may be what brings its object into being."""
        scope = self.known
        if column_named(syntax, scope) is not None:
            return scope.expr(syntax, TEXT)
        label = syntax.text if isinstance(syntax, tree.String) else label_of(syntax)
        if has_objects(type_) and label is not None and (scope.columns is None or not isinstance(syntax, tree.Name)):
            return ex.Named(type_, syntax.span, (), label)
        if has_objects(type_) and scope.columns is None and re.fullmatch(r"\w+([-./]\w+)+", syntax.span.text):
            raise error(syntax.span, "this id reads as arithmetic", f"put it in backticks: `{syntax.span.text}`")
        if has_objects(type_):
            part = scope.expr(syntax)
        else:
            part = scope.number(syntax) if is_numeric(type_) and type_ != BOOL else scope.value(syntax, type_)
        forbid_draws(part, "data", "data is known; only attributes are random")
        return part if scope.columns else ex.constant(required_constant(part, "a written fact"), part.type, part.span)
