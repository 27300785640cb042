"""The readers other than BIF's, on one small network written in each format."""

import gzip
import random
import re
import subprocess
import sys

import numpy as np
import pytest

import pgmdsl
from pgmdsl.formats import read_networks

WET = [[[0.9, 0.1], [0.8, 0.2], [0.7, 0.3]], [[0.6, 0.4], [0.45, 0.55], [0, 1]]]
NUMBERS = "0.9 0.1 0.8 0.2 0.7 0.3 0.6 0.4 0.45 0.55 0 1"

XMLBIF = f"""<?xml version="1.0" encoding="UTF-8"?>
<BIF VERSION="0.3"><NETWORK><NAME>jardín</NAME>
<VARIABLE TYPE="nature"><NAME>Rain</NAME><OUTCOME>dry</OUTCOME><OUTCOME>rainy</OUTCOME></VARIABLE>
<VARIABLE><NAME>Soil</NAME><OUTCOME>sand</OUTCOME><OUTCOME>loam</OUTCOME><OUTCOME>clay</OUTCOME></VARIABLE>
<VARIABLE><NAME>Wet</NAME><OUTCOME>no</OUTCOME><OUTCOME>yes</OUTCOME><PROPERTY>at = (1, 2)</PROPERTY></VARIABLE>
<DEFINITION><FOR>Rain</FOR><TABLE>0.75 0.25</TABLE></DEFINITION>
<DEFINITION><FOR>Soil</FOR><TABLE>0.5 0.3 0.2</TABLE></DEFINITION>
<DEFINITION><FOR>Wet</FOR><GIVEN>Rain</GIVEN><GIVEN>Soil</GIVEN>
<TABLE>{NUMBERS}</TABLE></DEFINITION>
</NETWORK></BIF>
"""
WET_CPT = f"""<cpt id="Wet"><state id="no" /><state id="yes" /><parents>Rain Soil</parents>
<probabilities>{NUMBERS}</probabilities></cpt>"""
XDSL = f"""<?xml version="1.0" encoding="UTF-8"?>
<smile version="1.0" id="jardín"><nodes>
<cpt id="Rain"><state id="dry" /><state id="rainy" /><probabilities>0.75 0.25</probabilities></cpt>
<cpt id="Soil"><state id="sand"/><state id="loam"/><state id="clay"/><probabilities>0.5 0.3 0.2</probabilities></cpt>
{WET_CPT}
</nodes></smile>
"""
NET = """net { node_size = (80 40); note = "50% \\"wet\\"; }"; }
node Rain { states = ("dry" "rainy"); }
discrete node Soil { label = "soil"; states = ("sand" "loam" "clay"); }
node Wet { states = ("no" "yes"); }
potential (Rain) { data = (0.75 0.25); }
potential (Soil |) { data = (0.5 0.3 0.2); }
potential (Wet | Rain Soil) {
  data = (((0.9 0.1) (0.8 0.2) (0.7 0.3))  % dry; "1" (
          ((0.6 0.4) (0.45 0.55) (0 1)));
}
"""
UAI = f"""BAYES
3
2 3 2
3
1 0
1 1
3 0 1 2
2 0.75 0.25
3 0.5 0.3 0.2
12 {NUMBERS}
"""
SAMPLES = {"xmlbif": XMLBIF, "xdsl": XDSL, "net": NET, "uai": UAI}
DETERMINISTIC = """<deterministic id="Wet"><state id="no" /><state id="yes" /><parents>Rain Soil</parents>
<resultingstates>no no yes yes no yes</resultingstates></deterministic>"""
NOISY_MAX = """<noisymax id="Wet"><state id="soaked" /><state id="damp" /><state id="no" /><parents>Rain Soil</parents>
<strengths>1 0 2 0 1</strengths>
<parameters>0.5 0.3 0.2 0 0 1 0.1 0.4 0.5 0 0.2 0.8 0 0 1 0.01 0.09 0.9</parameters></noisymax>"""


@pytest.fixture
def save(tmp_path):
    def save(ending, content):
        path = tmp_path / f"garden.{ending}"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


def refusal(*paths):
    with pytest.raises(pgmdsl.PgmError) as caught:
        pgmdsl.load(*paths).ground()
    assert caught.value.diagnostics[0].hint
    return caught.value.diagnostics[0]


