"""The direct readings of flat tables and plain evidence agree with the general ones."""

import numpy as np
import pytest
from support import ask, failure

FLAT = """
attribute A: {lo, mid, hi} ~ {hi: 0.5, lo: 0.4995}
attribute B: Bool ~ Bernoulli(0.3)
attribute N: 2..5 = match A, B { lo | hi, true -> 5; _, false -> 2; mid, _ -> 4 }
attribute C: {x, y} ~ match N, A, A { 2..3, lo, _ -> [0.1, 0.9]; 5, _, hi -> y; _ -> {x: 0.75, y: 0.25} }
attribute D: Bool ~ match C, B { x, true -> Bernoulli(0.9); y, true -> false; _ -> {true: 0.2, false: 0.8} }
attribute E: {x, y} ~ match N { 2 -> [0.1, 0.9]; 3 | 4 -> x; 5 -> [0.6, 0.4] }
"""
PLAIN = """
class P
plate p: P {
  attribute M(p): {lo, hi} ~ [0.5, 0.5]
  attribute N(p): -1..1 ~ if M(p) == lo then [0.2, 0.3, 0.5] else [0.6, 0.3, 0.1]
  attribute B(p): Bool ~ Bernoulli(if N(p) < 0 then 0.9 else 0.2)
  attribute R(p): Real ~ Normal(N(p), sd: 1)
}
observe N(007) = -1; observe B(7); given B(lo) = false; do M(`a b`) = hi; observe R(true) = -0.5
"""


def test_written_tables(monkeypatch):
    direct = ask(FLAT, "P(A, B, N, C, D, E)")
    monkeypatch.setattr("pgmdsl.ground.grounding.add_written_table", lambda *_: False)
    assert direct == pytest.approx(ask(FLAT, "P(A, B, N, C, D, E)"))


def test_plain_evidence(monkeypatch):
    direct = ask(PLAIN, "E(N)")
    monkeypatch.setattr("pgmdsl.check.facts.plain_fact", lambda *_: None)
    assert direct == ask(PLAIN, "E(N)")
    assert len(direct) == 5 and np.isclose(direct["N(007)"], -1)


def test_a_fault_far_into_a_source_has_its_line():
    assert "<model>:3001:9: error" in failure("# a line of comment\n" * 3000 + "observe X")
