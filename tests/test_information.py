"""Entropy and its kin against enumeration and closed forms."""

import json
import math
from random import Random

import numpy as np
import pytest
from joints import SEEDS, example
from support import ROOT, ask, failure

import pgmdsl
from pgmdsl.analysis.graph import MixedGraph
from pgmdsl.information import laws, merging, meter, route
from pgmdsl.information.huffman import huffman_code

STUDENT = (ROOT / "examples/student/student.pgm").read_text(encoding="utf-8")


def close(value):
    return pytest.approx(value, rel=1e-8, abs=1e-8)


def h(*chances):
    return -sum(chance * math.log2(chance) for chance in chances if chance)


def some(rng, names, least=1):
    return rng.sample(names, rng.randint(least, len(names) - 1))


def listed(names, given=()):
    return ", ".join(names) + (f" | {', '.join(given)}" if given else "")


@pytest.fixture(params=["tabulated", "summed out"])
def _either_way(request, monkeypatch):
    if request.param == "summed out":
        monkeypatch.setattr(meter, "MOST_JOINT_CELLS", 0)
        monkeypatch.setattr(route, "MOST_JOINT_CELLS", 0)
        monkeypatch.setattr(merging, "_FEWEST_ROWS", 4)


@pytest.mark.usefixtures("_either_way")
@pytest.mark.parametrize("seed", SEEDS)
def test_entropy_and_information_agree_with_enumeration(seed):
    (network, joint, *_), rng = example(seed), Random(seed)
    x, y, z = some(rng, joint.names), some(rng, joint.names), some(rng, joint.names, 0)[:3]
    assert network.query("entropy()").result == close(joint.entropy(joint.names))
    assert network.query(f"entropy({listed(x, z)})").result == close(joint.entropy(x + z) - joint.entropy(z))
    x, y = x[:2], y[:2]
    shared = joint.entropy(x + z) + joint.entropy(y + z) - joint.entropy(x + y + z) - joint.entropy(z)
    assert network.query(f"information({listed(x)}; {listed(y, z)})").result == close(shared)


@pytest.mark.parametrize("seed", SEEDS)
def test_two_models_compare_as_by_enumeration(seed, monkeypatch):
    monkeypatch.setattr(merging, "_FEWEST_ROWS", 4)
    (network, joint, unobserved, prior), rng = example(seed), Random(seed)
    analysis, names, x, z = network.analyze(), joint.names, some(rng, joint.names), some(rng, joint.names)
    whole = analysis.relative_entropy(unobserved).result
    assert whole == close(joint.divergence(prior, names))
    assert unobserved.analyze().relative_entropy(network, listed(x)).result == close(prior.divergence(joint, x))
    conditional = analysis.relative_entropy(unobserved, listed(x, z)).result
    assert conditional == close(joint.divergence(prior, x + z) - joint.divergence(prior, z))
    gaps = np.abs([joint.chances.get(values, 0) - chance for values, chance in prior.chances.items()])
    found = analysis.distance(unobserved).result
    assert found == close({"L1": sum(gaps), "L2": math.hypot(*gaps), "Linf": max(gaps), "variational": sum(gaps) / 2})
    assert found["L1"] ** 2 <= 2 * math.log(2) * whole + 1e-12  # Pinsker


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_the_chain_rules_hold_against_another_graph(seed):
    (*_, network, joint), rng = example(seed), Random(seed)
    analysis, names = network.analyze(), rng.sample(joint.names, len(joint.names))
    arrows = [(rng.randrange(child), child) for child in range(1, len(names))]
    tree = analysis.network_on(MixedGraph.of(names, arrows))
    lost = sum(joint.entropy([names[a], names[b]]) - joint.entropy([names[a]]) for a, b in arrows)
    whole = analysis.relative_entropy(tree).result
    assert whole == close(lost + joint.entropy(names[:1]) - joint.entropy(names))
    parts = [listed(names[:2]), listed(names[2:], names[:2])]
    assert sum(analysis.relative_entropy(tree, part).result for part in parts) == close(whole)
    assert sum(analysis.entropy(part).result for part in parts) == close(analysis.entropy().result)


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_a_ranking_agrees_with_enumeration(seed):
    (network, joint, *_), rng = example(seed), Random(seed)
    target, *given = rng.sample(joint.names, rng.choice([1, 2]))
    ranking, base = network.analyze().rank(listed([target], given)).result, [target, *given]
    assert list(ranking.values()) == close(sorted(ranking.values(), reverse=True))
    for name in set(joint.names) - set(base):
        bits = joint.entropy(base) + joint.entropy([name, *given]) - joint.entropy([name, *base]) - joint.entropy(given)
        assert ranking.get(name, 0) == close(bits)


