"""The blocks of a Hugin NET file, as written: nothing here knows what a name refers to."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from pgmdsl.arrays import Floats
from pgmdsl.diagnostics import Source, Span, error
from pgmdsl.formats.families import Family, decision_model, dynamic_network
from pgmdsl.formats.probabilities import read_rows
from pgmdsl.formats.words import Scanner, Words, words_in

COMMENT = r"%[^\r\n]*+"
_STRING = r'"(?:[^"\\\r\n]|\\.)*+"'
_TOKEN = re.compile(rf'(?:\s++|{COMMENT})*+(?:(?P<word>[^\s%"=;|(){{}}]++)|(?P<mark>.|\Z))', re.DOTALL)
_ITEM = re.compile(rf'{COMMENT}|(?P<word>{_STRING}|[^\s%"()]++)')
# Only an expression may hold `=`, or a forgotten `;` would swallow the next attribute.
_VALUE = re.compile(rf'(?:[^;"%{{}}=]++|{_STRING}|{COMMENT})*+')
_EXPRESSION = re.compile(rf'(?:[^;"%{{}}]++|{_STRING}|{COMMENT})*+')
_BLOCKS = ("node", "potential")

EXAMPLE = 'a NET file has blocks such as `node X { states = ("yes" "no"); }`'


class Node(NamedTuple):
    name: str
    attributes: dict[str, Span]  # each one's value
    span: Span
    is_continuous: bool = False


class Potential(NamedTuple):
    family: Words  # the child, then its parents
    attributes: dict[str, Span]

    @property
    def data(self) -> Span:
        child = self.family.texts[0]
        if "data" in self.attributes:
            return self.attributes["data"]
        if "model_data" in self.attributes:
            message = f"`{child}` is given by an expression, and only tables are read"
            raise error(self.attributes["model_data"], message, "switch the node to a manual table in Hugin")
        raise error(self.family.span_of(0), f"the potential of `{child}` has no `data`", "add `data = ( … );`")


class _Scanner(Scanner):
    TOKEN, COMMENT, EXAMPLE = _TOKEN, "%", EXAMPLE


def read_blocks(source: Source) -> Iterator[Node | Potential]:
    scanner = _Scanner(source, 0)
    is_class = scanner.accept("class")
    if is_class:
        scanner.name()
        scanner.expect("{")
    elif scanner.accept("net"):
        _attributes(scanner)
    while scanner.token != ("}" if is_class else ""):
        if is_class and _is_attribute(scanner):
            _attribute(scanner, {})
        else:
            yield _block(scanner)
    if is_class and scanner.accept("}") and scanner.token:
        raise error(scanner.span, "a NET file may hold only one class", "save the network as one flat class")


def strings(value: Span) -> Words:
    """The items of a list such as `("yes" "no")`."""
    items = [item for item in _ITEM.findall(value.source.text, value.start, value.end) if item]
    texts = [re.sub(r'\\(["\\])', r"\1", item[1:-1]) if item[0] == '"' else item for item in items]
    return words_in(texts, value, _ITEM)


def balanced_text(value: Span) -> str:
    """With blanks for its comments."""
    text = re.sub(COMMENT, lambda comment: " " * len(comment[0]), value.text)
    if text.count("(") != text.count(")"):
        raise error(value, "the parentheses of this list do not balance", "close each `(` with a `)`")
    return text


def nested_rows(value: Span, family: Family) -> Floats:
    """The parentheses only group the numbers, so their order is all that counts."""
    return read_rows(balanced_text(value).replace("(", " ").replace(")", " "), value, _ITEM, family)


def _is_attribute(scanner: _Scanner) -> bool:
    return _Scanner(scanner.source, scanner.end).token == "="


def _block(scanner: _Scanner) -> Node | Potential:
    span = scanner.span
    if scanner.accept("continuous"):
        scanner.keyword(("node",))
        span = scanner.span
        return Node(scanner.name(), _attributes(scanner), span, is_continuous=True)
    scanner.accept("discrete")
    if scanner.token in ("decision", "utility"):
        kind = scanner.name()
        raise decision_model(span, scanner.name(), kind)
    if scanner.token == "temporal":
        raise dynamic_network(span)
    if scanner.token in ("function", "instance"):
        message = f"this is a Hugin `{scanner.token}` node, and only chance nodes are read"
        raise error(span, message, "save a flat network of chance nodes")
    if scanner.keyword(_BLOCKS) == "potential":
        return Potential(_family(scanner), _attributes(scanner))
    span = scanner.span
    return Node(scanner.name(), _attributes(scanner), span)


def _family(scanner: _Scanner) -> Words:
    scanner.expect("(")
    start, names = scanner.start, [scanner.name()]
    if scanner.is_word:
        message = "this potential is over several variables, as in a chain graph"
        raise error(scanner.span, message, "a Bayesian network has `potential (Child | Parent1 Parent2)`")
    scanner.accept("|")
    while scanner.is_word:
        names.append(scanner.name())
    span = Span(scanner.source, start, scanner.start)
    scanner.keyword((")",))
    return words_in(names, span, _TOKEN)


def _attributes(scanner: _Scanner) -> dict[str, Span]:
    attributes: dict[str, Span] = {}
    scanner.keyword(("{",))
    while not scanner.accept("}"):
        _attribute(scanner, attributes)
    return attributes


def _attribute(scanner: _Scanner, attributes: dict[str, Span]) -> None:
    if not scanner.is_word or (scanner.token in _BLOCKS and not _is_attribute(scanner)):
        raise scanner.unexpected("`}`", "close the block above with `}`")
    span, key = scanner.span, scanner.name()
    if key in attributes and key in ("states", "data"):
        raise error(span, f"`{key}` is given twice", f"the first is at {attributes[key].where}")
    scanner.keyword(("=",))
    value = (_EXPRESSION if key == "model_data" else _VALUE).match(scanner.source.text, scanner.start)
    assert value
    attributes[key] = Span(scanner.source, *value.span())
    scanner.move_to(value.end())
    if not scanner.accept(";"):
        raise scanner.unexpected("`;`", f"end the value of `{key}` with `;`")
