"""Evidence and interventions, as states of ground variables and as factors over them."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Floats, Ints, Mask, as_index, assign
from pgmdsl.data.dataset import Statement, Values, among
from pgmdsl.diagnostics import PgmError, Span, error, rounded
from pgmdsl.ground import terms
from pgmdsl.ground.alike import Alike
from pgmdsl.ground.builder import Builder
from pgmdsl.ground.grounding import Grounding, add_log_weights, faults_as_errors, log_indicator
from pgmdsl.ground.variables import absence, instances, variables_read
from pgmdsl.model import expressions as ex
from pgmdsl.model.template import Observation
from pgmdsl.model.types import REAL
from pgmdsl.network.factors import FactorGroup, Role
from pgmdsl.network.network import Block, Network
from pgmdsl.relational.evaluate import evaluate
from pgmdsl.relational.frame import Frame, require


class Readings(NamedTuple):
    """The numbers of Real variables. A vector has a row for each element."""

    elements: Ints
    values: Floats


class Finding(NamedTuple):
    """Variables that are observed at, or set to, these states."""

    keyword: str  # "observe", "given" or "do"
    variables: Ints
    states: Ints
    locate: Callable[[int], Span | None]
    readings: Readings | None = None

    def where(self, mask: Mask) -> "Finding":
        if mask.all():
            return self
        rows = np.flatnonzero(mask)
        readings = self.readings and Readings(self.readings.elements[rows], self.readings.values[rows])
        return Finding(self.keyword, self.variables[rows], self.states[rows], among(self.locate, rows), readings)


class Weighting(NamedTuple):
    """Evidence that is a factor: a condition, or a likelihood."""

    keyword: str
    group: int  # which of the evidence's groups
    span: Span
    is_likelihood: bool


class Evidence(NamedTuple):
    states: Ints  # int32 (variable,) of the network: the observed state, or -1
    findings: tuple[Finding, ...] = ()  # `states`, by where they were stated
    interventions: tuple[Finding, ...] = ()  # later ones win
    weightings: tuple[Weighting, ...] = ()
    groups: tuple[FactorGroup, ...] = ()  # the weightings' factors, and their helpers'
    helper_sizes: Ints = np.empty(0, np.int32)

    @property
    def forced(self) -> Ints:
        """The variables that interventions set. One may repeat."""
        return np.concatenate([np.empty(0, np.int64), *(finding.variables for finding in self.interventions)])


def no_evidence(network: Network) -> Evidence:
    return Evidence(np.full(len(network.sizes), -1, np.int32))


def builder_after(grounding: Grounding, evidence: Evidence) -> Builder:
    return Builder(grounding.world, grounding.blocks, len(evidence.states) + len(evidence.helper_sizes))


def with_evidence(grounding: Grounding, evidence: Evidence, items: Iterable[Values | Statement]) -> Evidence:
    builder = builder_after(grounding, evidence)
    findings, alike = list[Finding](), Alike(builder)
    weightings = list(evidence.weightings)
    with faults_as_errors():
        for item in items:
            if isinstance(item, Values):
                findings.append(_finding(item, grounding))
                continue
            for each in _stated(item, builder, alike):
                if isinstance(each, Finding):
                    findings.append(each)
                else:
                    weightings.append(each._replace(group=each.group + len(evidence.groups)))
        alike.fill()
    evidence = with_findings(grounding.network, evidence, findings)._replace(
        weightings=tuple(weightings),
        groups=(*evidence.groups, *builder.groups),
        helper_sizes=np.concatenate([evidence.helper_sizes, builder.helper_sizes]),
    )
    _require_one_likelihood_each(evidence, grounding.network)
    return evidence


def with_findings(network: Network, evidence: Evidence, findings: list[Finding]) -> Evidence:
    observed = tuple(finding for finding in findings if finding.keyword != "do")
    interventions = tuple(finding for finding in findings if finding.keyword == "do")
    if interventions:
        _filled(network, no_evidence(network).states, (), interventions)
    if any(finding.readings for finding in findings):
        numbers_of(network, evidence.findings + observed)
        _require_whole_vectors(network, numbers_of(network, interventions), interventions)
    states = _filled(network, evidence.states.copy(), evidence.findings, observed) if observed else evidence.states
    return evidence._replace(
        states=states, findings=evidence.findings + observed, interventions=evidence.interventions + interventions
    )


def numbers_of(network: Network, findings: Iterable[Finding], values: Floats | None = None) -> Floats:
    """What the findings say of each variable that holds a number, or NaN. It adds to `values`."""
    values = np.full(len(network.sizes), np.nan) if values is None else values
    for finding in findings:
        if finding.readings and (clash := assign(values, *finding.readings)):
            row, name = clash[0], network.name_of(int(finding.variables[clash[0]]))
            both = f"{rounded(clash[1])} and {rounded(finding.readings.values[row])}"
            message = f"{name} is given as both {both}, which is impossible"
            raise error(finding.locate(row), message, "remove or correct one of them")
    return values


def _require_whole_vectors(network: Network, values: Floats, interventions: Iterable[Finding]) -> None:
    for finding in (finding for finding in interventions if finding.readings and len(finding.variables)):
        block = network.block_of(int(finding.variables[0]))
        for row in np.flatnonzero(np.isnan(values[block.elements(finding.variables - block.first)]).any(axis=1))[:1]:
            message = f"this sets only a part of {network.name_of(int(finding.variables[row]))}"
            raise error(finding.locate(int(row)), message, "an intervention sets a whole vector")


def _read_as(finding: Finding, block: Block, element: int, values: Floats) -> Finding:
    return finding._replace(readings=Readings(block.elements(finding.variables - block.first)[:, element], values))


def without_evidence_on(evidence: Evidence, variables: Ints) -> Evidence:
    """Conditions stay, since they are not about one variable."""
    is_kept = np.ones(len(evidence.states), bool)
    is_kept[variables] = False

    def remaining(findings: tuple[Finding, ...]) -> tuple[Finding, ...]:
        narrowed = (finding.where(is_kept[finding.variables]) for finding in findings)
        return tuple(finding for finding in narrowed if len(finding.variables))

    groups = list(evidence.groups)
    for place in (weighting.group for weighting in evidence.weightings if weighting.is_likelihood):
        group, rows = groups[place], is_kept[groups[place].scopes[:, 0]]
        groups[place] = group._replace(scopes=group.scopes[rows], table_of=group.table_of[rows])
    return evidence._replace(
        states=np.where(is_kept, evidence.states, -1),
        findings=remaining(evidence.findings),
        interventions=remaining(evidence.interventions),
        groups=tuple(groups),
    )


def variables_with_evidence(evidence: Evidence) -> Ints:
    """Those that have a value, a likelihood or an intervention."""
    stated = [finding.variables for finding in (*evidence.findings, *evidence.interventions)]
    stated += [evidence.groups[each.group].scopes[:, 0] for each in evidence.weightings if each.is_likelihood]
    return np.concatenate([np.empty(0, np.int64), *stated])


def _filled(network: Network, states: Ints, earlier: tuple[Finding, ...], findings: tuple[Finding, ...]) -> Ints:
    for finding in findings:
        if (clash := assign(states, finding.variables, finding.states)) is not None:
            raise contradiction(network, finding, clash[0], int(clash[1]), earlier + findings)
    return states


def contradiction(
    network: Network, finding: Finding, row: int, other_state: int, others: Iterable[Finding]
) -> PgmError:
    variable = int(finding.variables[row])
    labels, other = network.block_of(variable).states, place_of(variable, others, other_state)
    both = f"{labels[other_state]}{f' (at {other.where})' if other else ''} and {labels[finding.states[row]]}"
    message = f"{network.name_of(variable)} is given as both {both}, which is impossible"
    return error(finding.locate(row), message, "remove or correct one of them, or retract the first")


def place_of(variable: int, findings: Iterable[Finding], state: int) -> Span | None:
    for finding in findings:
        for row in np.flatnonzero((finding.variables == variable) & (finding.states == state))[:1]:
            return finding.locate(int(row))
    return None


def _finding(values: Values, grounding: Grounding) -> Finding:
    attribute, present = values.target.attribute, np.flatnonzero(~np.isnan(values.values)).astype(np.int32)
    kept = as_index(present)
    rows = instances(attribute, values.keys, len(values.values), grounding.world)[kept]
    if values.target.in_either_order:
        turned = instances(attribute, values.keys[::-1], len(values.values), grounding.world)[kept]
        rows = np.where(rows < 0, turned, rows)
    if rows.min(initial=0) < 0:
        row = int(present[rows.argmin()])
        raise error(values.locate(row), *absence(attribute, values.keys, Frame(grounding.world, 0), row))
    rows = np.add(rows, grounding.blocks[attribute].first, dtype=np.int32, casting="unsafe")
    if (block := grounding.blocks[attribute]).is_real:
        finding = Finding(values.target.keyword, rows, np.zeros_like(rows), among(values.locate, present))
        return _read_as(finding, block, values.target.element, values.values[kept])
    states = grounding.world.skeleton.finite(attribute.type).states(values.values[kept])
    return Finding(values.target.keyword, rows, states, among(values.locate, present))


def _stated(statement: Statement, builder: Builder, alike: Alike) -> Iterator[Finding | Weighting]:
    observation, frame = statement.observation, statement.frame_in(builder.world)
    if observation.likelihood is not None:
        builder.groups.append(_likelihood(observation, frame, builder))
        yield Weighting(observation.keyword, len(builder.groups) - 1, observation.span, is_likelihood=True)
        return
    for condition, rows in terms.conditions(observation.subject, frame):
        if (assignment := ex.as_assignment(condition)) and assignment[0].is_open:
            (read, value), variables = assignment, variables_read(assignment[0], rows, builder)
            finding = Finding(observation.keyword, variables, np.zeros_like(variables), lambda _: observation.span)
            yield _read_as(finding, builder.blocks[read.attribute], read.element, _numbers(read, value, rows))
        elif assignment:
            variables, states = variables_read(assignment[0], rows, builder), _states(*assignment, rows)
            yield Finding(observation.keyword, variables, states, lambda _: observation.span)
        else:
            _refuse_real_equality(condition)
            if not alike.add(weight := log_indicator(condition), rows):
                add_log_weights(weight, rows, builder)
            yield Weighting(observation.keyword, len(builder.groups) - 1, observation.span, is_likelihood=False)


def _numbers(read: ex.Read, value: ex.Expr, frame: Frame) -> Floats:
    values = evaluate(value, frame).astype(np.float64)
    is_valid = np.isfinite(values) & ((values == np.floor(values)) | (read.type == REAL))
    hint = f"it is a {'finite' if read.type == REAL else 'whole'} number"
    require(is_valid, frame, value.span, partial(_impossible, read, value, values, frame), hint)
    return values


def _impossible(read: ex.Read, value: ex.Expr, values: Floats, frame: Frame, row: int) -> str:
    return f"it is impossible for `{read.span.text}` to be {frame.world.skeleton.label(value.type, values[row])}"


def _refuse_real_equality(condition: ex.Expr) -> None:
    for part in ex.conjuncts(condition):
        is_equality = isinstance(part, ex.Apply) and part.operator == "=="
        if is_equality and any(side.is_open and side.type == REAL for side in part.operands):
            hint = "give the expression an attribute of its own, and observe that"
            raise error(part.span, "equality evidence on a Real has the form `attribute = constant`", hint)


def _states(read: ex.Read, value: ex.Expr, frame: Frame) -> Ints:
    type_, values = frame.world.skeleton.finite(read.type), evaluate(value, frame)
    states = np.where(np.isnan(values), -1, type_.states(np.nan_to_num(values)))
    hint = f"its values are {type_.spelled_out}" if states.min(initial=0) < 0 else ""
    require(states >= 0, frame, value.span, partial(_impossible, read, value, values, frame), hint)
    return states


def _likelihood(observation: Observation, frame: Frame, builder: Builder) -> FactorGroup:
    assert isinstance(observation.subject, ex.Read) and observation.likelihood is not None
    variables = variables_read(observation.subject, frame, builder)
    weights = np.zeros((frame.size, len(builder.domain(observation.subject.attribute))))
    for value, weight in observation.likelihood:
        weights[np.arange(frame.size), _states(observation.subject, value, frame)] = evaluate(weight, frame)
    is_valid = (weights.min(axis=1) >= 0) & (weights.max(axis=1) < np.inf)
    require(is_valid, frame, observation.span, "a likelihood weight is negative or infinite", "weights are 0 or more")
    with np.errstate(divide="ignore"):
        logs = np.log(weights)
    tables = np.arange(frame.size)
    return FactorGroup(Role.POTENTIAL, variables[:, None], tables, tables * weights.shape[1], logs.ravel())


def _require_one_likelihood_each(evidence: Evidence, network: Network) -> None:
    likelihoods = [weighting for weighting in evidence.weightings if weighting.is_likelihood]
    holder = np.full(network.named_count if likelihoods else 0, -1)
    used = 0
    for weighting in likelihoods:
        variables = evidence.groups[weighting.group].scopes[:, 0]
        if (clash := assign(holder, variables, used + np.arange(len(variables)))) is not None:
            message = f"{network.name_of(int(variables[clash[0]]))} has two likelihoods"
            raise error(weighting.span, message, "multiply their weights into one, if they are independent reports")
        used += len(variables)
