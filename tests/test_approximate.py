"""The approximate engines against enumeration and the junction tree."""

import math
import os

import numpy as np
import pytest
from test_infer import group, log_joint, log_marginal, network, observe, random_case

from pgmdsl import kernels
from pgmdsl.infer import counts, exact, mixing
from pgmdsl.infer.approximate import gibbs, importance, loopy, passing
from pgmdsl.infer.approximate.blocks import plan_sweep
from pgmdsl.infer.approximate.budget import Budget
from pgmdsl.infer.approximate.clusters import Clusters
from pgmdsl.infer.approximate.conditioning import by_conditioning
from pgmdsl.infer.approximate.forward import all_marginals
from pgmdsl.infer.approximate.question import Estimate, Question
from pgmdsl.infer.approximate.residue import residue_of
from pgmdsl.infer.approximate.splitting import split
from pgmdsl.infer.approximate.strategy import Strategy
from pgmdsl.infer.choose import Chooser
from pgmdsl.infer.errors import ImpossibleEvidence, NotConverged
from pgmdsl.infer.problem import Goal, reduce
from pgmdsl.infer.provenance import Provenance, merged
from pgmdsl.network.factors import Role

SEEDS = range(*map(int, os.environ.get("PGM_SEEDS", "40").split(":")))


@pytest.fixture(autouse=True)
def compiled():
    with kernels.forced(True):
        yield


def question_of(factors, memory=1 << 24, order=None):
    evidence = observe(len(factors.sizes))
    problem = reduce(factors, evidence, np.arange(len(evidence)), Goal.MARGINALS)
    residue = residue_of(problem, problem.graph.variables)
    return Question(residue, np.arange(len(residue.variables)), memory, 0, order)


def truth(question):
    factors, evidence = question.residue.factors, question.no_evidence
    return exact.marginals(factors, evidence, None), exact.log_partition(factors, evidence)


def field(edges, count, coupling, rng, states=2, bias=0.5):
    singles = [group(Role.POTENTIAL, [each], bias * rng.normal(size=states)) for each in range(count)]
    pairs = [group(Role.POTENTIAL, edge, coupling * rng.normal(size=(states, states))) for edge in edges]
    return network([states] * count, *singles, *pairs)


def grid(side):
    cells = np.arange(side * side).reshape(side, side)
    return [(a, b) for rows in (cells, cells.T) for a, b in zip(rows[:-1].ravel(), rows[1:].ravel())]


def random_tree(rng, count):
    """Factors of every role, each of which shares one variable with those before it."""
    sizes, groups = [int(rng.integers(2, 4))], []
    while len(sizes) < count:
        scope = [int(rng.integers(len(sizes))), *range(len(sizes), len(sizes) + rng.integers(1, 3))]
        sizes += rng.integers(2, 4, len(scope) - 1).tolist()
        shape, role = [sizes[each] for each in scope], rng.choice([Role.POTENTIAL, Role.CPD, Role.FUNCTION])
        table = rng.random(shape) * (rng.random(shape) > rng.choice([0, 0.3]))
        table[..., 0] += 0.01
        with np.errstate(divide="ignore"):
            tables = table / table.sum(axis=-1, keepdims=True), table.argmax(axis=-1), np.log(table)
        groups.append(group(role, scope, tables[role]))
    groups += [group(Role.POTENTIAL, [each], rng.normal(size=sizes[each])) for each in rng.permutation(len(sizes))[:5]]
    return network(sizes, *groups)


