"""A network under some evidence and interventions, as flat arrays."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Floats, Ints, offsets, runs
from pgmdsl.diagnostics import rounded
from pgmdsl.ground.evidence import Evidence, Finding, Weighting, contradiction, numbers_of
from pgmdsl.ground.grounding import Grounding
from pgmdsl.network.factors import FactorGroup, Factors, append, cpds_of, without
from pgmdsl.network.network import Network
from pgmdsl.query.component_inputs import StandIns, with_inputs


class Situation(NamedTuple):
    grounding: Grounding
    evidence: Evidence
    factors: Factors  # the network's, then the evidence's, then the query's; see `engines.completed`
    states: Ints  # int32 (variable,): observed or set, else -1
    values: Floats | None = None  # (variable,), if the network has Reals: the number that it holds, or NaN
    stand_ins: StandIns = ()  # the groups that stand for formulas, each after its first factor

    @property
    def has_reals(self) -> bool:
        return self.values is not None

    @property
    def network(self) -> Network:
        return self.grounding.network

    def value_text(self, variable: int) -> str:
        """The value of a named variable that has one. A hidden element of a vector is `?`."""
        block = self.network.block_of(variable)
        if self.values is None or not block.is_real:
            return block.states[self.states[variable]]
        numbers = self.values[block.elements(np.array([variable - block.first]))[0]]
        text = ", ".join("?" if np.isnan(number) else rounded(number) for number in numbers)
        return f"[{text}]" if block.shape else text

    def factors_of(self, weightings: Sequence[Weighting]) -> Ints:
        counts = np.array([len(group.scopes) for group in self.evidence.groups], np.int64)
        groups = np.array([weighting.group for weighting in weightings], np.int64)
        return runs(offsets(counts)[groups], counts[groups]) + len(self.network.factors.role)

    def only(self, keywords: Collection[str]) -> "Situation":
        """With the interventions, and only the evidence that these keywords stated."""
        states = np.full(len(self.states), -1, np.int32)
        findings = [finding for finding in self.evidence.findings if finding.keyword in keywords]
        for finding in (*findings, *self.evidence.interventions):
            states[finding.variables] = finding.states
        dropped = [weighting for weighting in self.evidence.weightings if weighting.keyword not in keywords]
        values = _numbers(self.network, findings, self.evidence.interventions) if self.has_reals else None
        return self._replace(factors=without(self.factors, self.factors_of(dropped)), states=states, values=values)


def situate(
    grounding: Grounding, evidence: Evidence, helper_sizes: Ints | None = None, groups: Sequence[FactorGroup] = ()
) -> Situation:
    """`helper_sizes` and `groups` are what a query adds."""
    network = grounding.network
    factors, states = network.factors, evidence.states
    if evidence.groups or groups:
        sizes = evidence.helper_sizes if helper_sizes is None else np.concatenate([evidence.helper_sizes, helper_sizes])
        factors = append(factors, sizes, [*evidence.groups, *groups])
        states = np.concatenate([states, np.full(len(sizes), -1, np.int32)])
    if evidence.interventions:
        states = states.copy()
        for finding in evidence.interventions:
            states[finding.variables] = finding.states
        for finding in evidence.findings:
            for row in np.flatnonzero(states[finding.variables] != finding.states)[:1]:
                forced = int(states[finding.variables[row]])
                raise contradiction(network, finding, int(row), forced, evidence.interventions)
        factors = without(factors, cpds_of(factors, evidence.forced))
    if not grounding.template.has_reals:
        return Situation(grounding, evidence, factors, states)
    all_groups = [*(group for part in network.parts for group in part.groups), *evidence.groups, *groups]
    values = _numbers(network, evidence.findings, evidence.interventions)
    factors, stand_ins = with_inputs(network, factors, values, tuple(_stand_ins(all_groups)))
    return Situation(grounding, evidence, factors, states, values, stand_ins)


def _numbers(network: Network, findings: Sequence[Finding], interventions: Sequence[Finding]) -> Floats:
    values = np.full(len(network.sizes), np.nan)
    for readings in (finding.readings for finding in interventions if finding.readings):
        values[readings.elements] = readings.values
    return numbers_of(network, findings, values)


def _stand_ins(groups: Sequence[FactorGroup]) -> Iterator[tuple[int, FactorGroup]]:
    first = 0
    for group in groups:
        if group.stands_for is not None:
            yield first, group
        first += len(group.scopes)
