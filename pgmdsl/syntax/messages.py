"""Syntax errors in the user's words."""

import re

from pgmdsl.diagnostics import Diagnostic, Source, Span, closest
from pgmdsl.syntax.machine import Stuck
from pgmdsl.syntax.spelling import STATEMENTS
from pgmdsl.syntax.tokens import Token

# Habits from other languages, as the text that runs up to the unexpected token.
_SLIPS = (
    (r"//|/\*", "a comment starts with `#`"),
    (r"=>", "an arm is written `pattern -> value`"),
    (r"\?", "write `if condition then a else b`"),
    (r"\battribute \w+(\([^()\n]*\))? *\|", "the parents of an attribute are whatever its CPD reads after `~`"),
    (r"\|\|?", "write `or` to join conditions"),
    (r"\bfor \w+ in", "write `for x: Class`"),
    (r"\bfor [^\n()]*\bif", "a condition follows `where`"),
    (r"\(\w+: *\w+ where", "write `count(true for x: Class where ...)`"),
    (r"\bdef \w+ *=", "a def has parentheses: `def name() = ...`; a fixed value is a `const`"),
    (r"(\b(and|or|xor|iff|implies)|[-+*/<>]|[=!<>]=) *if\b *\S*", "put the `if` expression in parentheses"),
    (r"([-+*/<>]|[=!<>]=) *not\b *\S*", "put the `not` expression in parentheses"),
    (r"[\w)\]] +if\b", "write `if condition then a else b`"),
    (r"[{;\n] *attribute \w+", "a class holds known fields; attributes go in `plate x: Class { ... }`"),
    (r"[{;\n] *not \w+", "a skeleton lists what holds; all other tuples are false"),
)
# Statements that lack their first word, as the text from the unexpected token on.
_HEADLESS = (
    (r"\w+(\([^()\n]*\))? *(:[^~\n]*)?~", "write `attribute Name: Type ~ ...`"),
    (r"(P|E|map|filter|loglik)\(", "a query in a file follows the word `query`"),
    (r"\w+(:|\.\w+ *=)", "objects and their fields are listed inside `skeleton { ... }`"),
    (r"\w+ *=", "write `const name = ...`, or `observe X = value`"),
    (r"\w+\(", "a def with a block follows the word `use`; a relation's tuple belongs inside `skeleton { ... }`"),
)
_OPERATOR_TYPES = frozenset(
    {"IFF", "XOR", "IMPLIES", "OR", "AND", "NOT", "DOUBLE_EQUAL", "COMPARE", "PLUS", "MINUS", "POWER", "TIMES"}
    | {"IS", "IN", "DOT", "LPAR", "LSQB"}
)


def _span(source: Source, token: Token) -> Span:
    return Span(source, token.start, token.end)


def unexpected(source: Source, stuck: Stuck) -> Diagnostic:
    found, previous, opener, accepted = stuck.found, stuck.previous, stuck.opener, stuck.accepted
    wanted = _summary(accepted)
    if found is None or found.type == "_END":
        end = previous.end if previous else 0
        if found is None and opener is not None:
            return Diagnostic(_span(source, opener), f"this `{opener}` is never closed", f"expected {wanted}")
        hint = "put a comma between items" if {"COMMA", "RBRACE"} <= accepted.keys() else "finish it on this line"
        if re.search(r"\bquery +\w+$", source.text[max(0, end - 80) : end]):
            hint = f"write `query P({previous})`"
        return Diagnostic(Span(source, end, end), f"expected {wanted} before the line ends", hint)
    hint = _hint(source, found, previous, opener, accepted) or f"write {wanted} here"
    return Diagnostic(_span(source, found), f"expected {wanted}, found `{found}`", hint)


def _summary(accepted: dict[str, str]) -> str:
    if "ATTRIBUTE" in accepted:
        return "a statement"
    if "NUMBER" in accepted:
        return "an expression" if "IF" in accepted else "a value"
    if "NAME" in accepted and "STRING" not in accepted:
        return "a name"
    shown = set(accepted) - {"QUOTED_NAME"}
    if "PLUS" in shown:
        shown = {kind for kind in shown - _OPERATOR_TYPES if accepted[kind] != ".."}
    words = {"$END": "the end of the line", "_END": "the end of the line", "NAME": "a name", "STRING": "a quoted path"}
    options = sorted({words.get(kind) or f"`{accepted[kind]}`" for kind in shown}) or ["an operator"]
    return options[0] if len(options) == 1 else f"{', '.join(options[:-1])} or {options[-1]}"


def _hint(source: Source, found: Token, previous: Token | None, opener: Token | None, accepted: dict[str, str]) -> str:
    start, end = (previous or found).start, found.end
    for pattern, hint in _SLIPS:
        if any(slip.end() >= end for slip in re.compile(pattern).finditer(source.text, max(0, start - 80), end + 1)):
            return hint
    for pattern, hint in _HEADLESS if "ATTRIBUTE" in accepted else ():
        if re.compile(pattern).match(source.text, found.start):
            return hint
    keywords = STATEMENTS if "ATTRIBUTE" in accepted else [word for word in accepted.values() if word.isalpha()]
    if found.type == "NAME" and (keyword := closest(found, keywords)):
        return f"did you mean `{keyword}`?"
    if "ATTRIBUTE" in accepted:
        return "a statement starts with a keyword such as `attribute`, `plate`, `class`, `observe` or `query`"
    if opener is not None and opener != "{" and found in STATEMENTS and "\n" in source.text[opener.end : end]:
        return f"the `{opener}` on line {_span(source, opener).line} is not closed"
    if previous is not None and previous.type == "NUMBER" and previous.end == found.start and found[0].isalpha():
        return f"put a name that starts with a digit in backticks: `{previous}{found}`"
    if found == "=" and "NUMBER" not in accepted:
        if opener == "(" and {"COLON", "PLUS"} <= accepted.keys():
            return "name an argument with a colon, as in `sd: 1`, or compare with `==`"
        is_declaration = "COLON" in accepted and not {"FOR", "RBRACE", "$END"} & accepted.keys()
        return "give the type first, as in `: Bool`" if is_declaration else "compare with `==`"
    if found.type in ("COMPARE", "DOUBLE_EQUAL") and "NUMBER" not in accepted and "NAME" not in accepted:
        return "comparisons do not chain: write `a < b and b < c`"
    if found == "," and {"_END", "$END"} & accepted.keys():
        return "separate statements with `;` or a line break, and join conditions with `and`"
    if "COLON" in accepted and found.type in ("NAME", "LBRACE", "NUMBER", "TILDE") and "COMMA" not in accepted:
        return "a type follows a colon, as in `attribute X: Bool`"
    return "an `if` always has an `else`" if "ELSE" in accepted and "RPAR" not in accepted else ""
