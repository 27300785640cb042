"""Parsing, one top-level statement at a time, so that one mistake does not hide the next."""

from typing import Any

from pgmdsl.diagnostics import Diagnostic, PgmError, Source, error
from pgmdsl.syntax import machine, messages, tree
from pgmdsl.syntax.grammar import grammar
from pgmdsl.syntax.layout import Layout
from pgmdsl.syntax.tokens import Token, lexed

_MOST_ERRORS = 50


class _Unfinished(PgmError):
    """The text's only fault is that it ends too soon."""


def parse_program(source: Source, tokens: list[Token] | None = None) -> list[tree.Statement]:
    """`tokens` are the source's, for a caller that has them already."""
    return _parse(source, "statement", tokens)


def parse_statement(source: Source) -> tree.Statement:
    first, *others = parse_program(source)
    if others:
        raise error(others[0].span, "expected one statement", "give the others separately")
    return first


def is_unfinished(text: str, is_query: bool) -> bool:
    """Whether the text is sound so far, and needs more."""
    try:
        _parse(Source("", text), "query" if is_query else "statement")
    except PgmError as failure:
        return isinstance(failure, _Unfinished)
    return False


def parse_query(source: Source) -> tree.Query:
    """One query, with or without the word `query` before it."""
    queries = _parse(source, "query")
    if len(queries) != 1:
        span = queries[1].span if queries else None
        raise error(span, f"expected one query, found {len(queries)}", "a query looks like `P(X | Y = y)`")
    return queries[0]


def _parse(source: Source, start: str, tokens: list[Token] | None = None) -> list[Any]:
    tokens = tokens or tokens_of(source)
    nodes: list[Any] = []
    problems: list[Diagnostic] = []
    position = 0
    while position < len(tokens) and len(problems) < _MOST_ERRORS:
        if tokens[position] in ("\n", ";") or (start == "query" and position == 0 and tokens[0] == "query"):
            position += 1
            continue
        layout = Layout(tokens, position, "query" if start == "query" else tokens[position])
        try:
            nodes.append(_statement(source, layout, start))
        except PgmError as failure:
            if isinstance(failure, _Unfinished) and not problems:
                raise
            problems += failure.diagnostics
            while layout.previous is not None and layout.advance(()):
                pass
        position = layout.position
    if problems:
        raise PgmError(*problems)
    return nodes


def tokens_of(source: Source) -> list[Token]:
    if (place := source.text.find("\0")) >= 0:  # no path can hold it
        raise PgmError(messages.stray_character(source, place))
    tokens, is_ascii = lexed(source.text), source.text.isascii()
    for token in tokens:
        if token.type == "STRAY" or not (is_ascii or token.type != "NAME" or token.isidentifier()):
            place = next((i for i, c in enumerate(token) if not f"_{c}".isidentifier()), 0)
            raise PgmError(messages.stray_character(source, token.start + place))
    return tokens


def _statement(source: Source, layout: Layout, start: str) -> Any:
    try:
        return machine.run(source, layout, start)
    except machine.Stuck as stuck:
        if stuck.found is None:
            layout.previous = None
        accepted = {kind: grammar().spellings.get(kind, "") for kind in sorted(stuck.accepted)}
        failure = _Unfinished if stuck.found is None and layout.position == len(layout.tokens) else PgmError
        raise failure(messages.unexpected(source, stuck.found, stuck.previous, stuck.opener, accepted)) from None
