"""Exact inference on large networks whose answers have closed forms."""

import math

import numpy as np
import pytest
from test_infer import group, log_joint, log_marginal, network, observe, random_case

from pgmdsl import kernels, progress
from pgmdsl.infer import batches, exact, plan
from pgmdsl.infer.errors import ImpossibleEvidence, PlanTooLarge
from pgmdsl.infer.problem import Goal, reduce
from pgmdsl.infer.propagate import Propagation
from pgmdsl.network.factors import Role

SENSOR = np.array([[0.9, 0.1], [0.1, 0.9]])
GRADE = np.array([[[0.3, 0.7], [0.6, 0.4]], [[0.1, 0.9], [0.5, 0.5]]])


@pytest.fixture(autouse=True)
def _compiled():
    with kernels.forced(compiled=True):
        yield


def columns(*variables):
    return np.column_stack(np.broadcast_arrays(*variables))


def grid_edges(rows, length):
    ids = np.arange(rows * length).reshape(rows, length)
    return np.vstack([columns(ids[1:].ravel(), ids[:-1].ravel()), columns(ids[:, 1:].ravel(), ids[:, :-1].ravel())])


def grid(rows, length):
    return network([2] * (rows * length), group(Role.POTENTIAL, grid_edges(rows, length), np.eye(2)))


def counts(count, chance, chains):
    """Coins 0 to count - 1, and chains of partial sums over them. Returns the network and each chain's last sum."""
    sizes, groups, totals = [2] * count, [group(Role.CPD, columns(np.arange(count)), [1 - chance, chance])], []
    for _ in range(chains):
        total = 0
        for coin in range(1, count):
            groups.append(group(Role.FUNCTION, [total, coin, len(sizes)], np.add.outer(range(coin + 1), range(2))))
            total = len(sizes)
            sizes.append(coin + 2)
        totals.append(total)
    return network(sizes, *groups), totals


def university(students, courses, takes):
    """Students, then courses, then a grade for each row of `takes`."""
    roots = students + courses
    grades = columns(takes[:, 0], students + takes[:, 1], roots + np.arange(len(takes)))
    priors = group(Role.CPD, columns(np.arange(roots)), [0.4, 0.6])
    return network([2] * (roots + len(takes)), priors, group(Role.CPD, grades, GRADE))


@pytest.mark.parametrize("against", [1_000, 200_000])
def test_sensors_that_nearly_cancel(against):
    count = 2 * against + 1
    sensors = group(Role.CPD, columns(0, 1 + np.arange(count)), SENSOR)
    factors = network([2] * (count + 1), group(Role.CPD, [0], [0.5, 0.5]), sensors)
    evidence = np.array([-1] + [1] * (against + 1) + [0] * against, np.int32)
    np.testing.assert_allclose(exact.marginals(factors, evidence, np.array([0])), [0.1, 0.9], rtol=1e-9)
    assert exact.log_partition(factors, evidence) == pytest.approx(against * math.log(0.09) + math.log(0.5), rel=1e-12)
    assert exact.most_probable(factors, evidence, np.array([0])).tolist() == [1]


def test_long_chain_remembers_a_state_that_became_unlikely():
    against = 50_000
    count = 2 * against + 1
    hidden = np.arange(count)
    copies = group(Role.CPD, columns(hidden[:-1], hidden[1:]), np.eye(2))
    sensors = group(Role.CPD, columns(hidden, count + hidden), SENSOR)
    factors = network([2] * (2 * count), group(Role.CPD, [0], [0.5, 0.5]), copies, sensors)
    evidence = np.array([-1] * count + [0] * against + [1] * (against + 1), np.int32)
    np.testing.assert_allclose(exact.marginals(factors, evidence, hidden)[1::2], 0.9, rtol=1e-6)
    assert exact.most_probable(factors, evidence, hidden).all()


