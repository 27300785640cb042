"""A Gaussian as the source of a Bayesian network, or of a Markov field."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular

from pgmdsl.continuous.forms import Gaussian, Information
from pgmdsl.diagnostics import error
from pgmdsl.relational.families import sequential

_MOST_REGRESSED = 1_000


class Regression(NamedTuple):
    """One linear-Gaussian CPD."""

    name: str
    intercept: float
    weights: dict[str, float]
    variance: float

    @property
    def mean(self) -> str:
        return " + ".join([repr(self.intercept), *(f"{weight!r} * `{name}`" for name, weight in self.weights.items())])


def regressions(gaussian: Gaussian) -> list[Regression]:
    """Each variable given those before it. Its parents are those whose weight is not zero: a minimal I-map."""
    names, mean, covariance = gaussian
    if len(names) > _MOST_REGRESSED:
        message = f"a Bayesian network over {len(names):,} numbers may be dense; the limit is {_MOST_REGRESSED:,}"
        raise error(None, message, "name some variables, or ask for `--form field`, which is sparse")
    (lower,), (variances,) = sequential(covariance[None])
    weights = np.eye(len(names)) - solve_triangular(lower, np.eye(len(names)), lower=True, unit_diagonal=True)
    sd = np.sqrt(covariance.diagonal())
    weights[np.abs(weights) * sd <= 1e-10 * sd[:, None]] = 0
    rows = zip(names, (mean - weights @ mean).tolist(), weights, variances.tolist())
    return [
        Regression(name, b, {names[at]: float(w[at]) for at in np.flatnonzero(w).tolist()}, v) for name, b, w, v in rows
    ]


def network_source(cpds: Sequence[Regression]) -> Iterator[str]:
    for cpd in cpds:
        value = f"~ Normal({cpd.mean}, var: {cpd.variance!r})" if cpd.variance else f"= {cpd.mean}"
        yield f"attribute `{cpd.name}`: Real {value}\n"


def couplings(information: Information) -> list[tuple[str, str, float]]:
    """The entries above the diagonal."""
    above, names = sparse.triu(information.precision, 1, "csr").tocoo(), information.names
    return [(names[i], names[j], x) for i, j, x in zip(above.row.tolist(), above.col.tolist(), above.data.tolist())]


def field_source(information: Information) -> Iterator[str]:
    names, precision, potential = information
    for name, own, slope in zip(names, precision.diagonal().tolist(), potential.tolist()):
        yield f"attribute `{name}`: Real\nfeature {-own / 2!r} * `{name}` ** 2 + {slope!r} * `{name}`\n"
    for first, second, entry in couplings(information):
        yield f"feature {-entry!r} * `{first}` * `{second}`\n"
