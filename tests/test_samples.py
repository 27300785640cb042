"""Samples against exact joints and marginals."""

import math

import numpy as np
import polars as pl
import pytest
from support import in_a_process
from test_infer import group, log_joint, log_marginal, network, observe, random_case
from test_infer_shapes import SENSOR, columns, counts

import pgmdsl
from pgmdsl import kernels
from pgmdsl.infer import sampling
from pgmdsl.infer.errors import ImpossibleEvidence
from pgmdsl.network.factors import Role

SCHOOL = """
class Student
class Course
relation Takes(Student, Course)
attribute Strike: Bool ~ Bernoulli(0.3)
attribute Budget: 3..5 ~ if Strike then 3 else 4 + Bernoulli(0.5)
plate s: Student { attribute Smart(s): Bool ~ Bernoulli(0.4) }
plate s: Student, c: Course where Takes(s, c) {
  attribute Grade(s, c): {A, B, C} ~ if Smart(s) and not Strike then A else if Bernoulli(0.6) then B else C
}
attribute Noise: Bool ~ Bernoulli(0.1) or any(Smart(s) and Bernoulli(0.5) for s: Student)
"""
TAKES = pl.DataFrame({"student": ["ann", "ann", "bob", "cy, jr"], "course": [101, 7, 7, 101]})

PAIRS = """
type Node = 1..{count}
plate n: Node {{ attribute On(n): Bool ~ Bernoulli(0.5) }}
plate a: Node, b: Node where a != b {{ attribute Both(a, b): Bool ~ Bernoulli(if On(a) and On(b) then 0.9 else 0.2) }}
"""


def school():
    return pgmdsl.loads(SCHOOL).ground(Takes=TAKES)


def draw(ground, count, seed=0, memory=None):
    return ground.sample(count, seed=seed, memory=memory)


def states_of(factors, evidence, count, seed=0):
    return sampling.sample(factors, evidence, count, np.random.default_rng(seed)).states


def assert_frequencies(tallies, chances):
    expected = tallies.sum() * chances
    assert not tallies[chances == 0].any()
    assert (np.abs(tallies - expected) <= 5 * np.sqrt(expected) + 4).all()


@pytest.mark.parametrize(("most_variables", "most_states"), [(7, 3), (9, 2), (3, 12)])
def test_frequencies_match_the_joint(most_variables, most_states):
    with kernels.forced(compiled=True):
        for seed in range(200):
            factors, evidence, _ = random_case(seed, most_variables, most_states)
            joint = log_joint(factors, evidence)
            if (mass := log_marginal(joint, [])) == -math.inf:
                with pytest.raises(ImpossibleEvidence):
                    states_of(factors, evidence, 1)
                continue
            cells = np.ravel_multi_index(states_of(factors, evidence, 10_000, seed), joint.shape)
            assert_frequencies(np.bincount(cells, minlength=joint.size), np.exp(joint - mass).ravel())


def test_a_seed_gives_the_same_samples_interpreted_or_compiled():
    for seed in range(60):
        factors, evidence, _ = random_case(seed, 7, 3)
        if log_joint(factors, evidence).max() > -math.inf:
            with kernels.forced(compiled=False):
                interpreted = states_of(factors, evidence, 30)
            with kernels.forced(compiled=True):
                assert np.array_equal(states_of(factors, evidence, 30), interpreted)


def test_samples_keep_an_observed_count():
    factors, (total,) = counts(200, 0.01, chains=1)
    states = states_of(factors, observe(len(factors.sizes), {total: 150}), 500)
    assert (states[:200].sum(axis=0) == 150).all()
    assert np.abs(states[:200].mean(axis=1) - 0.75).max() < 0.1


def test_sensors_that_nearly_cancel():
    sensors = group(Role.CPD, columns(0, 1 + np.arange(20_001)), SENSOR)
    factors = network([2] * 20_002, group(Role.CPD, [0], [0.5, 0.5]), sensors)
    states = states_of(factors, np.int32([-1] + [1] * 10_001 + [0] * 10_000), 1_000)
    assert_frequencies(np.bincount(states[0]), np.array([0.1, 0.9]))


