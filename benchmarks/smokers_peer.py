"""Smokers in PGMax, which needs an old jax and so an interpreter of its own. Prints its seconds as JSON."""

import json
import sys
import time
from pathlib import Path

import numpy as np
from pgmax import fgraph, fgroup, infer, vgroup


def ground(folder: Path, bias: float, influence: float):
    edges = np.loadtxt(folder / "Friends.csv", np.int64, delimiter=",", skiprows=1)
    people = np.genfromtxt(folder / "Person.csv", delimiter=",", skip_header=1)[:, 1]
    variables = vgroup.NDVarArray(num_states=2, shape=(len(people),))
    graph = fgraph.FactorGraph(variable_groups=variables)
    pairs = [[variables[a], variables[b]] for a, b in edges.tolist()]
    graph.add_factors(fgroup.PairwiseFactorGroup(pairs, log_potential_matrix=influence * np.eye(2)))
    evidence = np.column_stack([np.where(people == 1, -50.0, 0), np.where(people == 0, -50.0, bias)])
    engine = infer.build_inferer(graph.bp_state, backend="bp")
    return engine, engine.init(evidence_updates={variables: evidence}), variables


def main(folder: Path, bias: float, influence: float) -> None:
    import jax

    grounding, sweeping = [], []
    for _ in range(3):
        start = time.perf_counter()
        engine, arrays, variables = ground(folder, bias, influence)
        grounding.append(time.perf_counter() - start)
    sweeps = jax.jit(lambda start: engine.run(start, num_iters=100, damping=0.0, temperature=1.0))
    for _ in range(3):
        start = time.perf_counter()
        done = jax.block_until_ready(sweeps(arrays))
        sweeping.append(time.perf_counter() - start)
    np.save(folder / "peer.npy", np.asarray(infer.get_marginals(engine.get_beliefs(done))[variables]))
    print(json.dumps([min(grounding), min(sweeping)]))


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(float, sys.argv[2:]))
