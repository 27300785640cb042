"""What may come next: commands, paths, keywords, names, objects and values."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice

from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document

from pgmdsl.check.calls import BUILT_IN_CALLS
from pgmdsl.check.queries import QUERY_KINDS
from pgmdsl.check.types import BUILT_IN
from pgmdsl.draw.view_names import VIEWS
from pgmdsl.model.types import Finite, Type
from pgmdsl.repl.commands import COMMANDS
from pgmdsl.repl.session import Session
from pgmdsl.syntax import tree
from pgmdsl.syntax.spelling import KEYWORDS, quoted

_MOST = 200
_NAME = r"(`[^`]+`|\w+)"
_TYPED = re.compile(r"(?:`[^`]*`|[^`])*?(`[^`]*|\w*)")
_IN_ARGUMENTS = re.compile(rf"{_NAME}\(([^()]*)$")
_DOTTED = re.compile(rf"(?:{_NAME}(?:\([^()]*\))?\.)*{_NAME}(?:\([^()]*\))?$")
_COMPARISON = re.compile(r"\s*(?:[=!<>]?=|[<>]|\b(?:in|likelihood)\s*\{[^}]*)\s*$")
_PATH = re.compile(r':(?:load|export|save)\s+(?:\S+\s+)*(\S*)$|\b(?:import|load)\s+"([^"]*)$')
_KINDS = {tree.Relation: "relation", tree.Def: "def", tree.BlockDef: "def", tree.Constant: "const"}


def _path_before(text: str) -> str:
    """`Works.Head`, if the text ends in `Works(pc1).Head`."""
    path = _DOTTED.search(text)
    return re.sub(r"\([^()]*\)|`", "", path[0]) if path else ""


class SessionCompleter(Completer):
    def __init__(self, session: Session) -> None:
        self._session = session

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        line = document.current_line_before_cursor
        if path := _PATH.search(line):
            yield from PathCompleter(expanduser=True).get_completions(
                Document(path[1] or path[2] or ""), complete_event
            )
            return
        word = typed[1] if (typed := _TYPED.fullmatch(line)) else ""
        start, before = word.lstrip("`"), line[: len(line) - len(word)]
        fitting = (
            (text, kind) for text, kind in self._candidates(before, start) if text.lower().startswith(start.lower())
        )
        for text, kind in islice(dict.fromkeys(fitting), _MOST):
            spelled = text if kind in ("keyword", "view") or before.strip() == ":" else quoted(text)
            yield Completion(spelled, -len(word), display_meta=kind)

    def _candidates(self, before: str, start: str) -> Iterator[tuple[str, str]]:
        names = self._session.state.model.program.names
        if before.strip() == ":":
            yield from ((name, command.purpose) for name, command in COMMANDS.items())
        elif before.strip() == ":analyze":
            from pgmdsl.api.tasks import TASKS

            yield from ((name, "keyword") for name in TASKS)
        elif before.endswith(".") and not before.endswith(".."):
            owner = _path_before(before[:-1])
            inner = [name.removeprefix(f"{owner}.") for name in names.attributes if name.startswith(f"{owner}.")]
            yield from ((name, "attribute") for name in inner if "." not in name)
            yield from ((name, "field") for name in names.fields)
        elif (type_ := self._expected(before)) is not None:
            yield from ((label, str(type_)) for label in self._labels(type_, start))
        else:
            yield from ((view, "view") for view in VIEWS if before.strip() == ":draw")
            yield from ((name, _KINDS.get(type(each), "attribute")) for name, each in names.declared.items())
            yield from ((name, "type") for name in (*names.types, *BUILT_IN))
            if start:
                yield from ((name, "value") for name in names.value_types)
                yield from ((word, "keyword") for word in (*KEYWORDS, *QUERY_KINDS, *BUILT_IN_CALLS, "true", "false"))

    def _expected(self, before: str) -> Type | None:
        """The type of an argument or of a compared value, if the cursor is at one."""
        program = self._session.state.model.program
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

    def _labels(self, type_: Type, start: str) -> Iterable[str]:
        if isinstance(type_, Finite):
            return type_.labels
        if self._session.state.networks is None:
            return ()
        import polars as pl

        skeleton = self._session.state.networks[0].dataset.skeleton
        labels = skeleton.labels(type_)
        texts = labels if isinstance(labels, pl.Series) else pl.Series(skeleton.values(type_)).cast(pl.String)
        texts = texts.gather(skeleton.positions(type_, skeleton.values(type_)))
        return texts.filter(texts.str.to_lowercase().str.starts_with(start.lower())).head(_MOST).to_list()