@pytest.mark.parametrize(
    ("keyword", "stated", "method"),
    [
        ("do", "Strike = false", "forward"),
        ("observe", "Noise = true", "junction tree"),
        ("observe", "Smart(ann) or Smart(bob)", "junction tree"),
    ],
)
def test_frequencies_match_the_marginals(keyword, stated, method):
    ground = getattr(school(), keyword)(stated)
    samples, marginals = draw(ground, 5_000), ground.marginals()
    frame = samples.to_frame()
    assert (samples.method, frame.height, frame.columns) == (method, 5_000, list(marginals))
    for name, posterior in marginals.items():
        tallies = np.array([(frame[name] == label).sum() for label in posterior])
        assert_frequencies(tallies, np.array(list(posterior.values())))


def test_barren_variables_cost_no_width():
    ground = pgmdsl.loads(PAIRS.format(count=80)).ground()
    assert draw(ground, 3, memory=0).method == "forward"
    samples = draw(ground.observe("Both(1, 2) = true"), 3, memory=1_000)
    assert samples.to_frame()["Both(1, 2)"].to_list() == ["true"] * 3


def test_views_of_the_same_samples_agree():
    samples = draw(school(), 20)
    frame, grades = samples.to_frame(), samples.array("Grade")
    assert grades.shape == (20, 4)
    assert np.array(["A", "B", "C"])[grades].tolist() == list(map(list, frame.select("^Grade.*$").rows()))
    assert frame.equals(draw(school(), 20).to_frame())
    assert not frame.equals(draw(school(), 20, seed=1).to_frame())
    assert draw(school(), 0).to_frame().shape == (0, frame.width)


def test_variables_that_share_a_name_get_a_column_each():
    takes = pl.DataFrame({"student": ["a", "a, b"], "course": ["b, c", "c"]})
    frame = draw(pgmdsl.loads(SCHOOL).ground(Takes=takes), 2).to_frame()
    assert {"Grade(a, b, c)", "Grade(a, b, c)_"} < set(frame.columns)


def test_to_pandas():
    pytest.importorskip("pandas")
    samples = draw(school(), 5)
    assert samples.to_pandas().to_dict("list") == samples.to_frame().to_dict(as_series=False)


@pytest.mark.parametrize(("text", "data"), [(SCHOOL, {"Takes": TAKES}), (PAIRS.format(count=3), {})])
def test_tables_load_back_as_evidence(text, data):
    model = pgmdsl.loads(text)
    samples = draw(model.ground(**data), 4)
    for number, row in enumerate(samples.to_frame().rows(named=True)):
        observed = model.ground(**data, **samples.tables(number))
        assert all(observed.marginals()[name][label] == 1 for name, label in row.items())
        assert not observed.warnings


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: draw(school(), 10**12), "the limit is 500,000,000"),
        (lambda: draw(school(), -1), "cannot be -1 samples"),
        (lambda: draw(school(), 1, seed=-1), "cannot be a seed"),
        (lambda: draw(school(), 1).tables(1), "no sample 1"),
        (lambda: draw(school(), 1).array("Grde"), "did you mean `Grade`"),
        (lambda: draw(school().observe({"Strike": True, "Budget": 4}), 1), "cannot all hold"),
        (lambda: draw(school().observe({"Noise": True}), 1, memory=8), "the limit is 8 bytes"),
    ],
)
def test_refusals(action, message):
    with pytest.raises(pgmdsl.PgmError, match=message):
        action()


def test_small_job_does_not_import_numba(tmp_path):
    script = """
import sys
from test_samples import draw, school
draw(school(), 100), draw(school().observe({"Noise": True}), 100)
print("numba" in sys.modules)
"""
    assert in_a_process(script, tmp_path) == ["False"]
