"""A session as a `.pgm` file."""

import os
from collections.abc import Iterator
from pathlib import Path

from pgmdsl.api.outputs import checked_output
from pgmdsl.diagnostics import PgmError, Source, error, squeezed
from pgmdsl.files import read_start, replacing
from pgmdsl.model.template import Fact, Listed
from pgmdsl.model.types import TIME
from pgmdsl.repl.session import Session
from pgmdsl.syntax import tree
from pgmdsl.syntax.parser import parse_program

_HEADER = "# Saved from `pgm repl`."


def save(session: Session, path: Path) -> str:
    """Write the session, and return the command that replays it."""
    state, folder = session.state, path.parent
    if path.suffix != ".pgm":
        raise error(None, f"{path} would not be read as a model", "end its name in .pgm")
    if checked_output(path, session.inputs).is_file() and read_start(path, len(_HEADER)) != _HEADER.encode():
        raise error(None, f"{path} is left as it is, because it was not written by `:save`", "save under another name")
    slices = _slices(session)
    command = f"pgm query {path}" + (f" --steps {state.steps}" if state.steps and not slices else "")
    sections = [
        [f"{_HEADER} To replay it: {command}"],
        [f"import {_string(each, folder)}" for each in state.files],
        [*(_relocated(source, folder) for source in state.typed), *slices],
        [amendment.statement.span.text for amendment in state.amendments],
        list(_queries(session)),
    ]
    with replacing(path) as scratch:
        scratch.write_text("\n\n".join("\n".join(lines) for lines in sections if lines) + "\n", encoding="utf-8")
    return command


def _string(target: Path, folder: Path) -> str:
    text = Path(os.path.relpath(target.resolve(), folder.resolve())).as_posix()
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _relocated(source: Source, folder: Path) -> str:
    """Paths that were typed are relative to the working folder, and must become relative to the file."""
    text = source.text
    for statement in reversed(parse_program(source)):
        path = statement.path if isinstance(statement, tree.Load) else getattr(statement, "target", None)
        if isinstance(path, tree.String):
            text = text[: path.span.start] + _string(Path(path.text), folder) + text[path.span.end :]
    return text


def _slices(session: Session) -> list[str]:
    """`:steps` as a listing, where one can say the same."""
    facts = (each for each in session.state.model.program.template.data if isinstance(each, Fact))
    if session.state.steps is None or any(fact.target == Listed(TIME) for fact in facts):
        return []
    try:
        start, length, labels = session.network.dataset.skeleton.timeline
    except PgmError:
        return []
    return [f"skeleton {{ Time: {start}..{start + length - 1} }}"] if labels is None else []


def _queries(session: Session) -> Iterator[str]:
    """Those that the loaded files do not ask themselves. One that no longer has an answer becomes a comment."""
    model = session.state.model
    for text in (text for text in session.queries if all(query.span.text != text for query in model.queries)):
        try:
            query = model.check_query(text)
            if query.conditions:
                session.network.query(query, memory=session.memory)
        except PgmError:
            yield f"# This no longer has an answer: query {squeezed(text)}"
        else:
            yield f"query {text}"
