"""The exact solver against QuantEcon's, including model construction."""

from collections.abc import Iterator

import numpy as np
from quantecon.markov import DiscreteDP
from scipy import sparse

import sliceward
from benchmarks.harness import Row, measure_command, measure_seconds
from sliceward.solvers.exact import solve_mdp
from sliceward.solvers.mdp import PoolMdp

DISCOUNT = 1 - 1e-7


def build_scaling_overrides(factor: int) -> dict[str, int]:
    """Return overrides that multiply `pool-mixed`'s capacities and arrival rates by `factor`."""
    sizes = {"pool.radio": 100, "pool.cpu": 60, "pool.storage": 40, "demand.total_rate": 67}
    return {key: size * factor for key, size in sizes.items()}


def solve_with_quantecon(scenario: sliceward.Scenario) -> float:
    """Solve the uniformized MDP, whose action is the set of classes to admit. It reuses `PoolMdp`'s states."""
    mdp = PoolMdp.from_scenario(scenario)
    state_count, class_count = mdp.after_admission.shape
    departure_rates = mdp.active_counts * mdp.service_rate
    uniformization_rate = mdp.arrival_rate.sum() + departure_rates.sum(axis=1).max()
    admits = (np.arange(2**class_count)[:, None] >> np.arange(class_count) & 1).astype(bool)
    is_blocked = mdp.after_admission == np.arange(state_count)[:, None]
    state, action = np.nonzero(~(admits & is_blocked[:, None]).any(axis=2))

    targets = np.column_stack(
        [
            np.where(admits[action], mdp.after_admission[state], state[:, None]),
            mdp.after_departure[state],
            state,
        ]
    )
    event_probabilities = (
        np.column_stack([np.tile(mdp.arrival_rate, (len(state), 1)), departure_rates[state]])
        / uniformization_rate
    )
    probabilities = np.column_stack([event_probabilities, 1 - event_probabilities.sum(axis=1)])
    pairs = np.repeat(np.arange(len(state)), targets.shape[1])
    transitions = sparse.csr_matrix(
        (probabilities.ravel(), (pairs, targets.ravel())), (len(state), state_count)
    )
    reward = admits[action] @ (mdp.arrival_rate * mdp.profit) / uniformization_rate
    solution = DiscreteDP(reward, transitions, DISCOUNT, state, action).solve("mpi", max_iter=10**6)
    return solution.v[0] * (1 - DISCOUNT) * uniformization_rate


def run_suite() -> Iterator[Row]:
    solve_with_quantecon(sliceward.load("pool-small"))  # JIT warm-up
    optima = []
    seconds = measure_seconds(
        lambda: optima.append(
            solve_mdp(sliceward.load("pool-mixed", build_scaling_overrides(4))).optimum.value
        )
    )
    reference_seconds = measure_seconds(
        lambda: optima.append(solve_with_quantecon(sliceward.load("pool-mixed", build_scaling_overrides(4)))),
        1,
    )
    np.testing.assert_allclose(optima[-1], optima[0], rtol=1e-4)
    comparison = f"{reference_seconds / seconds:.1f}x QuantEcon ({reference_seconds:.1f} s)"
    yield Row(
        "exact optimum, 162,503 states",
        f"{seconds:.2f} s",
        comparison,
        "5x",
        reference_seconds >= 5 * seconds,
    )

    long_duration_overrides = {
        "slices.video.duration": 720,
        "slices.video.fee": 2 * 720,
        "slices.video.arrival_rate": 30 / 720,
        "demand.total_rate": 4 * (37 + 30 / 720),
    }
    seconds = measure_seconds(
        lambda: solve_mdp(sliceward.load("pool-mixed", build_scaling_overrides(4) | long_duration_overrides))
    )
    yield Row("the same load, with one class lasting 720 times as long", f"{seconds:.2f} s")

    seconds, peak_megabytes = measure_command(
        "solve", "pool-mixed", *(f"--set={key}={value}" for key, value in build_scaling_overrides(8).items())
    )
    yield Row(
        "`solve`, 1,269,869 states",
        f"{seconds:.0f} s, {peak_megabytes:.0f} MB",
        "",
        "1 GB",
        peak_megabytes <= 1000,
    )
