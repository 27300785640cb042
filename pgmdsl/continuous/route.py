"""The way in, for a model with Reals, vectors or unbounded Ints."""

import numpy as np

from pgmdsl.continuous import answering
from pgmdsl.continuous.engine import HybridEngine
from pgmdsl.ground.grounding import faults_as_errors
from pgmdsl.model.template import Query
from pgmdsl.query.failures import explained
from pgmdsl.query.instance import Instance
from pgmdsl.query.likelihoods import needs_of
from pgmdsl.query.marginals import Marginals
from pgmdsl.query.samples import Samples, require_sampling
from pgmdsl.query.settings import Answered, Settings
from pgmdsl.query.situation import Situation


def answer(instance: Instance, query: Query, settings: Settings) -> Answered:
    engine = HybridEngine(settings)
    return Answered(answering.answer(instance.grounding, instance.evidence, query, engine), engine.provenance)


def marginals(instance: Instance, settings: Settings) -> Marginals:
    return answering.marginals(instance.grounding, instance.evidence, HybridEngine(settings))


def sample(situation: Situation, count: int, seed: int | None, memory: int | None) -> Samples:
    from pgmdsl.continuous.sampling import Sampling

    require_sampling(count, len(situation.states), seed, cell_bytes=8)
    settings = Settings(memory=memory, seed=int(np.random.default_rng().integers(2**62)) if seed is None else seed)
    needs = needs_of(situation, np.arange(situation.network.named_count))
    with explained(situation, None), faults_as_errors():
        states, provenance = Sampling(situation, needs, settings, np.inf).draws(int(count))
    states.flags.writeable = False
    return Samples(situation.network, states, provenance.method, provenance.diagnostics)
