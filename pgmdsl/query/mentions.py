"""The variables that stated evidence is about, and its retraction, with no ground network."""

from collections.abc import Iterable, Iterator, Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Array, Ints, Mask
from pgmdsl.data.dataset import Statement, Values
from pgmdsl.ground import terms
from pgmdsl.ground.grounding import faults_as_errors
from pgmdsl.ground.variables import absence
from pgmdsl.limits import MOST_VALUES
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Attribute
from pgmdsl.model.template import Query
from pgmdsl.model.types import Class
from pgmdsl.query.subjects import as_read
from pgmdsl.relational.evaluate import evaluate, truth
from pgmdsl.relational.frame import Fault, Frame, World
from pgmdsl.relational.joins import expand
from pgmdsl.relational.skeleton import Skeleton

_MIXER = np.int64(0x2545F4914F6CDD1D)


class Mention(NamedTuple):
    """Some instances of an attribute, by the values of their arguments."""

    attribute: Attribute
    keys: Sequence[Array]
    size: int

    @property
    def codes(self) -> Ints:
        """A 64-bit hash of each variable, which stands in for its ground id."""
        codes = np.full(self.size, hash(self.attribute.name), np.int64)
        for key in self.keys:
            codes = (codes + key.astype(np.int64)) * _MIXER
        return codes

    def where(self, mask: Mask) -> "Mention":
        return Mention(self.attribute, [key[mask] for key in self.keys], int(mask.sum()))


def exists(attribute: Attribute, arguments: Sequence[Array], world: World) -> Mask:
    """Whether the attribute has a variable for these arguments, which broadcast. Its plate is not expanded."""
    columns = np.broadcast_arrays(*arguments)
    holds = np.ones(columns[0].shape if columns else (), bool)
    frame = Frame(world, holds.size, {b.slot: c.ravel() for b, c in zip(attribute.arguments, columns)})
    flat = holds.reshape(-1)
    for binder in attribute.arguments:
        flat &= world.skeleton.positions(binder.type, frame[binder.slot]) >= 0
    flat[flat.copy()] = truth(ex.all_of(list(attribute.plate.guards), attribute.span), frame.where(flat))
    return holds


def mention_of(read: ex.Read, frame: Frame) -> Mention:
    keys = [evaluate(operand, frame) for operand in read.operands]
    if not (is_there := exists(read.attribute, keys, frame.world)).all():
        raise Fault(frame, ~is_there, read.span, *absence(read.attribute, keys, frame, int(is_there.argmin())))
    return Mention(read.attribute, keys, frame.size)


def mentions(stated: Iterable[Values | Statement], skeleton: Skeleton) -> list[Mention | None]:
    """The variables that have a value, a likelihood or an intervention. None stands for any other condition."""
    with faults_as_errors():
        return [mention for item in stated for _, mention in _pieces(item, World(skeleton))]


def require_objects(query: Query, skeleton: Skeleton) -> None:
    """An error for the first object that the query names and the data lacks. `--steps` can still add slices."""
    exprs = [*query.targets, query.guard, *(part for each in query.conditions for part in each.parts)]
    with faults_as_errors():
        for named in (named for expr in exprs if isinstance(expr, ex.Expr) for named in expr.parts(ex.Named)):
            if isinstance(named.type, Class):
                evaluate(named, Frame(World(skeleton), 1))


def named_by(query: Query, skeleton: Skeleton) -> tuple[list[Attribute], Ints]:
    """The whole attributes that a retraction names, and the codes of the single variables."""
    whole, codes = [target for target in query.targets if isinstance(target, Attribute)], [np.empty(0, np.int64)]
    with faults_as_errors():
        frame = expand(Frame(World(skeleton), 1), query.binders, ex.conjuncts(query.guard), query.span)
        codes += [mention_of(as_read(each), frame).codes for each in query.targets if isinstance(each, ex.Expr)]
    return whole, np.concatenate(codes)


def retracted(stated: Iterable[Values | Statement], query: Query, skeleton: Skeleton) -> list[Values | Statement]:
    """Conditions stay, since they are not about one variable."""
    (whole, codes), world, kept = named_by(query, skeleton), World(skeleton), list[Values | Statement]()
    for item in stated:
        with faults_as_errors():
            pieces = list(_pieces(item, world))
        gone = [np.isin(m.codes, codes) | (m.attribute in whole) if m else np.zeros(1, bool) for _, m in pieces]
        if not any(mask.any() for mask in gone):
            kept.append(item)
        else:
            kept += [_without(piece, mask) for (piece, _), mask in zip(pieces, gone) if not mask.all()]
    return kept


def _pieces(item: Values | Statement, world: World) -> Iterator[tuple[Values | Statement, Mention | None]]:
    if isinstance(item, Values):
        own = Mention(item.target.attribute, item.keys, len(item.values)).where(~np.isnan(item.values))
        if item.target.in_either_order:
            is_there = exists(own.attribute, own.keys, world)
            own = own._replace(keys=[np.where(is_there, *keys) for keys in zip(own.keys, own.keys[::-1])])
        yield item, own
        return
    observation, frame = item.observation, item.frame_in(world)
    if observation.likelihood is not None:
        assert isinstance(observation.subject, ex.Read)
        yield Statement(observation, frame), mention_of(observation.subject, frame)
        return
    if any(_is_vast(part, world) for part in observation.subject.walk()):
        yield item, None
        return
    for condition, rows in terms.conditions(observation.subject, frame):
        assignment, own_rows = ex.as_assignment(condition), None if rows is frame and item.frame is None else rows
        piece = Statement(observation._replace(subject=condition), own_rows)
        yield piece, mention_of(assignment[0], rows) if assignment else None


def _is_vast(expr: ex.Expr, world: World) -> bool:
    """Whether it is an aggregate over too many pairs to list."""
    if not isinstance(expr, ex.Aggregate) or any(isinstance(part, ex.Holds) for part in expr.walk()):
        return False
    return len(expr.binders) > 1 and prod(world.skeleton.extent(each.type) for each in expr.binders) > MOST_VALUES


def _without(piece: Values | Statement, gone: Mask) -> Values | Statement:
    if isinstance(piece, Values):
        values = piece.values.copy()
        values[np.flatnonzero(~np.isnan(values))[gone]] = np.nan
        return piece._replace(values=values)
    if (frame := piece.frame) is None:
        return piece
    rows = frame.where(~gone) if gone.any() else frame
    slots = {slot for part in piece.observation.parts for slot in part.slots} | {each.slot for each in frame.binders}
    return piece._replace(frame=Frame(frame.world, rows.size, {slot: rows[slot] for slot in slots}, frame.binders))
