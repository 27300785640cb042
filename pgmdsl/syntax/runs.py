"""Runs of plain facts, evidence or `set` lines, found by one pattern and passed to the parser as one token each.

Long programs are mostly these. Whatever the pattern takes is sound syntax, so it can be parsed later, or never.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from pgmdsl.diagnostics import Source, Span
from pgmdsl.syntax.spelling import EXPECTS_MORE, JOINING_WORDS, KEYWORDS
from pgmdsl.syntax.tokens import Token, lexed

SHORTEST_SOURCE = 20_000  # characters; a shorter one is parsed sooner than the pattern is compiled
_MOST_LINES = 5_000

NUMBER = r"-?[0-9]+(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?"
NAME = r"(?:[^\W\d]\w*|`[^`\n\0]+`)"
WORD = rf"(?:{NAME}|{NUMBER})"
_NO_KEYWORD = rf"(?!(?:{'|'.join(KEYWORDS)})\b)"
_WORDS = rf"{WORD}(?: *, *{WORD})*"
_CALL = rf"{_NO_KEYWORD}{NAME}\( *{_WORDS} *\)"
_EVIDENCE = rf"(?:observe|given|do) +{_CALL}(?: *= *{WORD})?"
_FIELD = rf"\.{NAME} *= *{WORD}"
_LISTING = rf"{_NO_KEYWORD}{NAME}: *{_NO_KEYWORD}{WORD}(?: *,\s*{_NO_KEYWORD}{WORD})*"
_FACT = rf"(?:{_CALL}(?:{_FIELD})?|{_NO_KEYWORD}(?:{NAME}|[0-9]+){_FIELD}|{_EVIDENCE}|{_LISTING})"
_CELL = rf"\[{_WORDS}\] *= *(?:{NUMBER}|\{{{WORD}: *{NUMBER}(?:, *{WORD}: *{NUMBER})*\}})"
_BLANKS = r"\s*+(?:#.*\n\s*+)*"
_LINE_END = rf"[^\S\n]*+(?:#.*)?$(?!{_BLANKS}(?:[-+*/%@=!<>~|.{{]|(?:{'|'.join(JOINING_WORDS)})\b))"

_ROW = rf"#.*|(?:(observe|given|do) +)?({WORD})(?:\( *({_WORDS}) *\))?(?:\.({NAME}))?"
_ROW += rf"(?: *= *({WORD})|: *({WORD}(?: *,\s*{WORD})*))?"


class Row(NamedTuple):
    """One statement of a run of facts or evidence, with its words as they are written. An absent part is empty."""

    span: Span
    keyword: str
    head: str  # what is called or listed, or the object that has the field
    arguments: list[str]
    field: str
    value: str
    members: list[str]


def rows(run: Span) -> Iterator[Row]:
    source, words, new = run.source, re.compile(WORD).findall, tuple.__new__
    for row in re.compile(_ROW).finditer(source.text, run.start, run.end):
        keyword, head, arguments, field, value, members = row.groups("")
        if head:
            span = new(Span, (source, *row.span(), None))
            yield new(Row, (span, keyword, head, words(arguments), field, value, words(members) if members else []))


def tokens_with_runs(source: Source) -> list[Token]:
    if len(source.text) < SHORTEST_SOURCE:
        return lexed(source)
    tokens, end = _Tokens(), 0
    for run in _pattern().finditer(source.text):
        kind = run.lastgroup or ""
        tokens.add(lexed(source, end, run.start()))
        end = run.start()
        if tokens.may_go_on_with(kind) and _has_only_names(run[kind]):
            tokens.add([Token.at(run[kind], "SET_RUN" if kind == "settings" else "RUN", *run.span(kind))])
            end = run.end()
    return tokens.all + lexed(source, end)


@cache
def _pattern() -> re.Pattern[str]:
    def lines(statement: str) -> str:
        return rf"(?:{_BLANKS}(?:{statement}(?: *; *+|(?![ \t]*[^\s#])))+{_LINE_END}){{1,{_MOST_LINES}}}"

    settings = rf"(?=set ({_NO_KEYWORD}{NAME})\[)" + lines(rf"set \2{_CELL}")
    kinds = rf"(?P<settings>{settings})|(?P<evidence>{lines(_EVIDENCE)})|(?P<facts>{lines(_FACT)})"
    return re.compile(rf"^[ \t]*(?=[\w`])(?:{kinds})", re.M)


def _has_only_names(text: str) -> bool:
    """`\\w` also takes the likes of `²`."""
    return text.isascii() or all(each.isidentifier() for each in set(text) if each.isalnum() and not each.isascii())


class _Tokens:
    """The tokens so far, and where they have led."""

    def __init__(self) -> None:
        self.all: list[Token] = []
        self._last = ""  # but for line breaks
        self._first = ""  # of the top-level statement
        self._depth = 0

    def add(self, tokens: list[Token]) -> None:
        for token in tokens:
            if token != "\n":
                if not self._depth and token != "{" and (not self.all or self.all[-1] in ("\n", ";")):
                    self._first = token
                self._depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
                self._last = token
            self.all.append(token)

    def may_go_on_with(self, kind: str) -> bool:
        if self._depth == 1 and self._first == "skeleton":
            return kind != "settings" and (self._last in ("{", ",") or self._last not in EXPECTS_MORE)
        return not self._depth and kind != "facts" and self._last not in EXPECTS_MORE
