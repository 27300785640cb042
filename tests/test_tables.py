"""Tables named after the model, as people save them."""

import gzip

import pandas as pd
import polars as pl
import pytest
from support import UNIVERSITY, ask, failure, write

import pgmdsl

CLEAN = "student,course,Grade\nann,cs,A\nann,art,\n007,cs,C\n7,art,B\n"
WRITTEN = """skeleton { Takes(ann, cs); Takes(ann, art); Takes(007, cs); Takes(7, art) }
    observe Grade(ann, cs) = A; observe Grade(`007`, cs) = C; observe Grade(7, art) = B"""
EXPECTED = ask(UNIVERSITY + WRITTEN, "P(Smart)")

SAME_AS_CLEAN = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "CRLF and a byte-order mark": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "padded": CLEAN.replace(",", " , "),
    "quoted": '"student","course","Grade"\n"ann","cs","A"\n"ann","art",""\n"007", "cs","C"\n"7","art","B"',
    "blank rows": "\n,,\n" + CLEAN.replace("A\n", "A\n\n,,\n  \n") + "\n\n",
    "another case": CLEAN.replace("student,course,Grade", "STUDENT,Course,grade").replace(",A", ",a"),
    "other missing marks": CLEAN.replace("art,\n", "art,NA\nann,art,?\nann,art,null\n"),
    "a title": "Grades of 2026\n" + CLEAN,
    "a title as a spreadsheet saves it": "\ufeffGrades of 2026,,\nBy Zoë,,\n,,\n" + CLEAN,
    "a title with a comma, over semicolons": "Grades, 2026\n" + CLEAN.replace(",", ";"),
    "a line that names the separator": "sep=;\n" + CLEAN.replace(",", ";"),
    "a repeated row": CLEAN + "ann,cs,A\n",
    "columns in another order": "Grade,course,student\nA,cs,ann\n,art,ann\nC,cs,007\nB,art,7\n",
    "keys named with id": "course_id,StudentID,Grade\ncs,ann,A\nart,ann,\ncs,007,C\nart,7,B\n",
    "an unnamed index": ",who,what,Grade\n0,ann,cs,A\n1,ann,art,\n2,007,cs,C\n3,7,art,B\n",
    "keys by position": CLEAN.replace("student,course", "who,what"),
    "a separator at the end of each row": CLEAN.replace("\n", ",\n"),
}


@pytest.mark.parametrize("form", SAME_AS_CLEAN)
def test_a_file_as_people_save_it(form, tmp_path):
    assert ask(UNIVERSITY, "P(Smart)", write(tmp_path, takes=SAME_AS_CLEAN[form])) == EXPECTED


def test_other_containers(tmp_path):
    frame = pl.read_csv(CLEAN.encode(), infer_schema=False)
    frame.write_parquet(tmp_path / "Takes.parquet")
    (tmp_path / "Takes.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    for table in (tmp_path / "Takes.parquet", tmp_path / "Takes.csv.gz"):
        assert ask(UNIVERSITY, "P(Smart)", table) == EXPECTED
    as_pandas = pd.DataFrame(frame.to_dict(as_series=False))
    for table in (frame, frame.lazy(), as_pandas, as_pandas.set_index("student"), frame.to_dict(as_series=False)):
        assert ask(UNIVERSITY, "P(Smart)", Takes=table) == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "\nbob,cs,D\n", "Takes.csv:7:8: error: `D` is not a value of Letter"),
        (CLEAN + "ann,cs,B\n", "Takes.csv:6:8: error: Grade(ann, cs) is given as both A"),
        (CLEAN + "bob,cs\n", "Takes.csv:6:1: error: this row has 2 cells"),
        (CLEAN + "bob,cs,A,x\n", "Takes.csv:6:1: error: this row has 4 cells"),
        (CLEAN + ",cs,A\n", "Takes.csv:6:1: error: this row has no Student"),
        (CLEAN + 'bob,"cs,A\nbo,cs,A\n', "quote"),
        ("Grades\nann,cs,A\nbob,cs,B\n", "Takes.csv:1:1: error: this line looks like a title"),
        ("Grades,,\n1,cs,A\n", "Takes.csv:1:1: error: this line looks like a title"),
        ("Grades of 2026\n\n" + CLEAN + "bob,cs,D\n", "Takes.csv:8:8: error: `D` is not a value of Letter"),
        (CLEAN.encode() + b"Zo\xeb,cs,A\n", "Takes.csv:6:3: error: this file is not UTF-8"),
        ("student,course,Grade,Grade\nann,cs,A,B\n", "two columns are named `Grade`"),
        ("student,Grade\nann,A\n", "would be taken for a key"),
        ("", "this table is empty"),
    ],
)
def test_a_faulty_file_names_its_line_and_cause(content, message, tmp_path):
    assert message in failure(UNIVERSITY, "P(Smart)", write(tmp_path, Takes=content))


