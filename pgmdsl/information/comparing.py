"""How far one model's distribution is from another's. Variables are matched by name, and their values by label."""

from typing import NamedTuple

import numpy as np

from pgmdsl.analysis.potentials import group_of
from pgmdsl.analysis.questions import block_numbers
from pgmdsl.arrays import Floats, Ints, Mask
from pgmdsl.diagnostics import counted, error, listing
from pgmdsl.information.asking import Asked, law_of
from pgmdsl.information.laws import Law
from pgmdsl.information.meter import Meter, Nats
from pgmdsl.limits import MOST_VALUES
from pgmdsl.network.factors import Role
from pgmdsl.network.network import Network
from pgmdsl.query.failures import explained
from pgmdsl.query.graphs import variable_names


class Matched(NamedTuple):
    """Variables of two networks, side by side."""

    first: Asked
    second: Asked
    mine: Ints
    theirs: Ints

    def where(self, mask: Mask) -> "Matched":
        return self._replace(mine=self.mine[mask], theirs=self.theirs[mask])

    @property
    def is_given(self) -> Mask:
        """Whether each is a bare condition."""
        return np.isin(self.mine, self.first.groups[-1])

    @property
    def is_number(self) -> Mask:
        return self.first.is_number[self.mine]


def matched(first: Asked, second: Asked, is_whole: bool) -> Matched:
    """`second` is about all its variables. Of whole models, a variable that only one has must be observed there."""
    mine, names, their_names = first.variables, _names(first.situation.network), _names(second.situation.network)
    if not names.keys() >= set(mine.tolist()):
        raise error(None, "two models are compared on variables, not on expressions", "give it an attribute in both")
    place = {name: variable for variable, name in their_names.items()}
    theirs = np.array([place.get(names[each], -1) for each in mine.tolist()], np.int64)
    _require_none("second", [names[each] for each in mine[(theirs < 0) & ~(is_whole & first.is_known[mine])]])
    if is_whole:
        unknown = second.variables[~second.is_known[second.variables]]
        _require_none("first", [their_names[each] for each in unknown[~np.isin(unknown, theirs, kind="table")]])
    pair = Matched(first, second, mine, theirs).where(theirs >= 0)
    for variable in pair.mine[pair.is_number != second.is_number[pair.theirs]][:1]:
        raise error(None, f"{names[variable]} is finite in only one of the models", "give it the same type in both")
    return pair


def _names(network: Network) -> dict[int, str]:
    """Of the named variables, and of the elements of vectors."""
    names = dict(enumerate(variable_names(network)))
    for block in (block for block in network.blocks if block.shape):
        rows = np.arange(block.size)
        names.update(zip(block.elements(rows).ravel().tolist(), block.element_names(rows)))
    return names


def _require_none(model: str, missing: list[str]) -> None:
    if missing:
        hint = 'name the variables to compare on, as in `--of "X, Y"`'
        raise error(None, f"the {model} model has no variable {listing(missing, 4)}", hint)


class _Laws(NamedTuple):
    first: Law
    second: Law
    relabelled: Ints  # the first's variables, or functions of them whose states are in the second's order


def _laws(pair: Matched, meter: Meter) -> _Laws:
    second = law_of(pair.second.situation, pair.theirs, meter.chooser.memory)
    with explained(pair.second.situation, None):
        meter.joint(second, pair.theirs[:0])  # so that impossible evidence is blamed on its own model
    first, relabelled = law_of(pair.first.situation, pair.mine, meter.chooser.memory), pair.mine.copy()
    functions: list[tuple[tuple[int, ...], Floats]] = []
    for places, order in _reorderings(pair):
        relabelled[places] = len(first.states) + len(functions) + np.arange(len(places))
        functions += [(scope, order) for scope in zip(pair.mine[places].tolist(), relabelled[places].tolist())]
    if functions:
        first = first.extended(np.array([len(order) for _, order in functions]), [group_of(Role.FUNCTION, functions)])
    return _Laws(first, second, relabelled)


def _reorderings(pair: Matched) -> list[tuple[Ints, Floats]]:
    """The places of variables whose values are listed in another order, with the second's state for each."""
    networks, found = (pair.first.situation.network, pair.second.situation.network), []
    blocks = block_numbers(networks[0], pair.mine) * len(networks[1].blocks) + block_numbers(networks[1], pair.theirs)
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


def relative_entropy(pair: Matched, meter: Meter) -> float:
    """In bits. With bare conditions Z, it is that of X and Z together less that of Z."""
    with explained(pair.first.situation, None):
        of_conditions = _terms(pair.where(pair.is_given), meter) if pair.is_given.any() else []
        if not np.isfinite(np.hstack([0, *of_conditions])).all():
            message = "the second model has no conditional for some values of the conditions: it rules them out"
            raise error(None, message, "fix the conditions at values that both models allow")
        return meter.bits(*_terms(pair, meter), *(-each for each in of_conditions))


def _terms(pair: Matched, meter: Meter) -> list[Nats]:
    """They add up to the relative entropy: that of the finite variables, and that of the numbers given those."""
    finite, numbers, terms = pair.where(~pair.is_number), pair.where(pair.is_number), list[Nats]()
    if len(finite.mine) or not len(numbers.mine):
        first, second, relabelled = _laws(finite, meter)
        terms += [meter.cross_entropy(first, relabelled, second, finite.theirs), -meter.entropy(first, finite.mine)]
    if len(numbers.mine) and np.isfinite(np.hstack([0, *terms])).all():
        from pgmdsl.information import hybrid

        terms.append(hybrid.relative_entropy(pair.first, pair.second, finite[2:], numbers[2:], meter))
    return terms


def distances(pair: Matched, meter: Meter) -> dict[str, float]:
    if pair.is_given.any():
        raise error(None, "a distance has no average over a condition", "give its value, as in `X | Z = z`")
    if pair.is_number.any():
        raise error(None, "these distances take finite variables", "compare Gaussians by `relative-entropy`")
    laws = _laws(pair, meter)
    is_open = pair.first.situation.states[pair.mine] < 0
    is_open |= laws.first.states[laws.relabelled] != laws.second.states[pair.theirs]
    if laws.first.cell_count(pair.mine[is_open]) > MOST_VALUES:
        message = f"a distance needs the joint of {counted(int(is_open.sum()), 'variable')}"
        raise error(
            None,
            f"{message}: over {MOST_VALUES:,} values",
            'name fewer with `--of "X, Y"`, or bound it by `relative-entropy`',
        )
    with explained(pair.first.situation, None):
        first = meter.joint(laws.first, laws.relabelled[is_open])
        gaps = np.abs(first - meter.joint(laws.second, pair.theirs[is_open]))
    total = float(gaps.sum())
    return {"L1": total, "L2": float(np.linalg.norm(gaps)), "Linf": float(gaps.max()), "variational": total / 2}