@pytest.mark.parametrize("method", ["bp", "gibbs", "importance"])
@pytest.mark.parametrize("seed", SEEDS)
def test_a_method_agrees_with_enumeration(method, seed):
    factors, evidence, targets = random_case(seed, 8, 3)
    joint = log_joint(factors, evidence)
    mass, chooser = log_marginal(joint, []), Chooser(method, seed=seed)
    if mass == -math.inf:
        with pytest.raises(ImpossibleEvidence):
            chooser.marginals(factors, evidence, targets)
        return
    expected = np.exp(np.concatenate([[], *(log_marginal(joint, [target]) - mass for target in targets)]))
    np.testing.assert_allclose(chooser.marginals(factors, evidence, targets), expected, atol=0.012)
    assert method == "gibbs" or chooser.log_partition(factors, evidence) == pytest.approx(mass, abs=0.01)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("seed", range(20))
def test_plain_messages_are_exact_on_a_tree(seed, threads, monkeypatch):
    monkeypatch.setattr(loopy, "_THREADED_CELLS", 0)
    monkeypatch.setattr(loopy, "thread_count", lambda: threads)
    rng = np.random.default_rng(seed)
    tree = random_tree(rng, 30) if seed % 2 else field([(rng.integers(i), i) for i in range(1, 30)], 30, 3, rng)
    question = question_of(tree)
    engine, (marginals, log_mass) = loopy.Loopy(question.residue), truth(question)
    point = engine.solve(Budget(10), 200, 1e-12)
    np.testing.assert_allclose(all_marginals(question.residue, engine.marginals(point)), marginals, atol=1e-9)
    assert engine.log_masses(point).sum() == pytest.approx(log_mass, abs=1e-9)


def test_a_hub_can_hear_more_than_a_float_holds():
    leaves = np.arange(1, 4001)
    leaning = [group(Role.POTENTIAL, half[:, None], table) for half, table in zip(np.split(leaves, 2), np.eye(2) * 9)]
    agreement = group(Role.POTENTIAL, np.column_stack([0 * leaves, leaves]), np.eye(2) * 3)
    question = question_of(network([2] * 4001, *leaning, agreement, group(Role.POTENTIAL, [0], [0, 1])))
    engine = loopy.Loopy(question.residue)
    np.testing.assert_allclose(engine.marginals(engine.solve(Budget(10), 50, 1e-12)), truth(question)[0], atol=1e-8)


def test_weights_too_far_apart_are_refused_and_not_rounded():
    ends = [group(Role.POTENTIAL, [0], [0, 900]), group(Role.POTENTIAL, [1], [800, 0])]
    question = question_of(network([2, 2], *ends, group(Role.POTENTIAL, [0, 1], np.eye(2) * 1000)))
    with pytest.raises(NotConverged, match="too far apart"):
        passing.by_plain_messages(question, Budget(10))


def test_larger_clusters_come_nearer_and_end_exact():
    question = question_of(field(grid(8), 64, 0.8, np.random.default_rng(1)))
    marginals, log_mass = truth(question)
    found = [Clusters(split(question.residue.factors, cells, None)).solve(Budget(10)) for cells in (4, 128, 1 << 16)]
    errors = [np.abs(each.marginals - marginals).mean() for each in found]
    assert errors[0] > errors[1] > errors[2] == pytest.approx(0, abs=1e-12)
    assert [each.log_mass for each in found] == pytest.approx([log_mass] * 3, abs=0.2)


def test_the_two_modes_of_a_magnet_are_weighed():
    pairs = [(a, b) for a in range(14) for b in range(a)]
    biases = group(Role.POTENTIAL, np.arange(14)[:, None], [0, 0.05])
    question = question_of(network([2] * 14, biases, group(Role.POTENTIAL, pairs, np.eye(2) * 0.8)))
    found = passing.by_plain_messages(question._replace(targets=np.empty(0, int)), Budget(10))
    assert found.diagnostics["fixed_points"] == 2
    assert found.values[0] == pytest.approx(truth(question)[1], abs=0.01)


