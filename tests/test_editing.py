"""The formatter, the warnings of `pgm check`, and the TextMate grammar."""

import json
import random
import re

import pytest
from oracle.generate import random_case
from support import ROOT

from pgmdsl.cli.main import main
from pgmdsl.diagnostics import Source, Span
from pgmdsl.editor.formatting import formatted
from pgmdsl.syntax.parser import parse_program
from pgmdsl.syntax.spelling import KEYWORDS

MODELS = sorted([*(ROOT / "examples").rglob("*.pgm"), *(ROOT / "stdlib").glob("*.pgm")])
NEAT = """\
# A comment stays.
class Person { mother: Person?; age: Real = -40 }
const F = [[1, -1],
           [0, 2 ** -3]]

plate p: Person where p.age - 1 > 0 {
  # So does this one.
  attribute Level(p): -1..1
    ~ if p.mother is none then {-1: 0.5, 1: 0.5}  # one
      else match Level(p.mother), not (p.age > 3) {
        -1 | 0, `日本` -> [1, 0, 0]  # two
        1,      _      -> -1         # three
      }
}
load "a b.csv" (separator: "#") { Person: id }
query P(Level(`match`) | do(X = 1))
"""


def neat(text):
    return formatted(Source("model.pgm", text))


def meaning(node):
    if isinstance(node, tuple | list):
        return [type(node).__name__, *(meaning(each) for each in node if not isinstance(each, Span))]
    return node


def untidy(text, seed):
    """With other spaces around signs and at the starts of lines, but not in comments, strings or quoted names."""
    rng, parts = random.Random(seed), re.split(r'(#.*|"[^"\n]*"|`[^`\n]*`)', text)
    parts[::2] = (
        re.sub(r" *([,:(){}\[\]~]) *|\n *", lambda m: m[0].strip(" ") + " " * rng.randrange(3), each)
        for each in parts[::2]
    )
    return "".join(parts)


@pytest.mark.parametrize("seed", range(5))
def test_an_untidy_text_comes_out_neat(seed):
    assert neat("\n\n" + untidy(NEAT, seed).replace("\n\n", "\n\n\n")) == NEAT


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.name)
def test_the_projects_own_models_are_neat(path):
    text = path.read_text(encoding="utf-8")
    assert neat(untidy(text, 0)) == text


@pytest.mark.parametrize("seed", range(40))
def test_formatting_keeps_the_meaning_and_is_idempotent(seed):
    text = untidy(random_case(seed).inline_text, seed)
    assert meaning(parse_program(Source("", neat(text)))) == meaning(parse_program(Source("", text)))
    assert neat(neat(text)) == neat(text)


def test_fmt_rewrites_what_it_can_and_check_changes_nothing(tmp_path, capsys):
    good, bad = tmp_path / "good.pgm", tmp_path / "bad.pgm"
    good.write_bytes(b"const a=1\r\n")
    good.chmod(0o640)
    assert main(["fmt", "--check", str(good)]) == 1 and good.read_bytes() == b"const a=1\r\n"
    bad.write_text("const  = 1")
    assert main(["fmt", str(tmp_path)]) == 1 and "bad.pgm:1:" in capsys.readouterr().err
    assert (good.read_bytes(), good.stat().st_mode & 0o777, bad.read_text()) == (
        b"const a = 1\r\n",
        0o640,
        "const  = 1",
    )
    assert main(["fmt", "--check", str(good)]) == 0


def test_check_warns_of_likely_slips(tmp_path, capsys):
    (path := tmp_path / "model.pgm").write_text("""import std.cpds
        class A; class B; class Spare; const k = 1; set k = 2; param w: Real = 1
        plate a: A { attribute X(a): Bool; attribute Y(a): Bool }
        plate a: A, b: B { feature w * X(a) }""")
    assert main(["check", str(path)]) == 0
    warned = re.findall(r"warning: [^`]*`(\w+)`", capsys.readouterr().err)
    assert warned == ["Spare", "k", "Y", "b"]


def test_the_textmate_grammar_has_every_keyword():
    grammar = json.loads((ROOT / "grammar/vscode/pgm.tmLanguage.json").read_text(encoding="utf-8"))
    patterns = [each["match"] for each in grammar["patterns"] if each.get("name", "").startswith("keyword")]
    assert [word for word in KEYWORDS if not any(re.fullmatch(each, word) for each in patterns)] == []
