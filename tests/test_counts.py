"""Expected counts against enumeration."""

import math

import numpy as np
import pytest
from test_infer import group, log_joint, network, observe, random_case

from pgmdsl import kernels
from pgmdsl.infer import batches, counts, propagate
from pgmdsl.infer.errors import ImpossibleEvidence
from pgmdsl.network.factors import Role


def enumerated(factors, evidence):
    joint = log_joint(factors, evidence)
    mass, found = np.logaddexp.reduce(joint, axis=None), np.zeros(len(factors.cells))
    if mass == -math.inf:
        return mass, found
    grid = np.indices(factors.sizes)
    for factor in np.flatnonzero(np.isin(factors.role, [Role.CPD, Role.POTENTIAL])):
        cell = np.zeros(factors.sizes, np.int64)
        for variable in factors.scope[factors.scope_start[factor] : factors.scope_start[factor + 1]]:
            cell = cell * factors.sizes[variable] + grid[variable]
        np.add.at(found, factors.table_start[factor] + cell, np.exp(joint - mass))
    return mass, found


def check(factors, evidence):
    mass, expected = enumerated(factors, evidence)
    if mass == -math.inf:
        with pytest.raises(ImpossibleEvidence):
            counts.expected_counts(factors, evidence)
        return
    log_mass, found = counts.expected_counts(factors, evidence, targets=np.arange(len(evidence)))
    assert log_mass == pytest.approx(mass, abs=1e-9)
    np.testing.assert_allclose(found, expected, rtol=1e-8, atol=1e-250)


@pytest.mark.parametrize(("compiled", "shape", "seeds"), [(False, (7, 3), 60), (True, (8, 4), 150)])
def test_counts_agree_with_enumeration(compiled, shape, seeds):
    with kernels.forced(compiled):
        for seed in range(seeds):
            check(*random_case(seed, *shape)[:2])


def test_threads_add_their_counts(monkeypatch):
    monkeypatch.setattr(propagate, "_SHARED_CELLS", 300)
    monkeypatch.setattr(propagate, "thread_count", lambda: 3)
    with kernels.forced(compiled=True):
        for seed in range(60):
            check(*random_case(seed, 5, 12)[:2])


def test_batches_count_each_barren_cpd_once(monkeypatch):
    monkeypatch.setattr(batches, "_BATCH_CELLS", 0)
    monkeypatch.setattr(batches, "_VARIABLE_CELLS", 0)
    monkeypatch.setattr(batches, "is_costly", lambda *_: True)
    monkeypatch.setattr(batches, "_EVIDENCE_SHARE", 0)
    search, used = batches._search, []

    def unlimited(whole, base, _, memory):
        used.append(search(whole, base, math.inf, memory))
        return used[-1]

    monkeypatch.setattr(batches, "_search", unlimited)
    with kernels.forced(compiled=True):
        for seed in range(200):
            check(*random_case(seed, 9, 3)[:2])
    assert sum(map(bool, used)) > 20


def chain(first, step):
    return network([2] * 4, group(Role.CPD, [0], first), group(Role.CPD, [[0, 1], [1, 2], [2, 3]], step))


def test_a_plan_serves_other_cells_even_where_a_zero_goes():
    evidence = observe(4, {0: 0, 3: 1})
    count = counts.prepare(chain([0.5, 0.5], [[0, 1], [0.4, 0.6]]), evidence)
    for step in ([[0, 1], [0.3, 0.7]], [[0.2, 0.8], [0.9, 0.1]]):
        factors = chain([0.3, 0.7], step)
        mass, expected = enumerated(factors, evidence)
        log_mass, found = count(factors.cells)
        assert log_mass == pytest.approx(mass)
        np.testing.assert_allclose(found, expected)


def test_barren_cpds_have_no_counts():
    _, found = counts.expected_counts(chain([0.5, 0.5], [[0.2, 0.8], [0.4, 0.6]]), observe(4, {1: 0}))
    np.testing.assert_allclose(found, [1 / 3, 2 / 3, 1 / 3, 0, 2 / 3, 0])
