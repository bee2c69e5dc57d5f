"""The policy evaluation step of policy iteration: a sparse linear system, solved by the cheapest method that works."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, bicgstab, gcrotmk

from sliceward.arrays import FloatVector
from sliceward.progress import report_progress
from sliceward.solvers.aggregation import AggregationPreconditioner
from sliceward.solvers.induced_chain import (
    InducedChain,
    apply_ilu,
    apply_negative_generator,
    factorize_generator,
    factorize_ilu,
)

_MIN_AGGREGATION_RATE_RATIO = 2.5  # of the service rates; below it, aggregation costs more than it saves
_MAX_DIRECT_STATES, _MAX_DIRECT_STATES_2D = 5000, 400_000  # for sparse LU; 2D is up to two classes
_MAX_BICGSTAB_ITERATIONS, _MAX_BICGSTAB_ITERATIONS_BEFORE_LU, _MAX_GCROT_ITERATIONS = 150, 60, 60
_RELAXATION, _AGGREGATED_RELAXATION = 0.95, 0.85  # of the ILU factorization under BiCGSTAB
# Work is a deterministic estimate of time, in nanoseconds: per state and class, and per state count to the power 1.5.
_PRODUCT_WORK, _FACTORIZATION_WORK = 5, 13


class PolicyEvaluationSolver:
    """It tries BiCGSTAB, which is fast but can diverge, and then sparse LU or, on a large chain, GCROT.

    It raises ArithmeticError once `work` would exceed `max_work`.
    """

    def __init__(self, chain: InducedChain, max_work: float = np.inf) -> None:
        self.work, self._max_work = 0.0, max_work
        self._chain, self._min_rate = chain, chain.service_rate.min()
        is_stiff = chain.service_rate.max() >= _MIN_AGGREGATION_RATE_RATIO * self._min_rate
        self._aggregation = AggregationPreconditioner(chain) if is_stiff else None
        state_count, class_count = chain.active_counts.shape
        self._is_small = state_count <= (_MAX_DIRECT_STATES_2D if class_count <= 2 else _MAX_DIRECT_STATES)

    def solve_correction(
        self, rhs: FloatVector, damping: float, rtol: float, is_stalled: bool
    ) -> FloatVector:
        """Return the x of mean 0 that solves (damping - Q) x = rhs up to a constant, to well within `rtol`.

        `rhs` is the Bellman residual, scaled to a span of 1. `damping` keeps x bounded where the policy makes a set
        of states nearly absorbing. `is_stalled` skips BiCGSTAB.
        """
        if not is_stalled:
            max_iterations = (
                _MAX_BICGSTAB_ITERATIONS_BEFORE_LU if self._is_small else _MAX_BICGSTAB_ITERATIONS
            )
            method = partial(bicgstab, rtol=0.1 * rtol, maxiter=max_iterations)
            relaxation = _AGGREGATED_RELAXATION if self._aggregation else _RELAXATION
            correction, status = self._run_krylov(method, rhs, damping, 3 * self._min_rate, relaxation)
            # The exact solution has damping * |x| <= 1.
            if status == 0 and damping * np.abs(correction).max() <= 2:
                return correction
        if self._is_small:
            self._add_work(_FACTORIZATION_WORK * len(rhs) ** 1.5)
            correction = factorize_generator(self._chain.build_rate_matrix(), damping)(rhs)
            return np.asarray(correction - correction.mean())
        self._aggregation = self._aggregation or AggregationPreconditioner(self._chain)
        method = partial(gcrotmk, rtol=1e-3 * rtol, m=12, maxiter=_MAX_GCROT_ITERATIONS)
        return self._run_krylov(method, rhs, damping, self._min_rate, 0.0)[0]

    def _add_work(self, work: float) -> None:
        self.work += work
        if self.work > self._max_work:
            raise ArithmeticError("the exact solver reached its work limit")

    def _run_krylov(
        self, method: Callable[..., Any], rhs: FloatVector, damping: float, shift: float, relaxation: float
    ) -> tuple[FloatVector, int]:
        """Return the centred solution and SciPy's status. `shift` and `relaxation` are those of `factorize_ilu`."""
        chain, pivots = self._chain, factorize_ilu(self._chain, shift, relaxation)
        solve_aggregate = self._aggregation.factorize_aggregate(damping) if self._aggregation else None

        def apply_matrix(vector: FloatVector) -> FloatVector:
            report_progress()
            self._add_work(_PRODUCT_WORK * chain.active_counts.size)
            product = apply_negative_generator(chain, vector, damping)
            product -= product.mean()
            return product

        def apply_preconditioner(vector: FloatVector) -> FloatVector:
            if not solve_aggregate:
                return apply_ilu(chain, pivots, vector)
            slow = solve_aggregate(vector)
            return slow + apply_ilu(chain, pivots, vector - apply_negative_generator(chain, slow, damping))

        create_operator = partial(LinearOperator, (len(rhs), len(rhs)), dtype=float)
        solution, status = method(create_operator(apply_matrix), rhs, M=create_operator(apply_preconditioner))
        return solution - solution.mean(), status
