"""Measures of Reals, in nats. They must be jointly Gaussian once the finite variables asked about are known."""

from collections.abc import Iterator
from math import inf

import numpy as np

from pgmdsl.arrays import Floats, Ints
from pgmdsl.continuous.forms import information_of, moments_of
from pgmdsl.diagnostics import error
from pgmdsl.infer.provenance import Provenance
from pgmdsl.information import gaussian
from pgmdsl.information.asking import Asked, law_of
from pgmdsl.information.exponential import FamilyView
from pgmdsl.information.meter import Meter
from pgmdsl.query.situation import Situation

MOST_CASES = 1024  # joint values of the finite variables
_MOST_DENSE = 200  # With more numbers than this, the sparse precision matrix is tried first.


def cases(situation: Situation, finite: Ints, meter: Meter) -> Iterator[tuple[Situation, float]]:
    """The situation at each possible value of some finite variables, with its probability."""
    meter.chooser.record(Provenance("Gaussian"))
    if all(block.is_real for block in situation.network.blocks) and not len(finite):
        yield situation, 1.0
        return
    finite = finite[situation.states[finite] < 0]
    law = law_of(situation, finite, meter.chooser.memory)
    if law.cell_count(finite) > MOST_CASES:
        message = f"there is a Gaussian for each value of these finite variables, and the limit is {MOST_CASES:,}"
        raise error(None, message, "name fewer variables, or observe more")
    chances = meter.joint(law, finite)
    for case in np.flatnonzero(chances):
        states = situation.states.copy()
        states[finite] = np.unravel_index(case, law.factors.sizes[finite])
        yield situation._replace(states=states), float(chances[case])


def entropy(asked: Asked, finite: Ints, numbers: Ints, meter: Meter) -> float:
    """Of the numbers given the finite variables. Those that are observed add nothing."""
    numbers = numbers[~asked.is_known[numbers]]
    each_case = cases(asked.situation, finite, meter) if len(numbers) else ()
    return sum(chance * _entropy(asked._replace(situation=case), numbers) for case, chance in each_case)


def _entropy(asked: Asked, numbers: Ints) -> float:
    if len(numbers) > _MOST_DENSE and np.array_equal(numbers, asked.unknown_numbers):
        return (len(numbers) * gaussian.LOG_TWO_PI_E - information_of(asked.situation).log_determinant) / 2
    return gaussian.entropy(_moments(asked.situation, numbers))


def _moments(situation: Situation, numbers: Ints) -> gaussian.Normal:
    def name(place: int) -> str:
        network, number = situation.network, int(numbers[place])
        return network.number_name(number) if number < len(network.sizes) else "an expression"

    return gaussian.Normal(*moments_of(situation, numbers), name)


def relative_entropy(
    first: Asked, second: Asked, finite: tuple[Ints, Ints], numbers: tuple[Ints, Ints], meter: Meter
) -> float:
    """Of the numbers given the finite variables. Each pair holds the first model's and the second's."""
    mine, theirs = (
        np.array([] if each.situation.values is None else each.situation.values[at])
        for each, at in zip((first, second), numbers)
    )
    if not np.array_equal(mine, theirs, equal_nan=True):
        return inf  # An observed value has no density.
    is_open, total = np.isnan(mine), 0.0
    for case, chance in cases(first.situation, finite[0], meter) if is_open.any() else ():
        states = second.situation.states.copy()
        for one, other in zip(*(each.tolist() for each in finite)) if (states[finite[1]] < 0).any() else ():
            label = case.network.block_of(one).states[case.states[one]]
            states[other] = second.situation.network.block_of(other).states.index(label)
        other_case = second.situation._replace(states=states)
        total += chance * gaussian.divergence(
            _moments(case, numbers[0][is_open]), _moments(other_case, numbers[1][is_open])
        )
    return total


def informations(asked: Asked, candidates: list[Ints], meter: Meter) -> tuple[Floats, float]:
    """I(target; X | given) for the numbers of each candidate X, and the entropy of the target given the same."""
    finite, given = asked.parted(asked.groups[1])
    given = given[~asked.is_known[given]]
    target = np.setdiff1d(asked.groups[0][~asked.is_known[asked.groups[0]]], given)
    nats, remaining = np.zeros(len(candidates)), 0.0
    for case, chance in cases(asked.situation, finite, meter):
        normal = _moments(case, np.concatenate([given, target, *candidates]))
        shared, left = gaussian.informations(normal, len(given), len(target), list(map(len, candidates)))
        nats, remaining = nats + chance * shared, remaining + chance * left
    return nats, remaining


def family_view(asked: Asked, is_linear: bool, meter: Meter) -> FamilyView:
    """`asked` is about all the variables."""
    finite, numbers = asked.parted(asked.variables[~asked.is_known[asked.variables]])
    if len(finite):
        message = (
            f"this model has Reals, and {asked.situation.network.name_of(int(finite[0]))} is finite and unobserved"
        )
        raise error(None, message, "observe the finite variables; or observe the Reals, and `reduce` the network")
    ((situation, _),) = cases(asked.situation, finite, meter)
    return gaussian.family_view(_moments(situation, numbers), is_linear)
