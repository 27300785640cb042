"""Places in users' files, and the errors and warnings that point at them."""

import re
from bisect import bisect_left
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal, NamedTuple

_ECHO_WIDTH = 160
_FAR = 20_000  # characters; counting lines up to each statement of a long source would be quadratic


class Source(NamedTuple):
    """A file's text, or an excerpt of it that starts at `first_line`."""

    name: str
    text: str
    first_line: int = 1


class Span(NamedTuple):
    """The characters `start:end` of a source."""

    source: Source
    start: int
    end: int
    called_at: "Span | None" = None  # for text in a def, the call in another file that brought it in

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    @property
    def line(self) -> int:
        if self.start < _FAR:
            return self.source.first_line + self.source.text.count("\n", 0, self.start)
        return self.source.first_line + bisect_left(_line_ends(self.source.text), self.start)

    @property
    def column(self) -> int:
        return self.start - self.source.text.rfind("\n", 0, self.start)

    @property
    def where(self) -> str:
        """`file:line`, for pointing at a second place from a message."""
        return f"{self.source.name}:{self.line}"

    def through(self, last: "Span") -> "Span":
        return Span(self.source, self.start, last.end, self.called_at)

    def __repr__(self) -> str:
        return f"<{self.where}:{self.column}>"


@lru_cache(maxsize=2)
def _line_ends(text: str) -> list[int]:
    return [match.start() for match in re.finditer("\n", text)]


class Diagnostic(NamedTuple):
    """One message. `span` is None only where no line is at fault, as for a file that is absent."""

    span: Span | None
    message: str
    hint: str
    severity: Literal["error", "warning", "note"] = "error"

    def __str__(self) -> str:
        lines = [f"{self.severity}: {self.message}"]
        if self.span and (self.span.source.text or not self.span.source.name.startswith("<")):  # else it was made up
            lines = [f"{self.span.where}:{self.span.column}: {lines[0]}", *_echo(self.span)]
        if self.span and (call := self.span.called_at):
            lines += [f"  in the call at {call.where}:{call.column}", *_echo(call)]
        if self.hint:
            lines.append(f"  hint: {self.hint}")
        return "\n".join(map(printable, lines))


class PgmError(Exception):
    """Everything found wrong with a model, its data or a query."""

    def __init__(self, *diagnostics: Diagnostic) -> None:
        super().__init__(*diagnostics)
        self.diagnostics = diagnostics

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))

    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of the compiler's own frames."""
        return str(self).splitlines()


def error(span: Span | None, message: str, hint: str) -> PgmError:
    return PgmError(Diagnostic(span, message, hint))


def closest(name: str, known: Iterable[str]) -> str | None:
    """The known name that `name` most likely misspells."""
    from difflib import get_close_matches

    by_folded = {candidate.casefold(): candidate for candidate in known if candidate != name}
    matches = get_close_matches(str(name).casefold(), by_folded, n=1, cutoff=0.65)
    return by_folded[matches[0]] if matches else None


def suggest(name: str, known: Iterable[str], otherwise: str) -> str:
    """A hint with the likely spelling of `name`, or `otherwise` if nothing is near."""
    match = closest(name, known)
    return otherwise if match is None else f"did you mean `{match}`?"


def listing(items: Iterable[object], most: int = 8) -> str:
    """`a, b, c`, with a count in place of the items past `most`."""
    texts = [str(item) for item in items]
    more = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + more


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def rounded(number: float) -> str:
    """A number as messages show it: six digits."""
    return f"{number:.6g}"


def squeezed(text: str) -> str:
    """On one line, with single spaces."""
    return " ".join(text.split())


def printable(text: str) -> str:
    """Users' text with control characters blanked, so that it cannot drive a terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def _echo(span: Span) -> list[str]:
    """The span's first line with carets under it, cut to a window if the line is long."""
    text = span.source.text
    line_start = span.start - span.column + 1
    line_end = text.find("\n", span.start)
    line_end = len(text) if line_end < 0 else line_end
    start = line_start if span.start - line_start < _ECHO_WIDTH - 20 else span.start - _ECHO_WIDTH // 2
    end = min(line_end, start + _ECHO_WIDTH)
    indent = display_width(text[start : span.start])
    carets = max(1, display_width(text[span.start : min(span.end, end)]))
    number = f"{span.line:5}"
    return [f"{number} | {text[start:end].rstrip()}", f"{' ' * len(number)} | {' ' * indent}{'^' * carets}"]


def display_width(text: str) -> int:
    from unicodedata import combining, east_asian_width

    if text.isascii():
        return len(text)
    return sum(0 if combining(c) else 2 if east_asian_width(c) in "WF" else 1 for c in text)