SPELLINGS = [
    *SAMPLES.items(),
    *((f"{ending}.gz", gzip.compress(text.encode())) for ending, text in SAMPLES.items()),
    *((ending.upper(), "\ufeff" + text.replace("\n", "\r\n")) for ending, text in SAMPLES.items()),
    ("xml", XMLBIF.replace("UTF-8", "ISO-8859-1").encode("latin-1")),
    ("bifxml", XMLBIF.replace("UTF-8", "UTF-16").encode("utf-16")),
    ("xml", XMLBIF.replace("<BIF ", "<!DOCTYPE BIF [<!ELEMENT BIF (NETWORK)*>]><BIF ")),
    ("xml", XMLBIF.replace("0.8 ", "<!-- a row -->\n<![CDATA[0.8]]>\t")),
    ("net", "class garden { inputs = ();" + NET[NET.index("\n") :] + "}"),
    ("net", NET.replace('"', "").partition("\n")[2]),
    ("uai", "c a comment\n# another\n" + UAI),
]


@pytest.mark.parametrize(("ending", "content"), SPELLINGS, ids=range(len(SPELLINGS)))
def test_every_spelling_gives_the_same_network(save, ending, content):
    rain, soil, wet = read_networks([save(ending, content)]).nodes
    assert wet.parents == (rain.name, soil.name) in [("Rain", "Soil"), ("X0", "X1")]
    assert soil.states in [("sand", "loam", "clay"), ("0", "1", "2")]
    assert wet.table.tolist() == WET


def test_deterministic_node(save):
    wet = read_networks([save("xdsl", XDSL.replace(WET_CPT, DETERMINISTIC))]).nodes[2]
    assert wet.table[..., 1].tolist() == [[0, 0, 1], [1, 0, 1]]


def test_noisy_max_is_the_max_of_its_causes(save):
    wet = read_networks([save("xdsl", XDSL.replace(WET_CPT, NOISY_MAX))]).nodes[2]
    by_rain, by_soil = [[0, 0, 1], [0.5, 0.3, 0.2]], [[0, 0.2, 0.8], [0, 0, 1], [0.1, 0.4, 0.5]]
    expected = np.zeros((2, 3, 3))
    for rain, soil, a, b, c in np.ndindex(2, 3, 3, 3, 3):
        expected[rain, soil, min(a, b, c)] += by_rain[rain][a] * by_soil[soil][b] * [0.01, 0.09, 0.9][c]
    assert wet.table == pytest.approx(expected)


@pytest.mark.parametrize(
    ("attributes", "states"),
    [
        ("", ("0", "1")),
        ("subtype = boolean;", ("false", "true")),
        ("subtype = number; state_values = (2 5);", ("2", "5")),
        ("subtype = interval; state_values = (0 1 5);", ("0 - 1", "1 - 5")),
    ],
)
def test_hugin_states_without_labels(save, attributes, states):
    text = NET.replace('("no" "yes");', f'("" ""); {attributes}')
    assert read_networks([save("net", text)]).nodes[2].states == states


@pytest.mark.parametrize("ending", ["xmlbif", "xdsl", "net"])
def test_rounded_rows_are_accepted_and_wrong_ones_named(save, ending):
    thirds = SAMPLES[ending].replace("0.5 0.3 0.2", "0.3333 0.3333 0.3333")
    assert read_networks([save(ending, thirds)]).nodes[1].table == pytest.approx([1 / 3] * 3, abs=1e-15)
    found = refusal(save(ending, SAMPLES[ending].replace("0.45 0.55", "0.45 0.45")))
    assert "`Wet | Rain = rainy, Soil = loam` sum to 0.9" in found.message
    assert found.span.text == "0.45"


