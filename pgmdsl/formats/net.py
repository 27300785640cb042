"""Bayesian networks in Hugin's NET language, as Hugin, SamIam, bnlearn and aGrUM write it."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from math import prod
from pathlib import Path

import numpy as np

from pgmdsl.arrays import Floats
from pgmdsl.diagnostics import Source, error
from pgmdsl.files import read_source
from pgmdsl.formats.families import Definition, Dialect, Variable, assemble, declare, matched
from pgmdsl.formats.names import NAME_PROPERTY, STATES_PROPERTY, Spelling, is_identifier
from pgmdsl.formats.net_gaussians import declaration
from pgmdsl.formats.net_syntax import EXAMPLE, Node, Potential, nested_rows, read_blocks, strings
from pgmdsl.formats.rendering import lines, row_texts
from pgmdsl.formats.words import Words
from pgmdsl.model.imported import TableNetwork
from pgmdsl.model.numbered import NumberedNetwork

_STATE = re.compile(r"[\w<>=+./-]+", re.ASCII)  # pyAgrum cannot read other letters in a state
_DIALECT = Dialect("potential", EXAMPLE)


def read(path: Path) -> TableNetwork:
    source = read_source(path)
    blocks = list(read_blocks(source))
    variables = [_variable(block) for block in blocks if isinstance(block, Node)]
    definitions = [_definition(block) for block in blocks if isinstance(block, Potential)]
    reals = {block.name for block in blocks if isinstance(block, Node) and block.is_continuous}
    if not reals:
        return assemble(source, variables, definitions, _DIALECT)
    matched(variables, definitions, _DIALECT)
    variables = [variable for variable in variables if variable.name not in reals]
    definitions = [each for each in definitions if each.header.texts[0] not in reals]
    for header in (each.header for each in definitions):
        for at in (at for at, name in enumerate(header.texts) if name in reals):
            message = f"the discrete node `{header.texts[0]}` has the continuous parent `{header.texts[at]}`"
            raise error(header.span_of(at), message, "NET has no such table; write the model in the pgm language")
    nodes = assemble(source, variables, definitions, _DIALECT).nodes if variables else []
    discrete = {variable.name: node for variable, node in zip(variables, nodes)}
    potentials = (block for block in blocks if isinstance(block, Potential) and block.family.texts[0] in reals)
    text = "".join(declaration(potential, discrete) for potential in potentials)
    return TableNetwork(nodes, programs=[Source(f"{source.name} (as pgm)", text)])


def _variable(node: Node) -> Variable:
    if node.is_continuous:
        return Variable(node.name, (), {}, {}, node.span)
    keys = node.attributes.keys() & {NAME_PROPERTY, STATES_PROPERTY}
    return declare(node.name, _states(node), {key: "".join(_items(node, key)) for key in keys}, node.span)


def _items(node: Node, key: str) -> list[str]:
    return strings(node.attributes[key]).texts if key in node.attributes else []


def _states(node: Node) -> Words:
    if "states" not in node.attributes:
        raise error(node.span, f"node `{node.name}` has no states", 'add them, as in `states = ("yes" "no");`')
    states = strings(node.attributes["states"])
    if all(states.texts):
        return states
    implied = _implied_labels(node, len(states.texts))
    return states._replace(texts=[text or label for text, label in zip(states.texts, implied)])


def _implied_labels(node: Node, count: int) -> list[str]:
    """Hugin leaves the labels of numbered, interval and Boolean states empty."""
    subtype, values = _items(node, "subtype"), _items(node, "state_values")
    if subtype == ["boolean"]:
        values = ["false", "true"]
    elif subtype == ["interval"]:
        values = [f"{low} - {high}" for low, high in pairwise(values)]
    return values if len(values) == count and all(values) else list(map(str, range(count)))


def _definition(potential: Potential) -> Definition:
    return Definition(potential.family, potential.data.end - potential.data.start, partial(nested_rows, potential.data))


def write(network: NumberedNetwork) -> Iterator[str]:
    spelling = Spelling(network, is_identifier, _STATE.fullmatch)
    names, parents = spelling.names, network.nodes.scopes[:, :-1]
    yield "net\n{\n}\n"
    states = spelling.declared(lambda states: '\n{\n  states = ("' + '" "'.join(states) + '");\n  label = "')
    labels = np.where(spelling.is_renamed, spelling.escaped_names, names.column)
    yield from lines("node ", names.column, states, labels, '";\n', *spelling.properties('  {} = "{}";\n'), "}\n")
    data = network.nodes.each(lambda table: f")\n{{\n  data = {_nested(table.cells)};\n}}\n")
    yield from lines("potential (", names.column, names.listed(parents, " ", " | "), data)


def _nested(table: Floats) -> str:
    """A row on each line, in a pair of parentheses for each axis."""
    rows = row_texts(table)
    depths = np.ones(len(rows) + 1, np.int64)  # how many lists end, and begin, before each row
    for axis in range(table.ndim - 1):
        depths[:: prod(table.shape[axis:-1])] += 1
    nested = [f"{'(' * opens}{row}{')' * closes}" for row, (opens, closes) in zip(rows, pairwise(depths.tolist()))]
    return "\n    ".join(nested)
