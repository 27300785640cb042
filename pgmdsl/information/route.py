"""The queries `entropy` and `information`."""

from collections.abc import Callable, Iterator
from itertools import count
from math import prod

import numpy as np

from pgmdsl import progress
from pgmdsl.arrays import Floats, Ints, sums_by
from pgmdsl.diagnostics import error
from pgmdsl.information.asking import Asked, asked_by, law_of, united
from pgmdsl.information.meter import BIT, MOST_JOINT_CELLS, Meter, Nats, derived, entropy_of, not_negative
from pgmdsl.model import expressions as ex
from pgmdsl.model.template import Query
from pgmdsl.model.types import Finite
from pgmdsl.query import results
from pgmdsl.query.failures import explained
from pgmdsl.query.instance import Instance
from pgmdsl.query.settings import GROUND_METHODS, Answered, Settings
from pgmdsl.relational.keys import group_rows

Route = Callable[[Instance, Query, Settings], Answered]

# Each measure as joint entropies: a sign, and which of the groups X, Y and Z; Z is always the last.
_TERMS = {
    "entropy": [(1, (0, 1)), (-1, (1,))],
    "information": [(1, (0, 2)), (1, (1, 2)), (-1, (0, 1, 2)), (-1, (2,))],
}


def answer(instance: Instance, query: Query, settings: Settings, route: Route) -> Answered:
    """`route` answers a `P`, so a few finite variables are measured by whichever engine suits the model."""
    progress.report(f"answering {' '.join(query.span.text.split())}")
    if targets := _few_targets(query):
        joint, provenance = route(instance, query._replace(kind="P", targets=targets, parts=()), settings)
        assert isinstance(joint, results.Distribution)
        places = count()
        groups = [[joint.values[next(places)].positions for _ in parts] for parts in query.parts]
        return Answered(results.Number(_of_table(query.kind, groups, joint.probabilities)), derived(provenance))
    asked, meter = asked_by(query, instance), Meter(settings)
    _require_finite_measure(asked, query)
    if settings.method not in GROUND_METHODS:
        message = f"the method `{settings.method}` measures only a few finite variables"
        raise error(query.span, message, "leave the method out")
    with explained(asked.situation, query.span):
        terms = list(_entropies(asked, query.kind, meter))
    is_differential = query.kind == "entropy" and bool(asked.is_number[asked.groups[0]].any())
    return Answered(results.Number(meter.bits(*terms, is_signed=is_differential)), meter.provenance)


def _entropies(asked: Asked, kind: str, meter: Meter) -> Iterator[Nats]:
    """The signed terms of a measure. That of finite variables F and numbers N is H(F) + H(N | F)."""
    sets = [(sign, *asked.parted(united([asked.groups[each] for each in which]))) for sign, which in _TERMS[kind]]
    if not len(asked.variables) or not asked.is_number[asked.variables].all():
        law = law_of(asked.situation, asked.parted(asked.variables)[0], meter.chooser.memory)
        wanted = [(sign, finite) for sign, finite, _ in sets if len(finite)] or [sets[0][:2]]
        meter.chooser.calls_left = len(wanted)
        yield from (sign * meter.entropy(law, finite) for sign, finite in wanted)
    if asked.is_number[asked.variables].any():
        from pgmdsl.information import hybrid

        yield from (sign * hybrid.entropy(asked, finite, numbers, meter) for sign, finite, numbers in sets)


def _require_finite_measure(asked: Asked, query: Query) -> None:
    """A Real that stands on both sides tells infinitely much about itself."""
    both = np.intersect1d(asked.groups[0], asked.groups[1]) if asked.situation.has_reals else asked.groups[0][:0]
    both = np.setdiff1d(both, asked.groups[2]) if query.kind == "information" else both
    for number in both[(asked.is_number & ~asked.is_known)[both]][:1].tolist() if query.parts[0] else ():
        message = f"{asked.situation.network.number_name(number)} is a Real on both sides, so this is infinite"
        raise error(query.span, message, "leave it out of one side")


def _few_targets(query: Query) -> tuple[ex.Expr, ...]:
    """All the query's expressions, if their joint is sure to be a small table."""
    parts = [part for group in query.parts for part in group]
    targets = tuple(part.targets[0] for part in parts if isinstance(part.targets[0], ex.Expr) and not part.binders)
    sizes = [len(target.type) for target in targets if isinstance(target.type, Finite)]
    return targets if query.parts[0] and len(sizes) == len(parts) and prod(sizes) <= MOST_JOINT_CELLS else ()


def _of_table(kind: str, groups: list[list[Ints]], chances: Floats) -> float:
    """`groups` hold each variable's value in each outcome."""
    terms = []
    for sign, which in _TERMS[kind]:
        if columns := [column for each in which for column in groups[each]]:
            alike = group_rows(columns, len(chances))
            terms.append(sign * entropy_of(sums_by(alike.of_row, chances, len(alike.first))) / BIT)
    return not_negative(sum(terms), *terms)
