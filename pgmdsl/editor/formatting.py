"""The formatter. It changes only spaces and blank lines: where a line breaks is the author's choice."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple, get_args

from pgmdsl.diagnostics import Source, display_width
from pgmdsl.garbage import without_collecting
from pgmdsl.syntax import tree
from pgmdsl.syntax.parser import parse_program
from pgmdsl.syntax.runs import tokens_with_runs
from pgmdsl.syntax.spelling import KEYWORDS
from pgmdsl.syntax.tokens import Token

_STEP = 2
_OPENERS, _CLOSERS = ("(", "[", "{"), (")", "]", "}")
_BRACKETS_AND_SIGN = {*_OPENERS, *_CLOSERS, "-"}
_ENTRIES = {*get_args(tree.Statement), tree.Arm, tree.Fact, tree.Field}
_KEYWORDS, _VALUES = set(KEYWORDS), {"NAME", "QUOTED_NAME", "NUMBER", "STRING"}
_TIGHT_BEFORE, _TIGHT_AFTER = {",", ";", ":", "?", ")", "]", ".", ".."}, {"(", "[", ".", ".."}


class _Marks(NamedTuple):
    """What the tree says about tokens, by their numbers."""

    names: set[int]  # as opposed to keywords; only for the words that may be either
    entries: set[int]  # the first tokens of statements, arms, facts and fields
    arms: set[int]
    literals: set[int]  # braces around values, and not around a block
    ifs: dict[int, int]  # for each `else` of an `if`, that `if`


@dataclass
class _Level:
    """One pair of brackets, or the file."""

    outer: int  # the indent of its closer
    inner: int  # of what it holds
    is_block: bool
    entry: int = 0  # the indent of the line on which its latest entry began
    depth: int = 1  # how many steps further in that entry's next line goes


@dataclass
class _Line:
    indent: int
    cells: list[str] = field(default_factory=list)  # A match arm has one for each pattern, and then the rest.
    comment: str = ""
    table: object = None  # the same for the arms of one match


@without_collecting()
def formatted(source: Source) -> str:
    """Raises the errors of a text that does not parse."""
    tokens = tokens_with_runs(source)
    statements = parse_program(source, tokens)
    lines = _without_spare_blanks(list(_Layout(source.text, tokens, _marks(statements, tokens)).lines()))
    _align_arms(lines)
    return "".join(f"{line}\n" for line in _with_comments(lines))


def _marks(statements: list[tree.Statement], tokens: list[Token]) -> _Marks:
    marks, starts = _Marks(set(), set(), set(), set(), {}), [token.start for token in tokens]
    for node in tree.walk(statements, skipping=tree.Number):
        kind = type(node)
        if kind is tree.Braces or (kind is tree.Name and node.text in _KEYWORDS):
            number = bisect_left(starts, node.span.start)
            while tokens[number] in ("(", "\n"):  # Its span takes in the brackets around it.
                number += 1
            (marks.names if kind is tree.Name else marks.literals).add(number)
        elif kind is tree.If:
            before = range(bisect_left(starts, node.otherwise.span.start) - 1, 0, -1)
            marks.ifs[next(each for each in before if tokens[each] != "\n")] = bisect_left(starts, node.span.start)
        elif kind in _ENTRIES:
            marks.entries.add((number := bisect_left(starts, node.span.start)) - (kind is tree.Query))
            if kind is tree.Arm:
                marks.arms.add(number)
    return marks


class _Layout:
    def __init__(self, text: str, tokens: list[Token], marks: _Marks) -> None:
        self._text, self._tokens, self._marks = text, tokens, marks
        self._levels = [_Level(0, 0, is_block=True)]
        self._signs: set[int] = set()  # the minuses that are not subtractions
        self._indents: list[int] = []  # of each token's line
        self._last = -1  # the latest token that is not a line break

    def lines(self) -> Iterator[_Line]:
        breaks = [number for number, token in enumerate(self._tokens) if token == "\n"]
        comments: list[_Line] = []
        for first, end in zip([0, *(number + 1 for number in breaks)], [*breaks, len(self._tokens)]):
            start = self._tokens[end - 1].end if end else 0
            comment = self._text[start : self._tokens[end].start if end < len(self._tokens) else None].strip()
            if first == end:
                comments.append(_Line(self._levels[-1].inner, comment=comment))
                continue
            if self._tokens[first].type in ("RUN", "SET_RUN"):
                level = self._levels[-1]
                line, *others = _lines_of_run(self._tokens[first], level.inner)
                self._last, level.entry, level.depth = first, level.inner, 1
            else:
                line, others = self._line(first, end), []
                line.comment = comment
            for above in comments:  # A comment stands over what it is about.
                above.indent = above.indent if self._tokens[first] in _CLOSERS else line.indent
            yield from (*comments, line, *others)
            comments = []
        yield from comments

    def _line(self, first: int, end: int) -> _Line:
        line, level = _Line(self._indent(first)), self._levels[-1]
        cells: list[list[str]] = [[]]  # joined once, since a line may list 100,000 ids
        in_patterns = first in self._marks.arms and "->" in self._tokens[first:end]
        line.table = level if in_patterns else None
        column = line.indent
        for number in range(first, end):
            token, gap = self._tokens[number], self._gap(number) if number > first else ""
            if in_patterns and self._levels[-1] is level and (token == "->" or self._tokens[number - 1] == ","):
                cells.append([token])
                in_patterns = token != "->"
            else:
                cells[-1].append(gap + token)
                column += len(gap) + (len(token) if token.isascii() else display_width(token))
            if token in _BRACKETS_AND_SIGN or number in self._marks.entries:
                self._pass(number, line, column, is_last=number + 1 == end)
            self._last = number
        self._indents += [line.indent] * (end - len(self._indents))
        line.cells = list(map("".join, cells))
        return line

    def _indent(self, number: int) -> int:
        """A tree of `if`s steps in after each `then` or `else` that ends a line."""
        usual = self._usual_indent(number)
        if number in self._marks.ifs:
            return max(usual, self._indents[self._marks.ifs[number]])
        if self._last >= 0 and self._tokens[self._last] in ("then", "else") and self._last not in self._marks.names:
            return max(usual, self._indents[self._last] + _STEP)
        return usual

    def _usual_indent(self, number: int) -> int:
        token, level = self._tokens[number], self._levels[-1]
        if token in _CLOSERS:
            return level.outer
        if not level.is_block or number in self._marks.entries:
            return level.inner
        if token == "{" and number not in self._marks.literals:
            return level.entry
        indent = level.entry + _STEP * level.depth
        level.depth += token in ("~", "=") and level.depth == 1
        return indent

    def _pass(self, number: int, line: _Line, column: int, is_last: bool) -> None:
        token, level = self._tokens[number], self._levels[-1]
        if number in self._marks.entries:
            level.entry, level.depth = line.indent, 1
        if token == "-" and (number in self._marks.entries or not self._ends_a_value(self._last)):
            self._signs.add(number)
        elif token in _CLOSERS:
            self._levels.pop()
        elif token in _OPENERS:
            is_block = token == "{" and number not in self._marks.literals
            outer = level.entry if is_block and level.is_block and not self._holds_arms(number) else line.indent
            is_hanging = is_last or is_block or line.table is not None
            inner = outer + _STEP if is_hanging else column
            self._levels.append(_Level(outer, inner, is_block, inner))

    def _holds_arms(self, opener: int) -> bool:
        first = next(number for number in range(opener + 1, len(self._tokens)) if self._tokens[number] != "\n")
        return first in self._marks.arms

    def _ends_a_value(self, number: int) -> bool:
        token = self._tokens[number]
        return token.type in _VALUES or token in _CLOSERS or number in self._marks.names

    def _gap(self, number: int) -> str:
        """Closing up fuses no tokens in a text that parses, where a name follows `.` and a value follows a sign."""
        before, token = self._tokens[number - 1], self._tokens[number]
        if before == "{" or token == "}":
            return " " if self._levels[-1].is_block and (before, token) != ("{", "}") else ""
        if token in _TIGHT_BEFORE or before in _TIGHT_AFTER:
            return ""
        is_applied = token in ("(", "[") and self._ends_a_value(number - 1) and before.type != "STRING"
        return "" if is_applied or number - 1 in self._signs else " "


def _lines_of_run(run: str, indent: int) -> Iterator[_Line]:
    """Its statements are so plain that their punctuation alone says where spaces go."""
    goes_on = False
    for code, comment in re.findall(r"^[^\S\n]*((?:[^`#\n]+|`.*?`)*)(.*)", run, re.M):
        pieces = code.split("`")
        pieces[::2] = map(_spaced, pieces[::2])
        yield _Line(indent + _STEP * goes_on, ["`".join(pieces).rstrip()] if code else [], comment.rstrip())
        goes_on = code.rstrip().endswith(",") if code else goes_on


def _spaced(code: str) -> str:
    text = code.replace(",", ", ").replace(";", "; ").replace(":", ": ").replace("=", " = ")
    text = re.sub(r"\s\s+", " ", text) if "  " in text or not text.isprintable() else text
    return text.replace("( ", "(").replace(" )", ")").replace(" ,", ",").replace(" ;", ";")


def _without_spare_blanks(lines: list[_Line]) -> list[_Line]:
    """One in a row at most, and none just inside a block or at the ends of the file."""
    kept: list[_Line] = []
    for line in lines:
        if not (line.cells or line.comment) and (not kept or _is_blank(kept[-1]) or _opens(kept[-1])):
            continue
        if kept and _is_blank(kept[-1]) and line.cells and line.cells[0].startswith(_CLOSERS):
            kept.pop()
        kept.append(line)
    return kept[:-1] if kept and _is_blank(kept[-1]) else kept


def _is_blank(line: _Line) -> bool:
    return not (line.cells or line.comment)


def _opens(line: _Line) -> bool:
    return bool(line.cells) and line.cells[-1].endswith(_OPENERS)


def _align_arms(lines: list[_Line]) -> None:
    tables: dict[tuple[int, int], list[_Line]] = {}
    for line in lines:
        if line.table is not None:
            tables.setdefault((id(line.table), len(line.cells)), []).append(line)
    for arms in tables.values():
        for column in range(len(arms[0].cells) - 1):
            width = max(display_width(arm.cells[column]) for arm in arms)
            for arm in arms:
                arm.cells[column] += " " * (width - display_width(arm.cells[column]))


def _with_comments(lines: list[_Line]) -> Iterator[str]:
    """Comments after code on adjacent lines start in one column."""
    for is_remarked, run in groupby(lines, lambda line: bool(line.cells and line.comment)):
        texts = [(" " * line.indent + " ".join(line.cells), line.comment) for line in run]
        width = max(display_width(code) for code, _ in texts) + 2 if is_remarked else 0
        for code, comment in texts:
            yield (code + " " * (width and width - display_width(code)) + comment).rstrip()
