"""The continuous-time Markov chain that a policy induces on a pool, and linear algebra with its generator Q.

The kernels are matrix-free. They cast indices to uint32, which skips Numba's handling of negative ones.
"""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.sparse.linalg import splu

from sliceward.arrays import BoolMatrix, FloatVector, Int32Matrix
from sliceward.jit.decorators import jit_entry_point
from sliceward.jit.struct import Struct
from sliceward.solvers.mdp import PoolMdp

type LinearSolver = Callable[[FloatVector], FloatVector]  # from the right-hand side to the solution


class InducedChain(Struct):
    """The fields are those of `PoolMdp`, except that `after_arrival` is the same state where the policy rejects."""

    active_counts: Int32Matrix
    after_arrival: Int32Matrix
    after_departure: Int32Matrix
    arrival_rate: FloatVector
    service_rate: FloatVector

    @staticmethod
    def from_mdp(mdp: PoolMdp, accepts: BoolMatrix) -> InducedChain:
        states = np.arange(len(mdp), dtype=np.int32)[:, None]
        return InducedChain(
            active_counts=mdp.active_counts,
            after_arrival=np.where(accepts | mdp.always_admit, mdp.after_admission, states),
            after_departure=mdp.after_departure,
            arrival_rate=mdp.arrival_rate,
            service_rate=mdp.service_rate,
        )

    @property
    def admits(self) -> BoolMatrix:
        return np.asarray(self.after_arrival != np.arange(len(self.active_counts))[:, None])

    def build_rate_matrix(self) -> csr_array:
        """Return the transition rates, state x state. A transition that cannot occur is a self-loop."""
        targets, size = np.column_stack([self.after_arrival, self.after_departure]), len(self.active_counts)
        rates = np.hstack([np.tile(self.arrival_rate, (size, 1)), self.active_counts * self.service_rate])
        return csr_array((rates.ravel(), targets.ravel(), np.arange(size + 1) * rates.shape[1]), (size, size))


def factorize_generator(rates: csr_array, damping: float) -> LinearSolver:
    """Return a direct solver of (damping - Q) x = b, where Q is the generator of the transition `rates`."""
    matrix = (diags_array(rates.sum(axis=1) + damping) - rates).tocsc()
    # The matrix is diagonally dominant, so it needs no pivoting, which would spoil the fill-reducing ordering.
    try:
        factors = splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    except RuntimeError as error:  # `damping` is lost in rounding beside the rates
        raise ArithmeticError("the exact solver's rates differ by too many orders of magnitude") from error
    return lambda rhs: np.asarray(factors.solve(rhs))


@jit_entry_point
def apply_negative_generator(chain: InducedChain, values: FloatVector, damping: float) -> FloatVector:
    """Return (damping - Q) values."""
    result = np.empty(len(values))
    for state in range(len(values)):
        total, value = damping * values[state], values[state]
        for c in range(len(chain.arrival_rate)):
            departure_rate = chain.active_counts[state, c] * chain.service_rate[c]
            total += chain.arrival_rate[c] * (value - values[np.uint32(chain.after_arrival[state, c])])
            total += departure_rate * (value - values[np.uint32(chain.after_departure[state, c])])
        result[state] = total
    return result


@jit_entry_point
def factorize_ilu(chain: InducedChain, shift: float, relaxation: float) -> FloatVector:
    """Return the inverse pivots of the incomplete LU factorization of shift - Q, which alters only the diagonal.

    `relaxation` is the share of the dropped fill-in that is added to the diagonal, from 0 for ILU(0) to 1 for
    modified ILU. It improves the convergence on smooth errors.
    """
    inverse, admission_rate = np.empty(len(chain.active_counts)), np.zeros(len(chain.active_counts))
    for state in range(len(inverse)):
        pivot = shift
        for c in range(len(chain.arrival_rate)):
            lower = chain.after_departure[state, c]
            admission_rate[state] += chain.arrival_rate[c] * (chain.after_arrival[state, c] != state)
            if lower != state:
                up_rate = chain.arrival_rate[c] * (chain.after_arrival[lower, c] == state)
                eliminated = (up_rate + relaxation * (admission_rate[lower] - up_rate)) * inverse[lower]
                pivot += chain.active_counts[state, c] * chain.service_rate[c] * (1 - eliminated)
        inverse[state] = 1 / (pivot + admission_rate[state])
    return inverse


@jit_entry_point
def apply_ilu(chain: InducedChain, inverse_pivots: FloatVector, rhs: FloatVector) -> FloatVector:
    """Solve L U x = rhs, by forward substitution over departures and back substitution over arrivals."""
    result = np.zeros(len(rhs))
    for state in range(len(rhs)):
        total = rhs[state]
        for c in range(len(chain.arrival_rate)):
            lower = np.uint32(chain.after_departure[state, c])
            total += chain.active_counts[state, c] * chain.service_rate[c] * result[lower]
        result[state] = total * inverse_pivots[state]
    for state in range(len(rhs) - 1, -1, -1):
        total = 0.0
        for c in range(len(chain.arrival_rate)):
            upper = chain.after_arrival[state, c]
            total += chain.arrival_rate[c] * (upper != state) * result[np.uint32(upper)]
        result[state] += total * inverse_pivots[state]
    return result
