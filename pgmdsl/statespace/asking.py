"""A query as targets, and their tallies as its result."""

from collections.abc import Sequence
from itertools import product
from math import prod

import numpy as np

from pgmdsl.arrays import Floats, Ints, sums_by
from pgmdsl.continuous.naming import element_names, instances_named
from pgmdsl.continuous.weights import pooled_stack
from pgmdsl.ground import terms
from pgmdsl.limits import MOST_VALUES
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Attribute
from pgmdsl.model.template import Query
from pgmdsl.model.types import REAL, Finite, Tensor, is_unbounded, width_of
from pgmdsl.network.network import Argument
from pgmdsl.query import results
from pgmdsl.query.results import Instances, Result
from pgmdsl.relational.frame import Frame, World
from pgmdsl.relational.joins import expand
from pgmdsl.statespace.sources import Source, Unfit
from pgmdsl.statespace.tallies import Tally, is_ascending


class Question:
    """`P`, `filter` or `E` of some expressions, on each row of a frame."""

    def __init__(self, asked: Sequence[ex.Expr], frame: Frame, query: Query) -> None:
        self._asked, self._frame, self._query = asked, frame, query
        self._is_each = bool(query.binders) or isinstance(query.targets[0], Attribute)
        elements = [ex.element(expr, at) for expr in asked for at in range(width_of(expr.type))]
        if len({each.type == REAL or each.is_open for each in elements}) > 1:
            raise Unfit("a joint is of Reals or of finite values", query.span)
        parts = [(elements, frame)]
        if query.kind == "E" and len(elements) == 1:
            parts = [([term], rows) for term, rows in terms.summands(elements[0], frame)]
        self.targets = [(ex.Vector(Tensor((len(each),)), query.span, tuple(each)), rows) for each, rows in parts]

    @staticmethod
    def of(query: Query, world: World) -> "Question":
        first = query.targets[0]
        if isinstance(first, Attribute):
            first, query = _every_instance(first, query)
        frame = Frame(world, 1)
        if query.binders:
            frame = expand(frame, query.binders, ex.conjuncts(query.guard), query.span)
        return Question([first, *(each for each in query.targets[1:] if isinstance(each, ex.Expr))], frame, query)

    def result(self, sources: Sequence[Source], tallies: Sequence[Tally]) -> Result:
        """The sources are those of its targets."""
        own = [[tally for tally in tallies if tally.reader.source is source] for source in sources]
        if self._query.kind == "E" and not isinstance(self._asked[0].type, Tensor):
            means = self.expectations(sources, tallies).mean(axis=0)
            if not self._query.binders:
                return results.Number(float(means[0]))
            return results.Summaries(self._instances(self._asked[0]), means, None)
        return self._moments(own[0]) if sources[0].is_real else self._table(own[0])

    def expectations(self, sources: Sequence[Source], tallies: Sequence[Tally]) -> Floats:
        """(replicate, row)."""
        totals = np.zeros((1, self._frame.size))
        for source, (_, rows) in zip(sources, self.targets):
            for tally in (tally for tally in tallies if tally.reader.source is source):
                owners = rows.rows_in(self._frame, tally.reader.rows)
                totals = totals + np.array([sums_by(owners, each, self._frame.size) for each in tally.expectations()])
        return totals

    def _instances(self, expr: ex.Expr) -> Instances:
        return instances_named(expr, self._query.binders, self._frame)

    def _moments(self, tallies: Sequence[Tally]) -> Result:
        size, width, first = self._frame.size, len(self.targets[0][0].operands), self._asked[0]
        mean, covariance = np.empty((size, width)), np.empty((size, width, width))
        for tally in tallies:
            if len(tallies) == 1 and is_ascending(tally.reader.rows):
                mean, covariance = _over_replicates(tally)
            else:
                mean[tally.reader.rows], covariance[tally.reader.rows] = _over_replicates(tally)
        if not self._is_each:
            names = [name for each in self._asked for name in element_names(self._instances(each).names()[0], each)]
            return results.Moments(names, mean[0], covariance[0], isinstance(first.type, Tensor))
        return results.summaries(self._instances(first), mean, covariance, isinstance(first.type, Tensor))

    def _table(self, tallies: Sequence[Tally]) -> Result:
        seen = [outcome for tally in tallies for outcome, chances in tally.chances.items() if chances.any()]
        axes = [self._axis(expr, [outcome[at] for outcome in seen]) for at, expr in enumerate(self._asked)]
        if (count := prod(map(len, axes))) > MOST_VALUES:
            raise Unfit(f"this joint has {count:,} outcomes, and the limit is {MOST_VALUES:,}", self._query.span)
        place_of = {outcome: place for place, outcome in enumerate(product(*axes))}
        table = np.zeros((self._frame.size, count))
        for tally in tallies:
            for outcome in tally.chances.keys() & place_of.keys():
                table[tally.reader.rows, place_of[outcome]] = tally.chances[outcome].mean(axis=0)
        if self._is_each:
            return results.Posteriors(self._instances(self._asked[0]), list(axes[0].values()), table)
        picks: Sequence[Ints] = np.unravel_index(np.arange(count), [len(axis) for axis in axes])
        names = [self._instances(each).names()[0] for each in self._asked]
        columns = [Argument(name, list(axis.values()), own) for name, axis, own in zip(names, axes, picks)]
        return results.Distribution(columns, table[0])

    def _axis(self, expr: ex.Expr, seen: Sequence[float]) -> dict[float, str]:
        """The label of each value."""
        skeleton = self._frame.world.skeleton
        if isinstance(expr.type, Finite) or (isinstance(expr, ex.Read) and not is_unbounded(expr.type)):
            domain = skeleton.finite(expr.type)
            return dict(zip(domain.values.tolist(), domain.labels))
        return {value: skeleton.label(expr.type, value) for value in sorted(set(seen))}


def about(attribute: Attribute, kind: str, guards: Sequence[ex.Expr] = ()) -> Query:
    """The query `kind(attribute)`, for the instances that pass the guards."""
    return Query(kind, (attribute,), (), ex.all_of(list(guards), attribute.span), (), attribute.span)


def _every_instance(attribute: Attribute, query: Query) -> tuple[ex.Expr, Query]:
    span, plate = query.span, attribute.plate
    reads = ex.reads(attribute, tuple(ex.variable(each, span) for each in attribute.arguments), span)
    everywhere = query._replace(binders=plate.binders, guard=ex.all_of([*plate.guards, query.guard], span))
    return ex.whole(attribute.type, reads, span), everywhere


def _over_replicates(tally: Tally) -> tuple[Floats, Floats]:
    if (count := len(tally.mean)) == 1:
        return tally.mean[0], tally.covariance[0]
    return pooled_stack(np.full(count, 1 / count), tally.mean, tally.covariance)
