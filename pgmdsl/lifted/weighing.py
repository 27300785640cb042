"""The weights and the aggregates that depend on how many objects each class has."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from operator import itemgetter

import numpy as np

from pgmdsl.arrays import Array, Floats, Ints
from pgmdsl.lifted.census import Census, ListedCensus, censuses_of
from pgmdsl.lifted.decoupling import Integral, integral_of
from pgmdsl.lifted.histograms import TwoWays
from pgmdsl.lifted.lattice import lattice_of
from pgmdsl.lifted.logs import Wide, log_sums, starts_of, times
from pgmdsl.lifted.populations import unless_set
from pgmdsl.lifted.scene import Scene, Total, atom_of
from pgmdsl.lifted.tables import Elements, Reader, Tables
from pgmdsl.lifted.terms import NotLiftable, own_read
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Attribute
from pgmdsl.relational.keys import group_rows

_MANY_STEPS = 2 * 10**7
_MOST_GLOBAL_STATES = 2**16
_FOLDS: dict[str, tuple[np.ufunc, float]] = {
    **dict.fromkeys(("count", "sum", "mean"), (np.add, 0.0)),
    **dict.fromkeys(("any", "max"), (np.maximum, -np.inf)),
    **dict.fromkeys(("all", "min"), (np.minimum, np.inf)),
    "prod": (np.multiply, 1.0),
}


@dataclass(frozen=True)
class Weighing:
    """For one global state. `totals` is always (histogram, class)."""

    tables: Tables
    state: int
    common: Array  # the log weight that no histogram changes
    pairs: Array  # (face, face)
    most_steps: float  # for a shortcut past the histograms

    @property
    def census(self) -> Census:
        return self._plan[0]

    @property
    def integral(self) -> Integral | None:
        """If there is one, it stands for all the histograms."""
        return self._plan[1]

    @cached_property
    def _plan(self) -> tuple[Census, Integral | None]:
        options, reads_totals = censuses_of(self.tables, self.state, self.pairs), bool(self._own_readers)
        steps, best = min(((each.length * each.width(reads_totals), each) for each in options), key=itemgetter(0))
        census, most_steps = options[0], min(steps, self.most_steps)
        pairs = self.pairs[census.examples][:, census.examples].astype(np.float64)
        if steps <= _MANY_STEPS or most_steps <= 0 or self.tables.readers or not np.isfinite(pairs).all():
            return best, None
        slot_logs = log_sums(census.cells.log_weight[None], census.slot_starts)[0]
        is_smooth = not any(reader.elements for reader in self.tables.targets)
        if is_smooth and (integral := integral_of(census, slot_logs, pairs, self.tables.noise, most_steps)):
            return census, integral
        lattice = lattice_of(census, slot_logs, pairs, is_smooth, most_steps)
        return ListedCensus(census, *lattice) if lattice else best, None

    @cached_property
    def _own_readers(self) -> list[Reader]:
        return [reader for reader in self.tables.readers if reader.term.binders]

    @property
    def steps(self) -> int:
        return self.integral.steps if self.integral else self.length * self.census.width(bool(self._own_readers))

    @property
    def length(self) -> int:
        """How many histograms are summed, or points in their place."""
        return self.integral.points if self.integral else self.census.length

    @property
    def chunks(self) -> list[range]:
        return self.census.chunks(bool(self._own_readers))

    def ceilings(self) -> Array | None:
        """(1, slot): log weights that no histogram exceeds, if they are known and can spare any work.

        A CPD that reads an aggregate averages over its child's states, so the child's best state bounds it.
        """
        census, cells, terms = self.census, self.census.cells, [reader.term for reader in self._own_readers]
        is_slow = terms or any(isinstance(axis, TwoWays) for axis in census.axes)
        if not is_slow or census.merged is not None or not all(term.child for term in terms):
            return None
        seen = {atom.attribute for population in self.tables.populations for atom in population.seen}
        children = {term.child for term in terms if term.child} - seen
        parents = {attribute for term in terms for attribute in term.attributes if attribute not in children} | seen
        given = [census.slots, cells.face, *self.columns(parents)]
        by_child = group_rows([*given, *self.columns(children)], len(cells.face))
        by_parents = group_rows([each[by_child.first] for each in given], len(by_child.first))
        logs = cells.log_weight[None, np.argsort(by_child.of_row, kind="stable")]
        logs = np.maximum.reduceat(log_sums(logs, starts_of(by_child.of_row)), by_parents.first, axis=1)
        return log_sums(logs, starts_of(census.slots[by_child.first[by_parents.first]]))

    def columns(self, attributes: Collection[Attribute]) -> list[Ints]:
        """Each cell's state of each of these attributes, or 0 where its population has no such variable."""
        cells = self.census.cells
        return [
            np.where(cells.population == number, states[cells.state % len(states)], 0)
            for number, population in enumerate(self.tables.populations)
            for atom, states in population.states.items()
            if atom.attribute in attributes
        ]

    def of_histograms(self, totals: Ints) -> Array:
        """The log weights that belong to no single object."""
        census, logs = self.census, np.full(len(totals), self.common + self.census.log_volume, Wide)
        pairs = self.pairs[census.examples][:, census.examples]
        for first, second in zip(*np.nonzero(np.triu(pairs))):
            if census.merged not in (first, second):
                own = totals[:, first]
                logs += times(
                    own * (own - 1) // 2 if first == second else own * totals[:, second], pairs[first, second]
                )
        for reader in self.tables.readers:
            if not reader.term.binders:
                logs += _log_weights(reader, self._scene(reader, totals)).ravel()
        return logs

    def of_cells(self, totals: Ints) -> Array:
        """(histogram or just one row, cell)"""
        census, cells = self.census, self.census.cells
        if census.merged is None and not self._own_readers:
            return cells.log_weight[None]
        logs = np.tile(cells.log_weight if census.merged is None else cells.log_weight.astype(Wide), (len(totals), 1))
        for number, face in enumerate(census.examples if census.merged is not None else ()):
            is_own, inside = number == census.merged, np.flatnonzero(census.classes == census.merged)
            faces = cells.face[inside]
            link = self.pairs[faces, faces] / 2 if is_own else self.pairs[faces, face]
            logs[:, inside] += times(totals[:, [number]] - is_own, link)
        for reader in self._own_readers:
            population = self.tables.population_of(reader.term)
            own = np.flatnonzero(cells.population == self.tables.populations.index(population))
            found = _log_weights(reader, self._scene_of_cells(reader, totals, own))
            logs[:, own] += unless_set(found, reader.term, population.kinds.first[cells.kind[own]], self.tables.part)
        return logs

    def targets(self, totals: Ints) -> list[Floats]:
        """The value in each histogram of each target that is about no particular object."""
        readers = [reader for reader in self.tables.targets if not reader.term.binders]
        found = (self._scene(reader, totals).values(reader.term.value, {}) for reader in readers)
        return [np.broadcast_to(each.ravel(), len(totals)) for each in found]

    def _scene(self, reader: Reader, totals: Ints) -> Scene:
        states = {atom: np.asarray(each[self.state]) for atom, each in self.tables.globals.states.items()}
        shared = (each for each in reader.elements if each.of_owner is None)
        found = {each.aggregate.key: _total(reader, each, self._of_all(each, totals)) for each in shared}
        return Scene(self.tables.part.world, (), states, found)

    def _scene_of_cells(self, reader: Reader, totals: Ints, own: Ints) -> Scene:
        census, scene, population = self.census, self._scene(reader, totals), self.tables.population_of(reader.term)
        cells, classes = census.cells.take(own), census.classes[own]
        owned = (each for each in reader.elements if each.of_owner is not None)
        found = {each.aggregate.key: _total(reader, each, self._around(each, totals, own)) for each in owned}
        is_fixed = census.choices[cells.group] == 1
        return replace(
            scene,
            objects=[population.objects[population.kinds.first[cells.kind]]],
            states={**scene.states, **{atom: each[cells.state] for atom, each in population.states.items()}},
            totals={**scene.totals, **found},
            is_possible=is_fixed | (totals[:, classes] > census.fixed_totals[classes]),
        )

    def _of_all(self, elements: Elements, totals: Ints) -> Iterator[tuple[Array, Array]]:
        for number, face in enumerate(self.census.examples):
            yield totals[:, [number]], elements.of_others[self.state, 0, face]

    def _around(self, elements: Elements, totals: Ints, own: Ints) -> Iterator[tuple[Array, Array]]:
        assert elements.of_owner is not None
        cells, classes = self.census.cells.take(own), self.census.classes[own]
        yield np.ones((), np.int64), elements.of_owner[self.state, cells.kind, cells.state]
        for number, face in enumerate(self.census.examples):
            yield totals[:, [number]] - (classes == number), elements.of_others[self.state, cells.face, face]


