"""The REPL's statements, commands and completion, and one conversation through a real terminal."""

import os
import subprocess
import sys

import pexpect
import pytest
from prompt_toolkit.document import Document
from support import ROOT

import pgmdsl
from pgmdsl.repl import shell
from pgmdsl.repl.completion import SessionCompleter
from pgmdsl.repl.shell import Shell, needs_more

STUDENT = f":load {ROOT}/examples/student/student.pgm"
UNIVERSITY = f":load {ROOT}/examples/university/university.pgm {ROOT}/examples/university/data"


class Conversation:
    def __init__(self, *lines):
        self.outputs = []
        self.shell = Shell(self.outputs.append, 30)
        self.say(*lines)

    def say(self, *entries):
        """What the entries print. Each is run as soon as it is whole, as at the prompt."""
        self.outputs.clear()
        for entry in entries:
            for line in entry.split("\n"):
                self.shell.feed(line)
            self.shell.flush()
        return "\n".join(output.text for output in self.outputs)

    def result(self, query):
        return self.shell.session.network.query(query).result


def test_a_model_is_built_line_by_line_and_may_be_redefined():
    repl = Conversation("attribute Rain: Bool", "  ~ Bernoulli(p)", "const p = 0.2", "attribute Rain: Bool")
    repl.say("  ~ Bernoulli(p)", "plate n: 1..2 {\n attribute Wet(n): Bool = Rain\n}")
    assert "true   0.2000" in repl.say("Wet(2)")
    assert "replaces the earlier p" in repl.say("const p = 0.5")
    assert repl.say("E(Wet(1))") == "E(Wet(1)) = 0.5"
    assert repl.say(":set p = 0.1", "query E(Rain)") == "E(Rain) = 0.1"


def test_declarations_given_together_may_come_in_any_order_and_a_bad_one_loses_no_other():
    repl = Conversation("attribute B: Bool = A\nattribute A: Bool")
    assert "nothing named `Nope`" in repl.say("attribute C: Bool = F\nattribute D: Bool = Nope\nattribute F: Bool = B")
    assert repl.say("E(C)") == "E(C) = 0.5"
    bad = (
        'attribute G: Bool = H\nattribute I: Bool = No\nimport "nowhere.pgm"\nattribute J: Bool = I\nattribute H: Bool'
    )
    assert repl.say(bad).count("error: ") == 3
    assert repl.say("E(G)") == "E(G) = 0.5"


def test_posteriors_show_the_change_since_the_evidence_moved():
    repl = Conversation(STUDENT, "observe Grade = C")
    assert repl.say("P(Intelligence)").splitlines()[1:] == [
        "  low   0.9211  ███████████████████████████▋  ▲0.2211",
        "  high  0.0789  ██▍                           ▼0.2211",
    ]
    assert "▲0.5343" in repl.say("observe Grade = A", "P(Intelligence)")
    assert "▼0.5343" in repl.say(":undo", "P(Intelligence)")


def test_changing_evidence_does_not_ground_again():
    repl = Conversation(UNIVERSITY)
    grounding, before = repl.shell.session.network.grounding, repl.result("P(Smart)")
    repl.say("observe Grade(mei, logic) = A", "observe Hard(logic) or Hard(poetry)", "do Smart(omar) = true")
    assert repl.result("P(Grade(mei, logic))")["A"] == 1
    assert "  3  observe Hard(logic) or Hard(poetry)" in repl.say(":evidence")
    repl.say(":retract 3", ":retract Smart(omar)", ":retract")
    assert repl.result("P(Smart)") == before
    repl.say(":retract Grade")
    assert repl.result("P(Smart(mei))")["true"] == pytest.approx(0.3)
    assert repl.shell.session.network.grounding is grounding


@pytest.mark.parametrize(
    "mistake",
    [
        "observe Smart(mai)",
        "P(Smrt)",
        "attribute Hard: Bool",
        ":load nowhere.pgm",
        ":set w = 1",
        ":steps 3",
        ":shw",
        ":re",
        ":undo 3",
        "P(",
    ],
)
def test_an_error_changes_nothing(mistake):
    repl = Conversation(UNIVERSITY, "observe Hard(logic)")
    state = repl.shell.session.state
    assert "error: " in repl.say(mistake)
    assert repl.shell.session.state is state


def test_show_gives_source_parents_and_the_table_over_real_parents():
    shown = Conversation(UNIVERSITY).say(":show Honors(mei)")
    assert "attribute Honors(s): Bool = count(" in shown
    assert "has 2 parents: Grade(mei, algebra), Grade(mei, logic)" in shown
    assert [line.split() for line in shown.splitlines()[-2:]] == [
        ["A", "B", "1.0000", "0.0000"],
        ["A", "A", "0.0000", "1.0000"],
    ]


