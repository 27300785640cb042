"""The calls of `infer.choose`, with a network's independent components spread over a cluster."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

import numpy as np

from pgmdsl.arrays import Floats, Ints, offsets, runs
from pgmdsl.cases.components import Share, renumbered, shares_of
from pgmdsl.cases.spreading import Cluster, connected, mapped
from pgmdsl.diagnostics import PgmError
from pgmdsl.infer.choose import Chooser
from pgmdsl.infer.provenance import Provenance, merged
from pgmdsl.network.factors import Factors
from pgmdsl.query.settings import Settings

_T = TypeVar("_T")
_NO_TARGETS = np.empty(0, np.int64)


class SpreadChooser(Chooser):
    def __init__(self, cluster: Cluster, *options: Any, **named: Any) -> None:
        super().__init__(*options, **named)
        self.cluster = cluster

    def marginals(self, factors: Factors, states: Ints, targets: Ints) -> Floats:
        sizes = factors.sizes[targets]
        starts = offsets(sizes)
        found = np.empty(starts[-1])
        for share, own in self._spread(factors, states, targets, Chooser.marginals):
            found[runs(starts[share.places], sizes[share.places])] = own
        return found

    def most_probable(self, factors: Factors, states: Ints, targets: Ints) -> Ints:
        found = np.empty(len(targets), np.int64)
        for share, own in self._spread(factors, states, targets, Chooser.most_probable):
            found[share.places] = own
        return found

    def log_partition(self, factors: Factors, states: Ints) -> float:
        return math.fsum(own for _, own in self._spread(factors, states, _NO_TARGETS, _log_partition))

    def _spread(self, factors: Factors, states: Ints, targets: Ints, ask: Callable[..., _T]) -> list[tuple[Share, _T]]:
        tasks = self.cluster.tasks
        shares = shares_of(factors, states, np.asarray(targets, np.int64), tasks)
        seconds = None
        if self.time_limit is not None:  # a worker may get two shares
            seconds = max(self.deadline - time.monotonic(), 0.01) / self.calls_left / min(2, max(len(shares), 1))
        options = self.method, self.memory, seconds, self.seed
        try:
            answers = mapped(partial(_on_share, ask, options, False), shares, self.cluster)
        except _Refused:
            self.on_refusal()
            answers = mapped(partial(_on_share, ask, options, True), shares, self.cluster)
        if answers:
            self.record(merged([provenance for _, provenance in answers], ask is _log_partition))
        return [(share, found) for share, (found, _) in zip(shares, answers)]


@contextmanager
def spread_over(scheduler: Any, settings: Settings) -> Iterator[Settings]:
    with connected(scheduler) as cluster:
        yield spreading(settings, cluster)


def spreading(settings: Settings, cluster: Cluster | None) -> Settings:
    return settings._replace(chooser=partial(SpreadChooser, cluster)) if cluster else settings


class _Refused(PgmError):
    """The caller may know something better to do than approximate."""


def _refuse() -> None:
    raise _Refused


def _log_partition(chooser: Chooser, factors: Factors, states: Ints, _: Ints) -> float:
    return chooser.log_partition(factors, states)


def _on_share(ask: Callable[..., _T], options: Any, may_approximate: bool, share: Share) -> tuple[_T, Provenance]:
    chooser = Chooser(*options)
    if not may_approximate:
        chooser.on_refusal = _refuse
    with renumbered(share.variables):
        return ask(chooser, share.factors, share.states, share.targets), chooser.provenance
