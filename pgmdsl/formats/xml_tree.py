"""An XML file as elements that know their places."""

import re
from collections.abc import Collection
from functools import cached_property, partial
from pathlib import Path
from xml.parsers import expat

from pgmdsl.arrays import Floats
from pgmdsl.diagnostics import Source, Span, error, listing, suggest
from pgmdsl.files import read_bytes
from pgmdsl.formats.families import Family
from pgmdsl.formats.probabilities import read_rows
from pgmdsl.formats.words import CUT_SHORT, Words, words_in

DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>\n'
_WIDE_ENCODINGS = {b"\xff\xfe": "utf-16-le", b"<\0": "utf-16-le", b"\xfe\xff": "utf-16-be", b"\0<": "utf-16-be"}
_WORD = re.compile(r"<!--.*?-->|<[^>]*+>|(?P<word>[^\s<]++)", re.DOTALL)


class Element:
    __slots__ = ("attributes", "children", "end", "inner_text", "source", "start", "tag")

    def __init__(self, tag: str, attributes: dict[str, str], source: Source, start: int) -> None:
        self.tag, self.attributes, self.source = tag, attributes, source
        self.start = self.end = start  # `end` is where the closing tag begins
        self.children: list[Element] = []
        self.inner_text = ""  # after its last child

    @property
    def span(self) -> Span:
        return Span(self.source, self.start, self.source.text.find(">", self.start) + 1)

    @property
    def text(self) -> str:
        for child in self.children:
            raise error(child.span, f"<{self.tag}> holds only text, not <{child.tag}>", "write `<` as `&lt;`")
        return self.inner_text.strip()

    @property
    def words(self) -> Words:
        return words_in(self.text.split(), Span(self.source, self.start, self.end), _WORD)

    def rows(self, family: Family) -> Floats:
        return read_rows(self.text, Span(self.source, self.start, self.end), _WORD, family)

    def all(self, tag: str) -> list["Element"]:
        return [child for child in self.children if child.tag == tag]

    def optional(self, tag: str) -> "Element | None":
        found = self.all(tag)
        if len(found) > 1:
            raise error(found[1].span, f"this <{self.tag}> has a second <{tag}>", "keep one of them")
        return found[0] if found else None

    def one(self, tag: str) -> "Element":
        if (found := self.optional(tag)) is None:
            raise error(self.span, f"this <{self.tag}> has no <{tag}>", f"add <{tag}>…</{tag}> inside it")
        return found

    def allow_only(self, tags: Collection[str]) -> None:
        for child in self.children:
            if child.tag not in tags:
                hint = suggest(child.tag[:40], tags, f"it holds {listing(f'<{tag}>' for tag in tags)}")
                raise error(child.span, f"<{self.tag}> cannot hold <{child.tag[:40]}>", hint)


def words_of(elements: list[Element], texts: list[str], owner: Element) -> Words:
    """One name from each element."""
    for element, text in zip(elements, texts):
        if not text:
            raise error(element.span, f"this <{element.tag}> gives no name", "give it one, or remove it")
    return Words(texts, owner.span, lambda index: elements[index].span)


def read_xml(path: Path, root_tag: str, format_name: str) -> Element:
    root = _Builder(read_bytes(path), str(path)).root()
    if root.tag != root_tag:
        hint = "an XMLBIF file starts with <BIF> and ends in .xmlbif; GeNIe's starts with <smile> and ends in .xdsl"
        raise error(root.span, f"this file is not {format_name}: it starts with <{root.tag[:40]}>", hint)
    return root


class _Builder:
    """One pass, which expands no entity."""

    def __init__(self, content: bytes, name: str) -> None:
        self._bytes, self._name = content, name
        self._encoding = _WIDE_ENCODINGS.get(content[:2], "utf-8")
        self._byte = self._character = 0
        self._top = Element("", {}, Source(name, ""), 0)
        self._open, self._pieces = [self._top], list[str]()
        self._parser = parser = expat.ParserCreate()
        is_ascii = content.isascii() and content[:2] not in _WIDE_ENCODINGS
        self._position = partial(getattr, parser, "CurrentByteIndex") if is_ascii else self._counted_position
        parser.buffer_text = parser.specified_attributes = True
        parser.XmlDeclHandler, parser.CharacterDataHandler = self._declare, self._pieces.append
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.EntityDeclHandler, parser.SkippedEntityHandler = self._refuse_own_entity, self._refuse_entity

    def root(self) -> Element:
        try:
            self._parser.Parse(self._bytes, True)
        except expat.ExpatError as cause:
            hint = f"write `<` and `&` in names as `&lt;` and `&amp;`, declare the true encoding, and {CUT_SHORT}"
            raise error(self._here(), f"this is not well-formed XML: {expat.ErrorString(cause.code)}", hint) from None
        except (LookupError, ValueError) as cause:
            span, hint = Span(Source(self._name, ""), 0, 0), "save it again with the encoding UTF-8"
            raise error(span, f"cannot read this file's encoding: {cause}", hint) from None
        del self._parser, self._position  # Without these cycles the tree is freed at once, and never walked.
        return self._top.children[0]

    def _declare(self, _version: str, encoding: str | None, _standalone: int) -> None:
        if encoding and self._bytes[:2] not in _WIDE_ENCODINGS:
            self._encoding = encoding

    @cached_property
    def _source(self) -> Source:
        return Source(self._name, self._bytes.decode(self._encoding, "replace"))

    def _counted_position(self) -> int:
        """The parser counts bytes, and a span counts characters."""
        byte = max(self._parser.CurrentByteIndex, self._byte)
        self._character += len(self._bytes[self._byte : byte].decode(self._encoding, "replace"))
        self._byte = byte
        return self._character

    def _here(self) -> Span:
        return Span(self._source, position := max(self._position(), 0), position)

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        element = Element(tag, attributes, self._source, self._position())
        self._open[-1].children.append(element)
        self._open.append(element)
        self._pieces.clear()

    def _end(self, _: str) -> None:
        element = self._open.pop()
        element.end, element.inner_text = self._position(), "".join(self._pieces)
        self._pieces.clear()

    def _refuse_own_entity(self, entity: str, *_: object) -> None:
        message = f"this file has its own XML entity, `{entity[:40]}`, which is not read"
        raise error(self._here(), message, "write its text in place")

    def _refuse_entity(self, entity: str, _: bool) -> None:
        raise error(self._here(), f"the XML entity `{entity[:40]}` is not defined", "write its text in place")


def escape(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def is_plain_text(text: str) -> bool:
    """Whether XML readers give it back unchanged: some trim or squeeze white space."""
    return text.isprintable() and text == text.strip() and "  " not in text
