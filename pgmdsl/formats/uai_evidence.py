"""The evidence that goes with a UAI network: a count, then pairs of a variable and its value."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pgmdsl.diagnostics import Span, error
from pgmdsl.files import read_source
from pgmdsl.formats.uai_syntax import Tokens, without_comments
from pgmdsl.model.imported import TableFinding, TableNetwork
from pgmdsl.model.numbered import NumberedNetwork


def read(path: Path) -> TableNetwork:
    tokens = Tokens(read_source(path))
    spans, findings = tokens.all_spans(), []
    if _starts_with_case_count(tokens, spans):
        tokens.position += 1
    for _ in range(tokens.whole_number("the number of observed variables")):
        variable, value = tokens.whole_number("a variable's number"), tokens.whole_number("a value")
        span = spans[tokens.position - 2].through(spans[tokens.position - 1])
        findings.append(TableFinding(f"X{variable}", str(value), span))
    tokens.require_end("its last observation")
    return TableNetwork(findings=findings)


def _starts_with_case_count(tokens: Tokens, spans: list[Span]) -> bool:
    """The 2010 form has the number of cases on a line of its own, and then a line for each."""
    lines = [words for line in without_comments(tokens.source.text).splitlines() if (words := line.split())]
    cases = lines[1:]
    if not cases or lines[0] != [str(len(cases))] or not all(map(_is_case, cases)):
        return False
    if len(cases) > 1:
        raise error(spans[0], f"this file holds {len(cases):,} cases of evidence", "give one case to a file")
    return True


def _is_case(words: list[str]) -> bool:
    return len(words) % 2 == 1 and words[0] == str(len(words) // 2)


def write(network: NumberedNetwork) -> Iterator[str]:
    variables, states, _ = network.findings
    yield " ".join(map(str, [len(variables), *np.column_stack([variables, states]).ravel().tolist()])) + "\n"