def test_explain_plans_what_would_not_fit():
    repl = Conversation(
        "plate i: 1..40 { attribute X(i): Bool }",
        "plate i: 1..40, j: 1..40 { feature X(i) * X(j) * (i < j) * X(41 - j) }",
    )
    assert "past the limit of 977 KiB" in repl.say(":set memory 1MB", ":explain X(1)")
    assert "width       1\n" in Conversation(STUDENT).say(":explain P(HighScore)")


def test_reload_reads_the_files_again_and_keeps_what_was_typed(tmp_path):
    model = tmp_path / "m.pgm"
    model.write_text("attribute A: Bool ~ Bernoulli(0.5)\nattribute B: Bool")
    repl = Conversation(f":load {model}", "observe B")
    model.write_text("attribute A: Bool ~ Bernoulli(0.25)\nattribute B: Bol")
    assert "did you mean `Bool`" in repl.say(":reload")
    assert repl.say("attribute C: Bool", "E(A + B)") == "E(A + B) = 1.5"
    model.write_text("attribute A: Bool ~ Bernoulli(0.25)\nattribute B: Bool")
    assert repl.say(":reload", "E(A + B)").endswith("= 1.25")


@pytest.mark.parametrize(
    ("lines", "query"),
    [
        ([UNIVERSITY, "observe Grade(mei, logic) = A", ":retract Grade(omar, logic)", "do Hard(poetry)"], "P(Smart)"),
        ([f":load {ROOT}/examples/umbrella/umbrella.pgm", ":steps 9", "observe not Umbrella(9)"], "P(Rain(8))"),
        (
            [f'import "{ROOT}/examples/smokers/smokers.pgm"', "skeleton { Friends(a, b) }", ":set influence = 3"],
            "logZ()",
        ),
    ],
)
def test_a_saved_session_replays(lines, query, tmp_path):
    repl = Conversation(*lines, query)
    assert "replays it" in repl.say(f":save {tmp_path}/work.pgm")
    model = pgmdsl.load(tmp_path / "work.pgm")
    assert query in [each.span.text for each in model.queries]
    assert model.ground().query(query).result == repl.result(query)


def test_save_never_overwrites_a_model_that_it_did_not_write(tmp_path):
    (tmp_path / "mine.pgm").write_text("# by hand")
    assert "is left as it is" in Conversation(STUDENT).say(f":save {tmp_path}/mine.pgm")
    assert "is left as it is" in Conversation(STUDENT).say(f":export {tmp_path}/mine.pgm")
    assert (tmp_path / "mine.pgm").read_text() == "# by hand"


def test_draw_and_export_write_files(tmp_path):
    repl = Conversation(UNIVERSITY, f":draw Smart(mei) {tmp_path}/mei.dot", f":export {tmp_path}/net.bif")
    assert "Grade(mei, logic)" in (tmp_path / "mei.dot").read_text()
    assert pgmdsl.load(tmp_path / "net.bif").ground().summary()["variables"] == 22
    assert not repl.shell.has_failed


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        (":re", ["reload", "retract"]),
        ("obs", ["observe"]),
        ("P(Sm", ["Smart"]),
        ("P(Smart(o", ["omar", "`O'Brien`"]),
        ("P(Smart(`O'", ["`O'Brien`"]),
        ("observe Grade(mei, ", ["algebra", "logic", "poetry"]),
        ("P(Hard(logic) | Grade(mei, logic) = ", ["C", "B", "A"]),
        (f":load {ROOT}/examples/stud", ["ent"]),
    ],
)
def test_completion(typed, offered):
    repl = Conversation(UNIVERSITY, "skeleton { Takes(`O'Brien`, logic) }", ":show")
    found = [each.text for each in SessionCompleter(repl.shell.session).get_completions(Document(typed), None)]
    assert sorted(found) == sorted(offered)


def test_which_input_needs_another_line():
    assert all(map(needs_more, ["plate p: P {", "P(X |", "const a = 1 +", "const a = if b then c", "A and"]))
    assert not any(map(needs_more, ["plate p: P {\n}", "P(X)", "X", ":help", "const = ", "", "# note"]))


def test_piped_input_goes_on_after_an_error_and_exits_with_1():
    script = "attribute B: Bool = A\nattribute A: Bool\n\n  ~ Bernoulli(0.25)\nP(Nope)\nE(B)\n"
    done = subprocess.run([sys.executable, "-m", "pgmdsl", "repl"], input=script, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "E(B) = 0.25\n")
    assert "nothing named `Nope`" in done.stderr


