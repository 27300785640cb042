"""The sites of a network in ancestral order: drawing what is hidden, and weighing what is observed."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pgmdsl.arrays import Floats, Ints, Mask, offsets, runs
from pgmdsl.continuous.sites import Site, StartSite, formula_sites, table_sites
from pgmdsl.network.graph import Pairs
from pgmdsl.query.engines import completed
from pgmdsl.query.likelihoods import Needs
from pgmdsl.query.relevance import ancestors

CELL_SECONDS, STEP_SECONDS = 2e-8, 1.5e-4  # a model of the work, so that a seed gives the same answer on any machine
_CHUNK = 2**16  # cells evaluated at a time
_BATCH_CELLS = 2**21


class Step(NamedTuple):
    site: Site
    rows: Ints  # of the site
    factors: Ints  # the same, among those of all the sites


class Simulation:
    """The *core* is the hidden variables that the evidence or a potential depends on. The rest follow from it."""

    def __init__(self, needs: Needs, memory: int | None) -> None:
        needed = np.flatnonzero(needs.is_needed)
        situation = completed(needs.situation, needed, memory, with_constants=True)
        factors, added = situation.factors, len(situation.states) - len(needs.known)
        known = np.append(needs.known, np.where(situation.states < 0, np.nan, situation.states)[len(needs.known) :])
        is_needed = ancestors(factors, np.pad(needs.is_needed, (0, added)))
        self.sites = list(table_sites(factors, is_needed))
        count = len(known)
        for live in needs.live:
            sites, spare = formula_sites(live.formula, np.isnan(known), count)
            self.sites, count = self.sites + sites, count + spare
        self.known = np.pad(known, (0, count - len(known)), constant_values=np.nan)
        self.sizes = np.pad(factors.sizes, (0, count - len(known)))  # 0 for a number
        self.sizes[np.flatnonzero(needs.is_hidden_number)] = 0
        self._add_starts(np.pad(is_needed, (0, count - len(known))))
        self.starts = offsets(np.array([site.size for site in self.sites], np.int64))
        children = [np.full(site.size, -1) if site.children is None else site.children for site in self.sites]
        self.children = np.concatenate([np.empty(0, np.int64), *children])
        self.children[~np.isnan(self.known[self.children])] = -1  # (factor,): the hidden variable that it draws
        reads = [Pairs(site.reads.first + start, site.reads.second) for site, start in zip(self.sites, self.starts)]
        self.reads = Pairs(*(np.concatenate([self.children[:0], *(each[at] for each in reads)]) for at in (0, 1)))
        self.reads = self.reads.where(np.isnan(self.known[self.reads.second]))
        self.levels = self._levels()
        self.cost = len(self.known) + len(self.reads.first)  # cells to evaluate for one particle
        self.is_drawn, self.is_function = self.children >= 0, self.per_factor([s.is_function for s in self.sites])
        self.is_core = self._core()
        self.random = np.flatnonzero(self.is_drawn & ~self.is_function)  # the factors that make a draw
        self.random_core = self.random[self.is_core[self.random]]
        self.weighing = self.steps(np.flatnonzero(~self.is_drawn))

    def _add_starts(self, is_needed: Mask) -> None:
        has_none = is_needed & np.isnan(self.known) & (self.sizes != 1)
        for children in (site.children for site in self.sites if site.children is not None):
            has_none[children] = False
        if len(variables := np.flatnonzero(has_none)):
            self.sites += [StartSite(variables, self.sizes[variables], is_inverse) for is_inverse in (False, True)]

    def per_factor(self, values: list[bool]) -> Mask:
        return np.repeat(np.array(values, bool), np.diff(self.starts))

    def _levels(self) -> Ints:
        """For each factor, how many generations of hidden variables lie above it."""
        is_drawn = np.zeros(len(self.known), bool)
        is_drawn[self.children[self.children >= 0]] = True
        reads = self.reads.where(is_drawn[self.reads.second])
        readers = reads.first[np.argsort(reads.second, kind="stable")]
        starts = offsets(np.bincount(reads.second, minlength=len(self.known)))
        waiting, levels = np.bincount(reads.first, minlength=len(self.children)), np.zeros(len(self.children), np.int64)
        ready, level = np.flatnonzero(waiting == 0), 0
        while len(ready):
            levels[ready], drawn = level, self.children[ready][self.children[ready] >= 0]
            reached, counts = np.unique(
                readers[runs(starts[drawn], starts[drawn + 1] - starts[drawn])], return_counts=True
            )
            waiting[reached] -= counts
            ready, level = reached[waiting[reached] == 0], level + 1
        return levels

    @cached_property
    def drawing(self) -> list[Step]:
        return self.steps(np.flatnonzero(self.is_drawn), in_order=True)

    @cached_property
    def drawing_core(self) -> list[Step]:
        return self.steps(np.flatnonzero(self.is_drawn & self.is_core), in_order=True)

    def _core(self) -> Mask:
        """(factor,): it weighs the evidence, or draws a variable that such a factor depends on."""
        is_core, is_read = self.children < 0, np.zeros(len(self.known), bool)
        order = np.argsort(-self.levels[self.reads.first], kind="stable")
        for reads in np.split(order, np.flatnonzero(np.diff(self.levels[self.reads.first[order]])) + 1):
            factors = self.reads.first[reads]
            is_read[self.reads.second[reads][is_core[factors] | is_read[self.children[factors]]]] = True
        return is_core | is_read[self.children]

    def steps(self, factors: Ints, in_order: bool = False) -> list[Step]:
        """The factors by site; if `in_order`, parents before children."""
        site_of = np.searchsorted(self.starts, factors, "right") - 1
        keys = site_of + self.levels[factors] * len(self.sites) * in_order
        order = np.argsort(keys, kind="stable")
        parts = np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(order) else []
        return [Step(self.sites[site_of[p[0]]], factors[p] - self.starts[site_of[p[0]]], factors[p]) for p in parts]

    def blank(self, count: int) -> Floats:
        return np.repeat(np.nan_to_num(self.known)[:, None], count, axis=1)

    def draw(self, steps: list[Step], states: Floats, rng: np.random.Generator) -> None:
        for site, rows, factors in _chunks(steps, states):
            states[self.children[factors]] = site.draw(rows, states, rng)

    def log_weights(self, states: Floats) -> Floats:
        each = (site.logs(rows, states).sum(axis=0) for site, rows, _ in _chunks(self.weighing, states))
        return sum(each, np.zeros(states.shape[1]))

    def weighted_draws(self, rng: np.random.Generator, count: int) -> tuple[Floats, Floats]:
        states = self.blank(count)
        self.draw(self.drawing, states, rng)
        return states, self.log_weights(states)


def batch_size(cost: int) -> int:
    return int(np.clip(_BATCH_CELLS // max(cost, 1), 16, 2**16))


def _chunks(steps: list[Step], states: Floats) -> Iterator[Step]:
    length = max(1, _CHUNK // states.shape[1])
    for site, rows, factors in steps:
        for start in range(0, len(rows), length):
            yield Step(site, rows[start : start + length], factors[start : start + length])


def scored(steps: list[Step], states: Floats) -> Floats:
    """(factor, particle): the log of each factor, in the order of the steps."""
    logs = [site.logs(rows, states) for site, rows, _ in _chunks(steps, states)]
    return np.concatenate([np.empty((0, states.shape[1])), *logs])
