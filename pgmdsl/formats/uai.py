"""Bayesian and Markov networks in the format of the UAI competitions. Variables are X0, X1, …, with values from 0."""

import re
import sys
from collections.abc import Iterator
from math import prod
from pathlib import Path

import numpy as np

from pgmdsl.arrays import Floats
from pgmdsl.diagnostics import Source, Span, counted, error
from pgmdsl.files import read_source
from pgmdsl.formats.families import MAX_PARENTS, TOO_LARGE
from pgmdsl.formats.probabilities import normalised, read_numbers
from pgmdsl.formats.rendering import Names, lines, row_texts
from pgmdsl.formats.uai_syntax import Tokens
from pgmdsl.formats.weights import is_bayesian, log_of, weight_tables
from pgmdsl.limits import MOST_VALUES
from pgmdsl.model.imported import TableFactor, TableNetwork, TableNode
from pgmdsl.model.numbered import NumberedNetwork

_ROUNDING = 5e-6  # how far from one a row of six-digit numbers sums
_AGRUM_COMMENT = re.compile(r"[0-9][ \t]++(#.*)")


def read(path: Path) -> TableNetwork:
    tokens = Tokens(read_source(path))
    (kind,), span = tokens.take(1, "`BAYES` or `MARKOV`").texts, tokens.last_span
    if kind.upper() not in ("BAYES", "MARKOV"):
        raise error(span, f"expected `BAYES` or `MARKOV`, not `{kind[:40]}`", "a UAI file starts with one of them")
    is_bayes, sizes = kind.upper() == "BAYES", _sizes(tokens)
    scopes = _scopes(tokens, len(sizes), is_bayes)
    if any(len(scope) > 1 + is_bayes for scope in scopes):
        _refuse_agrum_order(tokens.source)
    tables = [_table(tokens, [sizes[variable] for variable in scope]) for scope in scopes]
    tokens.require_end("its last table")
    return _network(sizes, scopes, tables, is_bayes, span)


def _sizes(tokens: Tokens) -> list[int]:
    count = tokens.whole_number("the number of variables")
    if not count:
        raise error(tokens.last_span, "this file declares no variables", "a network has at least one")
    sizes, room = [], MOST_VALUES + tokens.left
    for variable in range(count):
        size = tokens.whole_number("a variable's number of values")
        if not size:
            raise error(tokens.last_span, f"`X{variable}` has no values", "a variable has at least one")
        room -= size
        if size > MOST_VALUES or room < 0:
            message = f"`X{variable}` has {size:,} values, which takes this file past the limit of {MOST_VALUES:,}"
            raise error(tokens.last_span, message, "check the list of sizes")
        sizes.append(size)
    return sizes


def _scopes(tokens: Tokens, variable_count: int, is_bayes: bool) -> list[list[int]]:
    count = tokens.whole_number("the number of tables")
    if is_bayes and count != variable_count:
        message = f"this file has {counted(count, 'table')} for {counted(variable_count, 'variable')}"
        raise error(tokens.last_span, message, "a `BAYES` file has one for each; otherwise start it with `MARKOV`")
    scopes, children = [], set()
    for _ in range(count):
        scopes.append(scope := _scope(tokens, variable_count))
        if is_bayes and (not scope or scope[-1] in children):
            message = f"`X{scope[-1]}` is the child of two tables" if scope else "this table has no child"
            raise error(tokens.last_span, message, "in a `BAYES` file the child comes last in its scope")
        children.update(scope[-1:])
    return scopes


def _scope(tokens: Tokens, variable_count: int) -> list[int]:
    length = tokens.whole_number("the length of a scope")
    if length > MAX_PARENTS + 1:
        raise error(tokens.last_span, f"this scope has {length:,} variables; the limit is {MAX_PARENTS + 1}", TOO_LARGE)
    scope: list[int] = []
    for _ in range(length):
        variable = tokens.whole_number("a variable's number")
        if variable >= variable_count:
            hint = f"the variables are numbered from 0 to {variable_count - 1}"
            raise error(tokens.last_span, f"there is no variable {variable}", hint)
        if variable in scope:
            raise error(tokens.last_span, f"variable {variable} is in this scope twice", "list each once")
        scope.append(variable)
    return scope


def _refuse_agrum_order(source: Source) -> None:
    if "#" in source.text and (comment := _AGRUM_COMMENT.search(source.text)):
        message = "this comment is in the style of aGrUM, whose UAI files order their tables differently"
        hint = (
            "save the network as BIF; or, if the last variable of each scope does change fastest, remove the comments"
        )
        raise error(Span(source, *comment.span(1)), message, hint)


def _table(tokens: Tokens, shape: list[int]) -> Floats:
    count = tokens.whole_number("the length of a table")
    if count != prod(shape):
        message = f"this table has {counted(count, 'number')}, but its scope needs {prod(shape):,}"
        raise error(tokens.last_span, message, "tables come in the order of their scopes, each after its length")
    words = tokens.take(count, "the rest of a table")
    return read_numbers(words, sys.float_info.max, "weight", "write numbers of 0 or more, such as 0.25").reshape(shape)


def _network(
    sizes: list[int], scopes: list[list[int]], tables: list[Floats], is_bayes: bool, span: Span
) -> TableNetwork:
    """A `BAYES` table whose rows do not sum to one becomes a factor, so the product stays as the file defines it."""
    labels = {size: tuple(map(str, range(size))) for size in set(sizes)}
    nodes = [TableNode(f"X{variable}", labels[size], (), None, span) for variable, size in enumerate(sizes)]
    factors = []
    for scope, table in zip(scopes, tables):
        names = tuple(nodes[variable].name for variable in scope)
        with np.errstate(over="ignore"):
            rows = normalised(table, _ROUNDING) if is_bayes else None
        if rows is None:
            factors.append(TableFactor(names, log_of(table), span))
        else:
            nodes[scope[-1]] = nodes[scope[-1]]._replace(parents=names[:-1], table=rows)
    return TableNetwork(nodes, factors)


def write(network: NumberedNetwork) -> Iterator[str]:
    tables, count = weight_tables(network, "UAI"), len(network.names)
    sizes = " ".join(network.nodes.each(lambda table: str(len(table.axes[-1]))).tolist())
    yield f"{'BAYES' if is_bayesian(network) else 'MARKOV'}\n{count}\n{sizes}\n{len(tables.scopes)}\n"
    scopes = Names(map(str, range(count))).listed(tables.scopes, " ")
    yield from lines(tables.each(lambda table: f"{len(table.axes)} "), scopes, "\n")
    yield from lines(tables.each(lambda table: _table_text(table.cells)))


def _table_text(table: Floats) -> str:
    return f"\n{table.size}\n" + "".join([f" {row}\n" for row in row_texts(table)])
