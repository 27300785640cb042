"""The counter that suits a network: along time, exact, or by belief propagation."""

from functools import partial

import numpy as np

from pgmdsl.arrays import Floats, Ints, offsets, owners
from pgmdsl.infer import counts as exact_counts
from pgmdsl.infer import exact
from pgmdsl.infer.choose import Chooser
from pgmdsl.infer.errors import PlanTooLarge
from pgmdsl.infer.ordering import eliminate_narrow
from pgmdsl.infer.plan import first_plan, memory_limit
from pgmdsl.infer.problem import Goal, reduce
from pgmdsl.infer.relevance import component_labels
from pgmdsl.learn.objectives.counters import Counted, Counter, planned_late
from pgmdsl.learn.objectives.exact import exact_counter
from pgmdsl.network.factors import FactorGroup, Factors, Role, append, without
from pgmdsl.query.normalisers import normalised
from pgmdsl.query.pieces import Pieces
from pgmdsl.query.settings import Provenance, Settings
from pgmdsl.query.situation import Situation

_AFFORDABLE_CELLS = 3e9  # swept in a whole fit,
_CELLS_PER_VARIABLE = 2_000  # and in each sweep so many more, since a large network takes long whatever is done
_MOST_BYTES = 1 << 29  # for a tree over hidden variables, past which `auto` approximates
_NARROW_CELLS = 2.0**16
_NONE = np.empty(0, np.int32)


def counter_of(factors: Factors, states: Ints, settings: Settings, situation: Situation | None = None) -> Counter:
    """It plans once. With the `situation` that the factors are from, it may use its time slices."""
    if settings.chooser is not Chooser:
        from pgmdsl.learn.objectives.case_counts import component_counter

        return component_counter(factors, states, settings)
    if situation and settings.method in ("auto", "exact", "interface"):
        from pgmdsl.temporal.counts import planned

        if plan := planned(situation.grounding, factors, states, settings.memory):
            return lambda cells: Counted(*plan.expected_counts(cells), Provenance("forward-backward"))
    if settings.method == "bp":
        return partial(_chosen, factors, states, settings)
    if settings.method != "auto":
        return exact_counter(factors, states, settings.memory)
    limit = min(memory_limit(settings.memory), _MOST_BYTES + 64 * len(factors.scope))
    try:
        return exact_counter(factors, states, limit)
    except PlanTooLarge:
        return _in_two_parts(factors, states, settings, limit)


def late_counter(factors: Factors, states: Ints, settings: Settings) -> Counter:
    """For evidence that the factors' present cells may rule out."""
    return planned_late(lambda cells: counter_of(factors._replace(cells=cells), states, settings))


def _in_two_parts(factors: Factors, states: Ints, settings: Settings, memory: int) -> Counter:
    """The narrow components exactly, and the wide ones by belief propagation."""
    graph = reduce(factors, states, _NONE, Goal.MASS).graph
    labels = component_labels(factors, factors.role != Role.DELETED, states)
    is_narrow = eliminate_narrow(graph, min(_NARROW_CELLS, memory / 64))[1]
    is_wide = np.isin(labels, labels[graph.variables[~is_narrow[graph.variables]]]) & (states < 0)
    is_in_wide = np.zeros(len(factors.role), bool)
    is_in_wide[owners(np.diff(factors.scope_start))[is_wide[factors.scope]]] = True

    def part(wide: bool) -> tuple[Factors, Ints]:
        own = np.where(is_wide == wide, states, states.clip(min=0))
        return without(factors, np.flatnonzero(is_in_wide != wide)), own

    narrow, wide = exact_counter(*part(False), memory), partial(_chosen, *part(True), settings._replace(method="bp"))

    def count(cells: Floats) -> Counted:
        first, second = narrow(cells), wide(cells)
        return Counted(first.value + second.value, first.counts + second.counts, second.provenance)

    return count


def _chosen(factors: Factors, states: Ints, settings: Settings, cells: Floats) -> Counted:
    chooser = settings.new_chooser()
    return Counted(*chooser.expected_counts(factors._replace(cells=cells), states), chooser.provenance)


def is_affordable(factors: Factors, states: Ints, sweeps: float, fits: int = 1) -> bool:
    """Whether a junction tree is cheap enough to sweep so many times in each of so many fits."""
    graph = reduce(factors, states, _NONE, Goal.MASS).graph
    limit = _AFFORDABLE_CELLS / (sweeps * fits) + _CELLS_PER_VARIABLE * len(graph.variables) / fits**0.5
    plan = first_plan(graph, cell_limit=100 * limit)
    if plan.tree is not None and plan.cost.cells > limit:
        return bool(exact.measure(factors, states).cells <= limit)
    return plan.tree is not None


def normalised_counter(situation: Situation, pieces: Pieces, settings: Settings) -> Counter:
    """For components with hidden parents, whose normalisers are tables that change with the cells."""
    everything, sizes = np.arange(situation.network.named_count), pieces.table_sizes.astype(np.int64)
    wide = np.flatnonzero(sizes > 1)

    def count(cells: Floats) -> Counted:
        current = situation._replace(factors=situation.factors._replace(cells=cells))
        whole = normalised(current, everything, settings.memory, with_constants=True).factors
        value, counts, provenance, _ = _chosen(whole, situation.states, settings, whole.cells)
        tables = slice(len(cells), len(cells) + int(sizes[wide].sum()))
        with np.errstate(divide="ignore"):
            logs = whole.cells[tables] + np.log(counts[tables])  # gives each piece's parents their posterior
        weights = FactorGroup(
            Role.POTENTIAL, pieces.parent_scopes(wide), np.arange(len(wide)), offsets(sizes[wide])[:-1], logs
        )
        alone = append(pieces.factors._replace(cells=cells), _NONE, [weights])
        expected = exact_counts.expected_counts(alone, pieces.states, settings.memory)[1][: len(cells)]
        return Counted(value, counts[: len(cells)] - expected, provenance, lambda: counts[: len(cells)] + expected)

    return count
