"""The views by name."""

from collections.abc import Callable, Sequence

from pgmdsl.arrays import Ints
from pgmdsl.diagnostics import PgmError, error, suggest
from pgmdsl.draw.arrange import picture_of
from pgmdsl.draw.diagram import Diagram, require_drawable
from pgmdsl.draw.ground import Ask, factor_diagram, network_diagram, posterior_diagram
from pgmdsl.draw.items import Item, items_of
from pgmdsl.draw.junction import junction_diagram
from pgmdsl.draw.picture import Picture
from pgmdsl.draw.plates import dependency_diagram, plate_diagram
from pgmdsl.draw.scene import scene_of
from pgmdsl.draw.shading import Shading, real_shading, stated_shading
from pgmdsl.draw.slices import slice_diagram
from pgmdsl.draw.view_names import VIEWS
from pgmdsl.model.template import Template
from pgmdsl.query.instance import Instance
from pgmdsl.query.settings import Settings

_OF_TEMPLATE: dict[str, Callable[[Sequence[Item]], Diagram]] = {
    "plates": plate_diagram,
    "slices": slice_diagram,
    "dependencies": dependency_diagram,
}


def draw_template(template: Template, view: str) -> Picture:
    _require_view(view)
    if view not in _OF_TEMPLATE:
        raise error(None, f"the view `{view}` needs a ground network", f'call `model.ground(...).draw("{view}")`')
    return picture_of(template_diagram(template, view, stated_shading(template)))


def draw_network(
    instance: Instance, view: str, centre: Ints | None, radius: int, settings: Settings, ask: Ask
) -> Picture:
    """`centre` limits the picture to the variables within `radius` edges of these."""
    _require_view(view)
    if radius < 0:
        raise error(None, f"the radius cannot be {radius}", "give 0 or more")
    if view in _OF_TEMPLATE:
        if centre is not None:
            raise error(None, f"the view `{view}` shows the whole template", "leave `--around` out, or draw `network`")
        return picture_of(template_diagram(instance.template, view, _shading(instance)))
    scene = scene_of(instance.grounding, instance.evidence, centre, radius)
    if view == "junction-tree":
        return picture_of(junction_diagram(scene, settings.memory))
    if view == "posteriors":
        return picture_of(posterior_diagram(scene, settings, ask))
    return picture_of(factor_diagram(scene) if view == "factors" else network_diagram(scene))


def _shading(instance: Instance) -> Shading:
    try:
        return real_shading(instance.grounding, instance.evidence)
    except PgmError:  # It is too large to ground.
        return stated_shading(instance.template, instance.stated or ())


def template_diagram(template: Template, view: str, shading: Shading) -> Diagram:
    hint = "draw a part of the ground network, with `--around VARIABLE`"
    require_drawable(len(template.attributes), "attributes", 0, hint)
    diagram = _OF_TEMPLATE[view](items_of(template, shading))
    require_drawable(0, "attributes", len(diagram.edges), hint)
    return diagram


def _require_view(view: str) -> None:
    if view not in VIEWS:
        raise error(None, f"there is no view `{view}`", suggest(view, VIEWS, f"the views are {', '.join(VIEWS)}"))
