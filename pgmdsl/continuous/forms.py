"""A jointly Gaussian posterior in moment form and in information form, and what its precision matrix is like."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from pgmdsl.arrays import Floats, Ints
from pgmdsl.continuous.factorising import Factorisation, Singular
from pgmdsl.continuous.mixtures import Mixture
from pgmdsl.continuous.polynomials import NotExact
from pgmdsl.diagnostics import error
from pgmdsl.ground.grounding import faults_as_errors
from pgmdsl.query.likelihoods import needs_of
from pgmdsl.query.settings import Settings
from pgmdsl.query.situation import Situation

MOST_DENSE = 5_000  # variables in a covariance matrix
_ROUNDING = 1e-12


class Gaussian(NamedTuple):
    names: Sequence[str]
    mean: Floats
    covariance: Floats


class Information(NamedTuple):
    """The density is in proportion to `exp(potential @ x - x @ precision @ x / 2)`."""

    names: Sequence[str]
    precision: Any  # sparse
    potential: Floats

    @property
    def log_determinant(self) -> float:
        return float(np.log(Factorisation(sparse.csc_array(self.precision)).pivots).sum())

    @property
    def is_positive_definite(self) -> bool:
        return _is_positive_definite(self.precision)

    @property
    def is_diagonally_dominant(self) -> bool:
        diagonal = self.precision.diagonal()
        return bool((2 * diagonal - abs(self.precision).sum(axis=1) > _ROUNDING * diagonal).all())

    @property
    def is_pairwise_normalisable(self) -> bool:
        """Whether it is a product of normalisable factors over one or two variables. That is so if it stays positive
        definite when every coupling is made attractive."""
        return _is_positive_definite(2 * sparse.diags_array(self.precision.diagonal()) - abs(self.precision))

    @property
    def is_attractive(self) -> bool:
        return bool((sparse.triu(self.precision, 1).data <= 0).all())


def _is_positive_definite(matrix: Any) -> bool:
    try:
        diagonal = matrix.diagonal()
        return bool(
            (diagonal > 0).all() and (Factorisation(sparse.csc_array(matrix)).pivots > _ROUNDING * diagonal).all()
        )
    except Singular:
        return False


def _elements(situation: Situation, variables: Ints | None) -> tuple[Ints, list[str]]:
    """The numbers of these named variables, or else all that are hidden."""
    network, values = situation.network, situation.values
    if variables is None:
        parts = [(block, np.arange(block.size)) for block in network.blocks if block.is_real]
    else:
        parts = [(block := network.block_of(each), np.array([each - block.first])) for each in variables.tolist()]
    if finite := next((block for block, _ in parts if not block.is_real), None):
        raise error(None, f"`{finite.name}` is not a Real", "a Gaussian is over Reals")
    elements = np.concatenate([np.empty(0, np.int64), *(block.elements(rows).ravel() for block, rows in parts)])
    names = [name for block, rows in parts for name in block.element_names(rows)]
    is_kept = np.ones(len(elements), bool) if variables is not None or values is None else np.isnan(values[elements])
    if not is_kept.any():
        raise error(None, "this model has no unobserved Real", "a Gaussian is over Reals")
    return elements[is_kept], [name for name, kept in zip(names, is_kept) if kept]


def _single(situation: Situation, elements: Ints, is_solved: bool = True) -> Mixture:
    hint = "observe its finite variables, and keep to linear Gaussian CPDs and quadratic features"
    try:
        with faults_as_errors():
            needs = needs_of(situation, elements)
            mixture = Mixture(needs, Settings())
            if is_solved:
                mixture.solution  # noqa: B018  It raises if the field is improper.
    except NotExact as failure:
        raise error(failure.span, f"this model is not jointly Gaussian: {failure.reason}", hint) from None
    pieces = mixture.pieces
    if (pieces.copies.counts[pieces.piece_of[elements[needs.is_hidden_number[elements]]]] > 1).any():
        raise error(None, "this model is not jointly Gaussian: it is a mixture over unobserved finite variables", hint)
    return mixture


def _unknowns(mixture: Mixture, numbers: Ints) -> Ints:
    return mixture.pieces.unknowns(numbers, mixture.pieces.copies.starts[mixture.pieces.piece_of[numbers]])


def gaussian_of(situation: Situation, variables: Ints | None = None) -> Gaussian:
    elements, names = _elements(situation, variables)
    return Gaussian(names, *moments_of(situation, elements))


def moments_of(situation: Situation, elements: Ints) -> tuple[Floats, Floats]:
    """The mean and covariance of these numbers."""
    if len(elements) > MOST_DENSE:
        message = f"the covariance of {len(elements):,} numbers is too large; the limit is {MOST_DENSE:,}"
        raise error(None, message, "name some variables, or ask for the information form, which is sparse")
    needs = needs_of(situation, elements)
    mean, is_hidden = needs.known[elements], needs.is_hidden_number[elements]
    covariance = np.zeros((len(elements),) * 2)
    if is_hidden.any():
        mixture, hidden = _single(situation, elements), elements[is_hidden]
        unknowns = _unknowns(mixture, hidden)
        mean[is_hidden] = mixture.solution.mean[unknowns]
        covariance[np.ix_(is_hidden, is_hidden)] = mixture.solution.joint_covariance(unknowns)
    return mean, covariance


def information_of(situation: Situation, variables: Ints | None = None, must_be_proper: bool = True) -> Information:
    """It stays sparse, unless some numbers are to be integrated out."""
    elements, names = _elements(situation, variables)
    mixture = _single(situation, elements, must_be_proper) if variables is None else None
    if mixture is None or len(mixture.system.block_of) != len(elements) or not mixture.system.variances.all():
        return inverted(gaussian_of(situation, variables))
    precision, potential = mixture.system.information(1 / mixture.system.variances)
    order = _unknowns(mixture, elements)
    return Information(names, without_rounding(sparse.csr_array(precision)[order][:, order]), potential[order])


def inverted(gaussian: Gaussian) -> Information:
    sd = np.sqrt(gaussian.covariance.diagonal())
    if not sd.all() or np.linalg.eigvalsh(gaussian.covariance / sd / sd[:, None])[0] < _ROUNDING:
        hint = "leave out the deterministic or observed variables, or ask for the moments or a Bayesian network"
        raise error(None, "some of these Reals are fixed by the others, so they have no precision matrix", hint)
    precision = np.linalg.inv(gaussian.covariance)
    return Information(gaussian.names, without_rounding((precision + precision.T) / 2), precision @ gaussian.mean)


def without_rounding(precision: Any) -> Any:
    """Couplings that cancel are no edges."""
    entries, scales = sparse.coo_array(precision), np.sqrt(np.abs(precision.diagonal()))
    entries.data = entries.data * (np.abs(entries.data) > 1e-11 * scales[entries.row] * scales[entries.col])
    entries.eliminate_zeros()
    return entries.tocsr()
