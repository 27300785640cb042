"""A network as other tools store one: named variables and full tables."""

from collections.abc import Sequence
from typing import NamedTuple

from pgmdsl.arrays import Floats
from pgmdsl.diagnostics import Source, Span


class TableNode(NamedTuple):
    name: str
    states: tuple[str, ...]
    parents: tuple[str, ...]
    table: Floats | None  # (*parent states, own states), C order, each row summing to one; None if it has no CPD
    span: Span


class TableFactor(NamedTuple):
    scope: tuple[str, ...]  # distinct
    log_table: Floats  # an axis for each variable, C order; -inf for zero
    span: Span
    keyword: str | None = None  # "observe" or "given", if it is a likelihood and no part of the network


class TableFinding(NamedTuple):
    name: str
    state: str
    span: Span
    keyword: str = "observe"


class TableNetwork(NamedTuple):
    nodes: Sequence[TableNode] = ()
    factors: Sequence[TableFactor] = ()
    findings: Sequence[TableFinding] = ()
    programs: Sequence[Source] = ()  # what is more than tables, such as a dynamic network, as pgm source
