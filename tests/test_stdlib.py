"""Each part of the standard library, against a closed form or an enumeration."""

import re
from collections import Counter
from itertools import combinations, pairwise, product
from math import comb, cosh, exp, factorial, log, prod, sinh

import pytest
from pytest import approx
from support import ROOT, ask, chance

import pgmdsl

MODULES = sorted(path.stem for path in (ROOT / "stdlib").glob("*.pgm"))
IMPORTS = "".join(f"import std.{name}\n" for name in MODULES)
PAGE = (ROOT / "docs/stdlib.md").read_text(encoding="utf-8")


def sigmoid(x):
    return 1 / (1 + exp(-x))


def log_sum(scores):
    return log(sum(map(exp, scores)))


@pytest.mark.parametrize("module", MODULES)
def test_the_page_gives_every_signature(module):
    source = (ROOT / f"stdlib/{module}.pgm").read_text(encoding="utf-8")
    for signature in re.findall(r"^def (\w+\(.*?\))", source, re.MULTILINE):
        assert re.sub(r": \w+", "", signature) in PAGE


def test_a_program_may_use_the_names_of_parameters_and_of_blood_groups():
    text = """
        type Letter = {p, q}
        const leak = 0.5
        attribute A: Bool ~ Bernoulli(0.3)
        attribute X: Bool ~ NoisyOr(T, Letter, Strength, leak / 5)
        plate x: Letter { attribute T(x): Bool ~ Bernoulli(leak) }
        def Strength(y) = if y == q then 0.8 else 0
    """
    assert chance(IMPORTS + text, "A") == approx(0.3)
    assert chance(IMPORTS + text, "X") == approx(1 - 0.9 * 0.6)


@pytest.mark.parametrize(
    "text",
    [
        "type Site = {a, b}; relation Edge(Site, Site); plate s: Site { attribute Up(s): Bool }; "
        "use Potts(Up, Site, Edge, 1)",
        "attribute B: AboGroup = AboPhenotype(OO)",
    ],
    ids=["a plate variable", "a value"],
)
def test_a_programs_names_are_not_ambiguous_inside_a_module(text):
    pgmdsl.loads(IMPORTS + text)


# std.cpds

PRIOR, STRENGTH = [0.2, 0.5, 0.7], [0.9, 0.6, 0.3]
PARENTS = f"""
    import std.cpds
    type Three = 0..2
    const prior[Three] = {PRIOR}
    const strength[Three] = {STRENGTH}
    plate i: Three {{ attribute On(i): Bool ~ Bernoulli(prior[i]) }}
    class Child {{ scale: Real }}
    relation Feeds(Three, Child)
    skeleton {{
      Child: fed, orphan
      Feeds(0, fed); Feeds(2, fed)
      fed.scale = 0.5; orphan.scale = 1
    }}
    def Own(i) = strength[i]
    def Scaled(i, c) = strength[i] * c.scale
"""
STRENGTHS_OF = {"All": dict(enumerate(STRENGTH)), "Some(fed)": {0: 0.45, 2: 0.15}, "Some(orphan)": {}}


def states_of_parents():
    for state in product([False, True], repeat=3):
        yield state, prod(p if on else 1 - p for p, on in zip(PRIOR, state))


@pytest.mark.parametrize(
    ("name", "last", "formula"),
    [
        ("NoisyOr", 0.1, lambda on, off: 1 - 0.9 * prod(1 - s for s in on)),
        ("NoisyAnd", 0.1, lambda on, off: 0.9 * prod(1 - s for s in off)),
        ("Logistic", -0.4, lambda on, off: sigmoid(sum(on) - 0.4)),
        ("Threshold", 0.6, lambda on, off: sum(on) > 0.599),
    ],
)
def test_a_bool_child_of_many_parents(name, last, formula):
    network = pgmdsl.loads(f"""{PARENTS}
        attribute All: Bool ~ {name}(On, Three, Own, {last})
        plate c: Child {{ attribute Some(c): Bool ~ {name}Via(On, Three, Feeds, c, Scaled, {last}) }}
    """).ground()
    for child, strengths in STRENGTHS_OF.items():
        joint = network.query(f"P(On(0), On(1), On(2), {child})").result
        for state, weight in states_of_parents():
            on, off = ([s for i, s in strengths.items() if state[i] == value] for value in (True, False))
            assert joint[",".join(map(str, [*state, True])).lower()] == approx(weight * formula(on, off))


