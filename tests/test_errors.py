"""Each mistake is reported at its place, with its cause."""

import re

import pytest
from support import failure

import pgmdsl

COIN = "attribute X: Bool ~ Bernoulli(0.5)\n"
PEOPLE = "class P { mother: P?; age: Real? }\nskeleton { P: ann, bob; bob.mother = ann; ann.age = 50 }\n"
COINS = "class C\nskeleton { C: 1..4 }\nplate c: C { attribute H(c): Bool ~ Bernoulli(0.5) }\n"

# The `^` in each program marks where the error must point.
MISTAKES = [
    ("attribute X: Bool ~ Bernoulli^(0.5", "never closed"),
    ("const a = 1 ^& 2", "write `and`"),
    ("class C\nskeleton { C: 1951^Q2 }", "backticks"),
    ("attribute X: ^Boool", "did you mean `Bool`"),
    (COIN + "attribute ^X: Bool", "declared twice.*<model>:1"),
    (COIN + "attribute Y: Bool = ^Bernoulli(0.5)", "write `~`"),
    (COIN + "feature ^Bernoulli(0.5)", "cannot hold a draw"),
    ("attribute X: Bool ~ ^0.5", "Bernoulli"),
    ("attribute X: Bool ~ ^[0.5, 0.5]", "Bernoulli"),
    ("attribute X: {a, b} ~ {a: 0.5, ^c: 0.5}", "`c` is not a value"),
    ("attribute X: {a, b} ~ ^[0.5, 0.3, 0.2]", "expected 2 items"),
    ("attribute X: {a, b} ~ ^[0.5, 0.4]", "sum to 0.9"),
    ("attribute X: Bool ~ Bernoulli(^1.5)", "1.5 is outside"),
    ("attribute X: {low, high}\nfactor 2 * ^X", "not numbers"),
    ("attribute A: {A, B}\nattribute Y: {A, B} = ^A", "both a value"),
    (COIN + "factor match X { true -> 1; _ -> 2; ^false -> 3 }", "never reached"),
    (COIN + "attribute Y: 1..3\nfactor ^match X, Y { true, _ -> 1; false, 1..2 -> 2 }", "no arm for `false, 3`"),
    (COINS + "factor ^match count(H(c) for c: C) { 0..3 -> 1 }", "no arm for `4`"),
    ("def f(x) = g(x)\ndef g(x) = ^f(x)\nconst c = f(1)", "f -> g -> f"),
    ("const ^a = b\nconst b = a", "in terms of itself"),
    ("def unused(x) = x + ^nowhere", "nowhere"),
    ("class C\nplate c: C { attribute ^X: Bool }", r"write `X\(c\)`"),
    (PEOPLE + "plate p: P { attribute X(p): Bool = p.^mothr is none }", "did you mean `mother`"),
    (PEOPLE + "plate p: P { attribute X(p): Bool = p == ^ann }", "only in data and queries"),
    (PEOPLE + "plate p: P { attribute X(p): Bool = p.mother == ^none }", "is none"),
    (PEOPLE + "plate p: P { attribute X(p): Bool = ^p.age > 40 }", r"missing \(for p = bob\)"),
    (PEOPLE + "plate p: P where p.age is not none { attribute X(p): Bool }\nobserve X(bob) = ^true", "X.bob. does not"),
    (PEOPLE + "skeleton { ann.mother = ^eve }", "no P `eve`"),
    (PEOPLE + "skeleton { ann.age = ^51 }", "both 50 and 51"),
    (PEOPLE + "relation K(a: P, b: P)\nskeleton { K(^b: ann, a: bob) }", "no named arguments"),
    (PEOPLE + "skeleton { P: ^a-1 }", "backticks"),
    ("class P { ^age: Real }\nskeleton { P: ann }", "ann has no `age`"),
    (COIN + "factor ^1 / X", r"division by zero \(for X = false\)"),
    (COIN + "feature ^log(X - 1)", "not defined for -1"),
    (COINS + "attribute N: 0..3 = ^count(H(c) for c: C)", "4 is outside the type 0..3"),
    (COINS + "attribute N: 0..1 = ^max(1 for c: C where H(c))", "ranges over nothing"),
    (COINS + "attribute Y: Bool ~ any(Bernoulli(^2 * H(c)) for c: C)", "probability 2 is outside.*c = [1-4]"),
    ("param ^w: Prob\nattribute X: Bool ~ Bernoulli(w)", "`w` has no value"),
    ("param w: Prob = ^1.5", "between 0 and 1"),
    ("param w: Real = 1\nset ^ww = 2", "did you mean `w`"),
    ("const r[Bool] = ^[1, 2, 3]", "expected 2 items"),
    (COIN + "observe X\n^observe not X", "both true.*and false"),
    (COIN + "observe X likelihood {true: 1, false: 2}\n^observe X likelihood {true: 1}", "two likelihoods"),
    (COIN + "attribute Y: Bool\ndo ^X or Y", "sets an attribute"),
    ("attribute X: Bool\nconstraint X\nconstraint ^not X", "weight zero"),
    ("attribute ^X: Bool = Y\nattribute Y: Bool = X", "cycle: (X -> Y -> X|Y -> X -> Y)"),
    ("plate t: Time { attribute ^X(t): Bool }", "how many time slices"),
    ("plate t: Time { attribute X(t): Bool = ^X(t - 1) }\nskeleton { Time: 0..2 }", "no slice -1"),
    ("plate t: Time { attribute X(t): Bool; attribute Y(t): Bool = any(^X(u) for u: Time) }\nobserve X(1)", "forward"),
    ("class C\nskeleton { C: 1..99999 }\n^plate a: C, b: C, c: C { factor 2 }", "assignments"),
    ('^import "nowhere.pgm"', "no file nowhere.pgm"),
    ("^import std.genetic", "did you mean `std.genetics`"),
]


