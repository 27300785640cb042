"""The maximisers for wide networks, against enumeration and the junction tree."""

from itertools import combinations, product

import numpy as np
import pytest
from pytest import approx

import pgmdsl
from pgmdsl import kernels
from pgmdsl.infer import exact
from pgmdsl.infer.errors import ImpossibleEvidence, NotConverged
from pgmdsl.infer.maximum import large_map, neighbourhoods
from pgmdsl.network.factors import FactorGroup, Role, flatten

ONE = np.zeros(1, np.int64)


@pytest.fixture(autouse=True)
def interpreted_and_brief(monkeypatch):
    monkeypatch.setattr(neighbourhoods, "_RESTARTS", 1)
    monkeypatch.setattr(neighbourhoods, "_PATIENCE", 8)
    with kernels.forced(compiled=False):
        yield


def network(sizes, tables):
    groups = [FactorGroup(role, np.array([scope], np.int32), ONE, ONE, np.ravel(t) * 1.0) for role, scope, t in tables]
    return flatten(np.array(sizes, np.int32), groups)


def log_joint(sizes, tables):
    joint = np.zeros(sizes)
    for states in product(*map(range, sizes)):
        for role, scope, table in tables:
            own = tuple(states[each] for each in scope)
            if role == Role.FUNCTION:
                joint[states] += 0 if table[own[:-1]] == own[-1] else -np.inf
            else:
                joint[states] += table[own] if role == Role.POTENTIAL else np.log(table[own]) if table[own] else -np.inf
    return joint


def mixed_tables(random, sizes):
    tables = []
    for child in range(2, len(sizes)):
        scope = [*random.choice(child, 2, replace=False), child]
        shape = [sizes[each] for each in scope]
        if (form := random.random()) < 0.3:
            tables.append((Role.FUNCTION, scope, random.integers(shape[-1], size=shape[:-1])))
        elif form < 0.6:
            tables.append((Role.CPD, scope, random.dirichlet(np.ones(shape[-1]), shape[:-1])))
    for _ in range(8):
        scope = random.choice(len(sizes), random.integers(1, 4), replace=False)
        logs = random.normal(size=[sizes[each] for each in scope])
        tables.append((Role.POTENTIAL, scope, np.where(random.random(logs.shape) < 0.12, -np.inf, logs)))
    return tables


@pytest.mark.parametrize("seed", range(40))
def test_it_finds_the_best_state_with_functions_zeros_and_summed_variables(seed):
    random = np.random.default_rng(seed)
    sizes = random.integers(2, 4, 6).tolist()
    tables, evidence = mixed_tables(random, sizes), np.array([-1] * 5 + [seed % 3 - 1], np.int32)
    joint = log_joint(sizes, tables)
    joint[..., np.arange(sizes[-1]) != evidence[-1]] += -np.inf if evidence[-1] >= 0 else 0
    targets = np.arange(3 if seed % 2 else 6)
    scores = np.logaddexp.reduce(joint.reshape(*sizes[: len(targets)], -1), axis=-1)
    if scores.max() == -np.inf:
        with pytest.raises(ImpossibleEvidence):
            large_map.most_probable(network(sizes, tables), evidence, targets)
        return
    best = large_map.most_probable(network(sizes, tables), evidence, targets)
    assert scores[tuple(best.states)] == approx(scores.max())
    if len(targets) == 6:
        assert best.score == approx(scores.max()) and best.bound >= scores.max() - 1e-9


@pytest.mark.parametrize("seed", range(12))
def test_a_cut_is_exact_for_pairs_that_attract_after_swaps_at_any_scale(seed):
    random = np.random.default_rng(seed)
    swaps, tables = random.integers(2, size=8), []
    for pair in combinations(range(8), 2):
        table = random.normal(size=(2, 1)) + random.normal(size=2) + np.eye(2) * random.random()
        table *= 10.0 ** random.integers(-9, 5) if seed % 3 == 1 else 1
        table[0, 1] -= np.inf if seed % 3 == 2 and random.random() < 0.2 else 0
        tables.append((Role.POTENTIAL, pair, np.flip(table, np.flatnonzero(swaps[list(pair)]))))
    joint = log_joint([2] * 8, tables)
    best = large_map.by_min_cut(network([2] * 8, tables), np.full(8, -1, np.int32), np.arange(8))
    assert best.is_optimal and best.method == "min-cut"
    assert joint[tuple(best.states)] == approx(joint.max(), rel=1e-10) == best.score


def test_a_frustrated_cycle_has_no_cut_and_no_claim_of_optimality():
    factors = network([2] * 3, [(Role.POTENTIAL, pair, -np.eye(2)) for pair in combinations(range(3), 2)])
    assert large_map.by_min_cut(factors, np.full(3, -1, np.int32), np.arange(3)) is None
    best = large_map.most_probable(factors, np.full(3, -1, np.int32), np.arange(3))
    assert (best.score, best.bound, best.is_optimal) == (approx(-1), approx(0), False)


def colouring(count, colours, edges):
    different = np.where(np.eye(colours), -np.inf, 0)
    return network([colours] * count, [(Role.POTENTIAL, pair, different) for pair in edges])


def test_search_satisfies_constraints_that_a_greedy_choice_breaks():
    random = np.random.default_rng(0)
    planted = random.integers(3, size=60)
    edges = [
        pair for pair in combinations(range(60), 2) if len(set(planted[list(pair)])) > 1 and random.random() < 0.12
    ]
    states = large_map.most_probable(colouring(60, 3, edges), np.full(60, -1, np.int32), np.arange(60)).states
    assert all(states[first] != states[second] for first, second in edges)


def test_constraints_that_cannot_hold_are_proved_so_or_reported_at_the_deadline():
    with pytest.raises(ImpossibleEvidence):
        large_map.most_probable(colouring(4, 3, combinations(range(4), 2)), np.full(4, -1, np.int32), np.arange(4))
    pigeons = colouring(12, 11, combinations(range(12), 2))
    with pytest.raises(NotConverged, match="no state that satisfies"):
        large_map.most_probable(pigeons, np.full(12, -1, np.int32), np.arange(12), deadline=kernels.clock())


def test_a_grid_of_three_labels_matches_the_junction_tree_for_any_seed():
    net = pgmdsl.loads("""
        import std.fields
        type Side = 0..6
        plate i: Side, j: Side { attribute X(i, j): 0..2; feature sin(7 * i + 3 * j * j + 2 * X(i, j)) }
        use PottsGrid(X, Side, Side, 0.6)
    """).ground()
    factors, states = net.situation().factors, net.situation().states
    expected = exact.most_probable(factors, states, np.arange(49))
    for seed in (0, 1):
        assert large_map.most_probable(factors, states, np.arange(49), seed=seed).states.tolist() == expected.tolist()
