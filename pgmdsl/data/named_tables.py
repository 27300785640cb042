"""Tables that need no load block, because they are named after a class, a relation or an attribute."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeAlias, TypeVar

import numpy as np

from pgmdsl.data.batches import Batch
from pgmdsl.data.cell_text import cell_text
from pgmdsl.data.cells import is_missing, vector_cells
from pgmdsl.data.delimited import unclear_title
from pgmdsl.data.tables import Column, DataTable
from pgmdsl.diagnostics import Diagnostic, Span, closest, counted, error, listing, suggest
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Attribute, Field, Relation
from pgmdsl.model.template import Listed, Observed, Target, Template, key_types
from pgmdsl.model.types import Class, Finite, Tensor, Type, root_of, shape_of
from pgmdsl.relational.skeleton import Skeleton

Subject: TypeAlias = Type | Relation | Attribute
# What a column fills, which for a vector field is its elements; and which key stands for each of its own.
_Filling: TypeAlias = tuple[Target | list[Field], Sequence[int]]
_T = TypeVar("_T")
_TOTAL = re.compile(r"(?i)((grand )?totals?|sum):?")
_WHOLE = -1  # in place of an element, for a column of whole vectors


def subject_named(name: str, template: Template) -> Subject | None:
    return _finder(_subjects(template))(name)


def hint_for_table(name: str, template: Template) -> str:
    otherwise = "rename it after a class, relation or attribute, or read it with a `load` block"
    return suggest(name, [known for known, _ in _subjects(template)], otherwise)


def _subjects(template: Template) -> list[tuple[str, Subject]]:
    named: list[Relation | Attribute] = [*template.relations, *template.attributes]
    return [*((str(each), each) for each in template.classes), *((each.name, each) for each in named)]


def _finder(named: Sequence[tuple[str, _T]]) -> Callable[[str], _T | None]:
    """It gives the first thing with a name, or else with that name in another letter case."""
    exact, folded = dict(reversed(named)), {name.casefold(): thing for name, thing in reversed(named)}
    return lambda name: exact.get(name, folded.get(name.casefold()))


def _is_among(name: str, known: Iterable[str]) -> bool:
    return name.casefold() in map(str.casefold, known)


def table_batches(
    table: DataTable, subject: Subject, template: Template, rank: int, notes: list[Diagnostic]
) -> list[Batch]:
    fillings = _fillings(subject, template)
    names, filling_of = [name for name, _ in fillings], _finder(fillings)
    if table.title:
        notes.append(_title_note(table, table.title, subject, names))
    places = _key_places(table, subject, names)
    keys = tuple(table.column(place) for place in places)
    others = [place for place in range(len(table.headers)) if place not in places]
    if isinstance(subject, Attribute):
        columns = _evidence_columns(subject, table, others)
        batches = [each for place, target in columns.items() for each in _batches(target, keys, table, place, rank)]
        unused = [place for place in others if place not in columns]
    else:
        batches, unused = [Batch(subject if isinstance(subject, Relation) else Listed(subject), keys, None, rank)], []
        for place in others:
            if (filling := filling_of(table.headers[place])) is None:
                unused.append(place)
            else:
                for batch in _batches(filling[0], tuple(keys[k] for k in filling[1]), table, place, rank):
                    batches.append(_narrowed(batch, [key_types(batches[0].target)[k] for k in filling[1]]))
    notes += _unused_columns(table, unused, names)
    return batches


def doubtful_lines(table: DataTable, subject: Subject, template: Template, skeleton: Skeleton) -> Iterator[Diagnostic]:
    """A header that looks like data, and a last row that does not."""
    target = Observed("observe", subject) if isinstance(subject, Attribute) else subject
    types = key_types(target if isinstance(target, Observed | Relation) else Listed(target))
    places = _key_places(table, subject, [name for name, _ in _fillings(subject, template)])
    for place, type_, names in zip(places, types, _key_names(subject)):
        header, last = table.headers[place], table.height - 1
        is_named = not header or _is_among(header, names) or _is_among(_without_id(header), names)
        if not is_named and _looks_like_a_value(header, type_, skeleton):
            message = f"this line is taken for the header, but `{header}` looks like a value of {type_}"
            hint = "start the table with a line that names its columns, and give each fact a row of its own"
            yield Diagnostic(table.locate(-1, place), message, hint, "warning")
            return
        if isinstance(type_, Class) and last > 0 and _TOTAL.fullmatch(name := cell_text(table.column(place), last)):
            message = f"`{name}` is read as one more {type_}"
            yield Diagnostic(table.row_span(last, place), message, "delete the row if it sums up the others", "warning")


def _looks_like_a_value(text: str, type_: Type, skeleton: Skeleton) -> bool:
    if isinstance(type_, Finite):
        return text in type_.labels
    return text.isdecimal() or skeleton.value_named(type_, text) is not None


def _title_note(table: DataTable, title: Span, subject: Subject, value_names: list[str]) -> Diagnostic:
    """Keys may go by position, so a row of data would pass for a header unless one of its names is known."""
    known = [*value_names, *(name for names in _key_names(subject) for name in names), getattr(subject, "name", "id")]
    if not any(_is_among(each, known) for header in table.headers for each in (header, _without_id(header))):
        raise unclear_title(title)
    return Diagnostic(title, "this is skipped as a title", f"the header is line {table.locate(-1, None).line}", "note")


def _without_id(header: str) -> str:
    """`course_id` is as good as `course`."""
    return re.sub(r"(?i)(?<=.)[ _]?id$", "", header)


def _evidence_targets(target: Observed) -> list[tuple[str, Observed]]:
    """The columns that hold an attribute: one with its name, or for a vector also `Name[0]`, `Name[1]`, ..."""
    name, shape = target.attribute.name, shape_of(target.attribute.type)
    if not shape:
        return [(name, target)]
    each = [(f"{name}{list(place)}", target._replace(element=at)) for at, place in enumerate(np.ndindex(shape))]
    return [(name, target._replace(element=_WHOLE)), *each]


def _evidence_columns(attribute: Attribute, table: DataTable, places: list[int]) -> dict[int, Observed]:
    """By name; else the columns after the keys, if a vector has one for each element; else the first."""
    targets = _evidence_targets(Observed("observe", attribute))
    place_of = _finder([(table.headers[place], place) for place in places])
    named = {place: target for name, target in targets if (place := place_of(name)) is not None}
    if not named and len(places) >= len(targets) - 1 > 1 and not table.column(places[0]).cells.dtype.is_nested():
        return {place: target for place, (_, target) in zip(places, targets[1:])}
    return named or {places[0]: targets[0][1]}


def _batches(
    target: Target | list[Field], keys: tuple[Column, ...], table: DataTable, place: int, rank: int
) -> list[Batch]:
    if isinstance(target, list):
        assert target[0].vector is not None
        cells = vector_cells(table.column(place), target[0].vector.type)
        return [Batch(field, keys, column, rank) for field, column in zip(target, cells)]
    if isinstance(target, Observed) and target.element == _WHOLE and isinstance(target.attribute.type, Tensor):
        columns = enumerate(vector_cells(table.column(place), target.attribute.type))
        return [Batch(target._replace(element=at), keys, column, rank) for at, column in columns]
    return [Batch(target, keys, table.column(place), rank)]


def _narrowed(batch: Batch, key_types_of_table: list[Type]) -> Batch:
    """A blank cell under an attribute of a subclass does not put its row's object in that subclass."""
    if not isinstance(batch.target, Observed) or batch.value is None:
        return batch
    if list(key_types(batch.target)) == key_types_of_table:
        return batch
    rows = np.flatnonzero(~is_missing(batch.value, batch.target.attribute.type))
    return batch._replace(keys=tuple(key.take(rows) for key in batch.keys), value=batch.value.take(rows))


