"""The graph of a network under its evidence, and the names of its variables."""

from collections import Counter

import numpy as np

from pgmdsl.arrays import Ints
from pgmdsl.diagnostics import error
from pgmdsl.network.factors import without
from pgmdsl.network.graph import Graph
from pgmdsl.network.network import Network
from pgmdsl.query.situation import Situation


def graph_of(situation: Situation) -> Graph:
    """The model's graph after the interventions. Evidence adds no edges."""
    factors = situation.factors
    if situation.evidence.weightings:
        factors = without(factors, situation.factors_of(situation.evidence.weightings))
    return Graph(factors, situation.network.named_count)


def softly_observed(situation: Situation) -> Ints:
    """The variables that a likelihood or an observed condition reads. One may repeat."""
    weighted = situation.factors_of(situation.evidence.weightings)
    return Graph(situation.factors, situation.network.named_count).scopes(weighted).second


def variable_names(network: Network) -> list[str]:
    """The name of every named variable. Two that are written alike are an error."""
    names = [name for block in network.blocks for name in block.names(np.arange(block.size))]
    if len(set(names)) < len(names):
        message = f"two variables are both written {Counter(names).most_common(1)[0][0]}"
        raise error(None, message, "rename the objects whose ids hold commas")
    return names
