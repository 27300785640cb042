"""A network and its evidence as named variables and full tables, which is how other tools hold one."""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from pgmdsl.arrays import Floats, Ints, owners, sums_by
from pgmdsl.diagnostics import Source, Span, error
from pgmdsl.model.numbered import Findings, NumberedNetwork, Table, Tables, joined, objects
from pgmdsl.network.factors import Factors, Role
from pgmdsl.query.full_tables import FullTables
from pgmdsl.query.situation import Situation
from pgmdsl.relational.keys import group_rows

MOST_CELLS = 50_000_000  # in all the tables, counting a shared table once for each use
MOST_VARIABLES = 5_000_000
_MOST_AXES = 64  # of a numpy array
_NOWHERE = Span(Source("<network>", ""), 0, 0)


def as_tables(situation: Situation) -> NumberedNetwork:
    """Helpers that remain are ordinary variables. A condition in the evidence becomes a Bool that is observed true."""
    if situation.has_reals:
        hint = "for a Gaussian model, `pgm analyze FILE gaussian --form bayesian -o flat.pgm` writes its ground network"
        raise error(None, "this model has Reals or unbounded Ints, so it cannot be written as tables", hint)
    origins = _Origins(situation)
    _require_room(situation.factors, origins)
    full = FullTables(situation.factors, situation.network.named_count)
    root_of, is_cpd = full.served(), situation.factors.role <= Role.FUNCTION
    cpds, potentials = np.flatnonzero((root_of >= 0) & is_cpd), full.roots[~is_cpd[full.roots]]
    owner_of = np.where(is_cpd, full.scopes[:, -1], -1)[root_of[cpds]]
    variables = _Variables(situation, full.scopes[cpds, -1], owner_of)

    def tables(rows: Ints) -> Tables:
        kinds = group_rows([full.table_of[rows], origins.of_factor[rows]], len(rows))
        examples = zip(full.table_of[rows[kinds.first]], origins.of_factor[rows[kinds.first]])
        distinct = [Table(full.cells[at], (), origins.spans[by], origins.keywords[by]) for at, by in examples]
        return variables.tables(full.scopes[rows], kinds.of_row, distinct)

    nodes = joined(tables(cpds), _without_cpds(situation, full.scopes[cpds, -1], variables))
    order = np.argsort(nodes.scopes[:, -1])
    nodes = nodes._replace(scopes=nodes.scopes[order], table_of=nodes.table_of[order])
    is_condition = origins.is_condition[origins.of_factor[potentials]]
    network = NumberedNetwork(variables.names, nodes, tables(potentials[~is_condition]), _findings(situation))
    return _with_conditions(network, tables(potentials[is_condition])) if is_condition.any() else network


class _Origins:
    """The statement behind each run of factors."""

    def __init__(self, situation: Situation) -> None:
        parts, evidence = situation.network.parts, situation.evidence
        stated = {weighting.group: weighting for weighting in evidence.weightings}
        counts = np.diff(situation.network.part_bounds).tolist()
        counts += [len(group.scopes) for group in evidence.groups]
        weightings = [*[None] * len(parts), *map(stated.get, range(len(evidence.groups) + 1))]
        self.of_factor = owners(np.array([*counts, len(situation.factors.role) - sum(counts)]))
        self.spans = [part.span for part in parts] + [
            each.span if each else _NOWHERE for each in weightings[len(parts) :]
        ]
        self.keywords = [each.keyword if each else None for each in weightings]
        self.is_condition = np.array([each is not None and not each.is_likelihood for each in weightings])


def _require_room(factors: Factors, origins: _Origins) -> None:
    if len(factors.sizes) > MOST_VARIABLES:
        message = f"this network has {len(factors.sizes):,} variables; the limit for export is {MOST_VARIABLES:,}"
        raise error(None, message, "export a part of the data at a time")
    arities = np.diff(factors.scope_start)
    cells = np.exp2(sums_by(owners(arities), np.log2(factors.sizes)[factors.scope], len(arities))).round()
    cells[factors.role == Role.DELETED] = 0
    if cells.sum() > MOST_CELLS:
        span = origins.spans[int(sums_by(origins.of_factor, cells, 0).argmax())]
        message = f"as full tables this network has {cells.sum():,.0f} cells; the limit for export is {MOST_CELLS:,}"
        raise error(span, message, "this statement has the most: give it fewer values or instances")
    if arities.max(initial=0) > _MOST_AXES:
        span = origins.spans[origins.of_factor[arities.argmax()]]
        message = f"this has a table over {arities.max()} variables; the limit for export is {_MOST_AXES}"
        raise error(span, message, "leave out those that have only one value")


