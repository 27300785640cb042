"""The expected logarithm of a sum over hidden variables, estimated from exact samples of the visible ones."""

import numpy as np

from pgmdsl.arrays import Floats, Ints, offsets
from pgmdsl.infer import exact
from pgmdsl.infer.choose import Chooser
from pgmdsl.infer.errors import ImpossibleEvidence
from pgmdsl.infer.indexing import scopes_of
from pgmdsl.infer.sampling import sample
from pgmdsl.information.laws import Law, Parted
from pgmdsl.network.factors import Factors, Role

_BATCHES = 20
_BATCH_PLACES = 150_000  # in the scopes of all the copies that one junction tree sums
_MOST_COPIES = 2_000


def sampled_logs(law: Law, variables: Ints, parts: Parted, others: Ints, chooser: Chooser) -> tuple[Floats, int]:
    """An estimate from each of several batches, and the number of samples.

    A batch is one junction tree over a copy of the hidden part for each sample. The samples depend only on the law and
    the seed, so that much of the error cancels from a difference of two estimates.
    """
    factors, rng = parts.law.factors, np.random.default_rng(chooser.seed)
    copies = int(np.clip(_BATCH_PLACES // max(len(law.factors.scope), 1), 1, _MOST_COPIES))
    tiled = _tiled(factors, np.union1d(parts.touching, np.flatnonzero(factors.role == Role.FUNCTION)), copies)
    draws = sample(*law, _BATCHES * copies, rng, chooser.tree_memory).states[variables]
    states, logs = np.tile(parts.law.states, (copies, 1)), np.empty(_BATCHES)
    for batch, drawn in enumerate(np.split(draws, _BATCHES, axis=1)):
        states[:, others] = drawn.T
        try:
            logs[batch] = exact.log_partition(tiled, states.ravel(), chooser.tree_memory) / copies
        except ImpossibleEvidence:
            logs[batch] = -np.inf
    return logs, _BATCHES * copies


def _tiled(factors: Factors, chosen: Ints, copies: int) -> Factors:
    scope, lengths = scopes_of(factors, chosen)
    return Factors(
        np.tile(factors.sizes, copies),
        np.tile(factors.role[chosen], copies),
        offsets(np.tile(lengths, copies)),
        (scope + len(factors.sizes) * np.arange(copies)[:, None]).ravel().astype(np.int32),
        np.tile(factors.table_start[chosen], copies),
        factors.cells,
    )
