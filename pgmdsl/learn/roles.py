"""How the model uses each param, which decides its prior and whether its M-step has a closed form.

count   it is only ever the chance of a draw         weight  it weights a feature or a logit, somewhere
mean    it is only ever linear in a Normal's mean    exponent  it is only ever linear inside an `exp`
rate, var, sd   it only ever scales a Poisson's or Exponential's rate, or a Normal's spread
other   anything else
"""

from collections.abc import Collection, Iterable, Iterator, Sequence

from pgmdsl.diagnostics import error
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Table
from pgmdsl.model.template import Load, Observation, Template
from pgmdsl.model.types import REAL, is_unbounded, width_of

_KINDS = {"chance": "Prob", "row": "Dist", "mean": "Real", "weight": "Real", "exponent": "Real"}
_KINDS |= dict.fromkeys(("rate", "var", "sd"), "Positive")
_STEPS = ("==", "!=", "<", "<=", ">", ">=", "floor", "%")
_PASSING = ("tidy", "present", "finite", "state", "spread")


def roles_of(template: Template, fix: Collection[str]) -> dict[Table, str]:
    """In the order of their declarations."""
    finder = _Finder(template, fix)
    for factor in template.factors:
        finder.visit(factor.value, {"feature": "weight", "factor": "factor"}.get(factor.keyword, "other"))
    for cpd in template.cpds:
        if cpd.attribute not in finder.definitions:
            finder.visit(cpd.value, "other")
    for definition in set(finder.definitions.values()) - finder.read:
        finder.visit(definition, "other")
    plates = [*(each.plate for each in template.attributes), *(each.plate for each in template.factors)]
    finder.forbid((guard for plate in plates for guard in plate.guards), "a plate's guard")
    stated = (line.content for item in template.data if isinstance(item, Load) for line in item.lines)
    evidence = (each for each in (*template.data, *stated) if isinstance(each, Observation))
    finder.forbid((part for each in evidence for part in each.parts), "the evidence")
    tables = sorted(finder.uses, key=lambda table: (table.span.source.name, table.span.line, table.span.start))
    return {table: _role(table, finder.uses[table]) for table in tables}


def tables_of(template: Template, names: Collection[str]) -> list[Table]:
    tables = (part.table for part in _all_parts(template) if isinstance(part, ex.Lookup))
    return [table for table in dict.fromkeys(tables) if table.name in names]


def _all_parts(template: Template) -> Iterator[ex.Expr]:
    values = [each.value for each in template.cpds] + [each.value for each in template.factors]
    return (part for value in values for part in value.walk())


def _role(table: Table, uses: set[str]) -> str:
    use = "weight" if "weight" in uses else min(uses) if len(uses) == 1 else "other"
    return "other" if table.kind != _KINDS.get(use) else "count" if use in ("chance", "row") else use


def is_row_of_dist(draw: ex.Draw) -> bool:
    """Whether the draw is `table[...]`, as opposed to a list that is made of its cells."""
    cells = [each for each in draw.operands if isinstance(each, ex.Lookup) and each.table.is_distribution]
    if draw.family != "Table" or len(cells) < len(draw.operands):
        return False
    rows = {(cell.table, *(index.key for index in cell.operands[:-1])) for cell in cells}
    outcomes = {each.value for cell in cells if isinstance(each := cell.operands[-1], ex.Literal)}
    return len(rows) == 1 and len(outcomes) == len(cells) == len(getattr(cells[0].table.axes[-1], "members", ()))


def independent_elements(expr: ex.Expr) -> Sequence[ex.Expr]:
    """The elements of a vector that are drawn apart, as those of a Normal with a diagonal covariance are."""
    if not (isinstance(expr, ex.Draw) and expr.family == "MultiNormal"):
        return expr.operands if isinstance(expr, ex.Vector) else ()
    width = width_of(expr.type)
    means, cells = expr.operands[:width], expr.operands[width:]
    if not all(ex.is_literal(cell, 0) for at, cell in enumerate(cells) if at % (width + 1)):
        return ()
    return [ex.Draw(REAL, expr.span, pair, "Normal", ()) for pair in zip(means, cells[:: width + 1])]


def standard_deviation(variance: ex.Expr) -> ex.Expr | None:
    """What `sd:` gave, if this variance is its square."""
    is_square = isinstance(variance, ex.Apply) and variance.operator == "**" and ex.is_literal(variance.operands[1], 2)
    return variance.operands[0] if is_square else None


