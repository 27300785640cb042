"""A network and its evidence as named variables and full tables, which is how other tools hold one."""

from collections import Counter
from collections.abc import Iterator
from math import prod
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Floats, owners, sums_by
from pgmdsl.diagnostics import Source, Span, error
from pgmdsl.ground.evidence import Weighting
from pgmdsl.model.imported import TableFactor, TableFinding, TableNetwork, TableNode
from pgmdsl.network.factors import Factors, Role
from pgmdsl.query.situation import Situation

MOST_CELLS = 50_000_000  # in all the tables, counting a shared table once for each use
MOST_VARIABLES = 5_000_000
_MOST_AXES = 64  # of a numpy array
_MOST_MERGED_CELLS = 256  # helpers are summed out only where the table that results is no larger
_MOST_MERGED_HELPERS = 16
_NOWHERE = Span(Source("<network>", ""), 0, 0)


class _Table(NamedTuple):
    """A CPD, whose child comes last, or a potential in logarithms. Equal tables of one template share an array."""

    scope: tuple[int, ...]
    cells: Floats
    is_cpd: bool
    span: Span


def as_tables(situation: Situation) -> TableNetwork:
    """Helpers that remain are ordinary variables. A condition in the evidence becomes a Bool that is observed true."""
    if situation.has_reals:
        hint = "for a Gaussian model, `pgm analyze FILE gaussian --form bayesian -o flat.pgm` writes its ground network"
        raise error(None, "this model has Reals or unbounded Ints, so it cannot be written as tables", hint)
    spans = _spans(situation)
    _require_room(situation.factors, spans)
    tables = _Merger(situation, dict(_full_tables(situation, spans))).merged()
    variables = _Variables(situation, list(tables.values()))
    cpds = {table.scope[-1]: table for table in tables.values() if table.is_cpd} | _interventions(situation)
    nodes = [variables.node(variable, cpds.get(variable)) for variable in variables.names]
    stated = _weightings(situation)
    potentials = [(table, stated.get(at)) for at, table in tables.items() if not table.is_cpd]
    factors, findings = [], _findings(situation, variables)
    for table, weighting in potentials:
        names = variables.names_of(table.scope)
        if weighting is None or weighting.is_likelihood:
            factors.append(TableFactor(names, table.cells, table.span, weighting and weighting.keyword))
        else:
            holds = np.exp(table.cells)
            name = variables.new_name("condition")
            nodes.append(TableNode(name, ("false", "true"), names, np.stack([1 - holds, holds], -1), table.span))
            findings.append(TableFinding(name, "true", table.span, weighting.keyword))
    return TableNetwork(nodes, factors, findings)


def _weightings(situation: Situation) -> dict[int, Weighting]:
    """The evidence that each factor stands for, if it does."""
    weightings, groups = situation.evidence.weightings, situation.evidence.groups
    each_factor = (weighting for weighting in weightings for _ in range(len(groups[weighting.group].scopes)))
    return dict(zip(situation.factors_of(weightings).tolist(), each_factor))


def _spans(situation: Situation) -> list[tuple[Span, int]]:
    """The statement behind each run of factors, and the run's length."""
    runs = [(part.span, len(group.scopes)) for part in situation.network.parts for group in part.groups]
    stated = {weighting.group: weighting.span for weighting in situation.evidence.weightings}
    runs += [(stated.get(at, _NOWHERE), len(group.scopes)) for at, group in enumerate(situation.evidence.groups)]
    return [*runs, (_NOWHERE, len(situation.factors.role) - sum(count for _, count in runs))]


def _require_room(factors: Factors, spans: list[tuple[Span, int]]) -> None:
    if len(factors.sizes) > MOST_VARIABLES:
        message = f"this network has {len(factors.sizes):,} variables; the limit for export is {MOST_VARIABLES:,}"
        raise error(None, message, "export a part of the data at a time")
    arities = np.diff(factors.scope_start)
    cells = np.exp2(sums_by(owners(arities), np.log2(factors.sizes)[factors.scope], len(arities))).round()
    cells[factors.role == Role.DELETED] = 0
    statement_of = owners(np.array([count for _, count in spans]))
    if cells.sum() > MOST_CELLS:
        span = spans[int(sums_by(statement_of, cells, len(spans)).argmax())][0]
        message = f"as full tables this network has {cells.sum():,.0f} cells; the limit for export is {MOST_CELLS:,}"
        raise error(span, message, "this statement has the most: give it fewer values or instances")
    if arities.max(initial=0) > _MOST_AXES:
        message = f"this has a table over {arities.max()} variables; the limit for export is {_MOST_AXES}"
        raise error(spans[statement_of[arities.argmax()]][0], message, "leave out those that have only one value")


