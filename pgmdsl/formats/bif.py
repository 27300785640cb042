"""Bayesian networks in the Interchange Format (BIF), as bnlearn, aGrUM and JavaBayes write it."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path

from pgmdsl.arrays import Floats
from pgmdsl.files import read_source
from pgmdsl.formats.bif_syntax import EXAMPLE, Probability, read_blocks
from pgmdsl.formats.bif_tables import read_block
from pgmdsl.formats.families import Definition, Dialect, Variable, assemble
from pgmdsl.formats.names import Spelling, is_identifier
from pgmdsl.formats.rendering import lines, row_texts
from pgmdsl.model.imported import TableNetwork
from pgmdsl.model.numbered import NumberedNetwork

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,8}")


def read(path: Path) -> TableNetwork:
    source = read_source(path)
    blocks = list(read_blocks(source))
    variables = [block for block in blocks if isinstance(block, Variable)]
    definitions = [
        Definition(block.family, block.body.end - block.body.start, partial(read_block, block))
        for block in blocks
        if isinstance(block, Probability)
    ]
    return assemble(source, variables, definitions, Dialect("probability block", EXAMPLE))


def write(network: NumberedNetwork) -> Iterator[str]:
    spelling = Spelling(network, is_identifier, lambda state: is_identifier(state) or _INTEGER.fullmatch(state))
    names, parents = spelling.names, network.nodes.scopes[:, :-1]
    yield "network unnamed {\n}\n"
    types = spelling.declared(lambda states: f" {{\n  type discrete [ {len(states)} ] {{ {', '.join(states)} }};\n")
    yield from lines("variable ", names.column, types, *spelling.properties('  property {} = "{}";\n'), "}\n")
    entries = network.nodes.each(lambda table: _entries(table.cells, list(map(spelling.states, table.axes[:-1]))))
    yield from lines("probability ( ", names.column, names.listed(parents, ", ", " | "), " ) {\n", entries, "}\n")


def _entries(table: Floats, parent_states: list[list[str]]) -> str:
    """Labelled rows, because tools disagree on the order of a conditional `table`."""
    rows = row_texts(table, ", ")
    if not parent_states:
        return f"  table {rows[0]};\n"
    return "".join([f"  ({', '.join(case)}) {row};\n" for case, row in zip(product(*parent_states), rows)])
