"""The engines' refusals, in terms of the model: which evidence conflicts, and how large a plan is."""

import time
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from pgmdsl import progress
from pgmdsl.arrays import Ints
from pgmdsl.diagnostics import PgmError, Span, error
from pgmdsl.ground.evidence import place_of
from pgmdsl.infer.errors import ImpossibleEvidence, NotConverged, PlanTooLarge
from pgmdsl.infer.exact import is_possible
from pgmdsl.network.factors import Role, without
from pgmdsl.query.situation import Situation
from pgmdsl.sizes import format_bytes

_MOST_NAMED = 8
_PATIENCE = 5.0  # seconds after which no further member of a conflict is looked for


@contextmanager
def explained(situation: Situation, span: Span | None) -> Iterator[None]:
    try:
        yield
    except (ImpossibleEvidence, PlanTooLarge) as failure:
        raise _explanation(failure, situation, span) from None
    except NotConverged as failure:
        raise error(span, failure.message, failure.hint) from None


def _explanation(failure: ImpossibleEvidence | PlanTooLarge, situation: Situation, span: Span | None) -> PgmError:
    if isinstance(failure, ImpossibleEvidence):
        progress.report("looking for the evidence that conflicts")
        return Conflict(situation, failure.variables).as_error(span)
    cost, bound = failure.cost, "" if failure.cost.complete else "at least "
    message = (
        f"exact inference needs {bound}{format_bytes(cost.bytes)} of memory, and the limit is "
        f"{format_bytes(failure.memory)}: the junction tree has width {bound}{cost.width}"
    )
    hint = "observe more variables, ask about fewer, or raise the limit with `--memory`"
    return error(span, message, hint)


class Conflict:
    """Finds a few pieces of evidence that cannot all hold. A piece is a variable, or a factor as `-1 - factor`."""

    def __init__(self, situation: Situation, suspects: Ints) -> None:
        self._situation = situation
        self._suspects = suspects
        self._bare = situation.only(())
        self._weighted = -1 - situation.factors_of(situation.evidence.weightings)

    def as_error(self, span: Span | None) -> PgmError:
        if self._can_hold(np.empty(0, np.int64)):
            pieces, is_whole = self._search()
        else:
            return self._of_the_model(span)
        texts, places = zip(*map(self._described, pieces))
        shown = texts[0] if len(texts) == 1 else f"{', '.join(texts[:-1])} and {texts[-1]}"
        verdict = "cannot hold" if len(texts) == 1 else "cannot all hold"
        message = f"the evidence is impossible: {shown} {verdict if is_whole else 'and more cannot all hold'}"
        hint = "its probability is zero under the model; correct a piece of it, or allow for errors with some noise"
        return error(next(filter(None, reversed(places)), span), message, hint)

    def _can_hold(self, pieces: Ints) -> bool:
        states, variables = self._bare.states.copy(), pieces[pieces >= 0]
        states[variables] = self._situation.states[variables]
        factors = without(self._situation.factors, -1 - np.setdiff1d(self._weighted, pieces))
        try:
            return is_possible(factors, states)
        except PlanTooLarge:
            return True

    def _search(self) -> tuple[list[int], bool]:
        """Each round finds the last piece of the shortest run of candidates that conflicts with those found."""
        observed = np.flatnonzero(self._situation.evidence.states >= 0)
        candidates = np.concatenate([np.intersect1d(observed, self._suspects), self._weighted])
        if self._can_hold(candidates):
            candidates = np.concatenate([observed, self._weighted])
        found, deadline = np.empty(0, np.int64), time.monotonic() + _PATIENCE
        while len(candidates) and len(found) < _MOST_NAMED and (not len(found) or time.monotonic() < deadline):
            lengths = range(1, len(candidates))
            last = bisect_left(lengths, True, key=lambda n: not self._can_hold(np.append(found, candidates[:n])))
            found, candidates = np.append(candidates[last], found), candidates[:last]
            if not self._can_hold(found):
                return found.tolist(), True
        return found.tolist(), not len(candidates)

    def _described(self, piece: int) -> tuple[str, Span | None]:
        network, evidence = self._situation.network, self._situation.evidence
        if piece >= 0:
            state = int(evidence.states[piece])
            text = f"{network.name_of(piece)} = {self._situation.value_text(piece)}"
            return text, place_of(piece, evidence.findings, state)
        span = next(each.span for each in evidence.weightings if -1 - piece in self._situation.factors_of([each]))
        return f"`{' '.join(span.text.split()).removeprefix('observe ')}`", span

    def _of_the_model(self, span: Span | None) -> PgmError:
        network = self._situation.network
        names = [network.name_of(int(each)) for each in self._suspects[self._suspects < network.named_count][:5]]
        for part in network.parts:
            for group in (group for group in part.groups if group.role == Role.POTENTIAL):
                touches = np.isin(group.scopes, self._suspects).any() if names else (group.scopes < 0).all(axis=1).any()
                span = part.span if touches and np.isneginf(group.cells).any() else span
        about = f" over {', '.join(names)}" if names else ""
        after = ", after the interventions" if self._situation.evidence.interventions else ""
        message = (
            f"the model is impossible: its constraints and factors{about} give every assignment weight zero{after}"
        )
        return error(span, message, "loosen a constraint, or state it as a `feature`")