def _full_tables(situation: Situation, spans: list[tuple[Span, int]]) -> Iterator[tuple[int, _Table]]:
    """Each factor by its number. Helpers with one state say nothing, and some tools reject them, so they go."""
    factors, named_count = situation.factors, situation.network.named_count
    sizes, variables, bounds = factors.sizes.tolist(), factors.scope.tolist(), factors.scope_start.tolist()
    idle = set((np.flatnonzero(factors.sizes[named_count:] == 1) + named_count).tolist())
    span_of = (span for span, count in spans for _ in range(count))
    expanded: dict[tuple[int, int, tuple[int, ...]], Floats] = {}
    for at, (role, start, span) in enumerate(zip(factors.role.tolist(), factors.table_start.tolist(), span_of)):
        scope, is_cpd = tuple(variables[bounds[at] : bounds[at + 1]]), role <= Role.FUNCTION
        if role == Role.DELETED or (is_cpd and scope[-1] in idle):
            continue
        if idle:
            scope = tuple(variable for variable in scope if variable not in idle)
        key = (role, start, tuple([sizes[variable] for variable in scope]))
        if key not in expanded:
            expanded[key] = _expand(role, factors.cells[start:], key[2])
        yield at, _Table(scope, expanded[key], is_cpd, span)


def _expand(role: int, cells: Floats, shape: tuple[int, ...]) -> Floats:
    """A case that can never arise is given the child's first state, so that every row sums to one."""
    if role == Role.FUNCTION:
        states = cells[: prod(shape[:-1])].clip(min=0)
        return (states[:, None] == np.arange(shape[-1])).astype(np.float64).reshape(shape)
    table = cells[: prod(shape)].reshape(shape).copy()
    if role == Role.CPD:
        table[..., 0] += ~table.any(axis=-1)
    return table


class _Merger:
    """Drops the helpers that nothing reads, and sums out those behind a small table.

    It takes all of a table's own helpers or none: taking some would only widen the links of a long chain.
    """

    def __init__(self, situation: Situation, tables: dict[int, _Table]) -> None:
        named_count = situation.network.named_count
        self._tables, self._sizes = tables, situation.factors.sizes.tolist()
        self._source = {t.scope[-1]: at for at, t in tables.items() if t.is_cpd and t.scope[-1] >= named_count}
        helper_tables = set(self._source.values())
        self._roots = [at for at in tables if at not in helper_tables]
        self._readers = self._count_readers() if self._source else Counter()
        self._known: dict[tuple[int, int, tuple[int, ...], tuple[int, ...]], tuple[Floats, Floats, Floats]] = {}

    def merged(self) -> dict[int, _Table]:
        if not self._source:
            return self._tables
        kept = {at: self._tables[at] for at in self._roots}
        kept = {at: self._summed(table) if self._is_small(table) else table for at, table in kept.items()}
        return dict(sorted(self._with_helpers(kept).items()))

    def _with_helpers(self, tables: dict[int, _Table]) -> dict[int, _Table]:
        """These tables, and those of every helper that they depend on."""
        waiting = list(tables.values())
        while waiting:
            for variable in waiting.pop().scope:
                if (at := self._source.get(variable)) is not None and at not in tables:
                    tables[at] = self._tables[at]
                    waiting.append(tables[at])
        return tables

    def _count_readers(self) -> Counter[int]:
        live = self._with_helpers({at: self._tables[at] for at in self._roots})
        return Counter(variable for table in live.values() for variable in _inputs(table) if variable in self._source)

    def _is_small(self, table: _Table) -> bool:
        outer, waiting, helper_count = set(table.scope[-1:] if table.is_cpd else ()), [table], 0
        while waiting:
            each = waiting.pop()
            for variable in _inputs(each):
                if self._readers[variable] == 1:
                    waiting.append(self._tables[self._source[variable]])
                    helper_count += 1
                else:
                    outer.add(variable)
            if max(helper_count, len(outer)) > _MOST_MERGED_HELPERS or each.cells.size > _MOST_MERGED_CELLS**2:
                return False
        return helper_count > 0 and prod(self._sizes[variable] for variable in outer) <= _MOST_MERGED_CELLS

    def _summed(self, table: _Table) -> _Table:
        for variable in _inputs(table):
            if self._readers[variable] == 1:
                table = self._absorb(table, self._summed(self._tables[self._source[variable]]))
        return table

    def _absorb(self, table: _Table, helper: _Table) -> _Table:
        """The helper's parents take its place in the table's scope."""
        at = table.scope.index(helper.scope[-1])
        scope = tuple(dict.fromkeys((*table.scope[:at], *helper.scope[:-1], *table.scope[at + 1 :])))
        axis = {variable: place for place, variable in enumerate((*scope, helper.scope[-1]))}.__getitem__
        key = (id(table.cells), id(helper.cells), tuple(map(axis, table.scope)), tuple(map(axis, helper.scope)))
        if key not in self._known:  # keeping the operands keeps their ids from reuse
            own, chances = _spread(table.cells, key[2], len(scope) + 1), _spread(helper.cells, key[3], len(scope) + 1)
            with np.errstate(divide="ignore"):
                cells = (own * chances).sum(-1) if table.is_cpd else np.logaddexp.reduce(own + np.log(chances), -1)
            self._known[key] = (np.array(cells, order="C"), table.cells, helper.cells)
        return table._replace(scope=scope, cells=self._known[key][0])


