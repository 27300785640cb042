"""The direct readings of flat tables and runs of plain lines agree with the general ones."""

import random
import re

import numpy as np
import pytest
from support import ROOT, ask, failure

import pgmdsl
from pgmdsl.diagnostics import Source
from pgmdsl.editor.formatting import formatted
from pgmdsl.syntax import grammar, tree
from pgmdsl.syntax.parser import parse_with_runs
from pgmdsl.syntax.tokens import lexed

FLAT = """
attribute A: {lo, mid, hi} ~ {hi: 0.5, lo: 0.4995}
attribute B: Bool ~ Bernoulli(0.3)
attribute N: 2..5 = match A, B { lo | hi, true -> 5; _, false -> 2; mid, _ -> 4 }
attribute C: {x, y} ~ match N, A, A { 2..3, lo, _ -> [0.1, 0.9]; 5, _, hi -> y; _ -> {x: 0.75, y: 0.25} }
attribute D: Bool ~ match C, B { x, true -> Bernoulli(0.9); y, true -> false; _ -> {true: 0.2, false: 0.8} }
attribute E: {x, y} ~ match N { 2 -> [0.1, 0.9]; 3 | 4 -> x; 5 -> [0.6, 0.4] }
"""
PLAIN = """
const k = 2
class P { age: Real = 1; rank: Int = 0; pal: P?; mood: {lo, none} = lo; old: Bool = false }
class Q { age: Real = 0 }
relation K(P, P) { w: Real = 0 }
param r[P]: Prob = 0.5
plate p: P {
  attribute M(p): {lo, hi} ~ [1 - r[p], r[p]]
  attribute N(p): -1..1 ~ if M(p) == lo then [0.2, 0.3, 0.5] else [0.6, 0.3, 0.1]
  attribute B(p): Bool ~ Bernoulli(if N(p) < 0 then 0.9 else 0.2)
  attribute R(p): Real ~ Normal(N(p), sd: 1)
  attribute S(p): Real = R(p) + p.age + p.rank + p.old + (p.mood == lo) + (p.pal is none) + sum(q.age for q: Q)
    + sum(K(p, o).w for o: P where K(p, o)) + G(1)
}
plate i: 1..2 { attribute G(i): Bool ~ Bernoulli(0.3) }
skeleton {
  P: 007,7 ,  lo,
     `a #b`, true,
  Q: zoë   # of another class
  zoë.age=1.50;7.age = -2e1 ;

  # a comment
  lo.rank = 3
  lo.mood = none
  7.pal = none
  lo.pal = `a #b`
  true.old = true
  true.rank = k
  K( lo,7 )
  K(lo, 7).w = 1
    + 4
  observe   B(7)
}
observe N(007) = -1; given B(lo) = false
do M(`a #b`) = hi
observe R(true) = -0.5
observe G(1)
set r[7] = 0.1
set r[lo]=0.9  # by hand
observe B(007)
  or N(7) == 1
retract B(lo)
observe B(true)
"""


def read_in_bulk(monkeypatch):
    monkeypatch.setattr("pgmdsl.syntax.runs.SHORTEST_SOURCE", 0)
    monkeypatch.setattr("pgmdsl.check.set_runs._FEWEST_LINES", 0)


def test_written_tables(monkeypatch):
    direct = ask(FLAT, "P(A, B, N, C, D, E)")
    monkeypatch.setattr("pgmdsl.ground.grounding.add_written_table", lambda *_: False)
    assert direct == pytest.approx(ask(FLAT, "P(A, B, N, C, D, E)"))


