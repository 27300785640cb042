"""Which way a query is answered."""

import numpy as np

from pgmdsl.model.template import Query
from pgmdsl.query.answering import answer, require_values
from pgmdsl.query.engines import Engine
from pgmdsl.query.failures import explained
from pgmdsl.query.instance import Instance
from pgmdsl.query.marginals import Marginals
from pgmdsl.query.settings import Answered, Settings
from pgmdsl.query.situation import situate


def is_grounding_deferred(instance: Instance) -> bool:
    """Whether the template is likely to answer queries sooner than it could be ground."""
    return False


def answered(instance: Instance, query: Query, settings: Settings) -> Answered:
    engine = Engine(settings)
    return Answered(answer(instance.grounding, instance.evidence, query, engine), engine.provenance)


def all_marginals(instance: Instance, settings: Settings) -> Marginals:
    require_values(instance.grounding.world)
    situation, engine = situate(instance.grounding, instance.evidence), Engine(settings)
    with explained(situation, None):
        found = engine.marginals(situation, np.arange(situation.network.named_count))
    marginals = Marginals(situation.network, found)
    marginals.provenance = engine.provenance
    return marginals