def magnets(count, size=10, states=2, link=0.0):
    """Cliques with random fields, each joined to the next by one link."""
    members, rng = np.arange(count * size).reshape(count, size), np.random.default_rng(0)
    pairs = [(each[a], each[b]) for each in members for a in range(size) for b in range(a)]
    fields = [group(Role.POTENTIAL, each[:, None], 0.07 * rng.normal(size=states)) for each in members]
    links = (
        [group(Role.POTENTIAL, np.column_stack([members[:-1, 0], members[1:, 1]]), link * np.eye(states))]
        if link
        else []
    )
    return question_of(network([states] * members.size, *fields, *links, group(Role.POTENTIAL, pairs, np.eye(states))))


@pytest.mark.parametrize(("count", "size", "states"), [(12, 10, 2), (1, 9, 4)])
def test_every_way_that_each_magnet_can_lean_is_weighed(count, size, states):
    question = magnets(count, size, states)
    (marginals, log_mass), found = truth(question), passing.by_plain_messages(question, Budget(10))
    np.testing.assert_allclose(found.values, marginals, atol=0.01)
    assert "misses_fixed_points" not in found.diagnostics
    assert passing.by_plain_messages(question._replace(targets=np.empty(0, int)), Budget(10)).values[
        0
    ] == pytest.approx(log_mass, abs=0.05)


def test_each_magnet_counts_by_its_own_weights():
    question = magnets(6)
    _, found, diagnostics = passing.counts_by_messages(question, Budget(10))
    expected = counts.expected_counts(question.residue.factors, question.no_evidence, None, question.targets)[1]
    np.testing.assert_allclose(found, expected, rtol=0.02, atol=0.05)
    assert diagnostics["local_error"] < 0.01


def test_linked_magnets_are_said_to_have_more_fixed_points():
    found = passing.by_plain_messages(magnets(40, link=0.2), Budget(10))
    assert found.diagnostics["misses_fixed_points"] and found.doubt > 0.1


def test_the_local_check_is_made_however_little_the_memory():
    question = question_of(field(grid(6), 36, 1, np.random.default_rng(3)), memory=100)
    found = passing.by_plain_messages(question, Budget(10))
    assert found.diagnostics["local_error"] > 1e-3 and "ignores_correlation" not in found.diagnostics


def test_clusters_that_cannot_grow_are_averaged_over_splits():
    question = question_of(field(grid(9), 81, 2.5, np.random.default_rng(1)), memory=100)
    found = passing.by_clusters(question, Budget(1), None)
    assert found.diagnostics["splits"] > 2
    assert 0 < np.abs(found.values - truth(question)[0]).max() < 2 * found.diagnostics["estimated_error"] < 0.2


def test_a_proposal_is_found_in_little_time_and_memory():
    question = question_of(field(grid(10), 100, 0.3, np.random.default_rng(1)), memory=100)
    found = importance.by_importance(question._replace(targets=np.empty(0, int)), Budget(0.35))
    assert found.values[0] == pytest.approx(truth(question)[1], abs=0.05)


def test_doubtful_messages_give_way_to_a_last_try_at_sampling(monkeypatch):
    question = question_of(field(grid(4), 16, 1, np.random.default_rng(0)))
    doubtful = Estimate("bp", np.full(32, 0.5), 0.4, {"sampler_checked": False})
    monkeypatch.setattr(Strategy, "_auto", lambda _: doubtful)
    np.testing.assert_allclose(Strategy(question, Budget(2), 0.1).follow("auto").values, truth(question)[0], atol=0.02)


def test_one_part_with_no_error_does_not_speak_for_the_rest():
    parts = Provenance("bp", False, {"estimated_error": 0.0}), Provenance("bp", False, {"local_error": 0.1})
    assert merged(parts).diagnostics == {"local_error": 0.1}


@pytest.mark.parametrize("seed", range(4))
def test_conditioning_is_exact_in_little_memory(seed):
    question = question_of(field(grid(5), 25, 2, np.random.default_rng(seed), 3), 8000, np.arange(25))
    marginals, log_mass = truth(question)
    np.testing.assert_allclose(by_conditioning(question, Budget(10)).values, marginals, atol=1e-12)
    of_mass = question._replace(targets=np.empty(0, int))
    assert by_conditioning(of_mass, Budget(10)).values[0] == pytest.approx(log_mass)


