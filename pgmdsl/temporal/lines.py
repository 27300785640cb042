"""Many queries about single variables of one attribute share a pass, since each alone would take one."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

import numpy as np

from pgmdsl.diagnostics import PgmError
from pgmdsl.ground.variables import instances
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Attribute
from pgmdsl.model.template import Query
from pgmdsl.model.types import BOOL, shape_of
from pgmdsl.network.network import Argument
from pgmdsl.query import results
from pgmdsl.query.instance import Instance
from pgmdsl.query.settings import Answered, Settings
from pgmdsl.relational.evaluate import evaluate
from pgmdsl.relational.frame import Fault, Frame, World
from pgmdsl.relational.joins import expand

_FEWEST = 8  # queries
_Keys = tuple[int, ...]  # the arguments of a variable


def answered_at_once(
    instance: Instance, queries: Sequence[Query], settings: Settings, answer: Callable[[Query, Settings], Answered]
) -> dict[int, Answered]:
    """The keys are the places of the queries. One that is left out, as for a mistake, is to be asked alone."""
    groups, found = dict[tuple[str, Attribute], dict[int, _Keys]](), dict[int, Answered]()
    top = Frame(World(instance.skeleton), 1)
    for place, query in enumerate(queries):
        if asked := _variable_asked(query, top):
            groups.setdefault((query.kind, asked[0]), {})[place] = asked[1]
    for (_, attribute), keys in (each for each in groups.items() if len(each[1]) >= _FEWEST):
        with suppress(PgmError):
            whole, provenance = answer(query := _for_all(queries[min(keys)], attribute, keys.values()), settings)
            if provenance.exact or settings.method != "auto":  # Otherwise one alone may have a better method.
                frame = expand(top, query.binders, ex.conjuncts(query.guard), query.span)
                row_of = {key: row for row, key in enumerate(zip(*(frame[b.slot].tolist() for b in query.binders)))}
                found |= {place: Answered(_row_of(whole, row_of[key]), provenance) for place, key in keys.items()}
    return found


def _variable_asked(query: Query, frame: Frame) -> tuple[Attribute, _Keys] | None:
    if query.kind not in ("P", "filter") or len(query.targets) != 1 or query.binders or query.conditions:
        return None
    (read,) = query.targets
    if isinstance(read, ex.Read) and not shape_of(read.attribute.type) and all(each.is_known for each in read.operands):
        with suppress(Fault):
            keys = [evaluate(each, frame) for each in read.operands]
            if keys and instances(read.attribute, keys, 1, frame.world)[0] >= 0:
                return read.attribute, tuple(int(each[0]) for each in keys)
    return None


def _for_all(query: Query, attribute: Attribute, keys: Iterable[_Keys]) -> Query:
    """Only for arguments that were asked for, as a later slice may cost far more."""
    span = query.span
    arguments = tuple(ex.variable(each, span) for each in attribute.arguments)
    ranges = (tuple((value, value) for value in sorted(set(column))) for column in zip(*keys))
    guards = [ex.Member(BOOL, span, (argument,), each) for argument, each in zip(arguments, ranges)]
    target = ex.Read(attribute.type, span, arguments, attribute)
    guard = ex.all_of([*guards, *attribute.plate.guards], span)
    return query._replace(targets=(target,), binders=attribute.arguments, guard=guard)


def _row_of(whole: results.Result, row: int) -> results.Result:
    assert isinstance(whole, results.Posteriors | results.Summaries)
    (name,) = whole.instances.take(slice(row, row + 1)).names()
    if isinstance(whole, results.Posteriors):
        axis = Argument(name, whole.states, np.arange(len(whole.states)))
        return results.Distribution([axis], whole.probabilities[row])
    assert whole.sd is not None
    return results.Moments([name], whole.mean[row, None], whole.sd[row, None, None] ** 2, False)
