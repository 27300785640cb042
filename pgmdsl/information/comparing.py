"""How far one model's distribution is from another's. Variables are matched by name, and their values by label."""

from typing import NamedTuple

import numpy as np

from pgmdsl.analysis.laws import Law
from pgmdsl.analysis.potentials import group_of
from pgmdsl.arrays import Floats, Ints, Mask
from pgmdsl.diagnostics import counted, error, listing
from pgmdsl.information.asking import Asked, law_of
from pgmdsl.information.meter import Meter, Nats
from pgmdsl.limits import MOST_VALUES
from pgmdsl.network.factors import Role
from pgmdsl.network.network import Network
from pgmdsl.query.failures import explained
from pgmdsl.query.graphs import variable_names
from pgmdsl.query.situation import Situation


class Matched(NamedTuple):
    """Variables of two networks, side by side."""

    first: Situation
    second: Situation
    mine: Ints
    theirs: Ints
    is_given: Mask  # whether each is a bare condition


def matched(asked: Asked, second: Situation, is_whole: bool) -> Matched:
    """Of whole models, a variable that only one has must be observed there."""
    first, mine = asked.situation, asked.variables
    if mine.max(initial=-1) >= first.network.named_count:
        raise error(None, "two models are compared on variables, not on expressions", "give it an attribute in both")
    names, their_names = variable_names(first.network), variable_names(second.network)
    place = {name: at for at, name in enumerate(their_names)}
    theirs = np.array([place.get(names[each], -1) for each in mine.tolist()], np.int64)
    _require_none("second", [names[each] for each in mine[(theirs < 0) & ~(is_whole & (first.states[mine] >= 0))]])
    if is_whole:
        unknown = np.flatnonzero(second.states[: len(their_names)] < 0)
        _require_none("first", [their_names[each] for each in np.setdiff1d(unknown, theirs)])
    mine, theirs = mine[theirs >= 0], theirs[theirs >= 0]
    return Matched(first, second, mine, theirs, np.isin(mine, asked.groups[-1]))


def _require_none(model: str, missing: list[str]) -> None:
    if missing:
        hint = 'name the variables to compare on, as in `--of "X, Y"`'
        raise error(None, f"the {model} model has no variable {listing(missing, 4)}", hint)


class _Laws(NamedTuple):
    first: Law
    second: Law
    relabelled: Ints  # the first's variables, or functions of them whose states are in the second's order


def _laws(pair: Matched, meter: Meter) -> _Laws:
    second = law_of(pair.second, pair.theirs, meter.chooser.memory)
    with explained(pair.second, None):
        meter.joint(second, pair.theirs[:0])  # so that impossible evidence is blamed on its own model
    first, relabelled = law_of(pair.first, pair.mine, meter.chooser.memory), pair.mine.copy()
    functions: list[tuple[tuple[int, ...], Floats]] = []
    for places, order in _reorderings(pair):
        relabelled[places] = len(first.states) + len(functions) + np.arange(len(places))
        functions += [(scope, order) for scope in zip(pair.mine[places].tolist(), relabelled[places].tolist())]
    if functions:
        first = first.extended(np.array([len(order) for _, order in functions]), [group_of(Role.FUNCTION, functions)])
    return _Laws(first, second, relabelled)


def _reorderings(pair: Matched) -> list[tuple[Ints, Floats]]:
    """The places of variables whose values are listed in another order, with the second's state for each."""
    networks, found = (pair.first.network, pair.second.network), []
    blocks = _block_numbers(networks[0], pair.mine) * len(networks[1].blocks) + _block_numbers(networks[1], pair.theirs)
    by_blocks = np.argsort(blocks, kind="stable")
    for places in np.split(by_blocks, np.flatnonzero(np.diff(blocks[by_blocks])) + 1) if len(blocks) else ():
        variable = int(pair.mine[places[0]])
        mine, theirs = networks[0].block_of(variable).states, networks[1].block_of(int(pair.theirs[places[0]])).states
        if set(mine) != set(theirs):
            message = f"{networks[0].name_of(variable)} has the values {listing(mine)} in the first model"
            raise error(None, f"{message}, and {listing(theirs)} in the second", "give it the same values in both")
        if mine != theirs:
            state = {label: at for at, label in enumerate(theirs)}
            found.append((places, np.array([state[label] for label in mine], np.float64)))
    return found


def _block_numbers(network: Network, variables: Ints) -> Ints:
    return np.searchsorted([block.first for block in network.blocks], variables, "right") - 1


def relative_entropy(pair: Matched, meter: Meter) -> float:
    """In bits. With bare conditions Z, it is that of X and Z together less that of Z."""
    laws = _laws(pair, meter)

    def terms(chosen: Mask | slice) -> list[Nats]:
        cross = meter.cross_entropy(laws.first, laws.relabelled[chosen], laws.second, pair.theirs[chosen])
        return [cross, -meter.entropy(laws.first, pair.mine[chosen])]

    with explained(pair.first, None):
        of_conditions = [-each for each in terms(pair.is_given)] if pair.is_given.any() else []
        if not np.isfinite(np.hstack([0, *of_conditions])).all():
            message = "the second model has no conditional for some values of the conditions: it rules them out"
            raise error(None, message, "fix the conditions at values that both models allow")
        return meter.bits(*terms(slice(None)), *of_conditions)


def distances(pair: Matched, meter: Meter) -> dict[str, float]:
    if pair.is_given.any():
        raise error(None, "a distance has no average over a condition", "give its value, as in `X | Z = z`")
    laws = _laws(pair, meter)
    is_open = (laws.first.states[laws.relabelled] != laws.second.states[pair.theirs]) | (
        pair.first.states[pair.mine] < 0
    )
    if laws.first.cell_count(pair.mine[is_open]) > MOST_VALUES:
        message = (
            f"a distance needs the joint of {counted(int(is_open.sum()), 'variable')}: over {MOST_VALUES:,} values"
        )
        raise error(None, message, 'name fewer with `--of "X, Y"`, or bound it by `relative-entropy`')
    with explained(pair.first, None):
        gaps = np.abs(
            meter.joint(laws.first, laws.relabelled[is_open]) - meter.joint(laws.second, pair.theirs[is_open])
        )
    total = float(gaps.sum())
    return {"L1": total, "L2": float(np.linalg.norm(gaps)), "Linf": float(gaps.max()), "variational": total / 2}