class _Finder:
    def __init__(self, template: Template, fix: Collection[str]) -> None:
        self._fix = fix
        self.uses: dict[Table, set[str]] = {}
        self.definitions = {
            each.attribute: each.value
            for each in template.cpds
            if each.attribute.type == REAL and not each.value.has_draws
        }
        self.read: set[ex.Expr] = set()
        self._named = {part.slot: part.operands[0] for part in _all_parts(template) if isinstance(part, ex.Let)}
        self._seen: set[tuple[ex.Expr, str]] = set()

    def _is_free(self, expr: ex.Expr) -> bool:
        return isinstance(expr, ex.Lookup) and expr.table.learnable and expr.table.name not in self._fix

    def _parts(self, expr: ex.Expr) -> Iterator[ex.Expr]:
        """All that is inside it, and inside the definitions that it reads."""
        pending, seen = [expr], {expr}
        while pending:
            for part in pending.pop().walk():
                if (meaning := self._meaning(part)) is None:
                    yield part
                elif meaning not in seen:
                    seen.add(meaning)
                    pending.append(meaning)

    def _meaning(self, expr: ex.Expr) -> ex.Expr | None:
        if isinstance(expr, ex.Parent):
            return self._named.get(expr.slot)
        return self.definitions.get(expr.attribute) if isinstance(expr, ex.Read) else None

    def _may_vary(self, expr: ex.Expr) -> bool:
        return any(map(self._is_free, self._parts(expr)))

    def _is_smoothed(self, step: ex.Expr) -> bool:
        """A step whose input is spread over the Reals has a chance that moves with the params."""
        return any(isinstance(part, ex.Read | ex.Draw) and is_unbounded(part.type) for part in self._parts(step))

    def forbid(self, exprs: Iterable[ex.Expr], place: str) -> None:
        for expr in exprs:
            for part in self._values_in(expr):
                if isinstance(part, ex.Lookup) and self._is_free(part):
                    hint = f"hold it with `--fix {part.table.name}`, or soften the step with `sigmoid`"
                    raise error(part.span, f"`{part.table.name}` cannot be learned, because {place} reads it", hint)

    def _values_in(self, expr: ex.Expr) -> Iterator[ex.Expr]:
        """The parts, without those that only set the chances of a draw."""
        parts = list(self._parts(expr))
        draws = (part for part in parts if isinstance(part, ex.Draw | ex.Pick))
        inside = {each for draw in draws for each in self._parts(draw)}
        return (part for part in parts if part not in inside)

    def visit(self, expr: ex.Expr, role: str) -> None:
        if (expr, role) in self._seen:
            return
        self._seen.add((expr, role))
        if isinstance(expr, ex.Lookup) and self._is_free(expr):
            self.uses.setdefault(expr.table, set()).add(role)
        elif (meaning := self._meaning(expr)) is not None:
            self.read.add(meaning)
            self.visit(meaning, role)
        elif isinstance(expr, ex.Let):
            return self.visit(expr.operands[1], role)
        elif elements := independent_elements(expr):
            for element in elements:
                self.visit(element, "other")
            return None
        for operand, own in zip(expr.operands, self._roles_within(expr, role)):
            self.visit(operand, own)

    def _roles_within(self, expr: ex.Expr, role: str) -> list[str]:
        count, operator = len(expr.operands), getattr(expr, "operator", "")
        linear = role if role in ("weight", "mean", "exponent") else "other"
        if (operator in _STEPS or isinstance(expr, ex.Member)) and not self._is_smoothed(expr):
            self.forbid(expr.operands, "a comparison or a rounding")
        if isinstance(expr, ex.Cases):
            return [role if at % 2 or at == count - 1 else "other" for at in range(count)]
        if isinstance(expr, ex.Draw | ex.Pick):
            return _roles_in_draw(expr)
        if isinstance(expr, ex.Aggregate):
            is_product = (operator, role) == ("prod", "factor")
            return [linear if operator in ("sum", "mean") else role if is_product else "other", "other", linear]
        if isinstance(expr, ex.Shared) or operator in _PASSING:
            return [role]
        if operator in ("+", "-", "negate"):
            return [linear] * count
        if operator in ("*", "/"):
            is_scaling = role != "chance" and sum(map(self._may_vary, expr.operands)) < 2
            own = role if is_scaling or role in ("weight", "factor") else "other"
            return [own] * count if operator == "*" else [own, "other"]
        if role == "var" and standard_deviation(expr):
            return ["sd", "other"]
        if operator == "exp":
            return ["weight" if role == "factor" else "exponent"]
        return ["weight" if operator == "sigmoid" else "other"] * count


def _roles_in_draw(draw: ex.Draw | ex.Pick) -> list[str]:
    if isinstance(draw, ex.Draw) and is_row_of_dist(draw):
        return ["row"] * len(draw.operands)
    roles = {"Bernoulli": ["chance"], "Geometric": ["chance"], "Binomial": ["other", "chance"]}
    roles |= {"Normal": ["mean", "var"], "Poisson": ["rate"], "Exponential": ["rate"]}
    return roles.get(draw.family) or ["weight" if draw.family == "Softmax" else "other"] * len(draw.operands)
