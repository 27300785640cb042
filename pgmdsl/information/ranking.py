"""What each of many variables would tell about a target: all posteriors, once for each of the target's values."""

from typing import NamedTuple

import numpy as np

from pgmdsl import progress
from pgmdsl.analysis.questions import block_numbers
from pgmdsl.arrays import Floats, Ints, offsets
from pgmdsl.diagnostics import error
from pgmdsl.information.asking import Asked, law_of, united
from pgmdsl.information.laws import Law
from pgmdsl.information.meter import BIT, Meter, entropy_of
from pgmdsl.network.network import Network

MOST_CASES = 4096  # joint values of the target and the bare conditions
_ROUNDING = 1e-13


class Ranking(NamedTuple):
    variables: Ints  # the most informative first
    bits: Floats
    entropy: float  # of the target
    left_out: Ints  # Reals for a finite target, and finite variables for a Real one


def ranking(asked: Asked, among: Ints, meter: Meter) -> Ranking:
    """Of those named variables that are unobserved, and are neither the target nor a bare condition."""
    situation, (target, given) = asked.situation, asked.groups
    among, is_taken = united([among]), asked.is_known
    is_taken[asked.variables] = True
    is_real = np.array([block.is_real for block in situation.network.blocks])[block_numbers(situation.network, among)]
    finite = among[~is_real & ~is_taken[among]]
    numbers = {each: _numbers(situation.network, each) for each in among[is_real].tolist()}
    numbers = {each: held[~is_taken[held]] for each, held in numbers.items() if not is_taken[held].all()}
    reals = np.array(list(numbers), np.int64)
    if not asked.is_number[asked.variables].any():
        law = law_of(situation, united([finite, asked.variables]), meter.chooser.memory)
        ranked, left_out, (nats, entropy) = finite, reals, _informations(law, target, given, finite, meter)
    elif asked.is_number[target].all():
        from pgmdsl.information import hybrid

        ranked, left_out, (nats, entropy) = reals, finite, hybrid.informations(asked, list(numbers.values()), meter)
    else:
        raise error(None, "a finite target cannot be taken together with a Real", "observe the Real, or leave it out")
    order = np.argsort(-nats.round(12), kind="stable")
    return Ranking(ranked[order], nats[order] / BIT, entropy / BIT, left_out)


def _numbers(network: Network, variable: int) -> Ints:
    block = network.block_of(variable)
    return block.elements(np.array([variable - block.first])).ravel()


def _informations(law: Law, target: Ints, given: Ints, candidates: Ints, meter: Meter) -> tuple[Floats, float]:
    """I(target; X | given) for each candidate X, and H(target | given)."""
    given = given[law.states[given] < 0]
    varied = np.append(given, np.setdiff1d(target[law.states[target] < 0], given))
    if law.cell_count(varied) > MOST_CASES:
        message = f"the target and its conditions have more than {MOST_CASES:,} joint values"
        raise error(None, message, "name fewer variables, or ask `information` of each candidate")
    joint = meter.joint(law, varied).reshape(int(law.cell_count(given)), -1)
    starts, nats = offsets(law.factors.sizes[candidates]), np.zeros(len(candidates))
    meter.chooser.calls_left = case_count = int(np.count_nonzero(joint))
    for row, chances in enumerate(joint if len(candidates) else ()):
        mixture = np.zeros(starts[-1])
        for column in np.flatnonzero(chances):
            progress.report(f"finding all posteriors for each of {case_count} values")
            states = law.states.copy()
            states[varied] = np.unravel_index(row * len(chances) + column, law.factors.sizes[varied])
            posteriors = meter.chooser.marginals(law.factors, states, candidates)
            nats -= chances[column] * _entropies(posteriors, starts)
            mixture += chances[column] * posteriors
        nats += chances.sum() * _entropies(mixture / (chances.sum() or 1), starts)
    remaining = entropy_of(joint.ravel()) - entropy_of(joint.sum(axis=1))
    return np.where(nats > _ROUNDING, nats, 0), remaining if remaining > _ROUNDING else 0.0


def _entropies(posteriors: Floats, starts: Ints) -> Floats:
    terms = posteriors * np.log(posteriors, out=np.zeros(len(posteriors)), where=posteriors > 0)
    return -np.add.reduceat(terms, starts[:-1])
