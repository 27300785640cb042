"""What an interactive user relies on: remembered plans, explanations and interrupts."""

import signal
import threading

import numpy as np
import pytest
from test_infer import group, network, observe, random_case
from test_infer_shapes import grid, university

import pgmdsl
from pgmdsl import kernels
from pgmdsl.infer import exact, ordering, propagate
from pgmdsl.infer.errors import ImpossibleEvidence, PlanTooLarge
from pgmdsl.network.factors import Role


@pytest.fixture(autouse=True)
def _compiled():
    with kernels.forced(compiled=True):
        yield


def posteriors_or_none(*arguments):
    try:
        return exact.marginals(*arguments).tolist()
    except ImpossibleEvidence:
        return None


@pytest.mark.parametrize("shared_cells", [propagate._SHARED_CELLS, 20])
def test_a_memo_changes_no_answer_and_stays_within_its_bound(monkeypatch, shared_cells):
    monkeypatch.setattr(propagate, "_SHARED_CELLS", shared_cells)
    shared, rng = exact.Memo(most_bytes=500_000), np.random.default_rng(0)
    for seed in range(200):
        factors, evidence, targets = random_case(seed, 14, 3)
        targets = targets[:1] if seed % 2 else targets
        for _ in range(6):
            fresh = posteriors_or_none(factors, evidence, targets)
            assert posteriors_or_none(factors, evidence, targets, None, shared) == fresh
            assert shared.held_bytes <= 500_000
            variable = rng.choice(np.append(np.flatnonzero(evidence >= 0), rng.integers(len(evidence))))
            evidence[variable] = rng.integers(-1, factors.sizes[variable])


def test_a_memo_serves_other_values_but_not_other_tables_or_limits(monkeypatch):
    factors, shared, before, after = grid(4, 4), exact.Memo(), observe(16, {0: 0}), observe(16, {0: 1})
    exact.marginals(factors, before, None, None, shared)
    with pytest.raises(PlanTooLarge):
        exact.marginals(factors, before, None, 8, shared)
    factors.cells[0] = 3
    assert np.array_equal(exact.marginals(factors, before, None, None, shared), exact.marginals(factors, before, None))
    expected = exact.marginals(factors, after, None)
    monkeypatch.delattr(exact, "plan_marginals")
    assert np.array_equal(exact.marginals(factors, after, None, None, shared), expected)


def test_each_target_alone_agrees_with_all_targets():
    for seed in range(200):
        factors, evidence, _ = random_case(seed, 30, 3)
        if whole := posteriors_or_none(factors, evidence, None):
            each = [exact.marginals(factors, evidence, np.array([target])) for target in range(len(evidence))]
            np.testing.assert_allclose(np.concatenate(each), whole, rtol=1e-8, atol=1e-300)


def test_explain_counts_what_pruning_leaves():
    priors, links = group(Role.CPD, [[0], [3]], [0.5, 0.5]), [[0, 1], [1, 2], [3, 4]]
    factors = network([2] * 5, priors, group(Role.CPD, links, [0.9, 0.1, 0.2, 0.8]))
    for goal, targets, expected in [("marginals", None, (4, 2)), ("maximum", [1], (2, 1)), ("mass", None, (1, 1))]:
        found = exact.explain(factors, observe(5, {4: 1}), targets, goal, 1_000)
        assert found[1:] == (*expected, 1, 1_000, True)


def test_explain_reports_batches_and_refusals():
    factors = university(40, 40, np.indices((40, 40)).reshape(2, -1).T)
    split = exact.explain(factors, observe(len(factors.sizes)), None, exact.Goal.MARGINALS)
    assert split.fits and split.batches > 1 and split.cost.width < 20
    wide = exact.explain(grid(50, 50), observe(2_500), None, exact.Goal.MARGINALS)
    assert (wide.fits, wide.variables, wide.components, wide.cost.complete) == (False, 2_500, 1, False)


def interrupt_once_started(monkeypatch, kernel):
    """Send Ctrl-C from the kernel's own threads, and start the kernel only once it has been asked to stop."""
    on_threads, stoppable, results = kernels._on_threads, kernel.stoppable, []

    def interrupting(jobs, stop):
        def late(job):
            if job is jobs[-1]:
                threading.Event().wait(0.02)
                signal.raise_signal(signal.SIGINT)
            while not stop[0]:
                threading.Event().wait(0.001)
            results.append(job())

        return on_threads([lambda job=job: late(job) for job in jobs], stop)

    def patched(*arguments):
        kernel.sized(0)
        monkeypatch.setattr(kernels, "_on_threads", interrupting)
        return stoppable(*arguments)

    monkeypatch.setattr(kernel, "stoppable", patched)
    return results


@pytest.mark.parametrize(("kernel", "untouched"), [(ordering._eliminate, 0), (propagate._visit, -1)])
def test_an_interrupt_stops_the_threads_and_spoils_nothing(monkeypatch, kernel, untouched):
    factors, evidence, shared = grid(12, 2_000), observe(24_000), exact.Memo()
    threads = threading.active_count()
    with monkeypatch.context() as patch:
        results = interrupt_once_started(patch, kernel)
        with pytest.raises(KeyboardInterrupt):
            exact.marginals(factors, evidence, None, None, shared)
    assert threading.active_count() == threads
    assert results[0][0] == untouched and results[0][1] <= 1
    np.testing.assert_allclose(exact.marginals(factors, evidence, None, None, shared), 0.5)


def test_evidence_may_change_any_number_of_times():
    network = pgmdsl.loads("plate i: 1..5 { attribute A(i): Bool }").ground()
    for _ in range(400):
        network = network.retract("A(1)").observe("A(1)")
    assert network.query("P(A(1))", method="lifted").result["true"] == 1
    assert len(network.instance.stated) == 1


def test_retracting_beside_evidence_on_nothing_is_an_error():
    with pytest.raises(pgmdsl.PgmError, match=r"G\(3\)|3 is"):
        pgmdsl.loads("plate i: 1..2 { attribute G(i): Bool }; observe G(3); retract G(1)").ground()


def test_a_posterior_is_found_by_a_name_without_spaces():
    found = pgmdsl.loads("plate i: 1..2, j: 1..2 { attribute A(i, j): Bool ~ Bernoulli(i / 4) }").ground().marginals()
    assert found["A(2,1)"] == found["A(2, 1)"] != found["A(1,2)"]
