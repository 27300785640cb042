"""What a query asks of an engine; and an engine that only plans, for explaining a query."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeVar

from pgmdsl.arrays import Floats, Ints
from pgmdsl.infer import exact
from pgmdsl.infer.problem import NO_TARGETS, Goal
from pgmdsl.model.template import Cpd
from pgmdsl.network.factors import Factors
from pgmdsl.query.normalisers import LogPartition, normalised
from pgmdsl.query.settings import Provenance, Settings
from pgmdsl.query.situation import Situation
from pgmdsl.query.specialising import context_specific, specialised

_T = TypeVar("_T")


def completed(
    situation: Situation,
    targets: Ints,
    memory: int | None,
    with_constants: bool = False,
    more: Sequence[Cpd] = (),
    log_partition: LogPartition | None = None,
) -> Situation:
    """With the factors that depend on the evidence. `more` are further CPDs to specialise to it."""
    if situation.stand_ins:
        from pgmdsl.query.likelihoods import with_likelihoods

        situation = with_likelihoods(situation, targets)
    cpds = dict.fromkeys([*situation.grounding.outlined, *more])
    return specialised(normalised(situation, targets, memory, with_constants, log_partition), list(cpds), targets)


class Engine:
    """It answers the calls of one query, and keeps a record of how."""

    def __init__(self, settings: Settings) -> None:
        self.memory, self.chooser = settings.memory, settings.new_chooser()

    @property
    def provenance(self) -> Provenance:
        return self.chooser.provenance

    def marginals(self, situation: Situation, targets: Ints) -> Floats:
        return self._run(situation, targets, Goal.MARGINALS, partial(self.chooser.marginals, targets=targets))

    def most_probable(self, situation: Situation, targets: Ints) -> Ints:
        return self._run(situation, targets, Goal.MAXIMUM, partial(self.chooser.most_probable, targets=targets))

    def log_mass(self, situation: Situation) -> float:
        return self._run(situation, NO_TARGETS, Goal.MASS, self.chooser.log_partition)

    def log_ratio(self, situation: Situation, base: Situation) -> float:
        """The log mass of one situation less that of another. Each gets half of the time."""
        self.chooser.calls_left = 2
        log_mass = self.log_mass(situation)
        self.chooser.calls_left = 1
        return log_mass - self.log_mass(base)

    def _run(self, situation: Situation, targets: Ints, goal: Goal, job: Callable[[Factors, Ints], _T]) -> _T:
        forms = self._forms(situation, targets, goal)
        ready = next(forms)
        retries = (job(other.factors, other.states) for other in forms)
        return self.chooser.unless_refused(lambda: job(ready.factors, ready.states), lambda: next(retries, None))

    def _forms(self, situation: Situation, targets: Ints, goal: Goal) -> Iterator[Situation]:
        """The network as it is, and then with the parents dropped that the evidence makes no use of."""
        complete = partial(completed, situation, targets, self.memory, goal == Goal.MASS, log_partition=self._constant)
        yield complete()
        if more := context_specific(situation):
            yield complete(more)

    def _constant(self, factors: Factors, states: Ints) -> float:
        """The normaliser of components whose inputs are known. A refusal here is no reason to ground anything again."""
        usual, self.chooser.on_refusal = self.chooser.on_refusal, lambda: None
        self.chooser.calls_left += 1
        try:
            return self.chooser.log_partition(factors, states)
        finally:
            self.chooser.on_refusal, self.chooser.calls_left = usual, self.chooser.calls_left - 1


class _Planned(Exception):
    def __init__(self, explanation: exact.Explanation) -> None:
        self.explanation = explanation


class _Planner(Engine):
    def _run(self, situation: Situation, targets: Ints, goal: Goal, job: Callable[[Factors, Ints], _T]) -> _T:
        for ready in self._forms(situation, targets, Goal.MARGINALS):
            if (plan := exact.explain(ready.factors, ready.states, targets, goal, self.memory)).fits:
                break
        raise _Planned(plan)


def explain(ask: Callable[[Engine], object], memory: int | None) -> exact.Explanation:
    """The plan for the first thing that `ask` wants of its engine."""
    try:
        ask(_Planner(Settings(memory=memory)))
    except _Planned as planned:
        return planned.explanation
    raise AssertionError("every query asks its engine something")