@pytest.mark.parametrize(("marked", "cause"), MISTAKES)
def test_mistake(marked, cause):
    before = marked[: marked.index("^")]
    message = failure(marked.replace("^", ""))
    assert message.startswith(f"<model>:{before.count(chr(10)) + 1}:{len(before) - before.rfind(chr(10))}: error")
    assert re.search(cause, message, re.DOTALL)


def test_all_errors_come_at_once_in_order_with_no_echoes():
    text = "attribute Y: Bool ~ Bernoulli(Smrt + Hrd)\nattribute Smart: Bol\nattribute Hard: Bool = Smart\nquery P(Z)"
    with pytest.raises(pgmdsl.PgmError) as raised:
        pgmdsl.loads(text)
    assert [each.span.text for each in raised.value.diagnostics] == ["Smrt", "Hrd", "Bol", "Z"]


def test_the_layout_of_a_message():
    assert failure("attribute 雨: Bool\nattribute Smart: Bool\nfactor 1 + 雨 * Smrt") == (
        "<model>:3:16: error: nothing named `Smrt` is declared\n"
        "    3 | factor 1 + 雨 * Smrt\n"
        "      |                 ^^^^\n"
        "  hint: did you mean `Smart`?"
    )


def test_impossible_evidence_names_only_the_part_that_conflicts():
    text = """plate n: 1..4 { attribute H(n): Bool ~ Bernoulli(0.5) }
        attribute Both: Bool = H(2) and H(3)
        observe H(1); observe H(2); observe H(4); observe not Both"""
    message = failure(text, "P(H(1) | H(3))").splitlines()[0]
    assert "H(2) = true, H(3) = true and Both = false cannot all hold" in message


def test_a_plan_past_the_memory_limit_is_refused_with_its_size():
    text = "plate i: 1..22 { attribute X(i): Bool }\nplate i: 1..22, j: 1..22 { feature i * X(i) * X(j) }"
    with pytest.raises(pgmdsl.PgmError, match=r"needs .*iB of memory, and the limit is 977 KiB"):
        pgmdsl.loads(text).ground().query("P(X(1))", method="exact", memory="1MB")


@pytest.mark.parametrize(
    "text",
    [
        "const a = " + "-(" * 5000 + "1" + ")" * 5000,
        "def f0(x) = x + x\n" + "".join(f"def f{n + 1}(x) = f{n}(f{n}(x))\n" for n in range(30)) + "const a = f30(1)",
        "def f0(x) = x\n" + "".join(f"def f{n + 1}(x) = f{n}(x) + f{n}(x)\n" for n in range(30)) + "const a = f30(1)",
        "attribute X: 1..10000000",
    ],
)
def test_small_programs_that_describe_huge_things_are_refused(text):
    assert re.search("the limit is|nests past", failure(text))


def test_ordering_beside_a_relation_that_is_not_symmetric_draws_a_warning():
    text = "class P\nrelation Knows(P, P)\nplate a: P, b: P where Knows(a, b) and a < b { factor 2 }"
    assert "drops the tuples of `Knows`" in str(*pgmdsl.loads(text).warnings)
    assert not pgmdsl.loads(text.replace("relation", "symmetric relation")).warnings
