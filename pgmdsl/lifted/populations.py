"""The global states of a part, and the cells that its objects can be in.

A *cell* is a kind of object with a state for each of its own variables. A *face* is as much of a cell as other objects
can see.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Array, Floats, Ints
from pgmdsl.lifted.budget import Budget
from pgmdsl.lifted.kinds import Kinds, Trait, partition, traits_of_attribute, traits_of_elements, traits_of_term
from pgmdsl.lifted.parts import Part, global_atoms
from pgmdsl.lifted.scene import Atom, Scene, along, atom_of
from pgmdsl.lifted.terms import NotLiftable, Term, aggregates, roots
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Attribute
from pgmdsl.model.types import Type, root_of

_MOST_CELLS = 2**23
_MOST_AXES = 24
ROW_SECONDS = 3e-7  # to evaluate a term for one combination of states


class Globals(NamedTuple):
    """The joint states of the global variables that have any weight."""

    states: dict[Atom, Array]  # (global state,)
    log_weights: Floats

    def along_first_of(self, rank: int) -> dict[Atom, Array]:
        return {atom: along(states, 0, rank) for atom, states in self.states.items()}


def require_small(shape: Sequence[int], most: int = _MOST_CELLS) -> None:
    if prod(shape) > most or len(shape) > _MOST_AXES:
        raise NotLiftable(None, f"the objects have too many kinds and states: a table has {prod(shape):,} cells")


def size_of(atom: Atom, part: Part) -> int:
    return len(part.world.skeleton.finite(atom.attribute.type))


def is_applied(term: Term, part: Part) -> bool:
    """Whether it is anything but the CPD of a global variable that is set."""
    return bool(term.binders) or term.child not in part.facts.is_set


def globals_of(part: Part, budget: Budget) -> Globals:
    """Each term is applied as soon as it can be, so that deterministic and observed variables add no states."""
    terms = (term for term in part.terms if not term.binders and not aggregates(term.value) and is_applied(term, part))
    waiting = [(term, _atoms_of(term, part)) for term in terms]
    states: dict[Atom, Array] = {}
    logs = np.zeros(1)
    for atom in (None, *global_atoms(part)):
        if atom is not None:
            require_small((len(logs), size := size_of(atom, part)))
            budget.spend(len(logs) * size * ROW_SECONDS, f"{len(logs) * size:,} global states or more")
            states = {each: np.repeat(column, size) for each, column in states.items()}
            states[atom], logs = np.tile(np.arange(size), len(logs)), np.repeat(logs, size)
            logs = logs + Scene(part.world, (), states).absences(atom) + _evidence_on(atom, states[atom], part)
        for term in (term for term, atoms in waiting if atoms <= states.keys()):
            logs = logs + Scene(part.world, (), states).log_weights(term, {})
        waiting = [(term, atoms) for term, atoms in waiting if not atoms <= states.keys()]
        is_live = logs > -np.inf
        states, logs = {each: column[is_live] for each, column in states.items()}, logs[is_live]
    return Globals(states, logs)


def _evidence_on(atom: Atom, states: Array, part: Part) -> Array:
    if not atom.arguments:
        return part.facts.log_weights(atom.attribute, np.array(0), states)
    return np.zeros(())  # the object itself carries it


def _atoms_of(term: Term, part: Part) -> set[Atom]:
    own = [Atom(term.child, (), True)] if term.child else []
    return {*own, *(atom_of(read, {}, part.world) for read in term.value.parts(ex.Read))}


@dataclass(frozen=True)
class Population:
    type: Type
    objects: Ints  # by position
    kinds: Kinds
    seen_kinds: Kinds  # the coarser kinds that other objects can tell apart
    sizes: dict[Atom, int]  # an object's own variables, in role 0
    seen: Sequence[Atom]
    first_face: int

    @cached_property
    def states(self) -> dict[Atom, Array]:
        """(cell of a kind,)"""
        return _grid(self.sizes)

    @cached_property
    def seen_states(self) -> dict[Atom, Array]:
        """(face of a seen kind,)"""
        return _grid({atom: self.sizes[atom] for atom in self.seen})

    @property
    def faces_of_seen_kinds(self) -> Ints:
        """(seen kind, face of a seen kind)"""
        count = prod(self.sizes[atom] for atom in self.seen)
        return self.first_face + np.arange(len(self.seen_kinds.sizes) * count).reshape(-1, count)

    @cached_property
    def faces(self) -> Ints:
        """(kind, cell of a kind)"""
        face = np.zeros(prod(self.sizes.values()), np.int64)
        for atom in self.seen:
            face = face * self.sizes[atom] + self.states[atom]
        return self.faces_of_seen_kinds[self.seen_kinds.of_object[self.kinds.first][:, None], face]

    def scene(self, part: Part, globals_: Globals) -> Scene:
        """Its axes are the global state, the kind, and the cell of a kind."""
        states = {atom: along(each, 2, 3) for atom, each in self.states.items()} | globals_.along_first_of(3)
        return Scene(part.world, [along(self.objects[self.kinds.first], 1, 3)], states)

    def owns(self, term: Term) -> bool:
        return set(roots(term.binders)) == {self.type}

    def log_weights(self, part: Part, globals_: Globals) -> Floats:
        """Of each cell, from the evidence and the terms that read no aggregate."""
        scene, logs = self.scene(part, globals_), np.zeros((len(globals_.log_weights), *self.faces.shape))
        positions = along(self.kinds.first, 1, 3)
        for atom in self.sizes:
            logs += scene.absences(atom) + part.facts.log_weights(atom.attribute, positions, scene.states[atom])
        for term in part.terms:
            if self.owns(term) and not aggregates(term.value):
                logs += unless_set(scene.log_weights(term, dict.fromkeys(term.binders, 0)), term, positions, part)
        return logs


def unless_set(logs: Array, term: Term, positions: Array, part: Part) -> Array:
    is_set = part.facts.is_set.get(term.child) if term.child else None
    return logs if is_set is None else np.where(is_set[positions], 0, logs)


def _grid(sizes: dict[Atom, int]) -> dict[Atom, Array]:
    return dict(zip(sizes, np.indices(list(sizes.values())).reshape(len(sizes), prod(sizes.values()))))


def is_owned(aggregate: ex.Aggregate, term: Term) -> bool:
    """Whether each object of the term's plate has a total of its own."""
    body, guard, _ = aggregate.operands
    return bool(term.binders) and (term.is_noisy or term.binders[0].slot in body.slots | guard.slots)


