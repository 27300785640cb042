"""Flat pgm source in other forms: every factor as indicator features, or one CPD written in a given way."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from pgmdsl.arrays import Floats
from pgmdsl.formats import flat
from pgmdsl.formats.flat import draw_texts, label_texts, name_text
from pgmdsl.model.imported import TableNetwork, TableNode


def spelled(name: str, states: tuple[str, ...]) -> tuple[str, tuple[str, ...]]:
    """A variable's name and values, as source."""
    return name_text(name), label_texts(states)


def spelled_rows(rows: Floats, states: tuple[str, ...]) -> tuple[str, list[str]]:
    """The sign before a CPD that has these distributions, and each of them as source."""
    labels = label_texts(states)
    if ((rows == 0) | (rows == 1)).all():
        return "=", [labels[state] for state in rows.argmax(axis=1).tolist()]
    return "~", draw_texts(rows, labels)


def _tests(node: TableNode) -> list[str]:
    name, labels = spelled(node.name, node.states)
    return [f"not {name}", name] if labels == ("false", "true") else [f"{name} == {label}" for label in labels]


def features_of(network: TableNetwork) -> Iterator[tuple[str, float]]:
    """A condition and a weight for each cell whose logarithm is not zero. The weight of a zero is -inf."""
    tests = {node.name: _tests(node) for node in network.nodes}
    for factor in network.factors:
        logs, axes = factor.log_table, [tests[name] for name in factor.scope]
        for states, weight in zip(np.argwhere(logs).tolist(), logs[logs != 0].tolist()) if not factor.keyword else ():
            yield " and ".join(map(list.__getitem__, axes, states)) or "1 == 1", weight


def with_features(network: TableNetwork) -> Iterator[str]:
    rest = flat.write(network._replace(factors=[factor for factor in network.factors if factor.keyword]))
    yield from islice(rest, len(network.nodes))
    for condition, weight in features_of(network):
        yield f"constraint not ({condition})\n" if weight == -np.inf else f"feature {weight!r} * ({condition})\n"
    yield from rest


def with_cpd(name: str, cpd: str, network: TableNetwork) -> Iterator[str]:
    """`cpd` is what follows the variable's type. It is not used if an intervention has cut the variable off."""
    nodes = [node._replace(table=None) if node.name == name and node.parents else node for node in network.nodes]
    pieces = flat.write(network._replace(nodes=nodes))
    for node, original, text in zip(nodes, network.nodes, pieces):
        yield text if node is original else f"{text.rstrip()} {cpd}\n\n"
    yield from pieces
