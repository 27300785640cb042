"""Line breaks, soft keywords, names and precedence."""

import pytest
from support import ask, chance, failure

from pgmdsl.diagnostics import Source
from pgmdsl.syntax.parser import parse_program


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("1 + 2 * 3", 7),
        ("-2 ** 2", -4),
        ("2 ** -1", 0.5),
        ("2 ** 3 ** 2", 512),
        ("7 / 2", 3.5),
        ("-7 % 3", 2),
        ("10 - 3 - 2", 5),
        ("true + true", 2),
        ("false implies false implies false", 1),
        ("true or true and false", 1),
        ("true or true xor true", 0),
        ("not 1 > 2", 1),
        ("false iff false implies false", 0),
        ("if false then 1 else 2 + 3", 5),
        ("3 in 1..3", 1),
        ("0.1 + 0.2 in {0.3, 1}", 1),
        ("3 not in {1, 2}", 1),
        ("[4, 5, 6][1]", 5),
        ("min(3, 1, 2) + max(1, 2) + abs(-1) + floor(2.7)", 6),
        ("exp(log(sqrt(16))) + sin(0) + cos(0) + atan2(0, 1) + sigmoid(0)", 5.5),
        (" - ".join(["100", *["1"] * 40]) + " + 5" * 30, 210),
    ],
)
def test_operators(expression, value):
    assert ask("", f"E({expression})") == pytest.approx(value)


def test_lines_continue_after_and_before_operators():
    text = """
        attribute X: Bool
          ~ Bernoulli(0.1 +
              0.2)   # a comment

        const n = 1 +
          2
          # between
          * 3
        attribute Y: 0..9
          = if X
            then n
            else 0
    """
    assert ask(text, "P(Y)")["7"] == pytest.approx(0.3)


def test_a_leading_minus_starts_an_arm_only_inside_match():
    text = "attribute X: -1..1 ~ [0.2, 0.3, 0.5]\nattribute Y: 0..9 = match X {\n 1 -> 5\n + 1\n -1 -> 2\n _ -> 0\n}"
    assert ask(text, "E(Y)") == pytest.approx(0.5 * 6 + 0.2 * 2)
    assert ask("const a = 5\n - 2", "E(a)") == 3


def test_keywords_are_names_where_the_grammar_has_no_use_for_them():
    text = """
        type T = {none, match, class, in, where,}
        class Thing { type: T; set: Bool = true }
        attribute plate: T ~ {none: 0.5, match: 0.3, in: 0.2}
        attribute Y: Bool = match plate {
          none | match -> true
          in -> false
          _ -> false
        }
        skeleton { Thing: query,
                   query.type = class }
    """
    assert chance(text.replace("query,\n", "query\n"), "Y") == pytest.approx(0.8)
    assert chance(text, "plate == none") == pytest.approx(0.5)


def test_names_in_any_script_and_in_backticks():
    text = "attribute बारिश: {`<5`, `O'Brien`, 雨} ~ [0.1, 0.2, 0.7]\r\nattribute `wet grass`: Bool = बारिश == 雨\r\n"
    assert ask(text, "P(बारिश)") == pytest.approx({"<5": 0.1, "O'Brien": 0.2, "雨": 0.7})
    assert chance(text, "`wet grass`") == pytest.approx(0.7)


def test_one_syntax_error_does_not_hide_the_next():
    message = failure("atribute X: Bool\nattribute Y Bool\nattribute Z: Bool ~ if Y = true then Y else Y")
    assert [line.split(": error")[0] for line in message.splitlines() if "error" in line] == [
        "<model>:1:1",
        "<model>:2:13",
        "<model>:3:26",
    ]
    assert "did you mean `attribute`?" in message
    assert "compare with `==`" in message


def test_the_grammar_has_the_whole_language():
    text = """
        import std.genetics
        const F = [[1, 1], [0, 1]]
        def Drive(power: Bool) { attribute Head: Bool ~ Bernoulli(0.9); return Head and power }
        use Equivalence(Same, Mention)
        component { attribute C: Real[2, 2]; feature near: -(C[0, 1] - 1) ** 2 }
        attribute S: Real[2] ~ Normal(F @ S, cov: F)
        load "links.txt" (separator: " ", columns: [cited, citing]) { Cites(citing, cited) where cited in Paper }
        query information(X; Y | Z)
        query independent(X, W; Y | Z, C = c)
        query P(Works(pc1).Head | do(W = w))
    """
    kinds = [type(statement).__name__ for statement in parse_program(Source("", text))]
    assert kinds == ["Import", "Constant", "BlockDef", "Use", "Component", "Attribute", "Load", *["Query"] * 3]


@pytest.mark.parametrize("wrapping", ["{}", "skeleton {{ {} }}"])
def test_evidence_reads_the_same_inside_and_outside_a_block(wrapping):
    coins = "".join(f"attribute {name}: Bool ~ Bernoulli(0.5)\n" for name in "ABC")
    assert chance(coins + wrapping.format("observe A = false and B = true"), "B") == 1
    assert chance(coins + wrapping.format("observe A or B = true"), "B") == pytest.approx(2 / 3)
    assert chance(coins + wrapping.format("observe C = (A or B)"), "C") == pytest.approx(3 / 4)
    assert "unclear how much" in failure(coins + wrapping.format("observe C = A or B"))


def test_commas_may_end_match_arms():
    assert ask("const n = 2", "E(match n, true { 1, _ -> 5, 2, true -> 6,\n _ -> 7,\n })") == 6


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("// note", "starts with `#`"),
        ("const a = match 1 { 1 => 2 }", "pattern -> value"),
        ("const a = true ? 1 : 2", "if condition then"),
        ("const a = count(true for x in P)", "for x: Class"),
        ("const a = count(true for x: P if true)", "follows `where`"),
        ("const a = true or if true then 1 else 2", "in parentheses"),
        ("type T = {a\n b}", "comma between items"),
        ("Rain ~ Bernoulli(0.2)", "attribute Name"),
        ("P(Rain)", "word `query`"),
        ("query Rain", "query P(Rain)"),
        ("Person: ann, bob", "skeleton"),
        ("LocalLevel(L, Y)", "`use`"),
        ("const a = abs(0.9 if true else 0.1)", "if condition then"),
        ("const a = match true { true -> 1\n else -> 2 }", "`_`"),
        ("attribute X: Real ~ Normal(0, sd=1)", "`sd: 1`"),
        ("attribute X: Real ~ Normal(\u22121, sd: 1)", "write `-`"),
        ("attribute X: Real ~ LogNormal(0, sd: 1)", "exp(Normal"),
        ("attribute X: Real[3] ~ Normal(0, sd: 1)", "its mean"),
        ("attribute X: 1..6 ~ Uniform(1, 6)", "Choice"),
        ("attribute X: Bool ~ NoisyCause(true, 0.8)", "import std.cpds"),
        ("import std.temporal\nuse MarkovChain(W, 0..1, [.5, .5], [[.9, .1], [.5, .5]])", "Dist(T)"),
        ("attribute X: Float", "`Real`"),
        ("attribute Wet | Rain: Bool", "parents"),
        ("class P { attribute Ill: Bool }", "plate"),
        ("observe A, B", "join conditions with `and`"),
    ],
)
def test_habits_from_other_languages_get_a_hint(text, hint):
    assert hint in failure(text).splitlines()[-1]
