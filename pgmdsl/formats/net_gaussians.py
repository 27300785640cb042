"""Hugin's continuous nodes, as pgm source. Each has a `normal(mean, variance)` per case of its discrete parents."""

import re
from collections.abc import Iterator, Mapping
from itertools import product
from math import isfinite, prod

from pgmdsl.diagnostics import Span, counted, error, listing
from pgmdsl.formats.flat import label_texts, name_text
from pgmdsl.formats.net_syntax import Potential, balanced_text
from pgmdsl.model.imported import TableNode

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_NAME = r"[^\W\d]\w*"
_NORMAL = re.compile(r"normal\s*\(([^(),]*),([^(),]*)\)|[^\s()]+")
_TERM = re.compile(
    rf"\s*([-+])?\s*([-+])?\s*(?:({_NUMBER})(?:\s*\*\s*({_NAME}))?|({_NAME})(?:\s*\*\s*({_NUMBER}))?)\s*"
)
_HINT = "write `normal(2.5 + 4.2 * Parent, 1.4)`: a mean that is linear in the continuous parents, then the variance"


def declaration(potential: Potential, discrete: Mapping[str, TableNode]) -> str:
    """`discrete` has the discrete nodes by their names in the file."""
    child, *parents = potential.family.texts
    cases = [discrete[name] for name in parents if name in discrete]
    data = potential.data
    draws = list(_draws(data, [name for name in parents if name not in discrete]))
    if len(draws) != (wanted := prod(len(node.states) for node in cases)):
        message = f"this has {counted(len(draws), 'distribution')}, but `{child}` needs {wanted:,}"
        raise error(data, message, f"give one for each case of its discrete parents; {_HINT}")
    head = f"attribute {name_text(child, potential.family.span)}: Real ~"
    if not cases:
        return f"{head} {draws[0]}\n"
    patterns = product(*(label_texts(node.states, node.span) for node in cases))
    arms = "".join(f"  {', '.join(pattern)} -> {draw}\n" for pattern, draw in zip(patterns, draws))
    return f"{head} match {', '.join(name_text(node.name, node.span) for node in cases)} {{\n{arms}}}\n"


def _draws(data: Span, parents: list[str]) -> Iterator[str]:
    for match in _NORMAL.finditer(balanced_text(data)):
        span = data._replace(start=data.start + match.start(), end=data.start + match.end())
        if match[1] is None:
            raise error(span, "expected `normal(mean, variance)`", _HINT)
        if not re.fullmatch(rf"\s*\+?{_NUMBER}\s*", match[2]) or not isfinite(variance := float(match[2])):
            raise error(span, f"`{match[2].strip()[:40]}` is not a variance", "a variance is a number, 0 or more")
        mean = " + ".join(_terms(match[1], parents, span))
        yield f"Normal({mean}, var: {variance!r})" if variance else mean


def _terms(mean: str, parents: list[str], span: Span) -> Iterator[str]:
    at = 0
    while at < len(mean) or not at:
        term = _TERM.match(mean, at)
        if term is None or (at and not term[1]) or not isfinite(weight := float(term[3] or term[6] or 1)):
            raise error(span, "this mean is not a sum of numbers and of parents times numbers", _HINT)
        name, at = term[4] or term[5], term.end()
        if name and name not in parents:
            hint = f"its continuous parents are {listing(parents)}" if parents else "list it after the `|`"
            raise error(span, f"`{name}` is not a continuous parent of this node", hint)
        yield repr(-weight if (term[1] == "-") != (term[2] == "-") else weight) + (f" * `{name}`" if name else "")