def _key_places(table: DataTable, subject: Subject, value_names: list[str]) -> list[int]:
    wanted = _key_names(subject)
    if isinstance(subject, Class) and table.headers and _is_among(table.headers[0], value_names):
        wanted = [["id", *[subject.name] * (not _is_among(subject.name, value_names))]]
    needed = len(wanted) + isinstance(subject, Attribute)
    if len(table.headers) < needed:
        message = (
            f"this table has {counted(len(table.headers), 'column')}; {getattr(subject, 'name', '')} needs {needed}"
        )
        raise error(table.locate(-1, None), message, "columns are split by commas, semicolons or tabs")
    headers = [(header, place) for place, header in enumerate(table.headers)]
    if len(headers) > needed and _starts_with_row_numbers(table) and not _is_among(table.headers[1], value_names):
        headers = headers[1:]
    place_of = _finder([*headers, *((_without_id(header), place) for header, place in headers)])
    found: list[int | None] = []
    for names in wanted:
        found.append(next((place for place in map(place_of, names) if place is not None and place not in found), None))
    spare = iter(place for _, place in headers if place not in found)
    places = [next(spare) if place is None else place for place in found]
    value_names = [subject.name] if isinstance(subject, Attribute) else value_names
    for place in (place for place in places if place not in found):
        _require_plausible_key(table, place, [names[0] for names in wanted if names], value_names)
    return places


