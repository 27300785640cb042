"""What is known of one text in an editor."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from pgmdsl.api.loading import load_sources
from pgmdsl.check.program import Program
from pgmdsl.check.sources import Parsed, gather
from pgmdsl.check.types import BUILT_IN
from pgmdsl.diagnostics import Diagnostic, PgmError, Source
from pgmdsl.editor import suggestions, symbols
from pgmdsl.editor.slips import likely_slips
from pgmdsl.editor.suggestions import Typing
from pgmdsl.garbage import without_collecting
from pgmdsl.syntax import tree
from pgmdsl.syntax.parser import parse_with_runs

_parsed_once = lru_cache(maxsize=16)(parse_with_runs)  # The other open files seldom change between two keys.


class Reading(NamedTuple):
    source: Source
    problems: list[Diagnostic]
    statements: list[tree.Statement]  # with those that it imports; none if it does not parse
    program: Program | None  # None if it has errors


@without_collecting()
def read(source: Source, unsaved: Mapping[Path, str]) -> Reading:
    """Check a text as a program of its own. `unsaved` has the texts of other open files, which it may import."""
    parsed: Parsed = {}
    path, statements = Path(source.name), []
    for other, text in unsaved.items() if "import" in source.text else ():
        with suppress(PgmError):
            parsed[other] = _parsed_once(Source(str(other), text))
    try:
        parsed[path] = statements = parse_with_runs(source)
        statements = gather([path], parsed).statements
        model = load_sources([path], (), parsed)
    except PgmError as failure:
        return Reading(source, list(failure.diagnostics), statements, None)
    return Reading(source, [*model.warnings, *likely_slips(model.program, [source.name])], statements, model.program)


def without_broken_lines(reading: Reading, unsaved: Mapping[Path, str], offset: int | None = None) -> Reading:
    """With the line at `offset` blanked, or else the faulty ones. All else keeps its place."""
    text, name = reading.source.text, reading.source.name
    spans = [each.span for each in reading.problems if each.span and each.span.source.name == name]
    # A fault that shows at the start of a line most often lies in the line before, which was left unfinished.
    for place in [offset] if offset is not None else [len(text[: span.start].rstrip()) for span in spans]:
        start, end = text.rfind("\n", 0, place) + 1, (text + "\n").find("\n", place)
        line = text[start:end]
        opened = line.count("{") - line.count("}")
        text = text[:start] + ("component{" * opened + "}" * -opened).ljust(len(line))[: len(line)] + text[end:]
    return read(Source(name, text), unsaved)


def completions(reading: Reading, fallback: Program | None, typing: Typing, offset: int) -> Iterator[tuple[str, str]]:
    """`fallback` is the last program that had no errors."""
    statements, program = reading.statements, reading.program or fallback
    found = [] if typing.is_after_a_dot else list(symbols.locals_at(statements, reading.source.name, offset))
    if program is None:
        found += symbols.members_of(statements) if typing.is_after_a_dot else symbols.globals_of(statements)
        rest = iter(()) if typing.is_after_a_dot else (*((name, "type") for name in BUILT_IN), *suggestions.keywords())
    else:
        rest = suggestions.candidates(program, None, typing)
    return typing.fitting([*((each.name.text, each.kind) for each in found), *rest])
