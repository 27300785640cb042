"""Exports as pyAgrum and pgmpy load them, and conversion to and from their objects."""

import sys
import warnings
from importlib import import_module

import numpy as np
import pytest
from test_export import EXAMPLES, PAIR, assert_same, example, posteriors, random_network

import pgmdsl
from pgmdsl.api import from_pgmpy, from_pyagrum
from pgmdsl.formats import peers, read_networks
from pgmdsl.formats.writing import write_network

MARKOV = ["misconception", "smokers"]
pytestmark = pytest.mark.filterwarnings("ignore:a .* network holds no evidence", "ignore:builtin type")


@pytest.fixture(scope="module")
def agrum():
    return pytest.importorskip("pyagrum")


@pytest.fixture(scope="module")
def pgmpy():
    with warnings.catch_warnings(action="ignore"):
        package = pytest.importorskip("pgmpy")
        for name in ("models", "readwrite", "inference"):
            import_module(f"pgmpy.{name}")
    return package


def agrum_posteriors(agrum, model, names):
    engine = agrum.LazyPropagation(model)
    return [engine.posterior(name).tolist() for name in names]


def pgmpy_posteriors(pgmpy, model, names):
    engine = pgmpy.inference.VariableElimination(model)
    return [(values := engine.query([name], show_progress=False).values) / values.sum() for name in names]


def without_findings(net, tmp_path):
    net.export(tmp_path / "prior.uai")
    return pgmdsl.load(tmp_path / "prior.uai").ground()


@pytest.mark.parametrize("ending", ["bif", "bifxml", "net", "xdsl"])
@pytest.mark.parametrize("name", [name for name in EXAMPLES if name not in MARKOV])
def test_a_peer_loads_each_bayesian_example(agrum, pgmpy, tmp_path, name, ending):
    net, path = example(name), tmp_path / f"n.{ending}"
    net.export(path)
    prior = dict(zip(net.marginals(), posteriors(without_findings(net, tmp_path))))
    ours = pgmdsl.load(path).ground().marginals()
    if ending == "xdsl":  # pyAgrum takes the parents in the wrong order, in GeNIe's own files too
        reader = pgmpy.readwrite.XDSLReader(str(path))
        found = pgmpy_posteriors(pgmpy, reader.get_model(), reader.variables)
    else:
        found = agrum_posteriors(agrum, agrum.loadBN(str(path)), range(len(ours)))
    theirs = dict(zip(ours, found))
    assert_same([theirs[name] for name in prior], list(prior.values()))
    assert_same([list(ours[name].values()) for name in prior], list(prior.values()))


@pytest.mark.parametrize("name", EXAMPLES)
def test_pgmpy_loads_each_example_as_uai(pgmpy, tmp_path, name):
    expected = posteriors(without_findings(example(name), tmp_path))
    # Both peers order a BAYES table against the specification, and the same tables as MARKOV mean the same.
    model = pgmpy.readwrite.UAIReader(
        string=(tmp_path / "prior.uai").read_text().replace("BAYES", "MARKOV")
    ).get_model()
    assert_same(pgmpy_posteriors(pgmpy, model, [f"var_{at}" for at in range(len(expected))]), expected)


@pytest.mark.parametrize("ending", ["bif", "bifxml", "net", "xdsl"])
def test_pyagrum_loads_awkward_names(agrum, tmp_path, ending):
    path = tmp_path / f"n.{ending}"
    for network in map(random_network, range(25)):
        write_network(path, network)
        theirs = peers.from_pyagrum(agrum.loadBN(str(path)))
        for ours, node in zip(read_networks([path]).nodes, theirs.nodes, strict=True):
            assert np.sort(node.table, None) == pytest.approx(np.sort(ours.table, None), abs=1e-6)


@pytest.mark.parametrize("name", EXAMPLES)
def test_objects_go_out_and_come_back(agrum, pgmpy, tmp_path, name):
    net = example(name)
    names, expected = list(net.marginals()), posteriors(without_findings(net, tmp_path), len(net.marginals()))
    assert net.to_pgmpy().check_model()
    assert_same(pgmpy_posteriors(pgmpy, net.to_pgmpy(), names), expected)
    if name not in MARKOV:
        assert_same(agrum_posteriors(agrum, net.to_pyagrum(), names), expected)
    for model in (from_pgmpy(net.to_pgmpy()), from_pyagrum(net.to_pyagrum())):
        back = model.ground().marginals()
        assert_same([list(back[name].values()) for name in names], expected)


def test_extreme_factors_that_cancel_are_exported_to_pyagrum(agrum):
    text = "attribute A: Bool\nattribute B: 0..2\nfeature 900 * A\nfeature -899 * A\nfeature 800\nfeature -798"
    back = from_pyagrum(pgmdsl.loads(text).ground().to_pyagrum()).ground()
    assert back.query("logZ()").result == pytest.approx(2 + np.log(3 * (1 + np.e)))


def test_factors_over_one_set_are_multiplied_for_pyagrum(agrum):
    net = pgmdsl.loads(PAIR + "feature 2 * (B == lo and A)\nfactor 3\nfactor if A then 2 else 1").ground()
    back = from_pyagrum(net.to_pyagrum()).ground()
    assert back.query("logZ()").result == pytest.approx(net.query("logZ()").result)
    assert_same(posteriors(back), posteriors(net))


def garden(pgmpy, rows=((0.1, 0.8), (0.9, 0.2)), parent_states=(True, False)):
    cpd, model = pgmpy.factors.discrete.TabularCPD, pgmpy.models.DiscreteBayesianNetwork([("Rain", "Wet")])
    names = {"Wet": ["no", "yes"], "Rain": list(parent_states)}
    model.add_cpds(
        cpd("Rain", 2, [[0.75], [0.25]], state_names={"Rain": [False, True]}), cpd("Wet", 2, rows, ["Rain"], [2], names)
    )
    return model


def test_pgmpy_states_are_matched_by_name(pgmpy):
    assert from_pgmpy(garden(pgmpy)).ground().query("P(Wet | Rain)").result == pytest.approx({"no": 0.1, "yes": 0.9})


def test_objects_that_cannot_be_held(agrum, pgmpy):
    for convert, model, words in [
        (from_pgmpy, pgmpy.models.LinearGaussianBayesianNetwork(), "LinearGaussianBayesianNetwork"),
        (from_pgmpy, pgmpy.models.DynamicBayesianNetwork(), "DynamicBayesianNetwork"),
        (from_pgmpy, pgmpy.models.DiscreteBayesianNetwork([("A", "B")]), "`A` has no CPD"),
        (from_pgmpy, garden(pgmpy, rows=[[0.1, 0.8], [0.8, 0.2]]), "sum to 0.9"),
        (from_pgmpy, garden(pgmpy, parent_states="ab"), "states of `Rain`"),
        (from_pgmpy, agrum.BayesNet(), "BayesNet"),
        (from_pyagrum, agrum.InfluenceDiagram(), "InfluenceDiagram"),
    ]:
        with pytest.raises(pgmdsl.PgmError, match=words):
            convert(model)


def test_evidence_left_out_is_a_warning(agrum):
    with pytest.warns(UserWarning, match="leaves out 1 observation") as caught:
        pgmdsl.loads(PAIR + "observe A = true").ground().to_pyagrum()
    assert caught[0].filename == __file__


def test_an_absent_package_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyagrum", None)
    with pytest.raises(pgmdsl.PgmError, match="pip install pyagrum"):
        pgmdsl.loads(PAIR).ground().to_pyagrum()
