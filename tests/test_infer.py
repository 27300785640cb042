"""Exact inference against enumeration, on small random networks."""

import math

import numpy as np
import pytest

from pgmdsl import kernels
from pgmdsl.infer import exact, propagate
from pgmdsl.infer.errors import ImpossibleEvidence
from pgmdsl.network.factors import FactorGroup, Role, flatten


def group(role, scopes, table):
    """Factors that share one table."""
    scopes = np.atleast_2d(np.asarray(scopes, np.int32))
    cells = np.asarray(table, float).ravel()
    return FactorGroup(role, scopes, np.zeros(len(scopes), np.int64), np.zeros(1, np.int64), cells)


def network(sizes, *groups):
    return flatten(np.asarray(sizes, np.int32), groups)


def observe(count, states=()):
    evidence = np.full(count, -1, np.int32)
    for variable, state in dict(states).items():
        evidence[variable] = state
    return evidence


def random_cpd(rng, shape, zeros, is_extreme):
    table = 10.0 ** -rng.choice([0, 0.5, 150, 310], shape) if is_extreme else rng.random(shape)
    table[rng.random(shape) < zeros] = 0
    table[..., 0] += table.sum(axis=-1) < 1e-3
    return table / table.sum(axis=-1, keepdims=True)


def random_case(seed, most_variables, most_states):
    """A network with every role, whose ids are not in topological order, with evidence and targets."""
    rng = np.random.default_rng(seed)
    count = rng.integers(1, most_variables + 1)
    sizes = rng.integers(1 if seed % 3 == 0 else 2, most_states + 1, count)
    zeros, is_extreme = rng.choice([0, 0.1, 0.4]), rng.random() < 0.4
    order, groups = rng.permutation(count), []
    for position, child in enumerate(order):
        scope = [*rng.permutation(order[:position])[: rng.integers(5)], child]
        role = rng.choice([Role.CPD, Role.FUNCTION, Role.DELETED, -1], p=[0.55, 0.35, 0.05, 0.05])
        if role == Role.FUNCTION:
            groups.append(group(role, scope, rng.integers(sizes[child], size=sizes[scope[:-1]])))
        elif role >= 0:
            groups.append(group(role, scope, random_cpd(rng, sizes[scope], zeros, is_extreme)))
    for _ in range(rng.choice([0, 0, 2, 6])):
        scope = rng.permutation(count)[: rng.integers(4)]
        table = rng.normal(size=sizes[scope]) + is_extreme * rng.choice([0, -400, -800, 2000], sizes[scope])
        table = np.where(rng.random(sizes[scope]) < zeros / 2, -np.inf, table)
        groups.append(group(Role.POTENTIAL, scope, table))
    evidence = np.where(rng.random(count) < rng.choice([0, 0.2, 0.5]), rng.integers(sizes), -1).astype(np.int32)
    targets = rng.permutation(count)[: rng.choice([count, rng.integers(count + 1)])]
    return network(sizes, *(groups[i] for i in rng.permutation(len(groups)))), evidence, targets


def log_joint(factors, evidence):
    """The logarithm of the product at every joint state."""
    grid = np.indices(factors.sizes, sparse=True)
    joint = np.zeros(factors.sizes)
    for factor, role in enumerate(factors.role):
        scope = factors.scope[factors.scope_start[factor] : factors.scope_start[factor + 1]]
        cell = 0
        for variable in scope[:-1] if role == Role.FUNCTION else scope:
            cell = cell * factors.sizes[variable] + grid[variable]
        value = factors.cells[factors.table_start[factor] + cell]
        with np.errstate(divide="ignore"):
            if role == Role.FUNCTION:
                joint += np.log(1.0 * (value == grid[scope[-1]]))
            elif role != Role.DELETED:
                joint += np.log(value) if role == Role.CPD else value
    for variable in np.flatnonzero(evidence >= 0):
        joint += np.where(grid[variable] == evidence[variable], 0, -np.inf)
    return joint


def log_marginal(joint, variables):
    moved = np.moveaxis(joint, variables, range(len(variables)))
    return np.logaddexp.reduce(moved.reshape(*moved.shape[: len(variables)], -1), axis=-1)


def check_against_enumeration(factors, evidence, targets):
    before = [array.copy() for array in (*factors, evidence, targets)]
    joint = log_joint(factors, evidence)
    mass = log_marginal(joint, [])
    assert exact.is_possible(factors, evidence) == (mass > -math.inf)
    assert exact.measure(factors, evidence).complete
    if mass == -math.inf:
        check_impossible(factors, evidence, targets)
        return
    assert exact.log_partition(factors, evidence) == pytest.approx(mass, abs=1e-9)
    logs = np.concatenate([[], *(log_marginal(joint, [target]) - mass for target in targets)])
    posteriors = exact.marginals(factors, evidence, targets)
    np.testing.assert_allclose(posteriors, np.exp(logs), rtol=1e-8, atol=1e-300)
    assert not posteriors[logs == -math.inf].any()
    scores = log_marginal(joint, targets)
    assert scores[tuple(exact.most_probable(factors, evidence, targets))] == pytest.approx(scores.max(), abs=1e-9)
    assert all(map(np.array_equal, before, (*factors, evidence, targets)))


