"""The entropy of the standard networks, beside the time for all their posteriors."""

from pathlib import Path

import numpy as np
from networks import in_pyagrum, leaf_evidence
from timing import duration, header, require_agreement, row, warm

import pgmdsl

_NETWORKS = ("alarm", "pigs", "munin")


def _entropy_by_pyagrum(network: pgmdsl.Network, evidence: dict[str, str]) -> float:
    """log P(evidence) - E[log P(all)], from pyAgrum's posterior of each family."""
    import pyagrum as gum

    peer, by_id = in_pyagrum(network, evidence)
    engine = gum.LazyPropagation(peer)
    engine.setEvidence(by_id)
    engine.makeInference()
    bits = np.log2(engine.evidenceProbability())
    for node in peer.nodes():
        table = peer.cpt(node).extract({name: evidence[name] for name in peer.cpt(node).names if name in evidence})
        chances = engine.jointPosterior(set(table.names)).reorganize(list(table.names)).toarray() if table.names else 1
        cells = table.toarray() if table.names else np.array(table.sum())
        bits -= np.sum(chances * np.log2(cells, out=np.zeros(cells.shape), where=cells > 0))
    return float(bits)


def run(data: Path, _: Path) -> None:
    header("Entropy, warm", "evidence", "bits", "entropy", "all posteriors", "entropy over posteriors")
    pgmdsl.load(data / "networks/munin.bif.gz").ground().marginals()  # Until a large job, kernels are interpreted.
    for name in _NETWORKS:
        prior = pgmdsl.load(data / f"networks/{name}.bif.gz").ground()
        for label, evidence in (("none", {}), ("half of the leaves", leaf_evidence(prior, seed=11))):
            network = prior.observe(evidence)
            answer = network.query("entropy()", method="exact")
            require_agreement(answer.result, _entropy_by_pyagrum(prior, evidence), 1e-6)
            ours, posteriors = warm(lambda: network.query("entropy()"), 1), warm(network.marginals, 1)  # noqa: B023
            row(name, label, f"{answer.result:.4f}", duration(ours), duration(posteriors), f"{ours / posteriors:.2f}")
