"""A network's pictures, with the queries that some of them need."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from pgmdsl.api.routes import answered
from pgmdsl.diagnostics import error
from pgmdsl.draw.picture import Picture
from pgmdsl.draw.view_names import PLOTS
from pgmdsl.draw.views import draw_network
from pgmdsl.infer.provenance import merged
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Attribute
from pgmdsl.model.template import Query
from pgmdsl.model.types import TIME
from pgmdsl.query.instance import Instance
from pgmdsl.query.settings import Answered, Settings
from pgmdsl.text.provenance import render_provenance

if TYPE_CHECKING:
    from pgmdsl.api.network import Network


def draw(network: Network, view: str, around: Sequence[str], radius: int, settings: Settings) -> Picture:
    if view in PLOTS:
        return _plot(network, "filter" if view == "filtered" else "P", around, settings)
    if view == "states":
        from pgmdsl.draw.states import state_picture

        return state_picture(network.instance, [_attribute(network, each) for each in around], settings.memory)
    centre = network.variables(around) if around else None
    ask = partial(_posteriors, network.instance, settings)
    return draw_network(network.instance, view, centre, radius, settings, ask)


def _posteriors(instance: Instance, settings: Settings, attribute: Attribute) -> Answered:
    return answered(instance, _about(attribute, "P"), settings)


def _about(attribute: Attribute, kind: str) -> Query:
    return Query(kind, (attribute,), (), ex.all_of([], attribute.span), (), attribute.span)


def _attribute(network: Network, name: str) -> Attribute:
    query = network.checked(f"P({name})")
    if not isinstance(query.targets[0], Attribute):
        raise error(query.span, "a state diagram is of a whole attribute", "name it with no arguments")
    return query.targets[0]


def _plot(network: Network, kind: str, around: Sequence[str], settings: Settings) -> Picture:
    from pgmdsl.draw import series
    from pgmdsl.draw.plot import Plot

    instance, readings = network.instance, series.Readings(network.instance)
    queries = [network.checked(f"{kind}({text})") for text in around]
    for query in (queries := queries or [_about(each, kind) for each in readings.states()]):
        readings.require_plottable(query)
    panels, provenances = list[series.Bands | series.Shares](), []
    for query in queries:
        content, provenance = answered(instance, query, settings)
        panels += series.panels_of(query, content, readings)
        provenances.append(provenance)
        series.require_few(panels)
    given = "each slice given the evidence up to it" if kind == "filter" else "given all the evidence"
    notes = [line.strip() for line in render_provenance(merged(provenances))]
    return Plot(panels, instance.skeleton.labels(TIME), readings.last_slice(), given, notes)
