"""Long runs of plain `set` lines, as `pgm fit` writes them, found by one pattern instead of the parser."""

import re
from typing import NamedTuple, cast

from pgmdsl.diagnostics import Diagnostic, PgmError, Source, Span
from pgmdsl.syntax import tree
from pgmdsl.syntax.parser import parse_program

_SHORTEST = 32
_REST = r"[^;\n]*(?<=[0-9}])\n"
_RUN = re.compile(rf"^(set (\w+|`[^`\n]+`)\[){_REST}((?:\1{_REST}){{{_SHORTEST},}})(?=\1)", re.M)
NUMBER = r"-?[0-9]+(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?"
LABEL = r"[^\W\d]\w*|-?[0-9]+|`[^`\n]+`"


class Lines(NamedTuple):
    """The value of a `tree.Set` that stands for all of these lines. Whoever cannot read them in bulk parses them."""

    span: Span

    def parsed(self) -> list[tree.Statement]:
        return parse_program(_excerpt(self.span.source, self.span.start, self.span.end))


def parse_with_runs(source: Source) -> list[tree.Statement]:
    """The parser still reads the first and the last line of a run, which shows that the run stands on its own."""
    statements: list[tree.Statement] = []
    problems: list[Diagnostic] = []
    start = 0
    for run in [*_RUN.finditer(source.text), None]:
        try:
            statements += parse_program(_excerpt(source, start, run.start(3) if run else len(source.text)))
        except PgmError as failure:
            problems += failure.diagnostics
        if run:
            span, name = Span(source, *run.span(3)), tree.Name(Span(source, *run.span(2)), run[2].strip("`"))
            statements.append(tree.Set(span, name, cast(tree.Expr, Lines(span))))
            start = run.end()
    if problems:
        raise PgmError(*problems)
    return statements


def _excerpt(source: Source, start: int, end: int) -> Source:
    if end - start == len(source.text):
        return source
    return Source(source.name, source.text[start:end], source.first_line + source.text.count("\n", 0, start))