FAULTS = [
    ("xmlbif", "<GIVEN>Soil", "<GIVEN>Soyl", 8, "did you mean `Soil`"),
    ("xmlbif", 'TYPE="nature"', 'TYPE="decision"', 3, "influence diagram"),
    ("xmlbif", "loam", "sand", 4, "the state `sand` twice"),
    ("xmlbif", "loam", " ", 4, "gives no name"),
    ("xmlbif", "loam", "a<b/>", 4, "holds only text"),
    ("xmlbif", "loam", "R&D", 4, "not well-formed"),
    ("xmlbif", "0.8 0.2", "0.8", 9, "has 11 numbers, but `Wet` needs 12"),
    ("xmlbif", "0.8 0.2", "0,8 0,2", 9, "`0,8` is not a number"),
    ("xmlbif", "<TABLE>0.75 0.25</TABLE>", "", 6, "has no <TABLE>"),
    ("xmlbif", "<FOR>Soil", "<FOR>Rain", 7, "two <DEFINITION>s"),
    ("xmlbif", "</NETWORK>", "</NETWORK><NETWORK/>", 10, "a second <NETWORK>"),
    ("xmlbif", "</NETWORK>", "<PROBABILITY/></NETWORK>", 10, "cannot hold <PROBABILITY>"),
    ("xmlbif", "<BIF ", '<!DOCTYPE BIF [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><BIF ', 2, "XML entity, `a`"),
    ("xmlbif", "UTF-8", "no-such", 1, "encoding"),
    ("xmlbif", XMLBIF, XDSL, 2, "not XMLBIF"),
    ("xdsl", WET_CPT, '<utility id="Joy" />', 5, "influence diagram"),
    ("xdsl", WET_CPT, '<equation id="Wet" />', 5, "is continuous, and such nodes are read only from NET"),
    ("xdsl", WET_CPT, '<noisyadder id="Wet" />', 5, "<noisyadder> node"),
    ("xdsl", "</nodes>", '</nodes><extensions><genie app="aGrUM 3.3.1" /></extensions>', 7, "from aGrUM"),
    ("xdsl", "Rain Soil", "Rain Wet", 5, "its own parent"),
    ("xdsl", WET_CPT, DETERMINISTIC.replace("no yes<", "no yse<"), 6, "no state `yse`"),
    ("xdsl", WET_CPT, DETERMINISTIC.replace("no yes<", "no<"), 6, "lists 5 states"),
    ("xdsl", WET_CPT, NOISY_MAX.replace("2 0 1", "2 0 0"), 6, "states of `Soil` in an order"),
    ("xdsl", WET_CPT, NOISY_MAX.replace("0.4 0.5", "0.4 0.4"), 7, "from Soil = clay sum to 0.9"),
    ("net", "node Wet", "continuous node Wet", 8, "expected `normal(mean, variance)`"),
    ("net", "node Wet", "decision Wet", 4, "influence diagram"),
    ("net", "node Wet", "instance Wet", 4, "`instance` node, and only chance nodes are read"),
    ("net", "node Wet", "nod Wet", 4, "did you mean `node`"),
    ("net", 'label = "soil";', 'label = "soil"', 3, "expected `;`"),
    ("net", 'states = ("no" "yes");', "", 4, "has no states"),
    ("net", '"rainy"); }', '"rainy");', 3, "expected"),
    ("net", "(Wet | Rain Soil)", "(Wet Rain | Soil)", 7, "several variables"),
    ("net", "data = (0.75 0.25);", "", 5, "has no `data`"),
    ("net", "data = (0.75 0.25);", "model_data = (if (1 == 1, 0, 1));", 5, "by an expression"),
    ("net", "(0 1)", "(0 1", 8, "do not balance"),
    ("net", "(0 1)", "(-1 2)", 9, "negative probability"),
    ("net", "potential (Rain) { data = (0.75 0.25); }", "", 2, "`Rain` has no potential"),
    ("net", "(Rain) { data = (0.75 0.25)", "(Rain | Wet) { data = (1 0 0 1)", 2, "cycle"),
    ("net", 'label = "soil"', 'pgm_name = "Rain"', 3, "two variables the name `Rain`"),
    ("net", 'label = "soil"', 'pgm_states = "sand:clay"', 3, "two states of `Soil` one name"),
    ("uai", "BAYES", "CSP", 1, "expected `BAYES` or `MARKOV`"),
    ("uai", "2 3 2", "2 0 2", 3, "`X1` has no values"),
    ("uai", "2 3 2", "2 3 99999999999", 3, "limit"),
    ("uai", "3 0 1 2", "3 0 1 3", 7, "no variable 3"),
    ("uai", "3 0 1 2", "3 0 0 2", 7, "twice"),
    ("uai", "3 0 1 2", "3 2 0 1", 7, "child of two tables"),
    ("uai", "3 0 1 2", "3 0 1 2 # Wet", 7, "aGrUM"),
    ("uai", "12 0.9", "11 0.9", 10, "needs 12"),
    ("uai", "0.45", "-0.45", 10, "negative weight"),
    ("uai", "0.55 0 1", "0.55 0", 10, "the file ends"),
    ("uai", "0.55 0 1", "0.55 0 1 1", 10, "goes on after"),
]


