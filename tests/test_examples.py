"""Every example runs as its README row says, and its own queries give independently derived numbers."""

import csv
import json
import re
from collections import defaultdict
from itertools import combinations, pairwise, product
from math import exp, log, prod

import pytest
from pytest import approx
from support import ROOT

import pgmdsl
from pgmdsl.cli.main import main

EXAMPLES = ROOT / "examples"
COMMANDS = {
    command.split()[0]: command.split()
    for command in re.findall(r"`pgm query (.*?)`", (EXAMPLES / "README.md").read_text(encoding="utf-8"))
}
BOOLS = (False, True)


def network(folder, name=None):
    model, *data = (ROOT / each for each in COMMANDS[f"examples/{folder}/{name or folder}.pgm"])
    return pgmdsl.load(model).ground(*data)


def answers(folder, name=None):
    """The results of the file's queries, in order, with each distribution over Bool as its chance of true."""

    def short(result):
        if not isinstance(result, dict):
            return result
        return result["true"] if "true" in result else {key: short(each) for key, each in result.items()}

    net = network(folder, name)
    return [short(net.query(query).result) for query in net.model.queries]


def rows(path):
    return list(csv.DictReader((EXAMPLES / path).read_text(encoding="utf-8").splitlines()))


def bernoulli(p, value):
    return p if value else 1 - p


def mean(weights, of, given=lambda _: True):
    """The expectation of a function, under weights on states."""
    kept = {state: weight for state, weight in weights.items() if given(state)}
    return sum(weight * of(state) for state, weight in kept.items()) / sum(kept.values())


@pytest.mark.parametrize("path", sorted(path.relative_to(ROOT).as_posix() for path in EXAMPLES.rglob("*.pgm")))
def test_the_command_in_the_readme_runs_without_warnings(path, capsys, monkeypatch):
    monkeypatch.chdir(ROOT)
    assert main(["query", *COMMANDS[path], "--json"]) == 0
    out, err = capsys.readouterr()
    assert json.loads(out)
    assert all(line.startswith("pgm: ") for line in err.splitlines())  # progress, which a slow run shows


def test_the_readme_lists_only_what_exists():
    assert all((ROOT / path).exists() for command in COMMANDS.values() for path in command)


def test_student():
    _, after_c, after_hard, after_do, _ = answers("student")
    high, low = 0.3 * (0.6 * 0.02 + 0.4 * 0.2), 0.7 * (0.6 * 0.3 + 0.4 * 0.7)
    assert after_c["high"] == approx(high / (high + low))
    assert after_hard["high"] == approx(0.3 * 0.2 / (0.3 * 0.2 + 0.7 * 0.7))
    assert after_do["high"] == approx(0.3)


def test_misconception():
    weights = {
        (a, b, c, d): [[30, 5], [1, 10]][a][b] * 100 ** ((b == c) + (c != d) + (d == a))
        for a, b, c, d in product(BOOLS, repeat=4)
    }
    b, _, b_without_c, _, log_z = answers("misconception")
    assert b == approx(mean(weights, lambda s: s[1]))
    assert b_without_c == approx(mean(weights, lambda s: s[1], lambda s: not s[2]))
    assert log_z == approx(log(sum(weights.values())))


def test_university():
    table = {(0, 0): [0.3, 0.4, 0.3], (0, 1): [0.05, 0.25, 0.7], (1, 0): [0.9, 0.08, 0.02], (1, 1): [0.5, 0.3, 0.2]}
    grades = [tuple(row.values()) for row in rows("university/data/Takes.csv")]
    students, courses = (sorted({row[place] for row in grades}) for place in (0, 1))
    weights = {}
    for state in product(BOOLS, repeat=len(students + courses)):
        value = dict(zip(students + courses, state))
        prior = prod(bernoulli(0.3 if name in students else 0.4, each) for name, each in value.items())
        weights[state] = prior * prod(table[value[s], value[c]]["ABC".index(g)] for s, c, g in grades if g)
    expected = {f"Smart({name})": mean(weights, lambda s, i=i: s[i]) for i, name in enumerate(students)}
    assert answers("university")[0] == approx(expected)


def test_smokers():
    people = [list(row.values()) for row in rows("smokers/data/Person.csv")]
    header = list(rows("smokers/data/Person.csv")[0])
    names = [row[0] for row in people]
    friends = {frozenset(map(names.index, row.values())) for row in rows("smokers/data/Friends.csv")}

    def allowed(row, column):
        cell = row[[each.lower() for each in header].index(column)]
        return [cell in ("yes", "true")] if cell else BOOLS

    weights = {
        smokes: exp(1.1 * sum(smokes[a] == smokes[b] for a, b in friends))
        * prod(
            sum(exp(-1.2 * ill + 1.5 * (ill or not habit)) for ill in allowed(row, "cancer"))
            for row, habit in zip(people, smokes)
        )
        for smokes in product(*(allowed(row, "smokes") for row in people))
    }
    expected = {f"Smokes({name})": mean(weights, lambda s, i=i: s[i]) for i, name in enumerate(names)}
    assert answers("smokers")[0] == approx(expected)


