"""Rewriting the aggregates and reads that counts of objects do not decide."""

from dataclasses import replace

from pgmdsl.diagnostics import squeezed
from pgmdsl.ground.aggregates import has_default_fallback
from pgmdsl.lifted.terms import OWN_SLOTS, NotLiftable, Term, aggregates, own_read
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Attribute, Binder, Plate
from pgmdsl.model.types import BOOL, root_of


def _named_beside_variables(expr: ex.Expr) -> ex.Expr | None:
    """The one particular object, if there is just one, in reads such as `Friends(ann, q)`."""
    mixed = (each for read in expr.parts(ex.Read) if read.slots for each in read.operands)
    named = {each.key: each for each in mixed if each.is_known and not each.slots}
    return next(iter(named.values())) if len(named) == 1 else None


def generalised(term: Term) -> Term:
    """With a named object that is read beside a variable made one more variable, which a guard ties to it."""
    if term.child or (named := _named_beside_variables(term.value)) is None:
        return term
    read = next(read for read in term.value.parts(ex.Read) if read.slots and named in read.operands)
    binder = Binder(named.span.text, OWN_SLOTS - 1, root_of(read.attribute.arguments[read.operands.index(named)].type))
    variable = ex.variable(binder, named.span)

    def rule(part: ex.Expr) -> ex.Expr | None:
        if isinstance(part, ex.Read) and part.slots:
            return replace(part, operands=tuple(variable if each.key == named.key else each for each in part.operands))
        return None

    guard = ex.Apply(BOOL, named.span, (variable, named), "==")
    return Term((*term.binders, binder), (*term.guards, guard), ex.rewritten(term.value, rule))


class Hiding:
    """Gives a hidden attribute to each aggregate that counts of objects do not decide."""

    def __init__(self) -> None:
        self.terms: list[Term] = []
        self._known: dict[object, Attribute] = {}

    def of(self, term: Term) -> Term:
        def rule(part: ex.Expr) -> ex.Expr | None:
            if not isinstance(part, ex.Aggregate) or part.is_known:
                return part if part.is_known else None
            if not part.slots and not part.has_draws and (named := _named_beside_variables(part)):
                owner = generalised(Term((), (), part))
                assert isinstance(owner.value, ex.Aggregate)
                return replace(self._hidden(owner.value, owner), operands=(named,))
            return self._hidden(part, term) if part.has_draws or _reads_pairs(part) else part

        return term._replace(value=ex.rewritten(term.value, rule)) if aggregates(term.value) else generalised(term)

    def _hidden(self, aggregate: ex.Aggregate, owner: Term) -> ex.Expr:
        if aggregate.operator not in ("any", "all") or not has_default_fallback(aggregate):
            reason = "of the aggregates over draws or attributes of pairs, only `any` and `all` are counted"
            raise NotLiftable(aggregate.span, reason)
        is_own = aggregate.has_draws or aggregate.slots
        binders, guards = (owner.binders, owner.guards) if is_own else ((), ())
        key = (aggregate.key, tuple(each[1:] for each in binders), *(guard.key for guard in guards))
        if aggregate.has_draws or key not in self._known:
            span = aggregate.span
            self._known[key] = Attribute(squeezed(span.text), BOOL, Plate(binders, guards, span), binders, span)
            self.terms.append(Term(binders, guards, aggregate, self._known[key]))
        return own_read(self._known[key])


def _reads_pairs(aggregate: ex.Aggregate) -> bool:
    return any(len(read.slots) == 2 for each in aggregate.operands[:2] for read in each.parts(ex.Read))