def test_runs_mean_what_their_lines_do(monkeypatch):
    usual, text = ask(PLAIN, "E(S)"), formatted(Source("", PLAIN))
    read_in_bulk(monkeypatch)
    assert sum(isinstance(node, tree.Run) for node in tree.walk(parse_with_runs(Source("", PLAIN)))) == 5
    assert ask(PLAIN, "E(S)") == pytest.approx(usual) and len(usual) == 5
    assert formatted(Source("", PLAIN)) == text


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("lo.rank = 3", "lo.rank = 3.5"),
        ("lo.rank = 3", "lo.rnk = 3"),
        ("lo.rank = 3", "k.age = 3"),
        ("lo.rank = 3", "lo.rank = x²"),
        ("lo.rank = 3", "K(lo, `a\0`)"),
        ("lo.rank = 3", "K(lo)"),
        ("lo.rank = 3", "M(lo)"),
        ("lo.rank = 3", "Real: 1"),
        ("lo.rank = 3", "set r[7] = 0.5"),
        ("observe G(1)", "observe G(1, 1)"),
        ("observe G(1)", "observe M(7)"),
        ("observe G(1)", "observe M(7) = mid"),
        ("observe G(1)", "K(lo, lo)"),
        ("observe G(1)", "component {\nobserve G(1)\n}"),
        ("observe B(true)", "observe No(7)\nobserve Nor(7)"),
        ("set r[7] = 0.1", "set r[7] = 1.1"),
        ("set r[7] = 0.1", "set k[7] = 1"),
    ],
)
def test_a_faulty_line_in_a_run_has_its_usual_message(old, new, monkeypatch):
    usual = failure(PLAIN.replace(old, new))
    read_in_bulk(monkeypatch)
    assert failure(PLAIN.replace(old, new)).replace("^", "") == usual.replace("^", "")


@pytest.mark.parametrize("facts", ["P: a\na.pal = `b c`", "P: a\nR(a, a).other = b", "Time: 1, 2,\n  3,\n  2000000000"])
def test_bad_data_in_a_run_is_underlined_as_usual(facts, monkeypatch):
    text = "class P { pal: P? }\nrelation R(P, P) { other: P? }\nplate t: Time { attribute X(t): Bool }\n"
    text += f"skeleton {{\nTime: 1\n{facts}\n}}"
    usual = failure(text)
    read_in_bulk(monkeypatch)
    assert failure(text) == usual


def test_set_lines_that_alternate_between_tables_do_not_each_look_up_every_object(monkeypatch):
    monkeypatch.delattr("pgmdsl.relational.settings.fill")
    text = "class P\nskeleton { P: 0..999 }\nconst a[P] = 0.1\nconst b[P] = 0.1\n"
    text += "".join(f"set a[{at}] = 0.5\nset b[{at}] = 0.4\n" for at in range(1000))
    assert ask(text + "plate p: P { attribute X(p): Bool ~ Bernoulli(a[p] * b[p]) }", "E(X(7))") == pytest.approx(0.2)


def test_minus_zero_sets_the_first_slice(monkeypatch):
    read_in_bulk(monkeypatch)
    text = "const c[Time] = 0.5\nset c[-0] = 0.1\nplate t: Time { attribute X(t): Bool ~ Bernoulli(c[t]) }"
    assert ask(text, "E(X(0))", steps=2) == pytest.approx(0.1)


@pytest.mark.parametrize("seed", range(10))
def test_formatting_keeps_every_token_and_comment_on_both_paths(seed, monkeypatch):
    def words(text):
        return [token for token in lexed(Source("", text)) if token != "\n"], re.findall(r"# (.*\S)", text)

    rng, text = random.Random(seed), PLAIN + "skeleton {\nK(a, b)\n;\n}\n"
    text += "const a = 1 . e5 - - .5 + f(1 .. .5, - 1 .. - 2) . `x` (1) [2]"
    for token in reversed(lexed(Source("", text))):
        if rng.random() < seed / 20:
            text = text[: token.start] + rng.choice([" ", " ", "  ", "\t", "\xa0", "\r"]) + text[token.start :]
    usual = formatted(Source("", text))
    read_in_bulk(monkeypatch)
    assert formatted(Source("", text)) == usual and words(usual) == words(text)


