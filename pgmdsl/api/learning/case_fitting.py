"""What a fit learns from when it has cases, a cluster or an imported network."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import Any

from pgmdsl.api.case_sets import Rows, Worlds
from pgmdsl.api.cases import cases_of
from pgmdsl.api.learning.fitted import Fitted
from pgmdsl.api.learning.fitting import Data, require_evidence
from pgmdsl.api.model import Model
from pgmdsl.cases.spread_chooser import spread_over
from pgmdsl.cases.spreading import connected
from pgmdsl.cases.stacking import Stacking
from pgmdsl.diagnostics import Diagnostic, listing, printable
from pgmdsl.formats import flat
from pgmdsl.formats.writing import write_network
from pgmdsl.learn.imported import Tables, fitted_network
from pgmdsl.learn.params import params_of
from pgmdsl.learn.roles import roles_of
from pgmdsl.learn.shards import Aim, Shard, Sharded
from pgmdsl.learn.sources import Source
from pgmdsl.model.imported import TableNetwork
from pgmdsl.query.instance import Instance
from pgmdsl.query.settings import Settings
from pgmdsl.relational.skeleton import Skeleton


class FittedNetwork(Fitted):
    """Its params are an imported network's tables, each named after its variable."""

    @cached_property
    def _network(self) -> TableNetwork:
        return fitted_network(self._model.program.template.imported, self._params, self._learned.values)

    @cached_property
    def model(self) -> Model:
        program = self._model.program
        return self._model.with_program(program._replace(template=replace(program.template, imported=self._network)))

    @cached_property
    def text(self) -> str:
        """The whole network, as a flat program."""
        return "".join([*(f"# {line}\n" for line in self.report()), *flat.write(self._network)])

    def save(self, path: str | PathLike[str]) -> None:
        """In the format that the file's name gives. What that format leaves out is added to `warnings`."""
        self.warnings = [*self.warnings, *write_network(Path(path), self._network)]

    def __repr__(self) -> str:
        return "\n".join([*self.report(), printable(f"tables: {listing(self.values)}")])


@contextmanager
def fit_source(
    model: Model,
    paths: Sequence[Any],
    tables: Mapping[str, Any],
    steps: int | None,
    cases: Any,
    scheduler: Any,
    fix: Sequence[str],
    settings: Settings,
) -> Iterator[Data]:
    """An imported network's tables are fitted unless the program has params of its own."""
    template = model.program.template
    is_of_tables = bool(template.imported.nodes) and not roles_of(template, ())

    def data(
        skeletons: Sequence[Skeleton],
        source: Callable[[Aim], Source],
        instances: Callable[[], list[Instance]],
        warnings: Sequence[Diagnostic],
        settings: Settings,
    ) -> Data:
        params = Tables.of(template.imported).free(fix) if is_of_tables else params_of(template, skeletons, fix)
        aim = partial(Aim, params, settings, is_of_tables)
        return Data(
            params,
            lambda objective: source(aim(objective)),
            lambda instance, objective: aim(objective).of_instance(instance),
            instances,
            warnings,
            FittedNetwork if is_of_tables else Fitted,
        )

    with connected(scheduler) as cluster, spread_over(cluster, settings) as spreading:
        read = None if cases is None else cases_of(model, cases, paths, tables, steps)
        if isinstance(read, Rows):
            instance, rows = read.network.instance, read.cases
            source = partial(Sharded.of_rows, instance, rows, cluster=cluster)
            yield data(
                [instance.skeleton], source, lambda: [Stacking(instance, rows).instance], read.warnings, settings
            )
        elif isinstance(read, Worlds):
            worlds = [network.instance for network in read.networks]
            source = partial(Sharded, list(map(Shard, worlds, read.names)), cluster=cluster)
            yield data([each.skeleton for each in worlds], source, lambda: worlds, read.warnings, settings)
        else:
            require_evidence(network := model.populated(paths, tables, steps))
            one = network.instance
            yield data([one.skeleton], lambda aim: aim.of_instance(one), lambda: [one], network.warnings, spreading)
