"""What a fit learns from when it has cases, a cluster or an imported network."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

from pgmdsl.api.case_sets import Rows, Worlds
from pgmdsl.api.cases import cases_of
from pgmdsl.api.fitted import Fitted
from pgmdsl.api.fitting import Data, require_evidence
from pgmdsl.api.model import Model
from pgmdsl.cases.spread_chooser import spread_over
from pgmdsl.cases.spreading import connected
from pgmdsl.cases.stacking import Stacking
from pgmdsl.diagnostics import Diagnostic, listing, printable
from pgmdsl.formats import flat
from pgmdsl.formats.writing import write_network
from pgmdsl.learn.imported import Tables, with_values
from pgmdsl.learn.params import params_of
from pgmdsl.learn.roles import roles_of
from pgmdsl.learn.shards import Aim, Shard, Sharded
from pgmdsl.learn.sources import Source
from pgmdsl.model.imported import TableNetwork
from pgmdsl.query.instance import Instance
from pgmdsl.query.settings import Settings


class FittedNetwork(Fitted):
    """Its params are an imported network's tables, each named after its variable."""

    @cached_property
    def _network(self) -> TableNetwork:
        return with_values(self._model.program.template.imported, self._params, self._learned.values)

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
    objective: str,
) -> Iterator[Data]:
    """An imported network's tables are fitted unless the program has params of its own."""
    template = model.program.template
    is_of_tables = bool(template.imported.nodes) and not roles_of(template, ())

    def aim(instances: Sequence[Instance], settings: Settings) -> Aim:
        skeletons = [each.skeleton for each in instances]
        params = Tables.of(template.imported).free(fix) if is_of_tables else params_of(template, skeletons, fix)
        return Aim(params, settings, objective, is_of_tables)

    def data(own: Aim, source: Source, warnings: Sequence[Diagnostic], instances: Callable[[], list[Instance]]) -> Data:
        return Data(own.params, source, warnings, instances, FittedNetwork if is_of_tables else Fitted, own.of_instance)

    with connected(scheduler) as cluster, spread_over(cluster, settings) as spreading:
        read = None if cases is None else cases_of(model, cases, paths, tables, steps)
        if isinstance(read, Rows):
            instance, rows = read.network.instance, read.cases
            source = Sharded.of_rows(instance, rows, own := aim([instance], settings), cluster)
            yield data(own, source, read.warnings, lambda: [Stacking(instance, rows).instance])
        elif isinstance(read, Worlds):
            instances = [network.instance for network in read.networks]
            source = Sharded(list(map(Shard, instances, read.names)), own := aim(instances, settings), cluster)
            yield data(own, source, read.warnings, lambda: instances)
        else:
            require_evidence(network := model.populated(paths, tables, steps))
            own = aim([network.instance], spreading)
            yield data(own, own.of_instance(network.instance), network.warnings, lambda: [network.instance])