def test_a_conversation_on_a_real_terminal(tmp_path):
    environment = {**os.environ, "TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1", "XDG_CACHE_HOME": str(tmp_path)}
    command = ["-m", "pgmdsl", "repl", *UNIVERSITY.split()[1:]]
    terminal = pexpect.spawn(
        sys.executable, command, env=environment, encoding="utf-8", timeout=60, dimensions=(40, 120)
    )

    def enter(keys, expected):
        terminal.expect("pgm>")
        terminal.send(keys)
        terminal.expect(expected)

    enter("observe Smart(geo\t", "rge")
    terminal.send(")\r")
    enter("P(Smrt)\r", "did you mean `Smart`")
    enter("plate i: 1..28 {\rattribute X(i): Bool }\r", r"\.\.\.")
    enter("plate i: 1..28, j: 1..28 { feature sin(i * j) * X(i) * X(j) }\r", "feature")
    enter(":set memory 100GB\rP(X(1))\r", r"\(\d+ s\)")
    terminal.sendintr()
    terminal.expect("interrupted; nothing has changed")
    enter(":evidence\r", r"1  observe Smart\(george\)")
    enter("E(Smart(george))\r", "= 1")
    enter("\x1b[A\r", "= 1")
    terminal.expect("pgm>")
    terminal.sendeof()
    terminal.expect(pexpect.EOF)
    assert terminal.wait() == 0
    assert "observe Smart(george)" in (tmp_path / "pgmdsl/history").read_text()


def test_a_query_that_the_final_evidence_contradicts_is_saved_as_a_comment(tmp_path):
    Conversation(STUDENT, "P(Grade | HighScore)", "observe not HighScore", f":save {tmp_path}/work.pgm")
    assert "# This no longer has an answer: query P(Grade | HighScore)" in (tmp_path / "work.pgm").read_text()


def test_declaring_a_const_again_drops_its_setting():
    assert Conversation("const w = 3", ":set w = 9", "const w = 5").say("E(w)") == "E(w) = 5"


def test_reals_are_shown_by_value_and_have_no_table(tmp_path):
    (tmp_path / "m.pgm").write_text(
        "attribute X: Real ~ Normal(0, sd: 1)\nattribute Y: Bool ~ Bernoulli(sigmoid(X))\nobserve X = 1.5"
    )
    repl = Conversation(f":load {tmp_path}/m.pgm")
    assert repl.say(":evidence").endswith("observe X = 1.5")
    assert repl.say(":show X").endswith("X, observed as 1.5, has 0 parents")
    assert repl.say(":show Y").endswith("Y has 1 parent: X")


def test_stationary_needs_no_slices():
    repl = Conversation("plate t: Time { attribute X(t): Bool ~ Bernoulli(if first(t) or X(t - 1) then 0.5 else 1) }")
    assert "true   0.6667" in repl.say("stationary(X)")
    assert "how many time slices" in repl.say("P(X)")


def test_settings_reach_explain_and_are_listed():
    repl = Conversation(STUDENT, ":set method gibbs", ":set memory .5GB")
    assert "gibbs, as set" in repl.say(":explain Grade")
    assert repl.say(":set").split()[:4] == ["method", "gibbs", "memory", ".5GB"]


def test_a_bare_command_works_unless_it_names_an_attribute():
    assert ":reload" in Conversation().say("help")
    assert Conversation().say("attribute exit: Bool\nexit").startswith("P(exit)")
    with pytest.raises(EOFError):
        Conversation("exit")


def test_a_narrow_terminal_gets_no_bars():
    repl = Conversation(UNIVERSITY)
    assert "█" in repl.say("Grade")
    repl.shell.commands.width = lambda: 60
    assert max(map(len, repl.say("Grade").splitlines())) <= 60


def test_a_long_block_is_parsed_once_its_brackets_close(monkeypatch):
    parsed, is_unfinished = [], shell.is_unfinished
    monkeypatch.setattr(shell, "is_unfinished", lambda text, **how: parsed.append(text) or is_unfinished(text, **how))
    lines = ["class P", "skeleton {", *(f"P: `a){n}`  # }}" for n in range(200)), "}", "E(count(true for p: P))"]
    assert Conversation().say("\n".join(lines)).endswith("= 200")
    assert len(parsed) < 30


def test_a_picture_of_posteriors_follows_the_method_that_is_set(tmp_path):
    repl = Conversation(STUDENT, ":set method gibbs", f":draw posteriors {tmp_path}/a.svg")
    assert "gibbs" in (tmp_path / "a.svg").read_text(encoding="utf-8").lower()
    assert "does not apply" in repl.say(":set method kalman", f":draw posteriors {tmp_path}/b.svg")


@pytest.mark.parametrize(
    ("text", "words"),
    [("Grad", "did you mean `Grade`"), ("Grade(", "does not name"), ("Grade) ; P(X", "does not name")],
)
def test_an_error_in_the_variables_to_draw_shows_only_what_was_typed(text, words):
    message = Conversation(STUDENT).say(f":draw {text}")
    assert words in message and f"| {text}\n" in message
