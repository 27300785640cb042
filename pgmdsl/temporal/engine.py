"""The interface algorithm, behind the three calls that a query makes of an engine."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import numpy as np

from pgmdsl.arrays import Floats, Ints, as_index, offsets, runs
from pgmdsl.infer.errors import ImpossibleEvidence
from pgmdsl.model.dependencies import dependencies
from pgmdsl.model.template import Cpd
from pgmdsl.query.engines import Engine, completed
from pgmdsl.query.pieces import find_pieces
from pgmdsl.query.relevance import needed_variables
from pgmdsl.query.settings import Settings
from pgmdsl.query.situation import Situation
from pgmdsl.query.specialising import context_specific, specialised
from pgmdsl.temporal import sharing
from pgmdsl.temporal.grouping import STATIC
from pgmdsl.temporal.passes import Passes
from pgmdsl.temporal.planning import Aim, Budget, Unsuited, plan
from pgmdsl.temporal.slices import times_of, variable_slices
from pgmdsl.temporal.spanning import delayed_tables
from pgmdsl.temporal.tiling import Tiler

_T = TypeVar("_T")
_NONE = np.empty(0, np.int64)


class Interface(Engine):
    """Works on the ground network's arrays. It raises `Unsuited` where it cannot."""

    def __init__(self, settings: Settings, budget: Budget, is_filtering: bool) -> None:
        super().__init__(settings)
        self.budget, self.is_filtering = budget, is_filtering

    def marginals(self, situation: Situation, targets: Ints) -> Floats:
        states, bounds = situation.states[as_index(targets)], offsets(situation.factors.sizes[as_index(targets)])
        observed, hidden = np.flatnonzero(states >= 0), as_index(np.flatnonzero(states < 0))
        with self._blaming(situation):
            output = self._posteriors(situation, targets[hidden], bounds[:-1][hidden], bounds[-1])
        output[bounds[observed] + states[observed]] = 1
        return output

    def most_probable(self, situation: Situation, targets: Ints) -> Ints:
        best = situation.states[as_index(targets)].astype(np.int64)
        hidden = np.arange(len(best)) if best.max(initial=-1) < 0 else np.flatnonzero(best < 0)
        asked = targets if len(hidden) == len(best) else targets[hidden]
        with self._blaming(situation):
            self._passes(situation, asked, hidden, Aim.MAXIMISE).best_path(best)
        return best

    def log_mass(self, situation: Situation) -> float:
        with self._blaming(situation):
            return self._passes(situation, _NONE, _NONE, Aim.WEIGH).log_mass()

    @contextmanager
    def _blaming(self, situation: Situation) -> Iterator[None]:
        try:
            yield
        except ImpossibleEvidence:
            raise ImpossibleEvidence(np.arange(len(situation.states))) from None

    def _posteriors(self, situation: Situation, targets: Ints, sinks: Ints, size: int) -> Floats:
        """`targets` are open, and `sinks` says where each one's result goes."""
        if not self.is_filtering:
            return self._passes(situation, targets, sinks, Aim.SMOOTH).posteriors(size)[1]
        _require_static_first(situation, targets)
        _require_no_normalisers(situation)
        situation = finite(situation, targets)

        def attempt(more: list[Cpd]) -> Floats:
            ready = specialised(situation, list(dict.fromkeys([*situation.grounding.outlined, *more])), targets)
            return _filtered(ready, targets, sinks, size, self.budget)

        return _else_specialised(situation, attempt)

    def _passes(self, situation: Situation, targets: Ints, sinks: Ints, aim: Aim) -> Passes:
        slices, situation = variable_slices(situation.grounding), finite(situation, targets)

        def attempt(more: list[Cpd]) -> Passes:
            ready = completed(situation, targets, self.memory, aim is Aim.WEIGH, more)
            return plan(ready.factors, ready.states, slices, targets[:, None], aim, self.budget).passes(sinks)

        return _else_specialised(situation, attempt)