def test_a_listed_class_has_no_other_objects(tmp_path):
    write(tmp_path, Takes=CLEAN, Student="id\nanne\n007\n7\n")
    message = failure(UNIVERSITY, "P(Smart)", tmp_path)
    assert "Takes.csv:2:1: error: there is no Student `ann`" in message
    assert "did you mean `anne`?" in message


def test_what_is_not_read_is_reported(tmp_path):
    write(tmp_path, Takes=CLEAN.replace("Grade", "Grades"), Studnet="id\nann\n")
    notes = "\n".join(map(str, pgmdsl.loads(UNIVERSITY).ground(tmp_path).warnings))
    assert "did you mean `Grade` for `Grades`?" in notes
    assert "Studnet.csv is not read" in notes


def test_fields_defaults_subclasses_and_evidence_columns(tmp_path):
    text = """
        class Person { age: Real = 40; boss: Person? }
        class Grad extends Person { funded: Bool }
        symmetric relation Knows(Person, Person) { years: Int }
        plate p: Person {
          attribute Score(p): 0..99 = p.age + (p is Grad and p.funded)
            + sum(Knows(p, q).years for q: Person where Knows(p, q))
          attribute Seen(p): Bool ~ Bernoulli(if p.boss is none then 0.5 else 0.25)
        }
    """
    write(
        tmp_path,
        Person="age,id,boss\n20.0,NA,\n,bo,NA\n",
        Grad="id,funded,Seen\ncy,Yes,T\n",
        Knows="a,b,years\nbo,cy,2\n",
    )
    assert ask(text, "E(Score)", tmp_path) == {"Score(cy)": 43, "Score(NA)": 20, "Score(bo)": 42}
    assert ask(text, "E(Seen)", tmp_path) == {"Seen(cy)": 1, "Seen(NA)": 0.5, "Seen(bo)": 0.25}


def test_a_value_named_like_a_missing_mark_is_a_value():
    text = "class C\nplate c: C { attribute Where(c): {EU, NA} ~ [0.5, 0.5] }"
    result = ask(text, "P(Where)", Where={"id": ["a", "b"], "value": ["NA", "?"]})
    assert result == {"Where(a)": {"EU": 0, "NA": 1}, "Where(b)": {"EU": 0.5, "NA": 0.5}}


def test_a_relation_column_follows_the_guard_of_its_attribute():
    text = "class P\nrelation Asks(P, P)\nplate a: P, b: P where Asks(a, b) { attribute Replies(b, a): Bool }"
    assert ask(text, "E(Replies)", Asks={"a": ["x"], "b": ["y"], "Replies": [True]}) == {"Replies(y, x)": 1}


def test_numeric_ids_from_frames_are_the_same_ids_as_in_files():
    text = "class P { mother: P? }\nplate p: P { attribute Founder(p): Bool = p.mother is none }"
    frame = pd.DataFrame({"id": [10, 2, 3], "mother": [None, 10, 2]})
    assert ask(text, "E(Founder)", P=frame) == {"Founder(10)": 1, "Founder(2)": 0, "Founder(3)": 0}


def test_a_blank_cell_does_not_put_an_object_in_a_subclass():
    text = "class S\nclass G extends S\nplate g: G { attribute X(g): Bool }"
    assert ask(text, "E(X)", S={"id": ["a", "b"], "X": [None, True]}) == {"X(b)": 1}


def test_evidence_on_a_symmetric_relation_may_come_in_either_order():
    text = "class P\nsymmetric relation F(P, P)\nplate a: P, b: P where F(a, b) and a < b { attribute W(a, b): Bool }"
    assert ask(text, "E(W)", P={"id": ["x", "y"]}, F={"a": ["y"], "b": ["x"], "W": [1]}) == {"W(x, y)": 1}