@pytest.mark.parametrize(("leak", "leak_up_to"), [("low", [1, 1]), ("[0.7, 0.2, 0.1]", [0.7, 0.9])])
def test_noisy_max_multiplies_cumulative_chances(leak, leak_up_to):
    text = f"""{PARENTS}
        type Level = {{low, mid, high}}
        def Spread(s) = {{low: 1 - s, mid: 0.75 * s, high: 0.25 * s}}
        def Effect(i) = Spread(Own(i))
        def EffectOn(i, c) = Spread(Scaled(i, c))
        attribute All: Level ~ NoisyMax(On, Three, Effect, {leak})
        plate c: Child {{ attribute Some(c): Level ~ NoisyMaxVia(On, Three, Feeds, c, EffectOn, {leak}) }}
    """
    for child, strengths in STRENGTHS_OF.items():
        low, mid = (
            base * prod(1 - PRIOR[i] * s * above for i, s in strengths.items())
            for base, above in zip(leak_up_to, [1, 0.25])
        )
        assert ask(text, f"P({child})") == approx({"low": low, "mid": mid - low, "high": 1 - mid})


def test_hundreds_of_parents():
    text = """
        import std.cpds
        type Many = 1..200
        def Small(i) = 0.02
        plate i: Many { attribute On(i): Bool ~ Bernoulli(0.25) }
    """
    counts = [comb(200, k) * 0.25**k * 0.75 ** (200 - k) for k in range(201)]
    for cpd, expected in {
        "NoisyOr(On, Many, Small, 0.1)": 1 - 0.9 * 0.995**200,
        "NoisyAnd(On, Many, Small, 0.1)": 0.9 * 0.985**200,
        "Logistic(On, Many, Small, -2)": sum(p * sigmoid(0.02 * k - 2) for k, p in enumerate(counts)),
        "Threshold(On, Many, Small, 1)": sum(counts[50:]),
    }.items():
        assert chance(f"{text} attribute Y: Bool ~ {cpd}", "Y") == approx(expected)


def test_a_link_may_be_uncertain():
    text = f"""{PARENTS}
        plate i: Three, c: Child {{ attribute Wired(i, c): Bool ~ Bernoulli(0.4) }}
        plate c: Child {{ attribute Y(c): Bool ~ NoisyOrVia(On, Three, Wired, c, Scaled, 0) }}
    """
    assert chance(text, "Y(orphan)") == approx(1 - prod(1 - 0.4 * p * s for p, s in zip(PRIOR, STRENGTH)))


def test_noisy_causes_are_independent():
    text = PARENTS + "attribute Y: Bool ~ NoisyCause(On(0), 0.5) or NoisyCause(On(1), 0.5)"
    assert chance(text, "Y") == approx(1 - 0.9 * 0.75)


def test_multiplexer():
    text = PARENTS + "attribute Pick: Three ~ [0.1, 0.3, 0.6]; attribute Y: Bool = Multiplexer(On, Pick)"
    assert chance(text, "Y") == approx(0.1 * 0.2 + 0.3 * 0.5 + 0.6 * 0.7)
    assert chance(text, "Y == On(1) | Pick = 1") == approx(1)


def test_noisy_sensor():
    text = PARENTS + "attribute Y: Bool ~ NoisySensor(On(0), 0.9, 0.7)"
    assert chance(text, "On(0) | Y") == approx(0.2 * 0.9 / (0.2 * 0.9 + 0.8 * 0.3))


