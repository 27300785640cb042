"""Parsing, one top-level statement at a time, so that one mistake does not hide the next."""

from typing import Any

from pgmdsl.diagnostics import Diagnostic, PgmError, Source, Span, error
from pgmdsl.syntax import machine, messages, tree
from pgmdsl.syntax.layout import Layout
from pgmdsl.syntax.runs import tokens_with_runs
from pgmdsl.syntax.tokens import Token, lexed

_MOST_ERRORS = 50


class _Unfinished(PgmError):
    """The text's only fault is that it ends too soon."""


def parse_program(source: Source, tokens: list[Token] | None = None) -> list[tree.Statement]:
    """`tokens` are the source's, for a caller that has them already."""
    return _parse(source, "statement", lexed(source) if tokens is None else tokens)


def parse_with_runs(source: Source) -> list[tree.Statement]:
    """A long source may have `tree.Run`s in place of its plain lines."""
    return parse_program(source, tokens_with_runs(source))


def parse_run(span: Span) -> list[Any]:
    """The `Listing`, `Claim`, `Evidence` or `Set` nodes of a run, or of some of its statements."""
    return _parse(span.source, "plain", lexed(span.source, span.start, span.end))


def parse_statement(source: Source) -> tree.Statement:
    first, *others = parse_program(source)
    if others:
        raise error(others[0].span, "expected one statement", "give the others separately")
    return first


def is_unfinished(text: str, is_query: bool) -> bool:
    """Whether the text is sound so far, and needs more."""
    source = Source("", text)
    try:
        _parse(source, "query" if is_query else "statement", lexed(source))
    except PgmError as failure:
        return isinstance(failure, _Unfinished)
    return False


def parse_query(source: Source) -> tree.Query:
    """One query, with or without the word `query` before it."""
    queries = _parse(source, "query", lexed(source))
    if len(queries) != 1:
        span = queries[1].span if queries else None
        raise error(span, f"expected one query, found {len(queries)}", "a query looks like `P(X | Y = y)`")
    return queries[0]


def parse_variables(source: Source) -> tree.Query:
    """What may stand in the brackets of `map(...)`, as that query. Errors show only this text."""
    end = len(source.text)
    opening, closing = [Token.at("map", "NAME", 0, 0), Token.at("(", "LPAR", 0, 0)], Token.at(")", "RPAR", end, end)
    try:
        (query,) = _parse(source, "query", [*opening, *lexed(source), closing])
    except (PgmError, ValueError):
        raise error(Span(source, 0, end), "this does not name variables", "write `X` or `X(object)`") from None
    return query


def _parse(source: Source, start: str, tokens: list[Token]) -> list[Any]:
    nodes: list[Any] = []
    problems: list[Diagnostic] = []
    position = int(start == "query" and tokens[:1] == ["query"])
    while position < len(tokens) and len(problems) < _MOST_ERRORS:
        if tokens[position] in ("\n", ";"):
            position += 1
            continue
        layout = Layout(tokens, position, "query" if start == "query" else tokens[position])
        try:
            nodes.append(machine.run(source, layout, start))
        except (machine.Stuck, PgmError) as failure:
            has_ended = isinstance(failure, machine.Stuck) and failure.found is None
            problems += failure.diagnostics if isinstance(failure, PgmError) else [messages.unexpected(source, failure)]
            if has_ended and layout.position == len(tokens) and len(problems) == 1:
                raise _Unfinished(*problems) from None
            while not has_ended and layout.advance(()):
                pass
        position = layout.position
    if problems:
        raise PgmError(*problems)
    return nodes