class _Variables:
    """The named variables, and then the helpers that remain: `Honors(ann) helper 2`, after what it serves."""

    def __init__(self, situation: Situation, children: Ints, owner_of: Ints) -> None:
        blocks, sizes = situation.network.blocks, situation.factors.sizes
        self.names = [name for block in blocks for name in block.names(np.arange(block.size))]
        if len(set(self.names)) < len(self.names):
            message = f"two variables would both be exported as `{Counter(self.names).most_common(1)[0][0]}`"
            raise error(None, message, "rename an object whose id has a comma or a parenthesis")
        later = np.flatnonzero(children >= len(self.names))
        later = later[np.lexsort((children[later], owner_of[later] % len(sizes)))] if len(later) else later
        kept = np.append(np.arange(len(self.names)), children[later])
        self._number = np.full(len(sizes) + 1, -1, np.int32)
        self._number[kept] = np.arange(len(kept))
        helper_sizes, size_of = np.unique(sizes[children[later]], return_inverse=True)
        self._states = [block.states for block in blocks] + [tuple(map(str, range(size))) for size in helper_sizes]
        block_of = owners(np.array([block.size for block in blocks], np.int64))
        self._states_of = np.concatenate([block_of, len(blocks) + size_of, [-1]])
        stems = (f"{self.names[owner] if owner >= 0 else 'factor'} helper" for owner in owner_of[later].tolist())
        self.names += list(_new_names(stems, self.names)) if len(later) else []

    def tables(self, scopes: Ints, table_of: Ints, distinct: list[Table]) -> Tables:
        """With these variables' numbers, and the tables told apart by the states along their axes."""
        scopes = self._number[scopes]
        states = self._states_of[scopes]
        kinds = group_rows([table_of, *states.T], len(scopes))
        axes = (tuple([self._states[at] for at in row if at >= 0]) for row in states[kinds.first].tolist())
        tables = [distinct[at]._replace(axes=own) for at, own in zip(table_of[kinds.first].tolist(), axes)]
        return Tables(scopes, kinds.of_row, tables)


def _new_names(stems: Iterable[str], names: Iterable[str]) -> Iterator[str]:
    taken, counts = set(names), Counter[str]()
    for stem in stems:
        counts[stem] += 1
        while (name := f"{stem} {counts[stem]}") in taken:
            counts[stem] += 1
        yield name


def _without_cpds(situation: Situation, children: Ints, variables: _Variables) -> Tables:
    """A variable that is set has a table with no parents that is sure of its state. The rest have none."""
    forced = np.full(len(situation.states), -1)
    forced[situation.evidence.forced] = situation.states[situation.evidence.forced]
    is_left = np.arange(len(forced)) < situation.network.named_count
    is_left[children] = False
    left = np.flatnonzero(is_left)
    states, sizes = forced[left], situation.factors.sizes[left]
    kinds = group_rows([states, sizes], len(left))
    rows = ((np.arange(sizes[at] if states[at] >= 0 else 0) == states[at]) * 1.0 for at in kinds.first)
    return variables.tables(left[:, None], kinds.of_row, [Table(row, (), _NOWHERE) for row in rows])


def _findings(situation: Situation) -> Findings:
    observed, given = situation.evidence.states, situation.only(["given"]).states
    seen = np.flatnonzero(observed >= 0)
    return Findings(seen, observed[seen], objects(["observe", "given"])[(given[seen] >= 0) * 1])


def _with_conditions(network: NumberedNetwork, conditions: Tables) -> NumberedNetwork:
    def as_cpd(table: Table) -> Table:
        holds: Floats = np.exp(table.cells)
        return Table(np.stack([1 - holds, holds], -1), (*table.axes, ("false", "true")), table.span)

    children = len(network.names) + np.arange(len(conditions.scopes))
    nodes = conditions.changed(as_cpd)._replace(scopes=np.column_stack([conditions.scopes, children]))
    findings = Findings(children, np.ones_like(children), conditions.each(lambda table: table.keyword))
    return NumberedNetwork(
        [*network.names, *_new_names(["condition"] * len(children), network.names)],
        joined(network.nodes, nodes),
        network.factors,
        Findings(*map(np.append, network.findings, findings)),
    )
