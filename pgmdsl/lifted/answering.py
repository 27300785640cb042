"""A checked query to its result."""

from collections.abc import Sequence
from math import prod

import numpy as np

from pgmdsl.arrays import Array, Floats, Ints, sums_by
from pgmdsl.ground.variables import as_argument
from pgmdsl.lifted.asking import Asking
from pgmdsl.lifted.maximum import Best
from pgmdsl.lifted.tables import Tables
from pgmdsl.lifted.terms import NotLiftable, Term, each_instance, own_read, plain, require_countable
from pgmdsl.limits import MOST_VALUES
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Attribute
from pgmdsl.model.template import Query
from pgmdsl.model.types import INT, REAL, Finite, root_of
from pgmdsl.network.network import Argument
from pgmdsl.query import results
from pgmdsl.query.mentions import mention_of
from pgmdsl.query.results import Instances, Result
from pgmdsl.query.subjects import rows_of, written
from pgmdsl.relational.frame import Frame
from pgmdsl.relational.joins import expand, plate_frame


def probability(asking: Asking, query: Query) -> Result:
    first = query.targets[0]
    if isinstance(first, Attribute):
        return posteriors(asking, first)
    if query.binders:
        term, frame = _over_binders(asking, query)
        return _of_each(asking, term, frame, instances_of(first, query, frame))
    targets = [target for target in query.targets if isinstance(target, ex.Expr)]
    names = [instances_of(target, query, Frame(asking.whole.world, 1)).names()[0] for target in targets]
    exprs = [_finite(target) for target in targets]
    if all(expr.type == REAL for expr in exprs):
        for expr in exprs:
            asking.support(Term((), (), expr))
        values, chances = asking.joint(exprs)
        centred = np.array(values) - (mean := np.array(values) @ chances)[:, None]
        return results.Moments(names, mean, (centred * chances) @ centred.T)
    return joint(asking, exprs, names)


def joint(asking: Asking, exprs: Sequence[ex.Expr], names: Sequence[str]) -> results.Distribution:
    scales = [_Scale(expr, asking.support(Term((), (), expr)), is_full=len(exprs) == 1) for expr in exprs]
    shape = [len(scale.labels) for scale in scales]
    if len(shape) > 1 and prod(shape) > MOST_VALUES:
        raise NotLiftable(exprs[0].span, f"this joint has {prod(shape):,} outcomes")
    values, chances = asking.joint(exprs)
    outcomes = np.ravel_multi_index([scale.places(each) for scale, each in zip(scales, values)], shape)
    places = np.unravel_index(np.arange(prod(shape)), shape)
    columns = [Argument(name, scale.labels, each) for name, scale, each in zip(names, scales, places)]
    return results.Distribution(columns, sums_by(outcomes, chances, prod(shape)))


def posteriors(asking: Asking, attribute: Attribute) -> results.Posteriors:
    frame = plate_frame(attribute.plate, asking.whole.world)
    found = _of_each(asking, each_instance(attribute), frame, _instances_read(own_read(attribute), frame))
    assert isinstance(found, results.Posteriors)
    return found


def _of_each(asking: Asking, term: Term, frame: Frame, instances: Instances) -> Result:
    set_of, sets, values, chances, support = _outcomes(asking, term, frame)
    count = int(max(set_of.max(initial=-1), sets.max(initial=-1))) + 1
    if term.value.type == REAL:
        mean = sums_by(sets, values * chances, count)
        variance = sums_by(sets, (values - mean[sets]) ** 2 * chances, count)
        return results.Summaries(instances, mean[set_of], np.sqrt(variance)[set_of])
    scale = _Scale(term.value, support, is_full=True)
    is_asked, table = np.isin(sets, set_of), np.zeros((count, len(scale.labels)))
    np.add.at(table, (sets[is_asked], scale.places(values[is_asked])), chances[is_asked])
    return results.Posteriors(instances, scale.labels, table[set_of])


def _outcomes(asking: Asking, term: Term, frame: Frame) -> tuple[Ints, Ints, Floats, Floats, Floats]:
    """Each row's set of alike rows; the set, value and probability of each outcome; and all the possible values."""
    if asking.is_about_cells(term):
        support, (kinds, sets, values, chances) = asking.support(term), asking.by_kind(term)
        (binder,) = term.binders
        positions = frame.world.skeleton.positions(root_of(binder.type), frame[binder.slot])
        return kinds.of_object[positions], sets, values, chances, support

    def ask(expr: ex.Expr) -> tuple[Floats, Floats, Floats]:
        support, ((values,), chances) = asking.support(Term((), (), expr)), asking.joint([expr])
        return values, chances, support

    set_of, answers = asking.by_orbit(term, frame, ask)
    sets = np.repeat(np.arange(len(answers)), [len(each[0]) for each in answers])
    values, chances, support = (np.concatenate([np.empty(0), *(each[at] for each in answers)]) for at in range(3))
    return set_of, sets, values, chances, np.unique(support)


