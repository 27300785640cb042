"""Seeded random programs with at most two objects in each statement, small enough for the junction tree."""

from random import Random

HEAD = """
class Person { age: 1..2 = 1 }
class Child extends Person
class Club
type Level = {low, mid, high}
"""


class Program:
    def __init__(self, seed):
        self.random = random = Random(seed)
        self.people = [f"p{number}" for number in range(random.choice([1, 2, 3, 3, 4]))]
        self.children = self.some(self.people, 0.3)
        self.globals, self.singles, self.pairs, self.of_clubs, self.members = [], [], [], [], []
        self.lines = [HEAD, f"skeleton {{ Person: {', '.join(self.people)}; Club: c0, c1"]
        self.lines += [f"Child: {each}" for each in self.children]
        self.lines += [f"{each}.age = 2" for each in self.some(self.people, 0.3)] + ["}"]
        steps = [self.add_global, self.add_single, self.add_single, self.add_pair, self.add_pair_factor]
        steps += [self.add_pair_factor, self.add_single_factor, self.add_total, self.add_clubs, self.add_contagion]
        self.add_single()
        for step in random.sample(steps, random.randint(2, 6)):
            step()
        for _ in range(random.choice([0, 1, 2, 4, 6])):
            self.add_evidence()
        self.text = "\n".join(self.lines)

    def some(self, items, chance):
        return [item for item in items if self.random.random() < chance]

    def weight(self):
        return f"({self.random.uniform(-1.5, 1.5):.2f})"

    def chance(self, atoms):
        chances = [self.random.choice([0, 0.1, 0.35, 0.6, 0.8, 0.95]) for _ in range(2)]
        return f"(if {self.formula(atoms)} then {chances[0]} else {chances[1]})"

    def formula(self, atoms):
        atoms = [self.random.choice(["", "not "]) + atom for atom in self.random.choices(atoms or ["1 < 2"], k=3)]
        text = f"({atoms[0]})"
        for atom in atoms[1 : self.random.randint(1, 3)]:
            text = f"({text} {self.random.choice(['and', 'or', 'implies', 'iff'])} ({atom}))"
        return text

    def about(self, x):
        known = [f"{x} is Child", f"{x}.age == 2"]
        return [*(each.format(x) for each in self.singles * 3), *self.globals, *self.some(known, 0.4)]

    def between(self, x, y):
        pairs = [each.format(*order) for each in self.pairs for order in ((x, y), (x, y), (y, x))]
        return [*self.about(x), *self.about(y), *pairs, *pairs, *self.some([f"{x} == {y}"], 0.3)]

    def definition(self, atoms):
        return self.random.choice(["", f"~ Bernoulli{self.chance(atoms)}", f"~ Bernoulli{self.chance(atoms)}"])

    def add_global(self):
        self.lines.append(f"attribute G{len(self.globals)}: Bool {self.definition(self.globals)}")
        self.globals.append(f"G{len(self.globals)}")

    def add_single(self):
        name, atoms, form = f"S{len(self.singles)}", self.about("x"), self.random.random()
        if form < 0.2:
            table = f"~ if {self.formula(atoms)} then [0.2, 0.3, 0.5] else [0.6, 0.4, 0]" * (form < 0.1)
            self.lines.append(f"plate x: Person {{ attribute {name}(x): Level {table} }}")
            self.singles.append(f"{name}({{0}}) {self.random.choice(['==', '>=', '<'])} mid")
        elif form < 0.3 and self.singles:
            self.lines.append(f"plate x: Child {{ attribute {name}(x): Bool {self.definition(atoms)} }}")
            self.singles.append(f"({{0}} is Child and {name}({{0}}))")
        else:
            self.lines.append(f"plate x: Person {{ attribute {name}(x): Bool {self.definition(atoms)} }}")
            self.singles.append(f"{name}({{0}})")

    def add_pair(self):
        guard, atoms = self.random.choice(["", "", "{0} != {1}", "{0} < {1}"]), self.between("x", "y")
        definition, read = self.definition(atoms), "R({0}, {1})"
        if "<" in guard:
            same = self.singles[0].format("x"), self.singles[0].format("y")
            definition = f"~ Bernoulli(if ({same[0]}) iff ({same[1]}) then 0.7 else 0.2)"
            read = "(if {0} < {1} then R({0}, {1}) else {1} < {0} and R({1}, {0}))"
        elif guard:
            read = f"({guard} and {read})"
        where = f"where {guard.format('x', 'y')}" if guard else ""
        self.lines.append(f"plate x: Person, y: Person {where} {{ attribute R(x, y): Bool {definition} }}")
        self.pairs.append(read)

    def factor(self, atoms):
        formula = self.formula(atoms)
        return self.random.choice(
            [f"feature {self.weight()} * {formula}"] * 5
            + [f"factor if {formula} then 2.5 else 0.5", f"constraint {formula} or {self.formula(atoms)}"]
        )

    def add_pair_factor(self):
        type_, where = self.random.choice(["Person"] * 4 + ["Child"]), self.random.choice(["", "where x != y"])
        self.lines.append(f"plate x: Person, y: {type_} {where} {{ {self.factor(self.between('x', 'y'))} }}")

    def add_single_factor(self):
        self.lines.append(f"plate x: Person {{ {self.factor(self.between('x', 'x'))} }}")

    def total(self, atoms, where=""):
        body, generator = self.formula(atoms), f"for q: Person {where}"
        return self.random.choice(
            [
                f"any({body} {generator})",
                f"all({body} {generator})",
                f"count({body} {generator}) >= 2",
                f"sum(q.age * {body} {generator}) == 2",
                f"mean({body} {generator} else 0) > 0.4",
                f"max(q.age * {body} {generator} else 0) == 1",
            ]
        )

    def add_total(self):
        atoms = self.about("q")
        self.lines.append(
            self.random.choice(
                [
                    f"attribute T: Bool = {self.total(atoms)}",
                    f"attribute T: Bool ~ any({self.formula(atoms)} and Bernoulli(0.3) for q: Person)",
                    f"attribute T: Bool; feature 0.3 * T * count({self.formula(atoms)} for q: Person) ** 2",
                    f"attribute T: Bool; feature T - 0.7 * count({self.formula(atoms)} for q: Person)",
                ]
            )
        )
        self.globals.append("T")

    def add_contagion(self):
        atoms, where = [*self.about("q"), *self.some(self.about("x"), 0.3)], self.random.choice(["", "where q != x"])
        link = self.pairs[0].format("x", "q") if self.pairs else "Bernoulli(0.4)"
        value = self.random.choice(
            [
                f"Bernoulli(if {self.total(atoms, where)} then 0.8 else 0.3)",
                f"Bernoulli(0.1) or any({self.formula(atoms)} and {link} for q: Person {where})",
                f"all({self.formula(atoms)} or {link} for q: Person {where})",
            ]
        )
        self.lines.append(f"plate x: Person {{ attribute C(x): Bool ~ {value} }}")
        self.singles.append("C({0})")

    def add_clubs(self):
        self.lines.append(f"plate c: Club {{ attribute Open(c): Bool {self.definition(self.globals)} }}")
        atoms = [*self.about("x"), "Open(c)", "Open(c)", "In(c, x)", "In(c, x)"]
        self.lines.append(f"plate x: Person, c: Club {{ attribute In(c, x): Bool; {self.factor(atoms)} }}")
        self.of_clubs += ["Open(c1)", f"In(c0, {self.people[-1]})"]

    def named(self):
        x, y = self.random.choices(self.people, k=2)
        return self.random.choice([*self.between(x, y), *self.of_clubs])

    def add_evidence(self):
        person, random = self.random.choice(self.people), self.random
        values = ["low", "mid"] if "mid" in self.singles[0] else ["false", "true"]
        single = random.choice(self.singles).format(person)
        self.lines.append(
            random.choice(
                [f"observe {single}", f"observe not ({single})", f"observe {single}", f"given {single}"]
                + [f"do S0({person}) = {random.choice(values)}", f"observe ({self.named()}) or ({self.named()})"]
                + [f"observe S0({person}) likelihood {{{values[0]}: 0.2, {values[1]}: {random.random():.2f}}}"] * 2
                + [f"{random.choice(['do', 'observe'])} {each} = true" for each in self.globals]
            )
        )

    def queries(self):
        singles = self.formula(self.about("q"))
        link = self.pairs[0].format("p0", "q") if self.pairs else "In(c1, q)" if self.of_clubs else singles
        return [
            "logZ()",
            "loglik()",
            f"P({self.named()})",
            f"P(S0({self.people[0]}), {self.formula([self.named(), self.named()])} | {self.named()})",
            self.random.choice(["P(S0)", "P(C)" if "C({0})" in self.singles else "P(S0)"]),
            "P(R)" if self.pairs else "P(In)" if self.of_clubs else f"P({singles} for q: Child)",
            f"P(count({singles} for q: Person))",
            f"E(count({link} for q: Person))",
            f"P(any({link} and {singles} for q: Person) | not all({link} for q: Child))",
            f"P({link} for q: Person)",
            f"E(2 * count({self.formula(self.between('x', 'y'))} for x: Person, y: Person where x < y) - 1)",
            f"E(sum(q.age * {singles} for q: Person))",
            f"P(0.5 * count({singles} for q: Person where q != x) for x: Person)",
        ]
