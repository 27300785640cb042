"""What two objects weigh together, and what each adds to the other's aggregates, for each pair of faces."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from pgmdsl.arrays import Array, Floats, Ints, Mask
from pgmdsl.lifted.logs import Wide, log_quiet, relative
from pgmdsl.lifted.parts import Part, joined
from pgmdsl.lifted.populations import Globals, Population, require_small, size_of
from pgmdsl.lifted.scene import Atom, Roles, Scene, along, atom_of
from pgmdsl.lifted.terms import NotLiftable, Term, own_read, roots
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Attribute, Binder

MOST_PAIR_CELLS = 2**22
_LEADING = 4  # the global state, the pair of kinds, and each object's face; then come the pair's own variables


@dataclass(frozen=True)
class Meeting:
    """Two distinct objects, in roles 0 and 1. Of one population, the first is the one listed earlier."""

    part: Part
    globals: Globals
    sides: tuple[Population, Population]

    def roles(self, binders: Sequence[Binder]) -> Iterator[Roles]:
        for order in ((0, 1), (1, 0)):
            if roots(binders) == [self.sides[role].type for role in order]:
                yield dict(zip(binders, order))

    @cached_property
    def atoms(self) -> list[Atom]:
        return [Atom(a, tuple(roles.values())) for a in self.part.attributes for roles in self.roles(a.arguments)]

    @cached_property
    def terms(self) -> list[tuple[Term, Roles]]:
        return [(term, roles) for term in self.part.terms for roles in self.roles(term.binders)]

    @property
    def axes(self) -> tuple[int, ...]:
        return tuple(range(_LEADING, _LEADING + len(self.atoms)))

    @property
    def count(self) -> int:
        first, second = (len(side.objects) for side in self.sides)
        return first * (first - 1) // 2 if self.sides[0] is self.sides[1] else first * second

    @cached_property
    def kinds(self) -> tuple[Ints, Ints]:
        """The pairs of kinds that two such objects can be of."""
        first, second = (side.seen_kinds for side in self.sides)
        require_small((len(first.sizes), len(second.sizes)), MOST_PAIR_CELLS)
        own, other = np.nonzero((first.first[:, None] < second.last) | (first is not second))
        return own, other

    @cached_property
    def shape(self) -> tuple[int, ...]:
        faces = (side.faces_of_seen_kinds.shape[1] for side in self.sides)
        sizes = (size_of(atom, self.part) for atom in self.atoms)
        require_small(shape := (len(self.globals.log_weights), len(self.kinds[0]), *faces, *sizes), MOST_PAIR_CELLS)
        return shape

    @cached_property
    def scene(self) -> Scene:
        rank, (first, second) = len(self.shape), self.sides
        states = self.globals.along_first_of(rank)
        for role, side in enumerate(self.sides):
            for (attribute, arguments, _), each in side.seen_states.items():
                states[Atom(attribute, (role,) * len(arguments))] = along(each, 2 + role, rank)
        states |= {atom: along(np.arange(self.shape[axis]), axis, rank) for atom, axis in zip(self.atoms, self.axes)}
        objects = [
            first.objects[first.seen_kinds.first[self.kinds[0]]],
            second.objects[second.seen_kinds.last[self.kinds[1]]],
        ]
        return Scene(self.part.world, [along(each, 1, rank) for each in objects], states)

    @cached_property
    def _tables(self) -> list[Array]:
        scene, tables = self.scene, [self.scene.absences(atom) for atom in self.atoms]
        for term, roles in self.terms:
            tables.append(scene.log_weights(term, roles))
            if term.child:
                # Rows that sum to one only within rounding would, over all pairs, favour one face over another.
                place = self.atoms.index(atom_of(own_read(term.child), roles, scene.world))
                logs = tables[-1].astype(Wide) + tables[place]
                tables[-1] = logs - np.logaddexp.reduce(logs, self.axes[place], keepdims=True)
        return tables

    @cached_property
    def log_weights(self) -> Array:
        return sum(self._tables, np.zeros(self.shape, Wide))

    @property
    def noise(self) -> float:
        """How far rounding may have moved a pair's log weight."""
        sizes = [(np.finfo(t.dtype).eps, np.abs(t[np.isfinite(t)]).max(initial=0)) for t in self._tables]
        return float(sum(4 * eps * size + 16 * np.finfo(Wide).eps * (1 + size) for eps, size in sizes))

    def totals(self, maximised: Collection[Attribute] = ()) -> Array:
        """With the pair's own variables summed out, or these maximised."""
        return self.summed(maximised).max(axis=self.axes, keepdims=True)

    def summed(self, kept: Collection[Attribute]) -> Array:
        axes = tuple(axis for axis, atom in zip(self.axes, self.atoms) if atom.attribute not in kept)
        return np.asarray(np.logaddexp.reduce(self.log_weights, axes, keepdims=True))

    def quiet(self, aggregate: ex.Aggregate, roles: Roles, owner: ex.Expr) -> Floats:
        """The log probability, given the two faces, that the element leaves its `any` or `all` unsettled."""
        shares = relative(self.log_weights, self.totals())
        chances = self.scene.firing(aggregate, roles, owner)
        return log_quiet(*((shares * each).sum(axis=self.axes, keepdims=True) for each in chances))

    def require_independent_elements(self) -> None:
        """Given the faces, no two elements may depend on each other through the pair's own variables."""

        def own(exprs: Sequence[ex.Expr], roles: Roles) -> set[Atom]:
            found = (read for expr in exprs for read in expr.parts(ex.Read) if len(read.slots) == 2)
            return {atom_of(read, roles, self.part.world) for read in found}

        tied = joined(own([t.value, *([own_read(t.child)] if t.child else [])], roles) for t, roles in self.terms)
        taken: list[tuple[set[Atom], Floats]] = []
        for term in self.part.terms:
            if isinstance(term.value, ex.Aggregate) and term.is_noisy:
                for roles in self.roles([*term.binders, *term.value.binders]):
                    atoms, has_owner = own([term.value], roles), self.scene.values(term.guard, roles)
                    if any(atoms & others and (has_owner * where).any() for others, where in taken):
                        raise NotLiftable(term.value.span, "this shares variables of pairs with another aggregate")
                    taken.append((atoms.union(*(group for group in tied if group & atoms)), has_owner))

    @property
    def faces(self) -> tuple[Ints, Ints]:
        """Each object's face, by the pair of kinds and the two faces of a kind."""
        first, second = (side.faces_of_seen_kinds[kinds] for side, kinds in zip(self.sides, self.kinds))
        return first[:, :, None], second[:, None, :]

    def by_faces(self, table: Array) -> Array:
        return np.broadcast_to(table.reshape(table.shape[:_LEADING]), self.shape[:_LEADING])


def meetings_of(part: Part, globals_: Globals, populations: Sequence[Population]) -> list[Meeting]:
    return [Meeting(part, globals_, sides) for sides in combinations_with_replacement(populations, 2)]


class FaceTable:
    """A value for each global state, face and other face, which must not depend on the order of the objects."""

    def __init__(self, global_count: int, face_count: int, blank: Array) -> None:
        require_small(shape := (global_count, face_count, face_count), MOST_PAIR_CELLS)
        self.values = np.full(shape, blank)
        self._is_filled: Mask = np.zeros(shape[1:], bool)

    def fill(self, meeting: Meeting, role: int, table: Array, noise: float, near: ex.Expr | None) -> None:
        """`role` is that of the object whose face comes first."""
        own, other = np.broadcast_arrays(*meeting.faces[:: -1 if role else 1])
        rtol = 4 * np.finfo(self.values.dtype).eps
        table, again = meeting.by_faces(table), self._is_filled[own, other]
        if not np.isclose(self.values[:, own[again], other[again]], table[:, again], rtol, noise, True).all():
            reason = "the weight of two objects depends on which is listed first"
            raise NotLiftable(near.span if near else None, reason)
        self.values[:, own, other], self._is_filled[own, other] = table, True
