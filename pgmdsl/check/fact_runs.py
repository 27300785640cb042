"""Reading a run of plain facts word by word. Anything unusual or wrong goes to the parser and the checker."""

from collections.abc import Iterator
from functools import cache
from math import isfinite
from typing import NamedTuple, cast

from pgmdsl.check.names import Names
from pgmdsl.check.types import named_type, resolve_relation
from pgmdsl.diagnostics import Span
from pgmdsl.model.declarations import Relation
from pgmdsl.model.template import Fact, Listed, Observed, Target, key_types, value_type
from pgmdsl.model.types import REAL, TIME, Class, Finite, Tensor, Type, base_of, has_objects
from pgmdsl.syntax import tree
from pgmdsl.syntax.runs import Row, rows

_TRUTHS = {"false": "0", "true": "1", "": "1"}


class _Form(NamedTuple):
    target: Target
    types: list[Type]  # of its words


def read_run(run: Span, names: Names) -> Iterator[Fact | Span]:
    """The facts, and the places of the statements that are left to the checker."""

    @cache
    def forms(keyword: str, callee: str, field: str, arity: int) -> list[_Form]:
        targets = _targets(keyword, callee.strip("`"), field.strip("`"), names)
        return [_form(target) for target in targets if len(key_types(target)) == arity]

    for row in rows(run):
        span, keyword, head, arguments, field, value, members = row
        if members:
            yield from _listing(row, names)
            continue
        keys = arguments or [head]
        fitting = forms(keyword, head if arguments else "", field, len(keys))
        if len(fitting) > 1:  # Several classes have a field of this name.
            classes = names.classes_of(head.strip("`"))
            fitting = [form for form in fitting if form.types[0] in classes]
        if len(fitting) != 1:
            yield span
            continue
        target, types = fitting[0]
        texts = [_text(type_, word, names) for type_, word in zip(types, (*keys, value))]
        yield span if None in texts else Fact(target, cast(list[str], texts), span)


def _listing(row: Row, names: Names) -> Iterator[Fact | Span]:
    name = tree.Name(row.span, row.head.strip("`"))
    if (name.text == "Time" or name.text in names.types) and has_objects(type_ := named_type(name, names)):
        target = Listed(type_)
        yield from (Fact(target, [member.strip("`")], row.span) for member in row.members)
    else:
        yield row.span


def _form(target: Target) -> _Form:
    return _Form(target, [base_of(each) for each in (*key_types(target), value_type(target)) if each is not None])


def _targets(keyword: str, callee: str, field: str, names: Names) -> list[Target]:
    if keyword:
        attribute = names.attributes.get(callee)
        return [Observed(keyword, attribute)] if attribute and not isinstance(attribute.type, Tensor) else []
    fields = names.fields.get(field, [])
    if any(each.vector for each in fields):
        return []
    if not callee:
        return [each for each in fields if not isinstance(each.owner, Relation)]
    if not isinstance(declaration := names.declared.get(callee), tree.Relation):
        return []
    relation = resolve_relation(declaration, names)
    return [each for each in fields if each.owner is relation] if field else [relation]


def _text(type_: Type, word: str, names: Names) -> str | None:
    """The word as data, if it can mean only that. It is empty for the value in `observe X(a)`."""
    label = word.strip("`")
    if label in names.declared:
        return None
    if isinstance(type_, Class):
        return None if label in ("", "none") else label
    if isinstance(type_, Finite):
        if type_.kind == "bool":
            return _TRUTHS.get(word)
        return label if label in type_.state_by_label and (type_.kind == "names" or label == word) else None
    if type_ == TIME:
        return label if label != word or (word.isdecimal() and str(int(word[:15])) == word) else None
    is_number = word.removeprefix("-")[:1].isdecimal() if type_ == REAL else word.removeprefix("-").isdecimal()
    return repr(float(word)).removesuffix(".0") if is_number and isfinite(float(word)) else None
