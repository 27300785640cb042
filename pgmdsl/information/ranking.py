"""What each of many variables would tell about a target: all posteriors, once for each of the target's values."""

import numpy as np

from pgmdsl import progress
from pgmdsl.analysis.laws import Law
from pgmdsl.arrays import Floats, Ints, offsets
from pgmdsl.diagnostics import error
from pgmdsl.information.meter import BIT, Meter, entropy_of

MOST_CASES = 4096  # joint values of the target and the bare conditions
_ROUNDING = 1e-13


def informations(law: Law, target: Ints, given: Ints, candidates: Ints, meter: Meter) -> tuple[Floats, float]:
    """I(target; X | given) for each candidate X, and H(target | given), in bits."""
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
    return np.where(nats > _ROUNDING, nats / BIT, 0), remaining / BIT if remaining > _ROUNDING else 0.0


def _entropies(posteriors: Floats, starts: Ints) -> Floats:
    terms = posteriors * np.log(posteriors, out=np.zeros(len(posteriors)), where=posteriors > 0)
    return -np.add.reduceat(terms, starts[:-1])