def _else_specialised(situation: Situation, attempt: Callable[[list[Cpd]], _T]) -> _T:
    """A second attempt has the CPDs that the evidence makes narrower."""
    try:
        return attempt([])
    except Unsuited:
        if not (more := context_specific(situation)):
            raise
    return attempt(more)


def _filtered(situation: Situation, targets: Ints, sinks: Ints, size: int, budget: Budget) -> Floats:
    grounding, _, factors, states = situation[:4]
    slices, delays = variable_slices(grounding), delayed_tables(grounding)

    def together(budget: Budget, aim: Aim = Aim.FILTER) -> Floats:
        return plan(factors, states, slices, targets[:, None], aim, budget, delays).passes(sinks).posteriors(size)[1]

    def apart(shared: Ints, budget: Budget) -> Floats:
        output, joints = np.zeros(size), sharing.filtered(situation, targets[:, None], shared, budget, delays, _NONE)
        output[runs(sinks, factors.sizes[targets])] = joints.marginals(targets)
        return output

    if (targets < len(slices)).all() and (slices[targets] == STATIC).all():
        return together(budget, Aim.SMOOTH)
    return sharing.narrowest(situation, slices == STATIC, budget, together, apart)


def finite(situation: Situation, targets: Ints) -> Situation:
    """With a table for the likelihood of each observed number."""
    if not situation.stand_ins:
        return situation
    from pgmdsl.query.likelihoods import likelihoods, needs_of, with_tables

    if not (needs := needs_of(situation, targets)).is_finite:
        raise Unsuited("it depends on a Real or an Int that is not observed")
    return with_tables(needs.situation, likelihoods(needs, needs.live))


def _require_static_first(situation: Situation, targets: Ints) -> None:
    """Evidence below a static child of the slices counts at every cut, so no single pass can filter."""
    edges = dependencies(situation.grounding.template)
    if late := {child for parent, child, _ in edges if times_of(parent.plate) and not times_of(child.plate)}:
        is_needed = needed_variables(situation, targets)
        for attribute in late:
            if is_needed[situation.grounding.blocks[attribute].variables].any():
                raise Unsuited(f"the static attribute `{attribute.name}` depends on the slices")


def _require_no_normalisers(situation: Situation) -> None:
    """A normaliser belongs to its component's slice, which its scope does not show."""
    if situation.network.components:
        pieces = find_pieces(situation.network, situation.factors, situation.states, situation.evidence.forced)
        if pieces.table_sizes.max(initial=1) > 1:
            raise Unsuited("a component has inputs that are not observed")


class Tiled(Interface):
    """Works on a network that has only its variables, with the factors of a short window."""

    def __init__(self, settings: Settings, budget: Budget, is_filtering: bool, tiler: Tiler) -> None:
        super().__init__(settings, budget, is_filtering)
        self.tiler = tiler

    @contextmanager
    def _blaming(self, situation: Situation) -> Iterator[None]:
        try:
            yield
        except ImpossibleEvidence:
            raise Unsuited("only the ground network shows which evidence conflicts") from None

    def _posteriors(self, situation: Situation, targets: Ints, sinks: Ints, size: int) -> Floats:
        aim = Aim.FILTER if self.is_filtering else Aim.SMOOTH
        return self._passes(situation, targets, sinks, aim).posteriors(size)[1]

    def _passes(self, situation: Situation, targets: Ints, sinks: Ints, aim: Aim) -> Passes:
        if len(situation.factors.role) or situation.evidence.interventions:
            raise Unsuited("the query or the evidence adds factors of its own")
        by_variable: Ints = np.full(len(situation.states), -1, np.int32 if sinks.max(initial=0) < 2**31 else np.int64)
        by_variable[as_index(targets)] = sinks
        return self.tiler.passes(situation.states, by_variable, aim, self.budget)
