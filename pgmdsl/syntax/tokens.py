"""Text to tokens."""

import re

from pgmdsl.syntax.grammar import grammar


class Token(str):
    """Its type is the grammar's name for it, or `STRAY` for a character that starts no token."""

    __slots__ = ("end", "start", "type")
    type: str
    start: int
    end: int

    def retyped(self, type_: str, text: str | None = None) -> "Token":
        token = Token(text or self)
        token.type, token.start, token.end = type_, self.start, self.end
        return token


def lexed(text: str) -> list[Token]:
    keywords = {word: kind for kind, word in grammar().spellings.items() if word.isidentifier()}
    tokens = []
    for match in re.finditer(grammar().pattern, text):
        if kind := match.lastgroup:
            token = Token(word := match[kind])
            token.type = keywords.get(word, kind)
            token.start, token.end = match.span(kind)
            tokens.append(token)
    return tokens
