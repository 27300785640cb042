"""What grounding keeps for a fit, so that tables can be worked out again for other values of the params."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Table

if TYPE_CHECKING:
    from pgmdsl.ground.builder import Builder
    from pgmdsl.ground.layout import Layout
    from pgmdsl.relational.draws import Outcomes


class Tabulated(NamedTuple):
    expr: ex.Expr
    layout: Layout
    found: Outcomes
    builder: Builder
    group: int  # which of the builder's groups it became


@dataclass
class Tape:
    """What reads one of these tables is never folded into a number, so instances share only what they always will."""

    tables: frozenset[Table] = frozenset()
    entries: list[Tabulated] = field(default_factory=list)
    _reads: dict[ex.Expr, bool] = field(default_factory=dict)

    def learns(self, expr: ex.Expr) -> bool:
        if not self.tables:
            return False
        if expr not in self._reads:
            is_read = isinstance(expr, ex.Lookup) and expr.table in self.tables
            self._reads[expr] = is_read or any(map(self.learns, expr.operands))
        return self._reads[expr]