def colouring(side, colours, rng):
    with np.errstate(divide="ignore"):
        different = group(Role.POTENTIAL, grid(side), np.log(1 - np.eye(colours)))
    biases = [group(Role.POTENTIAL, [each], 0.7 * rng.normal(size=colours)) for each in range(side * side)]
    return network([colours] * side**2, different, *biases)


@pytest.mark.parametrize("is_hard", [False, True])
def test_samplers_are_within_their_standard_errors_on_a_wide_grid(is_hard):
    rng = np.random.default_rng(2)
    question = question_of(colouring(7, 4, rng) if is_hard else field(grid(10), 100, 0.7, rng), memory=20_000)
    marginals, log_mass = truth(question)
    for found in (importance.by_importance(question, Budget(1)), gibbs.by_gibbs(question, Budget(2), 1)):
        assert np.abs(found.values - marginals).max() < min(0.04, 4 * found.diagnostics["standard_error"])
    found = importance.by_importance(question._replace(targets=np.empty(0, int)), Budget(1))
    assert found.values[0] == pytest.approx(log_mass, abs=4 * found.diagnostics["standard_error"])


def test_chains_that_are_stuck_give_no_answer():
    pairs = [(a, b) for a in range(30) for b in range(a)]
    question = question_of(network([2] * 30, group(Role.POTENTIAL, pairs, np.eye(2) * 2)))
    with pytest.raises(NotConverged, match="not mixed"):
        gibbs.by_gibbs(question, Budget(0.5), 0.5)


def test_a_small_network_that_traps_chains_is_drawn_as_one_block():
    assert plan_sweep(magnets(1, 13).residue, 0.0, np.random.default_rng(0)).largest_block == 13


def test_chains_do_not_all_settle_in_a_mode_of_no_weight():
    """Triples that are all on gain most, but from a random start too few are, and the field turns everything off."""
    rng = np.random.default_rng(0)
    triples = np.concatenate([rng.permutation(300).reshape(-1, 3) for _ in range(12)])
    together = group(Role.POTENTIAL, triples, 1.5 * (np.arange(8) == 7).reshape(2, 2, 2))
    question = question_of(network([2] * 300, together, group(Role.POTENTIAL, np.arange(300)[:, None], [0, -5.5])))
    assert gibbs.by_gibbs(question, Budget(2), 1).values[1::2].min() > 0.99  # All on weighs e^150; all off, e^1.2.


def test_counts_by_messages_are_those_of_the_tree():
    factors = random_tree(np.random.default_rng(5), 25)
    evidence, everything = observe(len(factors.sizes), {3: 0}), np.arange(len(factors.sizes))
    log_mass, found = Chooser("bp").expected_counts(factors, evidence, everything)
    expected = counts.expected_counts(factors, evidence, None, everything)
    assert log_mass == pytest.approx(expected[0], abs=1e-4)
    np.testing.assert_allclose(found, expected[1], atol=1e-4)


def test_diagnostics_of_draws_with_a_known_correlation():
    def of_draws(draws):
        return mixing.chain_diagnostics(draws.reshape(8, 8, -1, 1).mean(axis=2), draws.var(axis=(0, 1)))

    noise = np.random.default_rng(0).normal(size=(8, 20_001, 1))
    draws = (noise[:, 1:] + noise[:, :-1]) / math.sqrt(2)  # worth half as many independent ones
    found = of_draws(draws)
    assert found.r_hat[0] < 1.001
    assert found.effective_size[0] == pytest.approx(80_000, rel=0.4)
    assert of_draws(draws + np.arange(8)[:, None, None]).r_hat[0] > 2
    assert mixing.effective_size(np.log([1, 1, 2])) == pytest.approx(16 / 6)
