"""Giving inner draws attributes of their own, so that a CPD is `Cases` over single draws."""

from dataclasses import replace

from pgmdsl.diagnostics import squeezed
from pgmdsl.model import expressions as ex
from pgmdsl.model.declarations import Attribute, Plate
from pgmdsl.model.template import Cpd
from pgmdsl.model.types import REAL

_Reached = tuple[ex.Expr, ...]  # the conditions under which a part is evaluated
_TOP = Plate((), (), None)


class Hoisting:
    def __init__(self) -> None:
        self.cpds: dict[Attribute, ex.Expr] = {}
        self._shared: dict[int, ex.Expr] = {}

    def of_cpd(self, cpd: Cpd, is_observed: bool) -> ex.Expr:
        """An observed `exp(Normal(...))` stays whole, since it has a density and a function of a lane has none."""
        return self._result(cpd.value, cpd.attribute.plate, (), is_observed)

    def _result(self, expr: ex.Expr, plate: Plate, reached: _Reached, keeps_reals: bool) -> ex.Expr:
        if isinstance(expr, ex.Let):
            return self._result(self._inlined(expr, plate, reached), plate, reached, keeps_reals)
        if isinstance(expr, ex.Draw | ex.Pick):
            return self._inside(expr, plate, reached)
        if isinstance(expr, ex.Cases):
            return self._cases(expr, plate, reached, keeps_reals)
        is_wrapper = isinstance(expr, ex.Vector) or (isinstance(expr, ex.Apply) and expr.operator == "state")
        is_transform = isinstance(expr, ex.Apply) and sum(operand.has_draws for operand in expr.operands) == 1
        if is_wrapper or (is_transform and keeps_reals and expr.type == REAL):
            return expr.with_operands(self._result(each, plate, reached, keeps_reals) for each in expr.operands)
        return self.drawless(expr, plate, reached)

    def drawless(self, expr: ex.Expr, plate: Plate = _TOP, reached: _Reached = ()) -> ex.Expr:
        if expr.is_known or isinstance(expr, ex.Read):
            return expr
        if isinstance(expr, ex.Let):
            return self.drawless(self._inlined(expr, plate, reached), plate, reached)
        if isinstance(expr, ex.Shared):
            if expr.number not in self._shared:
                self._shared[expr.number] = self._named(expr.operands[0], expr.plate, ())
            return self._shared[expr.number]
        if isinstance(expr, ex.Draw | ex.Pick):
            return self._named(expr, plate, reached)
        if isinstance(expr, ex.Cases):
            return self._cases(expr, plate, reached, None)
        return self._inside(expr, plate, reached)

    def _cases(self, expr: ex.Cases, plate: Plate, reached: _Reached, keeps_reals: bool | None) -> ex.Expr:
        """The results may keep their draws, unless `keeps_reals` is None."""

        def result(body: ex.Expr, reached: _Reached) -> ex.Expr:
            if keeps_reals is None:
                return self.drawless(body, plate, reached)
            return self._result(body, plate, reached, keeps_reals)

        operands = []
        for condition, body in expr.arms:
            test = self.drawless(condition, plate, reached)
            operands += [test, result(body, (*reached, test))]
            reached = (*reached, ex.negation(test))
        return replace(expr, operands=(*operands, result(expr.operands[-1], reached)))

    def _inside(self, expr: ex.Expr, plate: Plate, reached: _Reached) -> ex.Expr:
        if not isinstance(expr, ex.Aggregate | ex.Pick):
            return replace(expr, operands=tuple(self.drawless(each, plate, reached) for each in expr.operands))
        binders = expr.binders if isinstance(expr, ex.Aggregate) else (expr.binder,)
        body, guard, *fallback = expr.operands
        known = [each for each in (*reached, *ex.conjuncts(guard)) if each.is_known]
        inner = Plate((*plate.binders, *binders), (*plate.guards, *known), expr.span)
        guard = self.drawless(guard, inner, reached)
        fallback = [self.drawless(each, plate, reached) for each in fallback]
        return replace(expr, operands=(self.drawless(body, inner, (*reached, guard)), guard, *fallback))

    def _inlined(self, expr: ex.Let, plate: Plate, reached: _Reached) -> ex.Expr:
        return ex.substituted(expr.operands[1], {expr.slot: self.drawless(expr.operands[0], plate, reached)})

    def _named(self, expr: ex.Expr, plate: Plate, reached: _Reached) -> ex.Expr:
        span, value = expr.span, self._result(expr, plate, reached, False)
        if reached:
            value = ex.Cases(expr.type, span, (ex.all_of(list(reached), span), value, ex.constant(0, expr.type, span)))
        segments = (0,) * len(plate.binders)
        attribute = Attribute(squeezed(span.text), expr.type, plate, plate.binders, span, segments)
        self.cpds[attribute] = value
        return ex.Read(expr.type, span, tuple(ex.variable(binder, span) for binder in plate.binders), attribute)