@pytest.mark.parametrize(("ending", "old", "new", "line", "words"), FAULTS, ids=[f"{f[0]}: {f[4]}" for f in FAULTS])
def test_a_fault_is_named_with_its_line(save, ending, old, new, line, words):
    assert old in SAMPLES[ending]
    found = refusal(save(ending, SAMPLES[ending].replace(old, new)))
    assert words in str(found)
    assert found.span.line == line


def test_huge_tables_from_small_files_are_refused(save):
    states = '<state id="a" /><state id="b" />'
    roots = "".join(f'<cpt id="P{i}">{states}<probabilities>1 0</probabilities></cpt>' for i in range(40))
    parents, parameters = " ".join(f"P{i}" for i in range(40)), "0 1 " * 81
    child = f'<noisymax id="C">{states}<parents>{parents}</parents><parameters>{parameters}</parameters></noisymax>'
    assert "limit" in refusal(save("xdsl", f"<smile><nodes>{roots}{child}</nodes></smile>")).message
    scope = " ".join(map(str, range(40)))
    assert "ends" in refusal(save("uai", f"MARKOV 40 {'2 ' * 40} 1 40 {scope} {2**40} 1 1")).message


def test_markov_file_with_a_constant_and_an_untouched_variable(save):
    net = pgmdsl.load(save("uai", "MARKOV 3 2 2 3 2 2 1 0 0 4 1 2 3 0 1 5")).ground()
    assert net.query("P(X1)").result == pytest.approx({"0": 0.5, "1": 0.5})
    assert net.query("logZ()").result == pytest.approx(np.log(6 * 5 * 3))


def test_bayes_rows_that_do_not_sum_to_one_are_kept_as_written(save):
    net = pgmdsl.load(save("uai", "BAYES 2 2 2 2 1 0 2 0 1 2 0.5 0.5 4 0.1 0.1 0.4 0.4")).ground()
    assert net.query("P(X0)").result == pytest.approx({"0": 0.2, "1": 0.8})
    assert net.query("logZ()").result == pytest.approx(np.log(0.5))


@pytest.mark.parametrize("text", ["2 0 1 1 2", "2\n0 1\n1 2\n", "1\n2 0 1 1 2\n"])
def test_evidence_in_each_form(save, text):
    net = pgmdsl.load(save("uai", UAI), save("evid", text)).ground()
    assert net.query("P(X2)").result == pytest.approx({"0": 0, "1": 1})


@pytest.mark.parametrize(
    ("text", "words"),
    [("2\n1 0 1\n0\n", "2 cases"), ("2 0 1", "the file ends"), ("1 0 1 2 0", "goes on"), ("1 0 2", "value `2`")],
)
def test_faulty_evidence(save, text, words):
    assert words in refusal(save("uai", UAI), save("evid", text)).message


@pytest.mark.parametrize("ending", SAMPLES)
def test_damaged_files_load_or_are_refused_with_a_place(save, ending):
    text, rng = SAMPLES[ending], random.Random(0)
    pieces = re.findall(r"[\w.]+|\s+|.", text)
    damaged = [text[:length] for length in range(0, len(text), 3)]
    for _ in range(300):
        at = rng.randrange(len(pieces))
        damaged.append("".join([*pieces[:at], rng.choice([*pieces, "", "-", "1e308", "é"]), *pieces[at + 1 :]]))
    for each in damaged:
        try:
            read_networks([save(ending, each)])
        except pgmdsl.PgmError as failure:
            assert failure.diagnostics[0].span and str(failure)


def test_reading_imports_nothing_heavy(save):
    paths = [str(save(ending, text)) for ending, text in SAMPLES.items()]
    code = f"import sys, pgmdsl; list(map(pgmdsl.load, {paths})); assert {{'numba', 'polars'}}.isdisjoint(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
