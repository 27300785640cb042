"""A template on one skeleton, with its evidence. It is ground only when something needs the ground network."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeAlias, TypeVar

from pgmdsl.data.dataset import Statement, Values
from pgmdsl.ground.evidence import Evidence, no_evidence, with_evidence, without_evidence_on
from pgmdsl.ground.grounding import Grounding, ground
from pgmdsl.model.template import Query, Template
from pgmdsl.query.answering import require_values
from pgmdsl.query.mentions import retracted
from pgmdsl.query.normalisers import require_normalisers
from pgmdsl.query.situation import Situation, situate
from pgmdsl.query.subjects import named_variables
from pgmdsl.relational.skeleton import Skeleton

_T = TypeVar("_T")
Stated: TypeAlias = Sequence[Values | Statement]
_Step: TypeAlias = Callable[[Stated], Stated]


@dataclass(eq=False)
class _Ground:
    """Shared by the instances that differ only in their evidence."""

    grounding: Grounding | None = None
    derived: dict[object, Any] = field(default_factory=dict)


@dataclass(eq=False)
class Instance:
    template: Template
    skeleton: Skeleton
    _ground: _Ground
    _steps: tuple[_Step, ...] | None  # They lead from no evidence to what is `stated`, and are taken only on demand.
    _evidence: Evidence | None = None

    @staticmethod
    def of(template: Template, skeleton: Skeleton, stated: Stated) -> "Instance":
        return Instance(template, skeleton, _Ground(), _steps_to(stated))

    @property
    def stated(self) -> Stated | None:
        """All the evidence, in order. None after `with_only`, when only `evidence` has it."""
        if self._steps is None:
            return None
        stated: Stated = []
        for step in self._steps:
            stated = step(stated)
        self._steps = _steps_to(stated)
        return stated

    @property
    def most_objects(self) -> int:
        """The most values that an argument of an attribute ranges over."""
        types = {binder.type for attribute in self.template.attributes for binder in attribute.arguments}
        return max(map(self.skeleton.extent, types), default=0)

    @property
    def is_ground(self) -> bool:
        return self._evidence is not None

    @property
    def grounding(self) -> Grounding:
        if self._ground.grounding is None:
            grounding = ground(self.template, self.skeleton)
            require_normalisers(grounding.network)
            self._ground.grounding = grounding
        return self._ground.grounding

    @property
    def evidence(self) -> Evidence:
        if self._evidence is None:
            self._evidence = with_evidence(self.grounding, no_evidence(self.grounding.network), self.stated or ())
        return self._evidence

    def situation(self) -> Situation:
        require_values(self.grounding.world)
        return situate(self.grounding, self.evidence)

    def derived(self, make: Callable[[Template, Skeleton], _T]) -> _T:
        """What a route works out from the template and the skeleton, made once whatever the evidence."""
        if make not in self._ground.derived:
            self._ground.derived[make] = make(self.template, self.skeleton)
        return self._ground.derived[make]

    def stating(self, items: Callable[[], Stated], applied: Callable[[], Evidence] | None = None) -> "Instance":
        """With more evidence. `applied` is a quicker way to add it to the ground network."""
        if not self.is_ground:
            return replace(self, _steps=_steps_to([*(self.stated or ()), *items()]))
        evidence = applied() if applied else with_evidence(self.grounding, self.evidence, items())
        return self._after(partial(_extended, items), evidence)

    def retracting(self, query: Query) -> "Instance":
        """Without the values, likelihoods and interventions on the variables that the query names."""
        step = partial(retracted, query=query, skeleton=self.skeleton)
        if not self.is_ground:
            return replace(self, _steps=_steps_to(step(self.stated or ())))
        return self._after(step, without_evidence_on(self.evidence, named_variables(self.grounding, query)))

    def with_only(self, evidence: Evidence) -> "Instance":
        return replace(self, _steps=None, _evidence=evidence)

    def _after(self, step: _Step, evidence: Evidence) -> "Instance":
        steps = None if self._steps is None else (*self._steps, step)
        return Instance(self.template, self.skeleton, self._ground, steps, evidence)


def _extended(items: Callable[[], Stated], stated: Stated) -> Stated:
    return [*stated, *items()]


def _steps_to(stated: Stated) -> tuple[_Step, ...]:
    return (partial(_extended, partial(list, stated)),)