def weighings(tables: Tables, common: Array, pairs: Array, most_steps: float = 0) -> list[Weighing]:
    if tables.count > _MOST_GLOBAL_STATES:
        raise NotLiftable(None, f"the global and named variables have {tables.count:,} joint states")
    logs = common + tables.globals.log_weights
    return [Weighing(tables, state, logs[state], pairs[state], most_steps) for state in range(tables.count)]


def _total(reader: Reader, elements: Elements, parts: Iterator[tuple[Array, Array]]) -> Total:
    """Each part is a number of elements, and their value."""
    operator = "sum" if reader.term.is_noisy else elements.aggregate.operator
    fold, neutral = _FOLDS[operator]
    total, count = np.array(neutral), np.zeros((), np.int64)
    for counts, values in parts:
        if not np.isnan(values).all():
            counts = np.where(np.isnan(values), 0, np.maximum(counts, 0))
            with np.errstate(all="ignore"):
                step = values * counts if fold is np.add else values**counts if fold is np.multiply else values
                total, count = fold(total, np.where(counts > 0, step, neutral)), count + counts
    return Total(total / np.maximum(count, 1) if operator == "mean" else total, count == 0)


def _log_weights(reader: Reader, scene: Scene) -> Floats:
    term, roles = reader.term, dict.fromkeys(reader.term.binders, 0)
    if not (term.child and isinstance(term.value, ex.Aggregate)):
        return scene.log_weights(term, roles)
    quiet, child = scene.totals[term.value.key].value, atom_of(own_read(term.child), roles, scene.world)
    with np.errstate(divide="ignore"):
        logs = np.where(scene.states[child] == (term.value.operator == "any"), np.log(-np.expm1(quiet)), quiet)
    return np.where(scene.exists(child), logs, 0)