def check_impossible(factors, evidence, targets):
    with pytest.raises(ImpossibleEvidence):
        exact.log_partition(factors, evidence)
    with pytest.raises(ImpossibleEvidence):
        exact.most_probable(factors, evidence, targets)
    with pytest.raises(ImpossibleEvidence) as caught:
        exact.marginals(factors, evidence, targets)
    blamed = np.where(np.isin(np.arange(len(evidence)), caught.value.variables), evidence, -1)
    assert log_joint(factors, blamed).max() == -math.inf


@pytest.mark.parametrize("first_seed", range(0, 200, 50))
def test_interpreted_kernels_agree_with_enumeration(first_seed):
    with kernels.forced(compiled=False):
        for seed in range(first_seed, first_seed + 50):
            check_against_enumeration(*random_case(seed, 7, 3))


@pytest.mark.parametrize(("most_variables", "most_states"), [(7, 3), (14, 2), (8, 5), (4, 24)])
def test_compiled_kernels_agree_with_enumeration(most_variables, most_states):
    with kernels.forced(compiled=True):
        for seed in range(300):
            check_against_enumeration(*random_case(seed, most_variables, most_states))


def test_interpreted_kernels_sweep_cliques_of_several_blocks():
    with kernels.forced(compiled=False):
        for seed in range(25):
            check_against_enumeration(*random_case(seed, 4, 9))


def test_cliques_shared_among_threads_agree_with_enumeration(monkeypatch):
    monkeypatch.setattr(propagate, "_SHARED_CELLS", 300)
    monkeypatch.setattr(propagate, "thread_count", lambda: 3)
    with kernels.forced(compiled=True):
        for seed in range(200):
            check_against_enumeration(*random_case(seed, 5, 12))


@pytest.fixture(params=[False, True], ids=["interpreted", "compiled"])
def _either_form(request):
    with kernels.forced(request.param):
        yield


@pytest.mark.usefixtures("_either_form")
class TestCornerCases:
    def test_empty_network(self):
        check_against_enumeration(network([]), observe(0), np.arange(0))

    def test_bayesian_network_without_evidence_has_mass_exactly_one(self):
        prior, copy = group(Role.CPD, [2], [0.1, 0.2, 0.7]), group(Role.FUNCTION, [2, 0], [1, 1, 0])
        factors = network([3, 1, 3], prior, copy, group(Role.CPD, [2, 1], [1, 1, 1]))
        assert exact.log_partition(factors, observe(3)) == 0.0

    def test_potentials_beyond_the_range_of_a_float(self):
        unary, pair = group(Role.POTENTIAL, [[0], [1]], [0, -800]), group(Role.POTENTIAL, [0, 1], [2000, 0, 0, 2001])
        for states in ({}, {0: 1}):
            check_against_enumeration(network([2, 2], unary, pair), observe(2, states), np.arange(2))

    def test_constraints_that_share_a_table_keep_their_own_states(self):
        priors = group(Role.CPD, [[0], [1], [2]], [0.2, 0.3, 0.5])
        sums = group(Role.FUNCTION, [[0, 1, 3], [1, 2, 4], [0, 2, 5]], np.add.outer(range(3), range(3)))
        check_against_enumeration(network([3, 3, 3, 5, 5, 5], priors, sums), observe(6, {3: 1, 4: 3}), np.arange(6))

    def test_combinations_that_cannot_arise_get_no_mass(self):
        copy, both = group(Role.FUNCTION, [0, 1], [0, 1]), group(Role.FUNCTION, [0, 1, 2], [1, -1, -1, 0])
        factors = network([2, 2, 2], group(Role.CPD, [0], [0.3, 0.7]), copy, both)
        for states in ({}, {0: 1}, {2: 0}, {0: 0, 1: 1}):
            check_against_enumeration(factors, observe(3, states), np.arange(3))

    def test_only_the_impossible_component_is_blamed(self):
        priors, copies = group(Role.CPD, [[0], [3]], [0.5, 0.5]), group(Role.CPD, [[0, 1], [0, 2], [3, 4]], np.eye(2))
        with pytest.raises(ImpossibleEvidence) as caught:
            exact.marginals(network([2] * 5, priors, copies), observe(5, {1: 0, 2: 1, 4: 0}), np.array([3]))
        assert caught.value.variables.tolist() == [0, 1, 2]