def _inputs(table: _Table) -> tuple[int, ...]:
    return table.scope[:-1] if table.is_cpd else table.scope


def _spread(cells: Floats, axes: tuple[int, ...], axis_count: int) -> Floats:
    """The table with its axes moved to these places, ready to broadcast along the others."""
    return np.expand_dims(cells.transpose(np.argsort(axes)), [axis for axis in range(axis_count) if axis not in axes])


class _Variables:
    """The names and states of the named variables, and of the helpers that these tables still use."""

    def __init__(self, situation: Situation, tables: list[_Table]) -> None:
        blocks = situation.network.blocks
        names = [name for block in blocks for name in block.names(np.arange(block.size))]
        self._taken = set(names)
        self._counts: Counter[str] = Counter()
        if len(self._taken) < len(names):
            message = f"two variables would both be exported as `{Counter(names).most_common(1)[0][0]}`"
            raise error(None, message, "rename an object whose id has a comma or a parenthesis")
        self.names = dict(enumerate(names))
        self.states = dict(enumerate(block.states for block in blocks for _ in range(block.size)))
        self._name_helpers(tables, situation.factors)

    def _name_helpers(self, tables: list[_Table], factors: Factors) -> None:
        """`Honors(ann) helper 2`, after the variable that the helper serves."""
        helpers = {table.scope[-1]: table for table in tables if table.is_cpd and table.scope[-1] not in self.names}
        roots = [table for table in tables if not table.is_cpd or table.scope[-1] in self.names] if helpers else []
        for root in roots:
            owner, waiting, own = self.names[root.scope[-1]] if root.is_cpd else "factor", list(root.scope), []
            while waiting:
                if (helper := helpers.pop(waiting.pop(), None)) is not None:
                    own.append(helper.scope[-1])
                    waiting += helper.scope
            for variable in sorted(own):
                self.names[variable] = self.new_name(f"{owner} helper")
                self.states[variable] = tuple(map(str, range(factors.sizes[variable])))

    def new_name(self, stem: str) -> str:
        while True:
            self._counts[stem] += 1
            if (name := f"{stem} {self._counts[stem]}") not in self._taken:
                return name

    def names_of(self, scope: tuple[int, ...]) -> tuple[str, ...]:
        return tuple(map(self.names.__getitem__, scope))

    def node(self, variable: int, cpd: _Table | None) -> TableNode:
        name, states = self.names[variable], self.states[variable]
        if cpd is None:
            return TableNode(name, states, (), None, _NOWHERE)
        return TableNode(name, states, self.names_of(cpd.scope[:-1]), cpd.cells, cpd.span)


def _interventions(situation: Situation) -> dict[int, _Table]:
    """For each variable that is set, a CPD with no parents that is sure of its state."""
    forced = (variable for finding in situation.evidence.interventions for variable in finding.variables.tolist())
    sizes, states = situation.factors.sizes, situation.states
    return {at: _Table((at,), (np.arange(sizes[at]) == states[at]) * 1.0, True, _NOWHERE) for at in forced}


def _findings(situation: Situation, variables: _Variables) -> list[TableFinding]:
    observed, given = situation.evidence.states, situation.only(["given"]).states
    seen = np.flatnonzero(observed >= 0)
    return [
        TableFinding(variables.names[at], variables.states[at][state], _NOWHERE, "given" if is_given else "observe")
        for at, state, is_given in zip(seen.tolist(), observed[seen].tolist(), (given[seen] >= 0).tolist())
    ]