def test_many_tiny_components():
    count = 100_000
    causes = np.arange(count)
    priors, sensors = (
        group(Role.CPD, columns(causes), [0.5, 0.5]),
        group(Role.CPD, columns(causes, count + causes), SENSOR),
    )
    factors, evidence = network([2] * (2 * count), priors, sensors), np.repeat(np.int32([-1, 1]), count)
    np.testing.assert_allclose(exact.marginals(factors, evidence, causes)[1::2], 0.9)
    assert exact.log_partition(factors, evidence) == pytest.approx(count * math.log(0.5), rel=1e-12)


def test_count_is_quadratic_and_keeps_its_tails():
    count = 1_200
    factors, (total,) = counts(count, 0.1, chains=1)
    evidence = observe(len(factors.sizes), {total: count - 1})
    assert exact.measure(factors, observe(len(evidence))).cells < 2 * count**2
    np.testing.assert_allclose(exact.marginals(factors, evidence, np.arange(count))[::2], 1 / count, rtol=1e-8)
    assert exact.log_partition(factors, evidence) == pytest.approx(math.log(count * 0.9) + (count - 1) * math.log(0.1))
    assert exact.most_probable(factors, evidence, np.arange(count), memory=10**8).sum() == count - 1


def test_two_counts_of_the_same_coins_agree():
    factors, (one, other) = counts(100, 0.3, chains=2)
    posterior = exact.marginals(factors, observe(len(factors.sizes), {one: 40}), np.array([other]), memory=10**7)
    assert posterior.tolist() == [state == 40 for state in range(101)]


def test_count_of_observed_coins_costs_nothing():
    factors, (total,) = counts(300, 0.3, chains=1)
    evidence = observe(len(factors.sizes), dict.fromkeys(range(300), 1))
    assert exact.measure(factors, evidence).cells == 0
    assert exact.marginals(factors, evidence, np.array([total]))[300] == 1


def test_joint_posterior_by_a_function_that_numbers_the_tuple():
    prior = np.arange(1, 41) / 820
    numbering = group(Role.FUNCTION, range(4), range(40**3))
    factors = network([40, 40, 40, 40**3], group(Role.CPD, columns(range(3)), prior), numbering)
    posterior = exact.marginals(factors, observe(4), np.array([3]), memory=10**7)
    np.testing.assert_allclose(posterior, np.einsum("a,b,c->abc", prior, prior, prior).ravel())


def test_only_densely_linked_hubs_are_given_up_without_planning(monkeypatch):
    def probed(pairs):
        factors = university(3000, 100, pairs)
        problem = reduce(factors, np.append(np.full(3100, -1), np.zeros(len(pairs), int)), np.arange(3100), Goal.MASS)
        return plan.probe(problem.graph)

    monkeypatch.setattr(plan, "_LONG_PLAN", 0)
    monkeypatch.setattr(plan, "_CROWD", 50)
    students, rng = np.arange(3000).repeat(4), np.random.default_rng(0)
    scattered = probed(np.column_stack([students, rng.random((3000, 100)).argsort()[:, :4].ravel()]))
    assert scattered.is_hopeless and 32 <= scattered.cost.width < 100
    assert probed(np.column_stack([students, (students + np.tile(np.arange(4), 3000)) % 100])) is None


def test_hubs_that_are_linked_by_functions_of_one_cause_are_not_given_up(monkeypatch):
    monkeypatch.setattr(plan, "_LONG_PLAN", 0)
    monkeypatch.setattr(plan, "_CROWD", 50)
    hubs, copies = np.arange(1, 401), np.arange(401, 837)
    pairs = columns(hubs.repeat(36), (hubs[:, None] + np.arange(400, 436)).ravel())
    groups = group(Role.FUNCTION, columns(0, copies), [0, 1]), group(Role.POTENTIAL, pairs, np.eye(2))
    assert exact.explain(network([2] * 837, *groups), observe(837), None, Goal.MASS, memory=10**10).fits