@pytest.mark.parametrize("colours", ["type Hue = {red, tan, sky}", "class Hue; skeleton { Hue: red, tan, sky }"])
def test_noisy_reading(colours):
    text = f"""
        import std.cpds
        {colours}
        attribute Truth: Hue ~ Choice(1 for h: Hue)
        attribute Seen: Hue ~ NoisyReading(Truth, Hue, 0.8)
    """
    assert ask(text, "P(Seen | Truth = tan)") == approx({"red": 0.1, "tan": 0.8, "sky": 0.1})


# std.relational


@pytest.mark.parametrize(("size", "bell_number"), [(1, 1), (2, 2), (3, 5), (4, 15), (5, 52)])
def test_equivalences_are_partitions(size, bell_number):
    text = f"""
        import std.relational
        class Thing
        skeleton {{ Thing: 1..{size} }}
        plate a: Thing, b: Thing {{ attribute Same(a, b): Bool }}
        use Equivalence(Same, Thing)
    """
    assert ask(text, "logZ()") == approx(log(bell_number))


@pytest.mark.parametrize(("name", "weight_of_none"), [("AtMostOne", 1), ("ExactlyOne", 0)])
def test_one_of_many(name, weight_of_none):
    text = f"""
        import std.relational
        plate i: 1..50 {{ attribute On(i): Bool; factor if On(i) then i else 1 }}
        use {name}(On, 1..50)
    """
    assert chance(text, "On(7)") == approx(7 / (weight_of_none + 1275))


@pytest.mark.parametrize(
    ("names", "ways"),
    [
        (["AtMostOneEach"], 5**3),
        (["ExactlyOneEach"], 4**3),
        (["OneToOne"], sum(comb(3, k) * comb(4, k) * factorial(k) for k in range(4))),
        (["OneToOne", "ExactlyOneEach"], 4 * 3 * 2),
    ],
)
def test_counting_functions_and_matchings(names, ways):
    text = "import std.relational; plate a: 1..3, b: 1..4 { attribute Goes(a, b): Bool }"
    assert ask(text + "".join(f"; use {name}(Goes, 1..3, 1..4)" for name in names), "logZ()") == approx(log(ways))


def test_saturating_influence():
    text = f"""{PARENTS}
        import std.relational
        plate c: Child {{ attribute Y(c): Bool ~ Bernoulli(0.8 * SaturatingInfluence(On, Three, Feeds, c, 0.4)) }}
    """
    assert chance(text, "Y(fed) | On(0), On(1), On(2)") == approx(0.8 * 0.64)
    assert chance(text, "Y(fed)") == approx(0.8 * (1 - (1 - 0.4 * 0.2) * (1 - 0.4 * 0.7)))
    assert chance(text, "Y(orphan)") == 0


# std.fields

RINGS = {
    "symmetric": "symmetric relation Edge(Site, Site); skeleton { Edge(1, 2); Edge(2, 3); Edge(3, 4); Edge(4, 1) }",
    "one way": "relation Edge(Site, Site); skeleton { Edge(1, 2); Edge(2, 3); Edge(3, 4); Edge(4, 1) }",
    "repeats and a loop": """
        relation Edge(Site, Site)
        skeleton { Edge(1, 2); Edge(2, 1); Edge(3, 2); Edge(3, 4); Edge(4, 1); Edge(3, 3) }
    """,
}


@pytest.mark.parametrize("ring", RINGS.values(), ids=RINGS)
def test_rings_have_the_partition_functions_of_their_transfer_matrices(ring):
    text = f"import std.fields; class Site; {ring}\n"
    ising = text + "plate s: Site { attribute Up(s): Bool }; use Ising(Up, Site, Edge, 0.7, 0.2)"
    middle, spread = exp(0.7) * cosh(0.2), (exp(1.4) * sinh(0.2) ** 2 + exp(-1.4)) ** 0.5
    assert ask(ising, "logZ()") == approx(log((middle + spread) ** 4 + (middle - spread) ** 4))
    assert chance(ising, "Up(1)") > 0.5
    potts = text + "plate s: Site { attribute Hue(s): {red, tan, sky} }; use Potts(Hue, Site, Edge, 0.7)"
    assert ask(potts, "logZ()") == approx(log((exp(0.7) + 2) ** 4 + 2 * (exp(0.7) - 1) ** 4))
    assert not pgmdsl.loads(potts).warnings