def noisy_or(count, strength):
    return f"""
        plate i: 1..{count} {{ attribute Cause(i): Bool ~ Bernoulli(0.2) }}
        attribute Effect: Bool ~ any(Bernoulli({strength}) for i: 1..{count} where Cause(i))
    """


def test_the_draws_of_a_wide_noisy_or_add_no_entropy():
    effect = sum(math.comb(80, k) * 0.2**k * 0.8 ** (80 - k) * h(0.9**k, 1 - 0.9**k) for k in range(81))
    answer = pgmdsl.loads(noisy_or(80, 0.1)).ground().query("entropy()")
    assert answer.exact
    assert answer.result == close(80 * h(0.2, 0.8) + effect)


def test_a_sum_too_wide_to_tabulate_is_estimated_and_says_so(monkeypatch):
    network, other = (pgmdsl.loads(noisy_or(8, f"i / {scale}")).ground() for scale in (10, 20))
    questions = [lambda: network.query("entropy()"), lambda: network.analyze().relative_entropy(other)]
    truths = [question().result for question in questions]
    monkeypatch.setattr(laws, "MOST_SUMMED_CELLS", 32)
    monkeypatch.setattr(meter, "MOST_JOINT_CELLS", 0)
    monkeypatch.setattr("pgmdsl.information.sampled._MOST_COPIES", 200)
    for question, truth in zip(questions, truths):
        answer = question()
        assert not answer.exact
        assert abs(answer.result - truth) < 4 * answer.diagnostics["standard_error"] < 0.1
    with pytest.raises(pgmdsl.PgmError, match="too large a table"):
        network.query("entropy()", method="exact")


def test_families_that_are_hard_together_are_taken_apart():
    pairs = """
        plate i: 1..30 { attribute X(i): Bool ~ Bernoulli(0.5) }
        plate i: 1..30, j: 1..30 where i < j { attribute Y(i, j): Bool ~ Bernoulli(if X(i) == X(j) then 0.9 else 0.5) }
    """
    answer = pgmdsl.loads(pairs).ground().query("entropy()", memory="64MB")
    assert answer.exact
    assert answer.result == close(30 + 435 * (h(0.9, 0.1) + 1) / 2)


def grid(weight):
    return pgmdsl.loads(f"""
        plate i: 1..8, j: 1..8 {{
          attribute X(i, j): Bool
          feature {weight} * ((i < 8 and X(i, j) == X(i + 1, j)) + (j < 8 and X(i, j) == X(i, j + 1)))
        }}
    """).ground()


def test_the_bethe_entropy_says_that_it_is_approximate():
    answer = grid(0.2).query("entropy()", method="bp")
    assert not answer.exact and answer.diagnostics["converged"]
    assert answer.result == pytest.approx(grid(0.2).query("entropy()").result, rel=1e-3)


def test_by_default_an_estimate_gives_its_error():
    """The Bethe entropy of this grid is over twice the truth."""
    answer, truth = grid(1.3).query("entropy()", memory="3KB", time=4), grid(1.3).query("entropy()").result
    assert not answer.exact
    assert abs(answer.result - truth) < min(answer.diagnostics["estimated_error"], truth / 4)


def test_information_and_independence_read_a_query_alike():
    text = """
    plate c: 1..3 { attribute On(c): Bool ~ Bernoulli(0.3); attribute Seen(c): Bool ~ Bernoulli(0.1 + 0.8 * On(c)) }
    def Both() = On(1) and On(2)
    """
    network = pgmdsl.loads(text).ground()
    for statement in ("On(1); On(2) | Both()", "On(1); On(2) | Both() = true", "Seen(c); On for c: 1..3 where c > 1"):
        bits = network.query(f"information({statement})").result
        assert network.query(f"independent({statement})").result == (bits < 1e-12)


def test_whole_attributes_generators_and_expressions():
    coins = "plate i: 1..40 { attribute X(i): Bool ~ Bernoulli(0.25)\n attribute Y(i): Bool = not X(i) }"
    assert ask(coins, "entropy(X)") == close(40 * h(0.25, 0.75)) == ask(coins, "information(X; Y)")
    assert ask(coins, "entropy(Y | X)") == 0
    assert ask(coins, "entropy(X(i) for i: 1..40 where i < 4 | Y(1))") == close(2 * h(0.25, 0.75))
    assert ask(coins, "entropy(X(1) + X(2))") == close(h(1 / 16, 6 / 16, 9 / 16))
    assert ask(coins, "entropy(X(1), X(2) | X(1) + X(2))") == close(6 / 16)
    assert ask(coins, "entropy(X(1), X(2) | X(1) != X(2))") == close(1)
    assert ask(coins, "entropy(| do(X(1) = true), not X(2))") == close(38 * h(0.25, 0.75))


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("entropy(Grade; Difficulty)", "takes one group"),
        ("information(Grade)", "two groups"),
        ("entropy(Grad)", "did you mean `Grade`"),
        ("entropy(| Grade = A, Grade = B)", "impossible"),
        ("entropy(| Grade = A or Grade = B, Grade = C)", "impossible"),
    ],
)
def test_a_bad_query(query, message):
    assert message in failure(STUDENT, query)


