"""Numbers, dates and ids as spreadsheets save them, through every reader of tables."""

from itertools import product

import pytest
from support import ask, failure, write

import pgmdsl

GAUGE = """plate t: Time {
  attribute Level(t): Real ~ if first(t) then Normal(0, sd: 100) else Normal(Level(t - 1), sd: 100)
  attribute Seen(t): Real ~ Normal(Level(t), sd: 1)
}"""
DAYS = ("2024-01-31", "2024-02-01", "2024-02-02")
NUMBERS = ("1.5", "-0.25", "1234.125")
DAY_FORMS = [
    ("31/01/2024", "01/02/2024", "02/02/2024"),
    ("1/31/2024", "2/1/2024", "2/2/2024"),
    ("31.01.2024", "1.2.2024", "02.02.2024"),
    ("2024/1/31", "2024/2/1", "2024/2/2"),
    ("31-Jan-2024", "1 February 2024", "Fri, Feb 2nd, 2024"),
    ("1/31/2024 12:00 AM", "2/1/2024 12:00 AM", "2/2/2024 12:00 AM"),
    tuple(f"{day} 00:00:00" for day in DAYS),
]
NUMBER_FORMS = [
    ("1,5", "-0,25", "1234,125"),
    ("1,50", "\u22120,25", "1.234,125"),
    ("1,5", "-2,5E-01", "1\u00a0234,125"),
    ("+1.5", "-.25", "1,234.125"),
]


def readings(days=DAYS, numbers=NUMBERS):
    return "day;Seen\n" + "".join(f"{day};{number}\n" for day, number in zip(days, numbers))


def test_dates_and_numbers_in_other_spellings_give_the_same_answer(tmp_path):
    expected = ask(GAUGE, "E(Level)", write(tmp_path, Time=readings()))
    assert list(expected) == [f"Level({day})" for day in DAYS]
    load = f'{GAUGE}\nload "{tmp_path / "Time.csv"}" {{ observe Seen(day) = Seen }}'.replace("= Seen", "= `Seen`")
    for days, numbers in product(DAY_FORMS, NUMBER_FORMS):
        saved = "\ufeffGauge 7, winter\n\n" + readings(days, numbers).replace(";", " ; ") + ";\n"
        write(tmp_path, Time=saved.replace("\n", "\r\n"))
        assert ask(GAUGE, "E(Level)", tmp_path) == expected, saved
    assert ask(load, "E(Level)") == expected


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (readings(numbers=("1", "1,234", "2")), "Time.csv:3:12: error: `1,234` may be 1.234 or 1234"),
        (readings(numbers=("1,5", "2.5", "2")), "`1,5` has a decimal comma, but `2.5` has a point"),
        ("day;Seen;note\n0;1.234;0,5\n", "`1.234` may be 1.234 or 1234, in a file with decimal commas"),
        (readings(days=("01/01/2024", "01/02/2024")), "Time.csv:3:1: error: `01/02/2024` may be 2024-02-01 or"),
        (readings(days=("13/01/2024", "01/14/2024")), "cannot be told"),
        (readings(numbers=("1,5", "1,2,3")), "`1,2,3` is not a finite number"),
    ],
)
def test_what_has_two_readings_is_refused(table, message, tmp_path):
    assert message in failure(GAUGE, "E(Level)", write(tmp_path, Time=table))


def test_the_rest_of_a_file_settles_its_decimal_mark(tmp_path):
    saved = ask(GAUGE, "E(Level)", write(tmp_path, Time="t;Seen;note\n0;1,234;0,5\n"))
    assert saved == ask(GAUGE + "\nobserve Seen(0) = 1.234", "E(Level)")


def test_other_times(tmp_path):
    def slices(*times):
        return [name[6:-1] for name in ask(GAUGE, "E(Level)", write(tmp_path, Time=readings(times)))]

    assert slices("0,5", "0,25", "1") == ["0.25", "0.5", "1"]
    assert slices("1,0", "3,0") == ["1", "2", "3"]
    assert slices("Feb 2024", "Jan 2024", "03/2024") == ["2024-01", "2024-02", "2024-03"]
    assert slices("Q1 2024", "Q4 2023") == ["2023Q4", "2024Q1"]
    assert slices("13.1.2024 1:00 PM", "13.1.2024 9:00 AM") == ["2024-01-13 09:00", "2024-01-13 13:00"]