def test_long_gaps_do_not_stall_the_search_for_runs():
    assert "found `+`" in failure("skeleton {\nK(a);" + " " * 500_000 + "+\n}")


def test_a_long_match_is_checked_whole():
    values = [f"v{at}" for at in range(2000)]
    arms = "\n".join(f"{value} -> true" for value in values[:-1])
    text = f"attribute A: {{{', '.join(values)}}}\nattribute B: Bool = match A {{\n{arms}\nv5 -> false\n}}"
    assert "no arm for `v1999`" in failure(text) and "never reached" in failure(text)


def test_long_chains_of_consts_and_of_imports(tmp_path):
    for at in range(1, 400):
        (tmp_path / f"{at}.pgm").write_text(f'import "{at - 1}.pgm"\nconst c{at} = c{at - 1} + 1')
    (tmp_path / "0.pgm").write_text("const c0 = 1\nattribute A: Bool ~ Bernoulli(100 / c399)")
    assert pgmdsl.load(tmp_path / "399.pgm").ground().query("E(A)").result == pytest.approx(0.25)


def test_checking_stops_after_many_errors_and_says_so():
    message = failure("\n".join(f"attribute A{at}: Bool = absent" for at in range(300)))
    assert message.count("error:") == 100 and "the rest is not checked" in message


def test_the_shipped_tables_are_those_of_the_grammar():
    fresh, kept = grammar.built((ROOT / "grammar/pgm.lark").read_text(encoding="utf-8")), grammar.shipped()
    assert fresh[:4] == kept[:4], "run `python -m pgmdsl.syntax.grammar`"
    assert fresh.rules == kept.rules and len(fresh.actions) == len(kept.actions)


def test_a_fault_far_into_a_source_has_its_line():
    assert "<model>:3001:9: error" in failure("# a line of comment\n" * 3000 + "observe X")


ALIKE = """
const c = 0.25
attribute A: Bool ~ Bernoulli(c)
attribute B: Bool ~ Bernoulli(if A then 0.9 else c)
attribute C: Bool ~ Bernoulli(if B then 0.7 else 0.1)
attribute D: Bool ~ (A and Bernoulli(0.5)) or (B and Bernoulli(0))
attribute E: Bool ~ (C and Bernoulli(0.2)) or (C and Bernoulli(0.3))
attribute F: Bool ~ (D and Bernoulli(0.6)) or (C and Bernoulli(1))
attribute N: 0..4 = 2 * A + B
attribute M: 0..4 = 3 * C + D
attribute G: Bool ~ Bernoulli(if A and false then B else 0.5)
feature 0.3 * (A == F); feature -0.8 * (E == B); factor 1 + N; factor 2 + M
observe A or E; observe G or not C; observe B or F
"""


@pytest.mark.parametrize("query", ["P(A, B, C, D, E, F, G, N, M)", "loglik()", "parents(G)", "parents(E)"])
def test_statements_that_are_alike(monkeypatch, query):
    together = ask(ALIKE, query)
    monkeypatch.setattr("pgmdsl.ground.alike.Alike.add", lambda *_: False)
    assert together == pytest.approx(ask(ALIKE, query))


def test_a_fault_among_statements_that_are_alike_has_its_own_place():
    lines = [f"attribute X{at}: Bool ~ Bernoulli(0.{at + 1} + 0.5 * X{at - 1})" for at in range(1, 7)]
    found = failure("\n".join(["attribute X0: Bool ~ Bernoulli(0.5)", *lines]))
    assert "<model>:6:" in found and "the probability 1.1 is outside [0, 1] (for X4 = true)" in found


def test_many_observations_by_name():
    text = "class P\nplate p: P { attribute X(p): Bool ~ Bernoulli(0.5) }\n"
    text += "".join(f"observe X(a{at}) or X(b{at})\n" for at in range(150))
    assert ask(text, "loglik()") == pytest.approx(150 * np.log(0.75))