def test_values_are_matched_by_label_and_variables_by_name():
    first = pgmdsl.analyze(pgmdsl.loads("attribute X: {a, b, c} ~ [0.5, 0.25, 0.25]"))
    second = pgmdsl.loads("attribute W: Bool\nattribute X: {c, a, b} ~ [0.5, 0.25, 0.25]")
    assert first.relative_entropy(second, "X").result == close(0.25)
    assert first.distance(second, "X").result["Linf"] == close(0.25)
    assert first.relative_entropy(second, "X | X != b").result == close(1 / 3)
    with pytest.raises(pgmdsl.PgmError, match="the first model has no variable W"):
        first.relative_entropy(second)
    with pytest.raises(pgmdsl.PgmError, match="and a, b in the second"):
        first.relative_entropy(pgmdsl.loads("attribute X: {a, b}"))


def test_an_infinite_relative_entropy_is_valid_json():
    answer = pgmdsl.analyze(pgmdsl.loads("attribute X: Bool")).relative_entropy(
        pgmdsl.loads("attribute X: Bool = true")
    )
    assert answer.result == math.inf
    assert '"infinity"' in json.dumps(answer.to_dict(), allow_nan=False)


def shortest(chances):
    """The least expected length of a prefix code, by trying every first split."""
    if len(chances) == 1:
        return 0
    halves = (
        [[p for at, p in enumerate(chances) if mask >> at & 1 == bit] for bit in (0, 1)]
        for mask in range(1, 2 ** (len(chances) - 1))
    )
    return sum(chances) + min(shortest(left) + shortest(right) for left, right in halves)


@pytest.mark.parametrize("size", range(1, 7))
def test_a_huffman_code_is_a_shortest_prefix_code(size):
    chances = np.random.default_rng(size).dirichlet([0.6] * size).tolist()
    *words, unused = huffman_code([*chances, 0])
    assert unused is None
    assert sum(one.startswith(two) for one in words for two in words) == size
    assert np.dot(chances, list(map(len, words))) == close(shortest(chances))


def test_a_huffman_code_stands_beside_the_entropy():
    found = pgmdsl.analyze(pgmdsl.loads(STUDENT)).huffman("Grade | Intelligence = high, Difficulty = hard").result
    assert [len(found["code"][grade]) for grade in "ABC"] == [1, 2, 2]
    assert (found["expected_length"], found["entropy"]) == close((1.5, h(0.5, 0.3, 0.2)))


@pytest.mark.parametrize("merges", [False, True])
def test_rows_that_are_alike_are_summed_once(merges, monkeypatch):
    """Rows differ in a table, in their evidence or in their wiring. Given G, their entropies add up."""
    monkeypatch.setattr(merging, "_FEWEST_ROWS", 1 if merges else 2**30)
    model = pgmdsl.loads("""class Row { p: Real; turned: Bool }; attribute G: Bool ~ Bernoulli(0.4)
        plate r: Row {
          attribute A(r): Bool ~ Bernoulli(if G then 0.7 else 0.2); attribute B(r): Bool ~ Bernoulli(0.5)
          attribute Z(r): Bool ~ Bernoulli(if (if r.turned then A(r) else B(r)) and G then r.p else 0.1)
          attribute Y(r): Bool ~ Bernoulli(if Z(r) then 0.8 else 0.3)
          attribute E(r): Bool ~ Bernoulli(if Z(r) then 0.6 else 0.2)
        }""")
    kinds = [(p, turned, seen) for p in (0.5, 0.9) for turned in (False, True) for seen in (None, False, True)]
    rows = [each for copy in range(3) for each in kinds[4 * copy :]]

    def entropy(rows, given):
        p, turned, seen = map(list, zip(*rows))
        network = model.ground(Row={"id": range(len(rows)), "p": p, "turned": turned, "E": seen})
        return network.query(f"entropy(A, B, Y | {given})").result, network

    true, false = (sum(entropy([each], f"G = {state}")[0] for each in rows) for state in ("true", "false"))
    found, network = entropy(rows, "G")
    chance = network.query("P(G)").result["true"]
    assert found == close(chance * true + (1 - chance) * false)