def test_whole_ids_saved_with_a_fraction(tmp_path):
    text = "class P { mother: P? }\nplate p: P { attribute Founder(p): Bool = p.mother is none }"
    for table in ("id,mother\n1,\n2,1.0\n", "id;mother\n1,0;\n2,0;1\n"):
        assert ask(text, "E(Founder)", write(tmp_path, P=table)) == {"Founder(1)": 1, "Founder(2)": 0}
    assert list(ask(text, "E(Founder)", write(tmp_path, P="id\n1.0\n1.1\n"))) == ["Founder(1.0)", "Founder(1.1)"]


@pytest.mark.parametrize("table", ["Readings\nY;B\n1,5;1,0\n0,25;1\n", "Y\n1,5\n0,25\n"])
def test_cases(table, tmp_path):
    text = "attribute X: Real ~ Normal(0, sd: 1)\nattribute Y: Real ~ Normal(X, sd: 1)\nattribute B: Bool"
    write(tmp_path, saved=table, clean="Y\n1.5\n0.25\n")
    saved, clean = (pgmdsl.loads(text).cases(tmp_path / f"{n}.csv").query("E(X)") for n in ("saved", "clean"))
    assert saved.to_frame().equals(clean.to_frame())


FARM = """
class Field { area: Real }
class Crop
relation Grows(Field, Crop)
plate f: Field { attribute Wet(f): Bool ~ Bernoulli(0.5) }
"""
FIELDS = "id,area\nn,2\ns,10\n"


@pytest.mark.parametrize(
    ("name", "content", "warning"),
    [
        ("Crop.csv", "id\noat\nTotal\n", "`Total` is read as one more Crop"),
        ("Grows.xlsx", "PK", "Grows.xlsx is not read"),
        ("Grows.csv", "n,oat\ns,rye\n", "`n` looks like a value of Field"),
        ("Grows.csv", "field,crop\nn,oat\ns,Oat\n", "`oat` and `Oat` are two objects of Crop"),
    ],
)
def test_a_slip_that_changes_the_skeleton_draws_a_warning(tmp_path, name, content, warning):
    (tmp_path / name).write_text(content)
    (found,) = pgmdsl.loads(FARM).ground(write(tmp_path, Field=FIELDS)).warnings
    assert warning in str(found)


def test_an_error_comes_with_the_warning_that_explains_it(tmp_path):
    found = failure(FARM, "logZ()", write(tmp_path, Field=FIELDS.replace("area", "areas")))
    assert "n has no `area`" in found and "did you mean `area` for `areas`?" in found


def test_a_key_named_after_its_class_and_a_spreadsheets_marks(tmp_path):
    found = ask(FARM, "E(Wet)", write(tmp_path, Field="area,Field ID,Wet\n1,a,Y\n2,b,N\n3,c,#N/A\n4,d,n/a\n"))
    assert found == pytest.approx({"Wet(a)": 1, "Wet(b)": 0, "Wet(c)": 0.5, "Wet(d)": 0.5})


def test_forgetting_the_data_draws_a_note():
    assert [each.message for each in pgmdsl.loads(FARM).ground().warnings] == ["Field has no objects"]


def test_not_applicable_stays_a_name_where_it_can_be_one(tmp_path):
    text = """class Shop
        class Order { shop: Shop; size: Int = 7 }
        relation Sells(Shop)
        plate o: Order { attribute Tax(o): {`N/A`, paid} }
        plate s: Shop { attribute Open(s): Bool }"""
    write(tmp_path, Order="id,shop,size,Tax\n1,N/A,N/A,n/a\n2,a,1,#N/A\n", Sells="shop\nN/A\na\n")
    assert list(ask(text, "E(Open)", tmp_path)) == ["Open(N/A)", "Open(a)"]
    assert [each["N/A"] for each in ask(text, "P(Tax)", tmp_path).values()] == pytest.approx([1, 0.5])
    assert ask(text, "E(sum(o.size for o: Order))", tmp_path) == 8


def test_not_applicable_is_text_in_a_load_block(tmp_path):
    write(tmp_path, rows="name,kind\na,N/A\nb,x\nc,y\n")
    text = f"""class P
        plate p: P {{ attribute X(p): Bool }}
        load "{(tmp_path / "rows.csv").as_posix()}" {{ P: name where kind != "x" }}"""
    assert list(ask(text, "E(X)")) == ["X(a)", "X(c)"]
