"""Many queries about single variables of one attribute share a pass, since each alone would take one."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from pgmdsl.diagnostics import PgmError
from pgmdsl.ground.variables import instances
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Attribute
from pgmdsl.model.template import Query
from pgmdsl.model.types import shape_of
from pgmdsl.network.network import Argument
from pgmdsl.query import results
from pgmdsl.query.instance import Instance
from pgmdsl.query.settings import Answered, Settings
from pgmdsl.relational.evaluate import evaluate
from pgmdsl.relational.frame import Fault, Frame, World

_FEWEST = 8  # queries


def answered_at_once(
    instance: Instance, queries: Sequence[Query], settings: Settings, answer: Callable[[Query, Settings], Answered]
) -> dict[int, Answered]:
    """The keys are the places of the queries. One that is left out, as for a mistake, is to be asked alone."""
    groups, found, frame = dict[tuple[str, Attribute], dict[int, int]](), {}, Frame(World(instance.skeleton), 1)
    for place, query in enumerate(queries):
        if asked := _row_asked(query, frame):
            groups.setdefault((query.kind, asked[0]), {})[place] = asked[1]
    for (_, attribute), rows in (each for each in groups.items() if len(each[1]) >= _FEWEST):
        with suppress(PgmError):
            found[min(rows)] = first = answer(query := queries[min(rows)], settings)
            method = "exact" if first.provenance.exact and settings.method == "auto" else settings.method
            whole, provenance = answer(query._replace(targets=(attribute,)), settings._replace(method=method))
            found |= {place: Answered(_row_of(whole, row), provenance) for place, row in rows.items()}
    return found


def _row_asked(query: Query, frame: Frame) -> tuple[Attribute, int] | None:
    if query.kind not in ("P", "filter") or len(query.targets) != 1 or query.binders or query.conditions:
        return None
    (read,) = query.targets
    if isinstance(read, ex.Read) and not shape_of(read.attribute.type) and all(each.is_known for each in read.operands):
        with suppress(Fault):
            (row,) = instances(read.attribute, [evaluate(each, frame) for each in read.operands], 1, frame.world)
            return (read.attribute, int(row)) if row >= 0 else None
    return None


def _row_of(whole: results.Result, row: int) -> results.Result:
    assert isinstance(whole, results.Posteriors | results.Summaries)
    (name,) = whole.instances.take(slice(row, row + 1)).names()
    if isinstance(whole, results.Posteriors):
        axis = Argument(name, whole.states, np.arange(len(whole.states)))
        return results.Distribution([axis], whole.probabilities[row])
    assert whole.sd is not None
    return results.Moments([name], whole.mean[row, None], whole.sd[row, None, None] ** 2, False)
