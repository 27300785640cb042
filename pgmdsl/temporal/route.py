"""When the interface algorithm is tried. A small model gets no further than this module, which imports little."""

from pgmdsl.data.dataset import Statement, Values
from pgmdsl.model import expressions as ex
from pgmdsl.model.template import Query
from pgmdsl.model.types import is_unbounded
from pgmdsl.query.instance import Instance
from pgmdsl.query.marginals import Marginals
from pgmdsl.query.settings import Answered, Settings
from pgmdsl.temporal.slices import is_dynamic, statements

METHOD = "interface"
FEWEST_TILED = 1000  # slices
_FEWEST_SLICES, _FEWEST_VARIABLES = 4, 1000  # below these, `auto` keeps to the junction tree


def defers_grounding(instance: Instance) -> bool:
    """If so, the errors that grounding would give have been raised."""
    if instance.skeleton.timeline.length < FEWEST_TILED:
        return False
    from pgmdsl.temporal.attempts import as_regular

    return as_regular(instance) is not None


def answer(instance: Instance, query: Query, settings: Settings) -> Answered | None:
    """None if another route is to answer."""
    if query.kind == "stationary":
        from pgmdsl.temporal import stationary

        return stationary.answer(instance, query, settings)
    if not _is_tried(instance, settings, query.kind == "filter"):
        return None
    from pgmdsl.temporal import attempts

    return attempts.answer(instance, query, settings)


def marginals(instance: Instance, settings: Settings) -> Marginals | None:
    if not _is_tried(instance, settings, False):
        return None
    from pgmdsl.temporal import attempts

    return attempts.marginals(instance, settings)


def explain(instance: Instance, query: Query, settings: Settings) -> list[tuple[str, str]] | None:
    if not _is_tried(instance, settings, query.kind == "filter"):
        return None
    from pgmdsl.temporal import attempts

    return attempts.explain(instance, query, settings)


def _is_tried(instance: Instance, settings: Settings, is_filtering: bool) -> bool:
    if settings.method not in ("auto", "exact") or not is_dynamic(instance.template) or _has_hidden_numbers(instance):
        return settings.method == METHOD
    if is_filtering or defers_grounding(instance):
        return True
    is_long = instance.skeleton.timeline.length >= _FEWEST_SLICES
    return is_long and instance.grounding.network.named_count >= _FEWEST_VARIABLES


def _has_hidden_numbers(instance: Instance) -> bool:
    """Whether something reads a number that has no evidence at all. This shows without grounding."""
    if not instance.template.has_reals or (stated := instance.stated) is None:
        return False
    conditions = [item.observation.subject for item in stated if isinstance(item, Statement)]
    seen = {item.target.attribute for item in stated if isinstance(item, Values)} | {*ex.attributes_read(*conditions)}
    read = ex.attributes_read(*(value for _, value in statements(instance.template)))
    return any(is_unbounded(attribute.type) and attribute not in seen for attribute in read)
