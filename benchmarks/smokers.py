"""Smokers on a random 5-regular graph with 10% observed: grounding, 100 sweeps of belief propagation, and Gibbs."""

import json
import subprocess
from pathlib import Path

import networkx as nx
import numpy as np
import polars as pl
from timing import ROOT, duration, header, once, ratio, require_agreement, row, warm

import pgmdsl
from pgmdsl.infer.approximate.budget import Budget
from pgmdsl.infer.approximate.loopy import Loopy
from pgmdsl.infer.approximate.residue import residue_of
from pgmdsl.infer.problem import Goal, reduce

BIAS, INFLUENCE = -0.3, 0.4
MODEL = f"""
class Person
relation Friends(Person, Person)
plate p: Person {{ attribute Smokes(p): Bool; feature {BIAS} * Smokes(p) }}
plate a: Person, b: Person where Friends(a, b) {{ feature {INFLUENCE} * (Smokes(a) iff Smokes(b)) }}
"""
PEER = ["pgmax==0.6.1", "jax==0.4.30", "jaxlib==0.4.30", "numpy<2"]


def write_tables(folder: Path, people: int) -> Path:
    rng, edges = np.random.default_rng(people), np.array(nx.random_regular_graph(5, people, seed=people).edges)
    pl.DataFrame({"a": edges[:, 0], "b": edges[:, 1]}).write_csv(folder / "Friends.csv")
    smokes = pl.Series([0, 1, None]).gather(rng.choice(3, people, p=[0.06, 0.04, 0.9]))
    pl.DataFrame({"id": np.arange(people), "Smokes": smokes}).write_csv(folder / "Person.csv")
    return folder


def ground(folder: Path) -> pgmdsl.Network:
    network = pgmdsl.loads(MODEL).ground(folder / "Person.csv", folder / "Friends.csv")
    network.situation()
    return network


def _hundred_sweeps(network: pgmdsl.Network) -> None:
    """A query stops when it has converged, so this calls the engine itself. Its set-up counts."""
    situation = network.situation()
    problem = reduce(situation.factors, situation.states, np.arange(len(situation.states)), Goal.MARGINALS)
    if Loopy(residue_of(problem, problem.graph.variables)).solve(Budget(60), 100, tolerance=-1).iterations != 100:
        raise SystemExit("it stopped before 100 sweeps")


def _against_pgmax(folder: Path) -> None:
    packages = [word for package in PEER for word in ("--with", package)]
    command = ["uv", "run", "--isolated", "--no-project", *packages, ROOT / "benchmarks/smokers_peer.py", folder]
    theirs = json.loads(subprocess.run([*command, str(BIAS), str(INFLUENCE)], check=True, capture_output=True).stdout)
    network = ground(folder)
    require_agreement(network.marginals().array("Smokes"), np.load(folder / "peer.npy"), 1e-4)
    ours = warm(lambda: ground(folder)), warm(lambda: _hundred_sweeps(network))
    header("Smokers, 100,000 people, warm", "pgmdsl", "PGMax", "ratio")
    for job, our, their in zip(("Grounding from CSV", "100 sweeps of BP"), ours, theirs):
        row(job, duration(our), duration(their), ratio(their, our))
    row("All posteriors by `auto`, with its checks", duration(warm(network.marginals)), "", "")


def _our_updates(network: pgmdsl.Network) -> float:
    found = [network.marginals(method="gibbs", time=4)]
    seconds = once(lambda: found.append(network.marginals(method="gibbs", time=4)))
    return found[1].diagnostics["samples"] * int((network.evidence.states < 0).sum()) / seconds


def _their_updates(network: pgmdsl.Network, unobserved: pgmdsl.Network) -> float:
    """At its best: each iteration draws every variable, so its estimator is updated least often."""
    import pyagrum as gum

    situation, engine = network.situation(), gum.GibbsSampling(unobserved.to_pyagrum())
    names, states = situation.network.name_of, situation.states
    engine.setEvidence({names(each): int(states[each]) for each in np.flatnonzero(states >= 0).tolist()})
    engine.setNbrDrawnVar(free := int((states < 0).sum()))
    engine.setDrawnAtRandom(False)
    engine.setBurnIn(0)
    engine.setEpsilon(1e-12)
    engine.setMinEpsilonRate(1e-12)
    engine.setMaxTime(4)
    seconds = once(engine.makeInference)
    return engine.nbrIterations() * free / seconds


def _against_pyagrum(data: Path) -> None:
    header("Gibbs, variable updates a second", "pgmdsl", "pyAgrum", "ratio")
    for name in ("alarm", "child"):
        network = pgmdsl.load(data / f"networks/{name}.bif.gz").ground()
        graph, drawn = network.to_networkx(), network.sample(seed=1).to_frame().row(0, named=True)
        observed = network.observe({each: drawn[each] for each in graph if not graph.out_degree(each)})
        ours, theirs = _our_updates(observed), _their_updates(observed, network)
        row(f"{name}, leaves observed", f"{ours:,.0f}", f"{theirs:,.0f}", ratio(ours, theirs))


def run(data: Path, scratch: Path) -> None:
    _against_pgmax(write_tables(scratch, 100_000))
    _against_pyagrum(data)
