"""Long programs of each shape, from their text to an answer, at three sizes; and the tools for editing them."""

import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random

from timing import PGM, header, once, row

import pgmdsl

_PEOPLE = """class Person { age: Real = 40 }
relation Knows(Person, Person)
param risk[Person]: Prob = 0.1
plate p: Person {
  attribute Ill(p): Bool ~ Bernoulli(risk[p])
  attribute Cough(p): {no, dry, wet} ~ if Ill(p) then [0.1, 0.5, 0.4] else [0.8, 0.1, 0.1]
}"""


def _chances(random: Random) -> str:
    low, mid = random.randrange(1, 500), random.randrange(1, 500)
    return f"{{low: {low / 1000}, mid: {mid / 1000}, high: {(1000 - low - mid) / 1000}}}"


def _facts(size: int, random: Random) -> Iterator[str]:
    people = size // 4
    yield f"{_PEOPLE}\nskeleton {{\n  Person: {', '.join(f'p{i}' for i in range(people))}"
    for i in range(people):
        yield f"  p{i}.age = {random.randrange(90)}\n  Knows(p{i}, p{random.randrange(people)})"
        yield f"  observe Cough(p{i}) = {random.choice(['no', 'dry', 'wet'])}"
    yield "}\nquery P(Ill(p1))"


def _observations(size: int, random: Random) -> Iterator[str]:
    yield _PEOPLE
    yield from (f"observe Cough(p{i}) = {random.choice(['no', 'dry', 'wet'])}" for i in range(size))
    yield "query P(Ill(p1))"


def _settings(size: int, random: Random) -> Iterator[str]:
    yield f"{_PEOPLE}\nskeleton {{ Person: 0..{size - 1} }}"
    yield from (f"set risk[{i}] = {random.random():.6f}" for i in range(size))
    yield "query P(Ill(1))"


def _flat(size: int, random: Random) -> Iterator[str]:
    yield f"type Level = {{low, mid, high}}\nattribute X0: Level ~ {_chances(random)}"
    for i in range(1, size):
        yield f"attribute X{i}: Level ~ match X{random.randrange(max(0, i - 20), i)} {{"
        yield from (f"  {level:4} -> {_chances(random)}" for level in ("low", "mid", "high"))
        yield "}"
    yield f"query P(X0 | X{size - 1} = low)"


def _table(size: int, random: Random) -> Iterator[str]:
    yield f"type Code = {{{', '.join(f'c{i}' for i in range(size // 2))}}}"
    yield "attribute Kind: Code ~ {c0: 0.5, c1: 0.5}\nattribute Rare: Bool ~ Bernoulli(0.1)"
    yield "attribute Risk: {low, mid, high} ~ match Kind, Rare {"
    yield from (f"  c{i // 2}, {('false', 'true')[i % 2]} -> {_chances(random)}" for i in range(size))
    yield "}\nquery P(Risk)"


def _defs(size: int, random: Random) -> Iterator[str]:
    yield "attribute X0: Bool ~ Bernoulli(0.5)"
    for i in range(1, size):
        yield f"def Link{i}(cause) = Bernoulli(if cause then {random.randrange(1, 99) / 100} else 0.1)"
        yield f"attribute X{i}: Bool ~ Link{i}(X{i - 1})"
    yield f"query P(X{size - 1})"


# Each with its usual size. It is also timed at a tenth of that, and at ten times.
SHAPES: dict[str, tuple[Callable[[int, Random], Iterator[str]], int]] = {
    "facts in a skeleton": (_facts, 10_000),
    "`observe` lines": (_observations, 10_000),
    "`set` lines": (_settings, 5_000),
    "attributes with written tables": (_flat, 500),
    "arms of one match": (_table, 2_000),
    "defs, each with an attribute": (_defs, 100),
}


def _process(*words: object, typed: str = "") -> float:
    line = [PGM, *map(str, words)]
    return once(lambda: subprocess.run(line, input=typed.encode(), check=True, capture_output=True))


def _answering(path: Path, query: str) -> list[float]:
    in_python = once(lambda: pgmdsl.load(path).ground().query(query))
    return [in_python, _process("query", path, "-q", query), _process("repl", path, typed=query)]


def _cell(times: list[float]) -> str:
    return " / ".join(f"{each:.2g}" if each >= 0.01 else f"{each:.3f}" for each in times)


def run(_: Path, scratch: Path) -> None:
    titles = ("usual size", "a tenth", "usual", "ten times", "`pgm check` / `pgm fmt`, ten times")
    header("Seconds to an answer: Python / `pgm` / REPL", *titles)
    path = scratch / "long.pgm"
    pgmdsl.loads(f"{_PEOPLE}\nobserve Ill(ann)").ground().query("P(Cough)")  # so that no row pays for the imports
    for name, (lines, usual) in SHAPES.items():
        cells = []
        for size in (usual // 10, usual, usual * 10):
            text, query = "\n".join(lines(size, Random(size))).split("query ")
            path.write_text(text, encoding="utf-8")
            cells.append(_cell(_answering(path, query)))
        row(name, f"{usual:,}", *cells, _cell([_process("check", path), _process("fmt", path)]))
