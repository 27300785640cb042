"""Factors that hidden variables join make a clump. Of the clumps that are alike, only one need be summed."""

from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Ints, Mask, offsets, owners, places_in_runs
from pgmdsl.infer.indexing import scopes_of
from pgmdsl.infer.relevance import component_labels
from pgmdsl.network.factors import FactorGroup, Factors
from pgmdsl.relational.fingerprints import alike_owners, fingerprints
from pgmdsl.relational.keys import group_rows


class Copies(NamedTuple):
    """What the variables of one clump of each kind stand for."""

    counts: Ints  # (variable,): how many clumps are of its kind
    originals: Ints  # for each variable in turn, its match in each of those clumps

    @property
    def firsts(self) -> Ints:
        return self.originals[offsets(self.counts)[:-1]]

    def of(self, group: FactorGroup) -> FactorGroup:
        """Each factor once for each clump of its kind. A constant is kept only once."""
        counts = np.where(group.scopes >= 0, self.counts[group.scopes], 1).max(axis=1, initial=1)
        factor, copy = owners(counts), places_in_runs(counts)
        scopes = group.scopes[factor]
        originals = self.originals.take(offsets(self.counts)[scopes] + copy[:, None], mode="clip")
        scopes = np.where(scopes >= 0, originals, -1).astype(np.int32)
        return group._replace(scopes=scopes, table_of=group.table_of[factor])


def distinct_clumps(factors: Factors, states: Ints, chosen: Ints, is_hidden: Mask) -> tuple[Factors, Copies]:
    """One clump of each kind, each over variables of its own. Every chosen factor holds a hidden variable."""
    (scope, lengths), is_chosen = scopes_of(factors, chosen), np.zeros(len(factors.role), bool)
    factor, labels, is_chosen[chosen] = owners(lengths), np.empty(len(chosen), np.int64), True
    joining = np.flatnonzero(is_hidden[scope])
    labels[factor[joining]] = component_labels(factors, is_chosen, np.where(is_hidden, -1, 0))[scope[joining]]
    firsts, clump = group_rows([labels], len(chosen))

    members = group_rows([clump[factor], scope], len(scope))
    owner = clump[factor[members.first]]
    ranks = np.arange(len(owner)) - offsets(np.bincount(owner))[owner]
    columns = [places_in_runs(lengths), ranks[members.of_row], states[scope], is_hidden[scope]]
    axes = fingerprints([*columns, factors.sizes[scope]], factor, len(chosen))
    kinds = alike_owners([axes, factors.role[chosen], factors.table_start[chosen]], clump, len(firsts))

    own = group_rows([kinds.of_row[owner], ranks], len(owner)).of_row
    copies = Copies(np.bincount(own), scope[members.first[np.argsort(own, kind="stable")]])
    is_first = kinds.first[kinds.of_row[clump]] == clump
    role, starts = factors.role[chosen[is_first]], factors.table_start[chosen[is_first]]
    scope = own[members.of_row[is_first[factor]]].astype(np.int32)
    return Factors(factors.sizes[copies.firsts], role, offsets(lengths[is_first]), scope, starts, factors.cells), copies
