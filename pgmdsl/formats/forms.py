"""Flat pgm source in other forms: every factor as indicator features, or one CPD written in a given way."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from pgmdsl.arrays import Floats
from pgmdsl.formats.flat import FlatSource, label_texts, name_text, row_sources
from pgmdsl.model.imported import TableNetwork, TableNode
from pgmdsl.model.numbered import NumberedNetwork


def spelled(name: str, states: tuple[str, ...]) -> tuple[str, tuple[str, ...]]:
    """A variable's name and values, as source."""
    return name_text(name), label_texts(states)


def spelled_rows(rows: Floats, states: tuple[str, ...]) -> tuple[str, list[str]]:
    """The sign before a CPD that has these distributions, and each of them as source."""
    return row_sources(rows, label_texts(states))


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


def with_features(network: NumberedNetwork) -> Iterator[str]:
    source = FlatSource(network)
    yield from source.attributes()
    for condition, weight in features_of(network.by_name()):
        yield f"constraint not ({condition})\n" if weight == -np.inf else f"feature {weight!r} * ({condition})\n"
    yield from source.evidence()


def with_cpd(name: str, cpd: str, network: NumberedNetwork) -> Iterator[str]:
    """`cpd` is what follows the variable's type. It is not used if an intervention has cut the variable off."""
    source = FlatSource(network)
    return chain(source.attributes({name: cpd}), source.factors(), source.evidence())
