"""The part of a ground network that a picture shows, and what the evidence says of it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pgmdsl.arrays import Ints
from pgmdsl.diagnostics import counted, error
from pgmdsl.draw.diagram import MOST_NODES, Known, Node, too_large
from pgmdsl.ground.evidence import Evidence
from pgmdsl.ground.grounding import Grounding
from pgmdsl.network.graph import Graph, neighbourhood
from pgmdsl.network.network import Block
from pgmdsl.query.graphs import graph_of, softly_observed
from pgmdsl.query.situation import Situation, situate

HUB_SAMPLE = 6  # neighbours of each attribute that are drawn for a variable with too many
_SMALLER = "lower `--radius`, or name fewer variables after `--around`"


@dataclass(frozen=True)
class Scene:
    grounding: Grounding
    situation: Situation
    graph: Graph
    variables: Ints  # ascending
    centre: frozenset[int]
    is_sampled: bool

    @property
    def is_whole(self) -> bool:
        return len(self.variables) == self.graph.named_count

    @property
    def hint(self) -> str:
        """For when the picture is too large."""
        return _SMALLER if self.centre else _around_hint(self.grounding)

    @cached_property
    def position(self) -> dict[int, int]:
        return {variable: at for at, variable in enumerate(self.variables.tolist())}

    def notes(self) -> Iterator[str]:
        if not self.is_whole:
            yield f"{len(self.variables):,} of {counted(self.graph.named_count, 'variable')}"
        if self.is_sampled:
            yield f"too many lie within the radius: a variable brings at most {HUB_SAMPLE} of each attribute"

    def is_fully_known(self, block: Block, row: int) -> bool:
        """Of a vector, some elements may be observed and others not."""
        if self.situation.values is None or not block.is_real:
            return bool(self.situation.states[block.first + row] >= 0)
        return not np.isnan(self.situation.values[block.elements(np.array([row]))]).any()

    def nodes(self) -> list[Node]:
        network = self.grounding.network
        is_set = np.isin(self.variables, self.situation.evidence.forced)
        is_soft = np.isin(self.variables, softly_observed(self.situation))
        computed = {cpd.attribute.name for cpd in self.grounding.template.cpds if not cpd.value.has_draws}
        nodes = []
        for variable, forced, soft in zip(self.variables.tolist(), is_set.tolist(), is_soft.tolist()):
            block, state = network.block_of(variable), int(self.situation.states[variable])
            is_known = self.is_fully_known(block, variable - block.first)
            known = Known.FULLY if is_known else Known.PARTLY if soft or state >= 0 else Known.NOT
            node = Node(
                network.name_of(variable),
                (f"= {self.situation.value_text(variable)}",) if state >= 0 else (),
                known=Known.SET if forced else known,
                is_deterministic=block.name in computed and not forced,
                is_centre=variable in self.centre,
            )
            nodes.append(node)
        return nodes


def scene_of(grounding: Grounding, evidence: Evidence, centre: Ints | None, radius: int) -> Scene:
    network = grounding.network
    if centre is None and network.named_count > MOST_NODES:
        raise too_large(network.named_count, "variables", MOST_NODES, _around_hint(grounding))
    situation = situate(grounding, evidence)
    graph = graph_of(situation)
    if centre is None:
        return Scene(grounding, situation, graph, np.arange(network.named_count), frozenset(), False)
    if not len(centre):
        raise error(None, "there is no variable to draw around", "the attribute has no instances in this data")
    attributes = np.array([block.first for block in network.blocks])
    variables, is_sampled = neighbourhood(graph, centre, radius, MOST_NODES, attributes, HUB_SAMPLE)
    if len(variables) > MOST_NODES:
        raise too_large(len(variables), "variables or more", MOST_NODES, _SMALLER)
    return Scene(grounding, situation, graph, variables, frozenset(centre.tolist()), is_sampled)


def _around_hint(grounding: Grounding) -> str:
    network = grounding.network
    example = network.name_of(0) if network.named_count else "VARIABLE"
    return f'draw a part of it, as with `--around "{example}"`'