def expectation(asking: Asking, query: Query) -> Result:
    target = query.targets[0]
    assert isinstance(target, ex.Expr)
    if not query.binders:
        return results.Number(asking.expectation(_finite(target)))
    term, frame = _over_binders(asking, query)
    instances = instances_of(target, query, frame)
    if asking.is_about_cells(term):
        set_of, sets, values, chances, _ = _outcomes(asking, term, frame)
        return results.Summaries(instances, sums_by(sets, values * chances, 0)[set_of], None)
    set_of, means = asking.by_orbit(term, frame, asking.expectation)
    return results.Summaries(instances, np.array(means)[set_of], None)


def most_probable(asking: Asking, query: Query) -> Result:
    world, whole = asking.whole.world, [target for target in query.targets if isinstance(target, Attribute)]
    if query.binders or 0 < len(whole) < len(query.targets):
        raise NotLiftable(query.span, "`map` is counted for whole attributes, or for named variables alone")
    if query.targets and not whole:
        targets = [target for target in query.targets if isinstance(target, ex.Expr)]
        instances = [instances_of(target, query, Frame(world, 1)) for target in targets]
        found = joint(asking, list(map(_finite, targets)), [each.name for each in instances])
        best = np.array([found.probabilities.argmax()])
        return results.Assignment(
            [(i, v.take(best).texts(), np.zeros(1, np.int64)) for i, v in zip(instances, found.values)]
        )
    return _best_values(asking, whole or asking.whole.attributes, leaves_out_observed=not whole)


def _best_values(asking: Asking, asked: Sequence[Attribute], leaves_out_observed: bool) -> Result:
    world, facts, parts = asking.whole.world, asking.whole.facts, []
    for read in (read for term in facts.conditions for read in term.value.parts(ex.Read) if len(read.operands) == 2):
        if leaves_out_observed:
            raise NotLiftable(read.span, "`map()` is not counted with evidence on pairs")
    asked = list(dict.fromkeys(asked))
    part = asking.asked_part(list(map(each_instance, asked)))
    part = part._replace(targets=[each for each in part.targets if not each.binders])
    best = Best(Tables(part, asking.budget), asked)
    for attribute in asked:
        frame = plate_frame(attribute.plate, world)
        if leaves_out_observed and attribute in facts.states:
            known = [each.positions for each in _instances_read(own_read(attribute), frame).arguments]
            frame = frame.where(facts.states[attribute][known[0] if known else [0]] < 0)
        instances = _instances_read(own_read(attribute), frame)
        states = best.states(attribute, [each.positions for each in instances.arguments])[: frame.size]
        parts.append((instances, world.skeleton.finite(attribute.type).labels, states))
    return results.Assignment(parts)


def _over_binders(asking: Asking, query: Query) -> tuple[Term, Frame]:
    target, guards = query.targets[0], tuple(ex.conjuncts(query.guard))
    assert isinstance(target, ex.Expr)
    require_countable(query.binders, query.span)
    frame = expand(Frame(asking.whole.world, 1), query.binders, guards, query.span)
    return Term(query.binders, guards, _finite(target)), frame


def _finite(target: ex.Expr) -> ex.Expr:
    return ex.Apply(REAL, target.span, (plain(target),), "finite") if target.type == REAL else plain(target)


def instances_of(target: ex.Expr, query: Query, frame: Frame) -> Instances:
    return _instances_read(target, frame) if isinstance(target, ex.Read) else rows_of(target, query.binders, frame)


def _instances_read(read: ex.Read, frame: Frame) -> Instances:
    attribute, columns, _ = mention_of(read, frame)
    placed = zip(attribute.arguments, columns, attribute.segments)
    return Instances(attribute.name, [as_argument(b, c, frame.world, at) for b, c, at in placed], frame.size)


class _Scale:
    """The labels of an expression's table: its whole type's if `is_full`, else those of the values that it can take."""

    def __init__(self, expr: ex.Expr, support: Floats, is_full: bool) -> None:
        type_ = expr.type
        self._values: Array
        if isinstance(type_, Finite):
            states = np.arange(len(type_)) if is_full or isinstance(expr, ex.Read) else type_.states(support)
            self._values, self.labels = type_.values[states], [type_.labels[state] for state in states.tolist()]
        elif type_ == INT:
            self._values, self.labels = support, list(map(str, map(int, support.tolist())))
        else:
            raise NotLiftable(expr.span, f"`{written(expr)}` is of type {type_}, which has no table here")

    def places(self, values: Floats) -> Ints:
        order = np.argsort(self._values)
        return order[np.searchsorted(self._values, values, sorter=order)]
