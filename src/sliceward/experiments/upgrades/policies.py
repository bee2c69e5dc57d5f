"""The policy under which upgrades are simulated."""

from sliceward.algorithms.saved import Pretrained
from sliceward.experiments.comparison import Comparison
from sliceward.experiments.results import Results
from sliceward.policies.constant import create_greedy_policy
from sliceward.policies.serialization import TrainedFor


def select_policy(comparison: Comparison, results: Results) -> tuple[str, Pretrained]:
    """Return the best policy that runs no user code, as replication 0 trained it; `greedy` if there is none."""
    scenario, trained_for = comparison.scenario, TrainedFor.from_scenario(comparison.scenario)
    for name in results["policies"]:
        if not (algorithm := comparison.algorithms.get(name)) or algorithm.runs_user_code:
            continue
        if isinstance(algorithm, Pretrained):
            return name, algorithm  # it is resized from the capacities that it was trained for
        return name, Pretrained(policy=results.trained_policies[name], trained_for=trained_for)
    return "greedy", Pretrained(policy=create_greedy_policy(scenario), trained_for=trained_for)
