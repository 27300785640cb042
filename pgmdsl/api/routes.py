"""Which way a query is answered."""

from pgmdsl.model.template import Query
from pgmdsl.query.answering import answer
from pgmdsl.query.engines import Exact
from pgmdsl.query.instance import Instance
from pgmdsl.query.settings import Answered, Provenance, Settings


def is_grounding_deferred(instance: Instance) -> bool:
    """Whether the template is likely to answer queries sooner than it could be ground."""
    return False


def answered(instance: Instance, query: Query, settings: Settings) -> Answered:
    content = answer(instance.grounding, instance.evidence, query, Exact(settings.memory, settings.memo))
    return Answered(content, Provenance("junction tree"))