def populations_of(part: Part, global_count: int) -> list[Population]:
    terms, world = [*part.terms, *part.targets], part.world
    traits = [trait for term in terms for trait in traits_of_term(term)]
    traits += [trait for attribute in part.attributes for trait in traits_of_attribute(attribute)]
    seen_traits, seen_attributes = _seen(part)
    binders = [binder for term in terms for binder in term.binders]
    binders += [binder for term in terms for each in aggregates(term.value) for binder in each.binders]
    populations, first_face = [], 0
    for type_ in dict.fromkeys(roots([*binders, *(b for each in part.attributes for b in each.arguments)])):
        own = [each for each in part.attributes if set(roots(each.arguments)) == {type_}]
        sizes = {(atom := Atom(each, (0,) * len(each.arguments))): size_of(atom, part) for each in own}
        kinds = partition(type_, traits, world, [column for each in own for column in part.facts.columns(each)])
        require_small((global_count, len(kinds.sizes), *sizes.values()))
        seen = [atom for atom in sizes if atom.attribute in seen_attributes]
        seen_kinds = partition(type_, seen_traits, world)
        populations.append(Population(type_, world.skeleton.values(type_), kinds, seen_kinds, sizes, seen, first_face))
        first_face += populations[-1].faces_of_seen_kinds.size
    return populations


def _seen(part: Part) -> tuple[list[Trait], set[Attribute]]:
    """The traits and the own variables of an object that are read beside another object, or in an aggregate."""
    traits = [trait for each in part.attributes if len(each.arguments) == 2 for trait in traits_of_attribute(each)]
    found: list[ex.Read] = []
    for own_traits, exprs in _shared_pieces(part):
        traits += own_traits
        found += [read for expr in exprs for read in expr.parts(ex.Read) if len(read.slots) == 1]
    traits += [trait for read in found for trait in traits_of_attribute(read.attribute)]
    return traits, {read.attribute for read in found}


def _shared_pieces(part: Part) -> Iterator[tuple[list[Trait], Sequence[ex.Expr]]]:
    for term in (*part.terms, *part.targets):
        if len(term.binders) == 2:
            yield traits_of_term(term), [term.value]
        for aggregate in aggregates(term.value):
            outside = {binder.slot: root_of(binder.type) for binder in term.binders}
            guard = traits_of_term(term._replace(value=term.guard)) if is_owned(aggregate, term) else []
            yield [*guard, *traits_of_elements(aggregate, outside)], aggregate.operands[:2]