def test_boltzmann_machine():
    text = """
        import std.fields
        class Unit { bias: Real }
        relation Wire(Unit, Unit) { weight: Real }
        def Weight(a, b) = Wire(a, b).weight
        def Bias(u) = u.bias
        plate u: Unit { attribute On(u): Bool }
        use BoltzmannMachine(On, Unit, Wire, Weight, Bias)
        skeleton {
          Unit: p, q, r
          p.bias = 0.3; q.bias = -1; r.bias = 0.5
          Wire(p, q); Wire(p, q).weight = 2
          Wire(r, q); Wire(r, q).weight = -0.7
        }
    """
    scores = [0.3 * p - q + 0.5 * r + 2 * p * q - 0.7 * q * r for p, q, r in product([0, 1], repeat=3)]
    assert ask(text, "logZ()") == approx(log_sum(scores))
    assert chance(text, "On(q) | On(p), On(r)") == approx(sigmoid(-1 + 2 - 0.7))


@pytest.mark.parametrize(("rows", "columns"), [(2, 3), (1, 4)])
@pytest.mark.parametrize(
    ("type_", "use", "values", "field", "score"),
    [
        ("Bool", "IsingGrid(Cell, Row, Column, 0.6, -0.3)", [-1, 1], -0.3, lambda u, v: 0.6 * u * v),
        ("0..2", "PottsGrid(Cell, Row, Column, 0.6)", [0, 1, 2], 0, lambda u, v: 0.6 * (u == v)),
        ("0..2", "GridField(Cell, Row, Column, Rise)", [0, 1, 2], 0, lambda u, v: 0.4 * u * (v - 1)),
    ],
    ids=["IsingGrid", "PottsGrid", "GridField"],
)
def test_grids(rows, columns, type_, use, values, field, score):
    text = f"""
        import std.fields
        type Row = 1..{rows}
        type Column = 0..{columns - 1}
        def Rise(u, v) = 0.4 * u * (v - 1)
        plate i: Row, j: Column {{ attribute Cell(i, j): {type_} }}
        use {use}
    """
    cells = list(product(range(rows), range(columns)))
    edges = [(m, n) for (m, (i, j)), (n, (k, h)) in combinations(enumerate(cells), 2) if abs(i - k) + abs(j - h) == 1]
    first = Counter()
    for state in product(values, repeat=len(cells)):
        first[state[0]] += exp(field * sum(state) + sum(score(state[m], state[n]) for m, n in edges))
    assert ask(text, "logZ()") == approx(log(first.total()))
    assert list(ask(text, "P(Cell(1, 0))").values()) == approx([first[value] / first.total() for value in values])


def test_a_crf_is_normalised_for_each_input():
    text = """
        import std.fields
        const pair[Bool, Bool] = [[0.5, -1], [0.2, 0.9]]
        def Next(a, b) = b == a + 1
        def Score(i, tag) = 1.5 * (tag and Input(i))
        plate i: 0..2 { attribute Input(i): Bool ~ Bernoulli(0.3) }
        use LinearChainCRF(Marked, 0..2, Bool, Next, Score, pair)
    """
    pair = [[0.5, -1], [0.2, 0.9]]
    weights = {
        tags: exp(1.5 * (tags[0] + tags[2]) + sum(pair[a][b] for a, b in pairwise(tags)))
        for tags in product([0, 1], repeat=3)
    }
    expected = sum(weight for tags, weight in weights.items() if tags[1]) / sum(weights.values())
    assert chance(text, "Marked(1) | Input(0), not Input(1), Input(2)") == approx(expected)
    assert chance(text, "Input(1)") == approx(0.3)