def _key_names(subject: Subject) -> list[list[str]]:
    """For each key, the headers that name it: its own name, or its class if no other key has that."""
    if isinstance(subject, Relation):
        names, types = subject.place_names, subject.place_types
    elif isinstance(subject, Attribute):
        names, types = tuple(each.name for each in subject.arguments), tuple(each.type for each in subject.arguments)
    else:
        return [["id"]]
    return [[*filter(None, [name]), *[str(type_)] * (types.count(type_) == 1)] for name, type_ in zip(names, types)]


def _starts_with_row_numbers(table: DataTable) -> bool:
    """pandas and R write an index in a first column with no name."""
    numbers = None if table.headers[0] else table.column(0).numbers
    return numbers is not None and bool((np.diff(numbers) > 0).all())


def _require_plausible_key(table: DataTable, place: int, key_names: list[str], value_names: list[str]) -> None:
    """A column that is a key only by its position must not look like something else."""
    header, hint = table.headers[place], f"add a key column named {listing(f'`{name}`' for name in key_names)}"
    if _is_among(header, value_names):
        message = f"the column `{header}` would be taken for a key, but it names a field or an attribute"
        raise error(table.locate(-1, place), message, hint if key_names else "put the key columns first")
    if table.height and _is_among(cell_text(table.column(place), 0), key_names):
        raise error(table.locate(-1, None), "this line looks like a title, not a header", "delete it")


def _fillings(subject: Subject, template: Template) -> list[tuple[str, _Filling]]:
    """The columns that the subject's table may have besides its keys."""
    if isinstance(subject, Attribute):
        return []
    types = subject.place_types if isinstance(subject, Relation) else (subject,)
    fields, vectors = [field for field in template.fields if _has_field(subject, field)], dict[str, list[Field]]()
    fillings: list[tuple[str, _Filling]] = [(field.name, (field, range(len(types)))) for field in fields]
    for field in fields:
        if field.vector:
            vectors.setdefault(field.vector.name, []).append(field)
    fillings += [(name, (elements, range(len(types)))) for name, elements in vectors.items()]
    for attribute in template.attributes:
        if (order := _argument_order(attribute, subject, types)) is not None:
            is_symmetric = isinstance(subject, Relation) and subject.symmetric
            targets = _evidence_targets(Observed("observe", attribute, is_symmetric))
            fillings += [(name, (target, order)) for name, target in targets]
    return fillings


def _has_field(subject: Type | Relation, field: Field) -> bool:
    return field.owner in subject.lineage if isinstance(subject, Class) else field.owner == subject


def _argument_order(attribute: Attribute, subject: Type | Relation, types: Sequence[Type]) -> list[int] | None:
    """For each argument of the attribute, the key that gives it; None if they are not the same arguments."""
    slots = [binder.slot for binder in attribute.arguments]
    for guard in attribute.plate.guards:
        if isinstance(guard, ex.Holds) and guard.relation is subject:
            places = [operand.slot for operand in guard.operands if type(operand) is ex.Variable]
            if len(places) == len(types) and sorted(places) == sorted(slots) and not guard.relation.symmetric:
                return [places.index(slot) for slot in slots]
    wanted, given = ([root_of(type_) for type_ in each] for each in ([b.type for b in attribute.arguments], types))
    if wanted == given:
        return list(range(len(given)))
    is_permutation = len(wanted) == len(given) == len(set(given)) and set(wanted) == set(given)
    return [given.index(type_) for type_ in wanted] if is_permutation else None


def _unused_columns(table: DataTable, places: list[int], known: list[str]) -> list[Diagnostic]:
    places = [place for place in places if table.headers[place] or table.column(place).cells.is_not_null().any()]
    if not places:
        return []
    headers = [table.headers[place] for place in places]
    present = set(map(str.casefold, table.headers))
    absent = [name for name in known if name.casefold() not in present]
    near = [f"did you mean `{match}` for `{header}`?" for header in headers[:30] if (match := closest(header, absent))]
    message = f"unused {'column' if len(places) == 1 else 'columns'} {listing((f'`{h}`' for h in headers), 30)}"
    hint = " ".join(near) or "a column is read if it is named after a field or an attribute"
    return [Diagnostic(table.locate(-1, places[0]), message, hint, "warning" if near else "note")]
