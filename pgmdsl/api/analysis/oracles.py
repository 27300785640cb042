"""From names as users write them to variables, and from what is analysed to an oracle."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from pgmdsl.analysis import notation
from pgmdsl.analysis.empirical import SIGNIFICANCE, CaseOracle
from pgmdsl.analysis.graph import MixedGraph
from pgmdsl.analysis.gtest import Sample
from pgmdsl.analysis.numeric import numeric_oracle
from pgmdsl.analysis.oracles import GraphOracle, Oracle, require_few
from pgmdsl.analysis.questions import names_of, posed, unobserved
from pgmdsl.analysis.separation import Separator
from pgmdsl.analysis.structure import Structure
from pgmdsl.api.analysis.subject import Analysed
from pgmdsl.api.network import Network
from pgmdsl.arrays import Ints, Mask
from pgmdsl.diagnostics import error
from pgmdsl.query.graphs import variable_names
from pgmdsl.syntax.spelling import quoted

if TYPE_CHECKING:
    from pgmdsl.cases.columns import Coded

Variables: TypeAlias = "str | Sequence[str]"
_MOST_LOOKED_UP = 100_000


def listed(variables: Variables) -> str:
    return variables if isinstance(variables, str) else ", ".join(map(str, variables))


class Consulting(Analysed):
    @cached_property
    def _separator(self) -> Separator:
        if isinstance(self.source, Network):
            return Structure(unobserved(self.source.instance)).separator
        return Separator.of_graph(self.structure)

    def _all_names(self) -> Sequence[str]:
        source = self.source
        return variable_names(source.grounding.network) if isinstance(source, Network) else source.names

    def _names(self, variables: Ints) -> list[str]:
        if isinstance(self.source, Network):
            return names_of(self.source.grounding.network, variables)
        return [self.source.names[each] for each in variables.tolist()]

    def _variables(self, variables: Variables) -> Ints:
        """All of them, if none is named. Of a network, an attribute's name stands for all of its instances."""
        source = self.source
        if not isinstance(source, Network):
            names = notation.name_list(variables) if isinstance(variables, str) else list(map(str, variables))
            return np.array(notation.positions(names, source.names) if names else range(len(source.names)), np.int64)
        if not len(variables):
            return np.arange(source.grounding.network.named_count)
        return posed(source.instance, source.checked(f"blanket({self._as_source(variables)})")).groups[0]

    def _as_source(self, variables: Variables) -> str:
        """A list may hold names as answers give them, without the backticks that the language needs."""
        network = self.network.grounding.network
        if isinstance(variables, str) or network.named_count > _MOST_LOOKED_UP:
            return listed(variables)
        place = {name: at for at, name in enumerate(self._all_names())}
        return listed([network.name_of(place[each], quoted) if each in place else each for each in variables])

    def _oracle(self, variables: Ints, structural: bool = False, significance: float | None = None) -> Oracle:
        require_few(len(variables))
        source, names = self.source, self._names(variables)
        if len(set(names)) < len(names):
            twice = next(name for at, name in enumerate(names) if name in names[:at])
            raise error(None, f"{twice} is named twice", "name each variable once")
        if not isinstance(source, Network | MixedGraph) and not structural:
            return case_oracle(source, variables, significance)
        self._refuse_significance(significance)
        if isinstance(source, Network) and not structural:
            return numeric_oracle(unobserved(source.instance), self._separator, variables, names, self.settings.memory)
        return GraphOracle(self._separator, variables, names)

    def _refuse_significance(self, significance: float | None) -> None:
        if significance is not None:
            raise error(None, "only tests on a table of cases have a significance", "leave it out")


def case_oracle(cases: Coded, columns: Ints, significance: float | None, rows: Mask | None = None) -> CaseOracle:
    from pgmdsl.cases.columns import distinct_cases

    codes = cases.codes[columns] if rows is None else cases.codes[columns][:, rows]
    alike = distinct_cases(codes)
    sample = Sample.of(codes[:, alike.first], np.bincount(alike.of_row, minlength=len(alike.first)))
    names = [cases.names[column] for column in columns.tolist()]
    return CaseOracle(sample, names, SIGNIFICANCE if significance is None else significance)
