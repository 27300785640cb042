"""What may come next in a statement or a query: keywords, names, objects and values."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from pgmdsl.check.calls import BUILT_IN_CALLS
from pgmdsl.check.program import Program
from pgmdsl.check.queries import QUERY_KINDS
from pgmdsl.check.types import BUILT_IN
from pgmdsl.editor.symbols import kind_of
from pgmdsl.model.declarations import Attribute
from pgmdsl.model.types import Finite, Type
from pgmdsl.relational.skeleton import Skeleton
from pgmdsl.syntax.spelling import KEYWORDS, quoted

_MOST = 200
_NAME = r"(`[^`]+`|\w+)"
_TYPED = re.compile(r"(?:`[^`]*`|[^`])*?(`[^`]*|\w*)")
_IN_ARGUMENTS = re.compile(rf"{_NAME}\(([^()]*)$")
_DOTTED = re.compile(rf"(?:{_NAME}(?:\([^()]*\))?\.)*{_NAME}(?:\([^()]*\))?$")
_COMPARISON = re.compile(r"\s*(?:[=!<>]?=|[<>]|\b(?:in|likelihood)\s*\{[^}]*)\s*$")


class Typing(NamedTuple):
    """A line up to the cursor."""

    before: str
    word: str  # the one that is being typed, with its backtick if it has one

    @staticmethod
    def of(line: str) -> "Typing":
        word = typed[1] if (typed := _TYPED.fullmatch(line)) else ""
        return Typing(line[: len(line) - len(word)], word)

    @property
    def start(self) -> str:
        return self.word.lstrip("`").lower()

    @property
    def is_after_a_dot(self) -> bool:
        return self.before.endswith(".") and not self.before.endswith("..")

    def fitting(self, candidates: Iterable[tuple[str, str]]) -> Iterator[tuple[str, str]]:
        """Those that go on from the word, as they would be written, each with its kind."""
        fitting = ((text, kind) for text, kind in candidates if text.lower().startswith(self.start))
        for text, kind in islice(dict.fromkeys(fitting), _MOST):
            yield text if kind in ("keyword", "view") or self.before.strip() == ":" else quoted(text), kind


def keywords() -> Iterator[tuple[str, str]]:
    return ((word, "keyword") for word in (*KEYWORDS, *QUERY_KINDS, *BUILT_IN_CALLS, "true", "false"))


def candidates(program: Program, skeleton: Skeleton | None, typing: Typing) -> Iterator[tuple[str, str]]:
    """Objects are offered only with a skeleton."""
    names = program.names
    if typing.is_after_a_dot:
        owner = _path_before(typing.before[:-1])
        inner = [name.removeprefix(f"{owner}.") for name in names.attributes if name.startswith(f"{owner}.")]
        yield from ((name, "attribute") for name in inner if "." not in name)
        yield from ((name, "field") for name in names.fields)
    elif (type_ := _expected(program, typing.before)) is not None:
        yield from ((label, str(type_)) for label in _labels(type_, skeleton, typing.start))
    else:
        for name, each in names.declared.items():
            yield name, "attribute" if isinstance(each, Attribute) else kind_of(each)
        yield from ((name, "type") for name in (*names.types, *BUILT_IN))
        if typing.start:
            yield from ((name, "value") for name in names.value_types)
            yield from keywords()


def _path_before(text: str) -> str:
    """`Works.Head`, if the text ends in `Works(pc1).Head`."""
    path = _DOTTED.search(text)
    return re.sub(r"\([^()]*\)|`", "", path[0]) if path else ""


def _expected(program: Program, before: str) -> Type | None:
    """The type of an argument or of a compared value, if the cursor is at one."""
    comparison = _COMPARISON.search(before)
    if comparison and (compared := program.names.attributes.get(_path_before(before[: comparison.start()]))):
        return compared.type
    if call := _IN_ARGUMENTS.search(before):
        name, place = call[1].strip("`"), re.sub("`[^`]*`", "", call[2]).count(",")
        types = next((each.place_types for each in program.template.relations if each.name == name), ())
        if attribute := program.names.attributes.get(name):
            types = tuple(binder.type for binder in attribute.arguments)
        return types[place] if place < len(types) else None
    return None


def _labels(type_: Type, skeleton: Skeleton | None, start: str) -> Iterable[str]:
    if isinstance(type_, Finite):
        return type_.labels
    if skeleton is None:
        return ()
    import polars as pl

    labels = skeleton.labels(type_)
    texts = labels if isinstance(labels, pl.Series) else pl.Series(skeleton.values(type_)).cast(pl.String)
    texts = texts.gather(skeleton.positions(type_, skeleton.values(type_)))
    return texts.filter(texts.str.to_lowercase().str.starts_with(start)).head(_MOST).to_list()
