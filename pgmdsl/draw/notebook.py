"""What notebooks show: a picture where one is small enough, and otherwise a table."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from pgmdsl.analysis.graph import MixedGraph
from pgmdsl.diagnostics import counted
from pgmdsl.draw.analysis import graph_diagram
from pgmdsl.draw.arrange import picture_of
from pgmdsl.draw.diagram import Diagram
from pgmdsl.draw.ground import network_diagram
from pgmdsl.draw.markup import MOST_ROWS, left, right, table
from pgmdsl.draw.scene import scene_of
from pgmdsl.draw.shading import stated_shading
from pgmdsl.draw.views import template_diagram
from pgmdsl.ground.evidence import Evidence
from pgmdsl.ground.grounding import Grounding
from pgmdsl.model.template import Template
from pgmdsl.model.types import spelled_out

_MOST_PICTURED = 60  # variables or attributes
_MOST_EDGES = 150
_MOST_IN_PLATES = 16  # placing plates is the slow part
_MOST_HELPERS = 10_000


def model_bundle(template: Template) -> dict[str, str]:
    is_small = len(template.attributes) + len(template.factors) <= _MOST_PICTURED
    if is_small and (picture := _picture(lambda: template_diagram(template, "plates", stated_shading(template)))):
        return picture
    rows = [[left(each.signature), left(spelled_out(each.type))] for each in template.attributes[:MOST_ROWS]]
    title = f"Model, {template.kind}, of {counted(len(template.attributes), 'attribute')}"
    return {"text/html": table(title, [left("attribute"), left("values")], rows, len(template.attributes))}


def network_bundle(grounding: Grounding, evidence: Evidence) -> dict[str, str]:
    network = grounding.network
    is_small = network.named_count <= _MOST_PICTURED and len(network.sizes) <= _MOST_HELPERS
    if is_small and (picture := _picture(lambda: network_diagram(scene_of(grounding, evidence, None, 0)))):
        return picture
    rows = []
    for attribute, block in list(grounding.blocks.items())[:MOST_ROWS]:
        observed = np.count_nonzero(evidence.states[block.first : block.first + block.size] >= 0)
        counts = [right(f"{count:,}") for count in (block.size, observed)]
        rows.append([left(attribute.signature), left(spelled_out(attribute.type)), *counts])
    title = f"Network, {grounding.template.kind}, of {counted(network.named_count, 'variable')}"
    headers = [left("attribute"), left("values"), right("variables"), right("observed")]
    return {"text/html": table(title, headers, rows, len(grounding.blocks))}


def graph_bundle(graph: MixedGraph, notes: Sequence[str]) -> dict[str, str]:
    """With no picture, the notebook shows the table of edges."""
    return _picture(lambda: graph_diagram(graph, notes)) if len(graph.names) <= _MOST_PICTURED else {}


def _picture(make: Callable[[], Diagram]) -> dict[str, str]:
    with suppress(Exception):  # Display must not fail. `draw` gives the reason to whoever asks for a picture.
        diagram = make()
        if diagram.nodes and len(diagram.edges) <= _MOST_EDGES:
            return {"image/svg+xml": picture_of(diagram, _MOST_IN_PLATES).svg()}
    return {}