# std.genetics


def test_mendelian_transmission_keeps_hardy_weinberg_proportions():
    text = """
        import std.genetics
        attribute Mother: 0..2 ~ HardyWeinberg(0.2)
        attribute Father: 0..2 ~ HardyWeinberg(0.2)
        attribute Child: 0..2 ~ Mendel(Mother, Father)
        attribute Passed: Bool ~ Transmitted(Child)
    """
    assert ask(text, "P(Mother)") == approx({"0": 0.64, "1": 0.32, "2": 0.04})
    assert ask(text, "P(Child)") == approx({"0": 0.64, "1": 0.32, "2": 0.04})
    assert ask(text, "P(Child | Mother = 1, Father = 1)") == approx({"0": 0.25, "1": 0.5, "2": 0.25})
    assert chance(text, "Passed") == approx(0.2)


ABO = """
    import std.genetics
    attribute Mother: AboGenotype ~ AboHardyWeinberg(0.3, 0.1)
    attribute Father: AboGenotype ~ AboHardyWeinberg(0.3, 0.1)
    attribute Child: AboGenotype ~ AboMendel(Mother, Father)
    attribute Group: AboGroup = AboPhenotype(Child)
"""


def test_abo_frequencies():
    assert ask(ABO, "P(Mother)") == approx({"OO": 0.36, "AO": 0.36, "AA": 0.09, "BO": 0.12, "BB": 0.01, "AB": 0.06})
    assert ask(ABO, "P(Group)") == approx({"O": 0.36, "A": 0.45, "B": 0.13, "AB": 0.06})


def test_abo_crosses_are_punnett_squares():
    network, genotypes = pgmdsl.loads(ABO).ground(), ["OO", "AO", "AA", "BO", "BB", "AB"]
    for mother, father in product(genotypes, repeat=2):
        square = Counter("".join(sorted(pair)) for pair in product(mother, father))
        result = network.query(f"P(Child | Mother = {mother}, Father = {father})").result
        assert result == approx({genotype: square[genotype] / 4 for genotype in genotypes})


# std.classifiers


def test_bernoulli_naive_bayes():
    text = """
        import std.classifiers
        type Kind = {good, bad}
        param rate[Kind, 1..3]: Prob = [[0.1, 0.4, 0.5], [0.6, 0.2, 0.9]]
        plate i: 1..2 { attribute Verdict(i): Kind ~ [0.7, 0.3] }
        use BernoulliNaiveBayes(Shows, 1..2, 1..3, Verdict, rate)
        observe Shows(1, 1); observe not Shows(1, 2)
    """
    good, bad = 0.7 * 0.1 * 0.6, 0.3 * 0.6 * 0.8
    assert ask(text, "P(Verdict(1))")["bad"] == approx(bad / (good + bad))
    assert ask(text, "P(Verdict(2))")["bad"] == approx(0.3)


def test_naive_bayes():
    text = """
        import std.classifiers
        class Fruit
        type Kind = {plum, lime}
        type Trait = {size, sweetness}
        type Level = {low, mid, high}
        param levels[Kind, Trait]: Dist(Level)
          = [[[0.2, 0.5, 0.3], [0.1, 0.2, 0.7]], [[0.6, 0.3, 0.1], [0.8, 0.15, 0.05]]]
        plate x: Fruit { attribute Species(x): Kind ~ [0.4, 0.6] }
        use NaiveBayes(Measured, Fruit, Trait, Level, Species, levels)
        observe Measured(f, size) = low
        observe Measured(f, sweetness) = mid
    """
    plum, lime = 0.4 * 0.2 * 0.2, 0.6 * 0.6 * 0.15
    assert ask(text, "P(Species(f))")["plum"] == approx(plum / (plum + lime))
    assert ask(text, "loglik()") == approx(log(plum + lime))
