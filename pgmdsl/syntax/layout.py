"""The rules that lie between the lexer and the parser: line breaks, soft keywords, and `=` for `==`."""

from collections.abc import Container
from dataclasses import dataclass

from pgmdsl.syntax.spelling import EXPECTS_MORE, JOINS, LOGICAL_WORDS
from pgmdsl.syntax.tokens import Token

_FOLLOWS_A_NAME = frozenset({",", ":", "->", "|", ")", "}", "]", ".", "=", "==", "!=", "\n", ";", ""})
_OPENS_AN_EXPRESSION = frozenset({"if", "not", "match", "observe", "given", "do"})
_ALWAYS_ITSELF = frozenset({"NAME", "NUMBER", "QUOTED_NAME", "DOT", "COLON", "RUN", "SET_RUN"})
_EVIDENCE = frozenset({"observe", "given", "do"})


@dataclass
class _Bracket:
    opener: Token | None  # None outside all brackets
    holds_arms: bool = False
    holds_facts: bool = False
    awaits_arms: bool = False
    is_past_assignment: bool = False  # on this line; for an arm, past its `->`


class Layout:
    """Walks the tokens of one top-level statement, and says what the parser should get for each."""

    def __init__(self, tokens: list[Token], position: int, keyword: str) -> None:
        self.tokens = tokens
        self.position = position
        self.previous: Token | None = None
        self.open_bracket: Token | None = None
        self._keyword = keyword
        self._brackets = [_Bracket(None)]

    @property
    def depth(self) -> int:
        return len(self._brackets) - 1

    def advance(self, acceptable: Container[str]) -> Token | None:
        """The next token for a parser that can take the `acceptable` types; None at the statement's end."""
        while self.position < len(self.tokens):
            token = self.tokens[self.position]
            self.position += 1
            if token.type in _ALWAYS_ITSELF or (token == "," and not self._brackets[-1].is_past_assignment):
                pass
            elif self._is_separator(token):
                while self._peek(0) == "\n" or (self._peek(0) == ";" and not self._in_parentheses()):
                    self.position += 1
                if self._continues(token):
                    continue
                if self.open_bracket is None:
                    return None
                token = token.retyped("_END")
                self._brackets[-1].is_past_assignment = False
            else:
                token = self._in_context(token, acceptable)
                self.open_bracket = self._brackets[-1].opener
            self.previous = token
            return token
        return None

    def _peek(self, ahead: int) -> str:
        place = self.position + ahead
        return self.tokens[place] if place < len(self.tokens) else ""

    def _in_parentheses(self) -> bool:
        return self.open_bracket in ("(", "[")

    def _is_separator(self, token: Token) -> bool:
        inner = self._brackets[-1]
        ends_an_arm = token == "," and inner.holds_arms and inner.is_past_assignment and not inner.awaits_arms
        return token == "\n" or ends_an_arm or (token == ";" and not self._in_parentheses())

    def _continues(self, separator: Token) -> bool:
        following = self._peek(0)
        if self._in_parentheses() or self.previous is None or self.previous == "{" or following == "}":
            return True
        if separator != "\n":
            return False
        if self.previous == "," and self._brackets[-1].holds_facts:
            # A trailing comma, if the next line is plainly another fact.
            is_run = isinstance(following, Token) and following.type == "RUN"
            return not (is_run or following in _OPENS_AN_EXPRESSION or self._peek(1) in (":", "(", "."))
        if self.previous.type != "NAME" and self.previous in EXPECTS_MORE:
            return True
        if following == "-":
            return not self._brackets[-1].holds_arms
        if following in JOINS:
            return not (following.isidentifier() and self._peek(1) in _FOLLOWS_A_NAME - {"\n"})
        return following == "{"

    def _in_context(self, token: Token, acceptable: Container[str]) -> Token:
        text, inner = token, self._brackets[-1]
        if token.type != "NAME" and text.isidentifier():
            if token.type not in acceptable or (text in _OPENS_AN_EXPRESSION and self._peek(0) in _FOLLOWS_A_NAME):
                return token.retyped("NAME")
            inner.awaits_arms |= text == "match"
            inner.is_past_assignment |= not inner.holds_arms and (text == "where" or text in LOGICAL_WORDS)
        elif text == "->":
            inner.is_past_assignment = True
        elif text in ("(", "["):
            self._brackets.append(_Bracket(token))
        elif text == "{":
            holds_facts = inner.opener is None and self._keyword in ("skeleton", "load")
            self._brackets.append(_Bracket(token, inner.awaits_arms, holds_facts))
            inner.awaits_arms = False
        elif text in (")", "]", "}") and inner.opener is not None:
            self._brackets.pop()
        elif text == "=" and self._keyword in ("query", "skeleton", "load", *_EVIDENCE):
            is_fact = inner.holds_facts or (inner.opener is None and self._keyword in _EVIDENCE)
            assigns = is_fact and not inner.is_past_assignment and not self._has_another_equals()
            inner.is_past_assignment |= not inner.holds_arms
            return token if assigns else token.retyped("DOUBLE_EQUAL", "==")
        return token

    def _has_another_equals(self) -> bool:
        """Whether the line goes on as `a = x and b = y`, where each `=` compares."""
        ahead, is_joined = 0, False
        while (text := self._peek(ahead)) not in ("", "\n", ";", "}", "where", "if", "("):
            if text == "=":
                return is_joined
            ahead, is_joined = ahead + 1, is_joined or text in LOGICAL_WORDS
            ahead += self._length_of_parentheses(ahead)
        return False

    def _length_of_parentheses(self, ahead: int) -> int:
        length = depth = 0
        while (text := self._peek(ahead + length)) == "(" or (depth and text):
            length, depth = length + 1, depth + (text == "(") - (text == ")")
        return length
