"""The coarse level of a two-level preconditioner: the chain of the slow classes, with the fast ones averaged out.

If mean durations differ widely, the ILU preconditioner barely reduces an error that depends only on the slow classes.
The aggregated chain has few states, so that component is solved for directly.
"""

from math import log

import numpy as np
from scipy.sparse import csr_array

from sliceward.arrays import FloatVector, IntVector
from sliceward.jit.decorators import jit_entry_point
from sliceward.solvers.induced_chain import InducedChain, LinearSolver, factorize_generator

_MAX_OPERATIONS_PER_STATE = 50  # for the aggregated chain's factorization, per state of the full chain
_REJECTED_LOG_WEIGHT = -70.0  # of a state, relative to the one below it, if the policy rejects that arrival


class AggregationPreconditioner:
    """A block is a set of states that differ only in the fast classes. Its base state has none of them active."""

    def __init__(self, chain: InducedChain) -> None:
        """Take the fewest fast classes for which the aggregated chain is cheap to factorize."""
        classes, counts = np.argsort(-chain.service_rate, kind="stable"), chain.active_counts
        base_states = np.arange(len(counts))
        for fast_count in range(1, len(classes) + 1):
            base_states = base_states[counts[base_states, classes[fast_count - 1]] == 0]
            separator_size = len(base_states) / (1 + counts[base_states].max())
            if separator_size**3 <= _MAX_OPERATIONS_PER_STATE * len(counts):
                break
        self._chain, self._base_states = chain, base_states
        self._fast_classes, self._slow_classes = classes[:fast_count], classes[fast_count:]

    def factorize_aggregate(self, damping: float) -> LinearSolver:
        """Return a solver of (damping - Q) x = b, averaged over each block, for an x that is constant on each."""
        chain, size = self._chain, len(self._base_states)
        block, weight = _compute_block_weights(chain, self._fast_classes, size)
        share = weight / np.bincount(block, weight)[block]
        rates, upper = csr_array((size, size)), np.arange(size)
        for c in self._slow_classes:
            lower = block[chain.after_departure[self._base_states, c]]
            acceptance = np.bincount(block, share * (chain.after_arrival[:, c] != np.arange(len(block))))
            departure_rate = chain.service_rate[c] * chain.active_counts[self._base_states, c]
            rates += csr_array((chain.arrival_rate[c] * acceptance[lower], (lower, upper)), rates.shape)
            rates += csr_array((departure_rate, (upper, lower)), rates.shape)
        solve = factorize_generator(rates, damping)
        return lambda rhs: solve(np.asarray(np.bincount(block, share * rhs), float))[block]


@jit_entry_point
def _compute_block_weights(chain: InducedChain, fast: IntVector, size: int) -> tuple[IntVector, FloatVector]:
    """Return each state's index among the `size` blocks, and its unnormalized stationary probability in that block.

    The weights follow from detailed balance over the `fast` classes. They are exact for one fast class.
    """
    block, log_weight = np.empty(len(chain.active_counts), np.int64), np.zeros(len(chain.active_counts))
    max_log_weight, block_count = np.zeros(size), 0
    for state in range(len(block)):
        for c in fast:
            if chain.active_counts[state, c]:
                lower = chain.after_departure[state, c]
                ratio = chain.arrival_rate[c] / (chain.service_rate[c] * chain.active_counts[state, c])
                log_ratio = log(ratio) if chain.after_arrival[lower, c] == state else _REJECTED_LOG_WEIGHT
                block[state], log_weight[state] = block[lower], log_weight[lower] + log_ratio
                max_log_weight[block[state]] = max(max_log_weight[block[state]], log_weight[state])
                break
        else:
            block[state], block_count = block_count, block_count + 1
    return block, np.exp(log_weight - max_log_weight[block])