def test_barren_targets_are_answered_in_batches(monkeypatch):
    monkeypatch.setattr(batches, "_LEAST_THREADED_WORK", 0)
    factors = university(60, 60, np.indices((60, 60)).reshape(2, -1).T)
    evidence, prior = observe(len(factors.sizes), {120: 1}), np.array([0.4, 0.6])
    pair = np.outer(prior, prior) * GRADE[:, :, 1]
    smart, hard = np.tile(prior, (2, 60, 1))
    smart[0], hard[0] = pair.sum(axis=1) / pair.sum(), pair.sum(axis=0) / pair.sum()
    grades = np.einsum("sa,cb,abg->scg", smart, hard, GRADE)
    grades[0, 0] = 0, 1
    expected = np.concatenate([smart, hard, grades], axis=None)
    listeners, both_ways = set(), Propagation.both_ways
    monkeypatch.setattr(Propagation, "both_ways", lambda x: listeners.add(progress._listener.get()) or both_ways(x))
    with progress.listening(len):
        np.testing.assert_allclose(exact.marginals(factors, evidence, None), expected)
    assert listeners == {len}


def test_batches_agree_with_enumeration(monkeypatch):
    monkeypatch.setattr(batches, "is_costly", lambda *_: True)
    for name in ("_BATCH_CELLS", "_VARIABLE_CELLS", "_EVIDENCE_SHARE"):
        monkeypatch.setattr(batches, name, 0)
    for seed in range(300):
        factors, evidence, targets = random_case(seed, 9, 3)
        joint = log_joint(factors, evidence)
        if (mass := log_marginal(joint, [])) > -math.inf:
            logs = np.concatenate([[], *(log_marginal(joint, [target]) - mass for target in targets)])
            np.testing.assert_allclose(exact.marginals(factors, evidence, targets), np.exp(logs), atol=1e-9)
        else:
            with pytest.raises(ImpossibleEvidence):
                exact.marginals(factors, evidence, targets)


def test_long_thin_grid_gets_a_narrow_plan():
    factors = grid(24, 100)
    assert exact.measure(factors, observe(2_400)).width <= 26


def test_measure_finishes_a_chain_and_bounds_a_grid(monkeypatch):
    monkeypatch.setattr(plan, "_QUICK_STEPS", 100)
    chain, wide = exact.measure(grid(1, 900), observe(900)), exact.measure(grid(30, 30), observe(900))
    assert (chain.complete, chain.width, wide.complete, wide.cells) == (True, 1, False, 1_800)


def test_wide_grid_is_refused():
    with pytest.raises(PlanTooLarge) as caught:
        exact.marginals(grid(50, 50), observe(2_500), None)
    assert not caught.value.cost.complete
    assert caught.value.cost.bytes > caught.value.memory


def test_memory_limit_is_the_measured_size():
    factors, evidence = grid(5, 5), observe(25)
    with pytest.raises(PlanTooLarge) as caught:
        exact.marginals(factors, evidence, None, memory=100)
    assert caught.value.memory == 100
    np.testing.assert_allclose(exact.marginals(factors, evidence, None, exact.measure(factors, evidence).bytes), 0.5)


def test_large_observed_university_is_refused():
    students, courses = 220_000, 2_000
    first = np.random.default_rng(0).integers(courses // 4, size=(students, 4))
    takes = columns(np.repeat(np.arange(students), 4), (first + courses // 4 * np.arange(4)).ravel())
    evidence = np.repeat(np.int32([-1, 1]), [students + courses, len(takes)])
    factors = university(students, courses, takes)
    assert exact.is_possible(factors, evidence, memory=0)
    with pytest.raises(PlanTooLarge):
        exact.marginals(factors, evidence, None)


def test_unrelated_wide_component_costs_nothing():
    wide = group(Role.POTENTIAL, grid_edges(50, 50), np.eye(2))
    factors = network([2] * 2_501, wide, group(Role.CPD, [2_500], [0.25, 0.75]))
    np.testing.assert_allclose(exact.marginals(factors, observe(2_501), np.array([2_500]), memory=1_000), [0.25, 0.75])