def test_umbrella():
    seen = [row["umbrella"] for row in rows("umbrella/diary.csv")]
    weights = {
        rain: 0.5
        * prod(bernoulli(0.7, a == b) for a, b in pairwise(rain))
        * prod(bernoulli(0.9 if wet else 0.2, cell == "yes") for wet, cell in zip(rain, seen) if cell)
        for rain in product(BOOLS, repeat=len(seen))
    }
    rain, _, loglik = answers("umbrella")
    assert list(rain.values()) == approx([mean(weights, lambda s, i=i: s[i]) for i in range(len(seen))])
    assert loglik == approx(log(sum(weights.values())))


def test_pedigree():
    people, risk = rows("pedigree/family.csv"), [0.001, 0.001, 0.9]
    names, weights = [row["name"] for row in people], {(): 1.0}
    for row in people:  # parents come before their children
        earlier, weights = weights, {}
        for state, weight in earlier.items():
            m, f = (state[names.index(row[key])] / 2 if row[key] else 0.02 for key in ("mother", "father"))
            for copies, p in enumerate([(1 - m) * (1 - f), m + f - 2 * m * f, m * f]):
                likelihood = bernoulli(risk[copies], row["affected"] == "yes") if row["affected"] else 1
                if p:
                    weights[*state, copies] = weight * p * likelihood
    _, baby, carriers = answers("pedigree")
    assert baby == approx(mean(weights, lambda s: risk[s[-1]]))
    assert carriers == approx(mean(weights, lambda s: s.count(1)))


def test_blood_types():
    nora, quin, sami = answers("blood_types")
    assert nora["AO"] == approx(1)
    assert quin == approx(dict.fromkeys(["O", "A", "B", "AB"], 0.25))
    assert (sami["AA"], sami["AO"]) == approx((0.3 / 0.9, 0.6 / 0.9))  # the father's allele is A or O


def test_flat_tire():
    weights = {
        tires: sum(share * prod(bernoulli(p, each) for each in tires) for share, p in [(0.1, 0.2), (0.9, 0.01)])
        for tires in product(BOOLS, repeat=4)
    }
    pulling = {tires: weight * (0.9 if any(tires) else 0.05) for tires, weight in weights.items()}
    assert answers("flat_tire") == approx(
        [
            mean(pulling, any),
            mean(weights, lambda s: s[2], any),
            mean(weights, lambda s: s[2], lambda s: s[0]),
            0.8,
            0.8,
            0.1 + 0.7 * mean(weights, any, lambda s: not s[0]),
            0.1 + 0.7 * mean(pulling, any, lambda s: not s[0]),
        ]
    )


def test_the_three_forms_of_the_job_offer_agree():
    assert answers("job_offer") == approx([0.21 * 0.9 + 0.79 * 0.35] * 3 + [0.9, 0.35, 0.35, 0.35])
    net = network("job_offer")
    for form, applies, score, letter in product(["ByTree", "ByRules", "ByDiagram"], BOOLS, BOOLS, BOOLS):
        known = net.observe({"Applies": applies, "HighScore": score, "StrongLetter": letter})
        expected = 0.9 if applies and score else 0.6 if letter else 0.1
        assert known.query(f"P({form})").result["true"] == approx(expected)


def test_multinet():
    place, *wilts = answers("multinet")
    heated, outdoors = 0.1 + 0.7 * 0.7, 0.1 + 0.6 * (0.3 * 0.5 + 0.7 * 0.2)
    assert place["indoors"] == approx(0.6 * heated / (0.6 * heated + 0.4 * outdoors))
    assert wilts == approx([0.1 + 0.7 * 0.45, 0.1 + 0.7 * 0.45, heated, outdoors, 0.7, outdoors])


def test_similarity():
    everything, by_smell, by_all_signs = answers("similarity")
    weights = [0.5 * 0.1 * 0.05 * 0.7, 0.2 * 0.95 * 0.05 * 0.7, 0.2 * 0.95 * 0.9 * 0.7, 0.1 * 0.95 * 0.9 * 0.98]
    assert list(everything.values()) == approx([weight / sum(weights) for weight in weights])
    assert by_smell["plugs"] == approx(0.2 * 0.7 / (0.2 * 0.7 + 0.1 * 0.98))
    assert by_all_signs == approx(by_smell)


def test_diagnosis():
    prevalence = {row["disease"]: float(row["prevalence"]) for row in rows("diagnosis/diseases.csv")}
    findings, causes = {row["finding"]: row for row in rows("diagnosis/findings.csv")}, rows("diagnosis/causes.csv")

    def shows(finding, ill):
        strengths = [row["strength"] for row in causes if row["finding"] == finding and row["disease"] in ill]
        return 1 - prod(1 - float(each) for each in [findings[finding]["leak"], *strengths])

    weights = {
        ill: prod(bernoulli(p, name in ill) for name, p in prevalence.items())
        * prod(bernoulli(shows(name, ill), row["present"] == "yes") for name, row in findings.items() if row["present"])
        for size in range(len(prevalence) + 1)
        for ill in combinations(prevalence, size)
    }
    has, explained_away, chest_pain, best = answers("diagnosis")
    assert has == approx({f"Has({name})": mean(weights, lambda s, name=name: name in s) for name in prevalence})
    assert explained_away == approx(mean(weights, lambda s: "flu" in s, lambda s: "pneumonia" in s))
    assert explained_away < has["Has(flu)"] / 2
    assert chest_pain == approx(mean(weights, lambda s: shows("chest_pain", s)))
    assert tuple(name for name in prevalence if best[f"Has({name})"] == "true") == max(weights, key=weights.get)


