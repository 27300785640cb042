"""Telling a network's evidence from the network itself."""

from pgmdsl.diagnostics import counted
from pgmdsl.model.numbered import Findings, NumberedNetwork


def without_evidence(network: NumberedNetwork, keep_findings: bool = False) -> tuple[NumberedNetwork, str]:
    """The network, and what was left out in words; empty if nothing was."""
    factors = network.factors.where(lambda table: not table.keyword)
    findings = network.findings if keep_findings else Findings()
    counts = {
        "observation": len(network.findings.variables) - len(findings.variables),
        "likelihood": len(network.factors.scopes) - len(factors.scopes),
    }
    left_out = " and ".join(counted(count, noun) for noun, count in counts.items() if count)
    return network._replace(factors=factors, findings=findings), left_out
