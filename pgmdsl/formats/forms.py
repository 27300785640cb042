"""Flat pgm source in other forms: every factor as indicator features, or one CPD written in a given way."""

from collections.abc import Iterator
from functools import cache
from itertools import chain

import numpy as np

from pgmdsl.arrays import Floats
from pgmdsl.formats.flat import FlatSource, label_texts, name_text, row_sources
from pgmdsl.model.imported import TableNetwork
from pgmdsl.model.numbered import NumberedNetwork, numbered


def spelled(name: str, states: tuple[str, ...]) -> tuple[str, tuple[str, ...]]:
    """A variable's name and values, as source."""
    return name_text(name), label_texts(states)


def spelled_rows(rows: Floats, states: tuple[str, ...]) -> tuple[str, list[str]]:
    """The sign before a CPD that has these distributions, and each of them as source."""
    return row_sources(rows, label_texts(states))


def _tests(name: str, states: tuple[str, ...]) -> list[str]:
    name, labels = spelled(name, states)
    return [f"not {name}", name] if labels == ("false", "true") else [f"{name} == {label}" for label in labels]


def features_of(network: TableNetwork | NumberedNetwork) -> Iterator[tuple[str, float]]:
    """A condition and a weight for each cell whose logarithm is not zero. The weight of a zero is -inf."""
    network, tests_of = numbered(network), cache(_tests)
    for scope, (logs, axes, *_) in network.factors.where(lambda table: not table.keyword).listed(network.names):
        tests = list(map(tests_of, scope, axes))
        for states, weight in zip(np.argwhere(logs).tolist(), logs[logs != 0].tolist()):
            yield " and ".join(map(list.__getitem__, tests, states)) or "1 == 1", weight


def with_features(network: NumberedNetwork) -> Iterator[str]:
    source = FlatSource(network)
    yield from source.attributes()
    for condition, weight in features_of(network):
        yield f"constraint not ({condition})\n" if weight == -np.inf else f"feature {weight!r} * ({condition})\n"
    yield from source.evidence()


def with_cpd(name: str, cpd: str, network: NumberedNetwork) -> Iterator[str]:
    """`cpd` is what follows the variable's type. It is not used if an intervention has cut the variable off."""
    source = FlatSource(network)
    return chain(source.attributes({name: cpd}), source.factors(), source.evidence())