def test_reliability():
    old, new = (0.98 * (1 - (1 - motor * 0.95) ** 2) for motor in (0.9, 0.99))
    one_down, two_down = 0.99 * (1 - old), 0.99 * (1 - old) * (1 - new)
    assert answers("reliability") == approx(
        [
            0.99 * (new**2 + 2 * old * new * (1 - new)),
            one_down / (one_down + 0.01),
            two_down / (two_down + 0.01),
            0.9 * 0.05 / (1 - 0.9 * 0.95),
        ]
    )


def test_teaching():
    ashby, corvo = 0, 2
    theory, systems = [4, 4, 1], [1, 1, 4]
    weights = {
        (teachers, engaging): prod(
            share[teacher] * bernoulli(0.9 if engaging[teacher] else 0.2, liked)
            for teacher, share, liked in zip(teachers, [theory, theory, systems, systems], [True, False, True, False])
        )
        for teachers in product(range(3), range(3), [ashby], range(3))
        for engaging in product(BOOLS, repeat=3)
    }
    teacher, engaging, shared, area, load = answers("teaching")
    assert teacher["Teacher(logic)"]["ashby"] == approx(mean(weights, lambda s: s[0][0] == ashby))
    assert list(engaging.values()) == approx([mean(weights, lambda s, i=i: s[1][i]) for i in range(3)])
    assert shared == approx(mean(weights, lambda s: s[0][0] == s[0][1])) and shared < 33 / 81
    assert area["systems"] == approx(mean(weights, lambda s: s[0][3] == corvo))
    assert load == approx(mean(weights, lambda s: s[0].count(ashby)))


def assert_matches(results, weights):
    """A state gives each mention the number of its person."""
    with_first, through_third, *_ = results
    assert list(with_first.values()) == approx([mean(weights, lambda s, i=i: s[0] == s[i]) for i in range(4)])
    assert through_third == approx(mean(weights, lambda s: s[0] == s[1], lambda s: s[1] == s[2]))


def test_mentions_by_an_equivalence():
    agreement = {(0, 1): 1, (0, 2): -3, (0, 3): 0, (1, 2): 1, (1, 3): -2, (2, 3): -6}
    partitions = {tuple(map(state.index, state)) for state in product(range(4), repeat=4)}
    weights = {s: exp(sum(score for (a, b), score in agreement.items() if s[a] == s[b])) for s in partitions}
    assert_matches(answers("mentions", "same"), weights)


def test_mentions_by_reference():
    mentions, weights = rows("mentions/data/Mention.csv"), defaultdict(float)
    for names in product(product(["dana", "dirk"], ["marsh", "march"]), repeat=3):
        for refers in product(range(3), repeat=4):
            weights[refers] += prod(
                (0.3 if row["given_name"] == "d" else 0.7 * (row["given_name"] == names[person][0]))
                * bernoulli(0.9, row["surname"] == names[person][1])
                for row, person in zip(mentions, refers)
            )
    assert_matches(answers("mentions", "refers"), weights)


def test_marketing():
    leaders = [[], [0], [0], [0], [2], [1, 2, 3]]  # of ash, bo, cai, dee, eli and fay

    def sales(offered):
        weights = {
            buys: prod(
                bernoulli(0.55 + 0.35 * (1 if p == offered else 0.1) - 0.5 ** (1 + sum(buys[q] for q in led)), buys[p])
                for p, led in enumerate(leaders)
            )
            for buys in product(BOOLS, repeat=6)
        }
        return mean(weights, sum)

    assert answers("marketing") == approx([0.05, 0.3, 0.425, 0.4875, sales(0), sales(5)])
    assert sales(0) > sales(5)


def test_labelling():
    transition, small = [[0.5, 0, 0], [0, 1.5, -1], [0, -1, 1.5]], [3, 0, 0]
    sentences = {
        ("Vale_1", 2): [small, [0, 4, 1.5], [0, 1.5, 1.5], small],
        ("Vale_2", 3): [small, small, [0, 1.5, 3.5], [0, 1.5, 1.5]],
    }
    marginals, best = answers("labelling")
    for (word, place), scores in sentences.items():
        weights = {
            tags: exp(sum(row[t] for row, t in zip(scores, tags)) + sum(transition[a][b] for a, b in pairwise(tags)))
            for tags in product(range(3), repeat=4)
        }
        expected = [mean(weights, lambda s, at=place, tag=tag: s[at] == tag) for tag in range(3)]
        assert list(marginals[f"Label({word})"].values()) == approx(expected)
    assert " ".join(best.values()) == "other person person other other other place place"
