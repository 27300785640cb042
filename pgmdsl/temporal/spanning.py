"""A factor belongs to the latest slice that it reads, even if it was ground as several terms."""

from collections.abc import Iterator

import numpy as np

from pgmdsl.arrays import Ints, offsets
from pgmdsl.ground.grounding import Grounding, log_weights
from pgmdsl.model.expressions import Aggregate
from pgmdsl.network.factors import Role
from pgmdsl.relational.joins import plate_frame
from pgmdsl.temporal.grouping import NO_DELAYS, Delays, factor_slices
from pgmdsl.temporal.planning import Unsuited
from pgmdsl.temporal.slices import variable_slices


def delayed_terms(grounding: Grounding) -> Delays:
    """The network's factors that must wait for a later term of the same instance of their statement."""
    if not (statements := list(_split_statements(grounding))):
        return NO_DELAYS
    factors, found = grounding.network.factors, [NO_DELAYS]
    times = factor_slices(factors, factors.role != Role.DELETED, variable_slices(grounding))
    for terms, instances in statements:
        latest = np.full(instances.max(initial=0) + 1, -1)
        np.maximum.at(latest, instances, times[terms])
        waits = latest[instances] > times[terms]
        found.append(Delays(terms[waits], latest[instances][waits]))
    return Delays(*map(np.concatenate, zip(*found)))


def delayed_tables(grounding: Grounding) -> Delays:
    """The same, for one pass. That makes a term about numbers anew from the evidence, and so loses track of it."""
    groups, delays = [group for part in grounding.network.parts for group in part.groups], delayed_terms(grounding)
    places = np.searchsorted(offsets(np.array([len(group.scopes) for group in groups])), delays.factors, "right") - 1
    if any(groups[place].stands_for is not None for place in np.unique(places).tolist()):
        raise Unsuited("a long sum that spans slices reads a Real or an Int of an earlier one")
    return delays


def _split_statements(grounding: Grounding) -> Iterator[tuple[Ints, Ints]]:
    """The terms of each, and the instance that each term is of."""
    statements, first = iter(grounding.template.factors), 0
    for part in grounding.network.parts:
        starts = first + offsets(np.array([len(group.scopes) for group in part.groups], np.int64))
        first = int(starts[-1])
        if part.kind in ("cpd", "tables"):
            continue
        factor, groups = next(statements), zip(part.groups, starts, starts[1:])
        terms = [np.arange(start, stop) for group, start, stop in groups if group.role == Role.POTENTIAL]
        if terms and (len(terms) > 1 or factor.value.parts(Aggregate)):
            frame = plate_frame(factor.plate, grounding.world)
            instances = [rows.rows_in(frame) for _, rows in log_weights(factor.keyword, factor.value, frame)]
            yield np.concatenate(terms), np.concatenate(instances)
