"""Text to tokens."""

import re
from functools import cache

from pgmdsl.diagnostics import PgmError, Source, Span, error
from pgmdsl.syntax.grammar import grammar

_MEANT = {"&": "and", "!": "not", "^": "**", "'": '"', "\u2212": "-", "\u2013": "-", "\u00d7": "*", "\u2192": "->"}


class Token(str):
    """Its type is the grammar's name for it."""

    __slots__ = ("end", "start", "type")
    type: str
    start: int
    end: int

    @staticmethod
    def at(text: str, type_: str, start: int, end: int) -> "Token":
        token = Token(text)
        token.type, token.start, token.end = type_, start, end
        return token

    def retyped(self, type_: str, text: str | None = None) -> "Token":
        return Token.at(text or self, type_, self.start, self.end)


def lexed(source: Source, start: int = 0, end: int | None = None) -> list[Token]:
    """Raises an error at the first character that belongs to no token."""
    types = dict(_keywords())  # A text has far fewer words than tokens.
    tokens = []
    for gap, word in _splitter().findall(source.text, start, len(source.text) if end is None else end):
        if word:
            token = Token(word)
            token.start = start = start + len(gap)
            token.type = types.get(word) or types.setdefault(word, _type_of(word, source, start))
            token.end = start = start + len(word)
            tokens.append(token)
    return tokens


@cache
def _keywords() -> dict[str, str]:
    """With the punctuation."""
    return {word: kind for kind, word in grammar().spellings.items()}


@cache
def _splitter() -> re.Pattern[str]:
    symbols = sorted((word for word in _keywords() if not word.isidentifier()), key=len, reverse=True)
    words = "|".join([*grammar().patterns.values(), *map(re.escape, symbols)])
    return re.compile(f"((?:{'|'.join(grammar().ignored)})*+)({words}|.|$)")


@cache
def _classifier() -> re.Pattern[str]:
    return re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in grammar().patterns.items()))


def _type_of(word: str, source: Source, start: int) -> str:
    match = _classifier().fullmatch(word)
    if not (match and match.lastgroup) or (match.lastgroup == "NAME" and not word.isidentifier()):
        raise _stray(source, start + next((at for at, each in enumerate(word) if not f"_{each}".isidentifier()), 0))
    if "\0" in word:  # no path can hold it
        raise _stray(source, start + word.index("\0"))
    return match.lastgroup


def _stray(source: Source, position: int) -> PgmError:
    character, span = source.text[position], Span(source, position, position + 1)
    if character in '`"':
        return error(span, f"this {character} is never closed", f"close it with {character} on the same line")
    hint = "put a name that holds it in backticks"
    if character in _MEANT:
        hint = f"write `{_MEANT[character]}`, or {hint}"
    shown = f"`{character}`" if character.isprintable() else f"U+{ord(character):04X}"
    return error(span, f"unexpected character {shown}", hint)
