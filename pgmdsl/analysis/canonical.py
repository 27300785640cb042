"""The canonical parameterisation of a positive distribution."""

from collections.abc import Iterator, Sequence
from itertools import compress, product

import numpy as np

from pgmdsl.analysis.potentials import Potential, Scope
from pgmdsl.analysis.tabular import Tabular
from pgmdsl.diagnostics import error

MOST_FEATURES = 2_000_000
_ROUNDING = 1e-12  # of the largest logarithm: a canonical weight below this is zero


def canonical(tabular: Tabular, reference: Sequence[int]) -> list[Potential]:
    """For each set of variables that has one, its term: zero wherever a variable has its reference state.

    The term of a set D is the sum, over its subsets Z, of (-1)^|D - Z| log P(Z as given, the rest at the reference).
    That is linear in log P, so it is taken for each factor apart.
    """
    terms: dict[Scope, Potential] = {}
    for potential in tabular.potentials:
        _require_positive(potential, tabular)
        for scope, logs, _ in _terms(potential, reference):
            terms[scope] = Potential(scope, logs + terms[scope].logs if scope in terms else logs)
    noise = _ROUNDING * max((max(np.abs(each.logs).max(), 1) for each in tabular.potentials), default=1)
    cleaned = (term._replace(logs=np.where(np.abs(term.logs) > noise, term.logs, 0)) for term in terms.values())
    return sorted((term for term in cleaned if term.logs.any()), key=lambda term: (len(term.scope), term.scope))


def _terms(potential: Potential, reference: Sequence[int]) -> Iterator[Potential]:
    scope = tuple(sorted(potential.scope))
    choices: list[list[tuple[bool, int | slice]]] = [
        [(False, reference[variable]), (True, slice(None))] for variable in scope
    ]
    for chosen in product(*choices):
        if subset := tuple(compress(scope, (is_in for is_in, _ in chosen))):
            logs = potential.spread(scope)[tuple(index for _, index in chosen)]
            for axis, variable in enumerate(subset):
                logs = logs - logs.take([reference[variable]], axis)
            yield Potential(subset, logs)


def _require_positive(potential: Potential, tabular: Tabular) -> None:
    for states in np.argwhere(potential.logs == -np.inf)[:1].tolist():
        message = f"only a positive distribution has a canonical form, and {tabular.case(potential.scope, states)}"
        raise error(None, f"{message} has probability zero", "`log-linear` states zeros as constraints")


def require_few(potentials: Sequence[Potential]) -> None:
    if (count := sum(each.logs.size for each in potentials)) > MOST_FEATURES:
        message = f"this would take up to {count:,} features; the limit is {MOST_FEATURES:,}"
        raise error(None, message, "convert a part of the data, or `reduce` the network first")
