"""What a fit learns from: one world, several, or the rows of a table."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pgmdsl.api.network import Network
from pgmdsl.cases.spread_chooser import spreading
from pgmdsl.cases.spreading import Cluster
from pgmdsl.data.dataset import Statement, Values
from pgmdsl.diagnostics import Diagnostic, PgmError
from pgmdsl.learn.imported import Tables, learns_tables
from pgmdsl.learn.params import Params, params_of
from pgmdsl.learn.sources import Source
from pgmdsl.learn.summed import Summed
from pgmdsl.learn.world import World, worlds_of
from pgmdsl.query.instance import Instance
from pgmdsl.query.settings import Settings

if TYPE_CHECKING:
    from pgmdsl.api.case_sets import CaseSet


class Data(NamedTuple):
    params: Params
    source: Callable[[str], Source]  # for an objective
    worlds: Callable[[], Sequence[World]]  # the same data, for cross-validation
    warnings: Sequence[Diagnostic]


def of_network(network: Network, fix: Sequence[str], settings: Settings, cluster: Cluster | None) -> Data:
    params = _params([network.instance], fix)
    if (stated := network.instance.stated) is not None and not any(map(_is_scored, stated)):
        message = "nothing is observed, so there is nothing to learn from"
        hint = "give tables with a column named after an attribute, `--cases`, or `observe` lines"
        raise PgmError(*network.warnings, Diagnostic(None, message, hint))
    worlds = worlds_of([network.instance], params, spreading(settings, cluster))
    return Data(params, partial(Summed, worlds), lambda: worlds, network.warnings)


def of_cases(cases: CaseSet, fix: Sequence[str], settings: Settings, cluster: Cluster | None) -> Data:
    from pgmdsl.api.case_sets import Rows, Worlds  # polars is slow to import
    from pgmdsl.learn import shards

    if isinstance(cases, Rows):
        params = _params([cases.network.instance], fix)
        (world,) = worlds_of([cases.network.instance], params, settings)
        source = partial(shards.OfRows, world, cases.cases, cluster)
        return Data(params, source, lambda: [shards.stacked(world, cases.cases)], cases.warnings)
    assert isinstance(cases, Worlds)
    instances = [network.instance for network in cases.networks]
    params = _params(instances, fix)
    worlds = worlds_of(instances, params, settings, cases.names.to_list())
    return Data(params, partial(shards.of_worlds, worlds, cluster), lambda: worlds, cases.warnings)


def _params(instances: Sequence[Instance], fix: Sequence[str]) -> Params:
    if learns_tables(template := instances[0].template):
        return Tables.of(template.imported).free(fix)
    return params_of(template, [each.skeleton for each in instances], fix)


def _is_scored(item: Values | Statement) -> bool:
    if isinstance(item, Statement):
        return item.observation.keyword == "observe"
    return item.target.keyword == "observe" and not np.isnan(item.values).all()
