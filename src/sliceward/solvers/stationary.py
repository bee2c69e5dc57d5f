"""Every metric of a policy on a pool, as an exact mean over the stationary distribution of its Markov chain."""

import numpy as np

from sliceward.engine.batch import ADMITTED, CAPACITY, POLICY, QUOTA, REASONS
from sliceward.engine.resources.substrate import build_substrate
from sliceward.evaluation.metrics import Metrics, MetricTotals, compute_metrics
from sliceward.policies.base import Policy
from sliceward.progress import report_progress
from sliceward.scenario import Scenario
from sliceward.solvers.exact import compute_stationary_means
from sliceward.solvers.mdp import PoolMdp, tabulate_policy


def compute_exact_metrics(scenario: Scenario, policy: Policy, request_count: int) -> Metrics:
    """Return the expected metrics of `request_count` requests. Raises ArithmeticError without convergence."""
    mdp = PoolMdp.from_scenario(scenario)
    fits = mdp.after_admission != np.arange(len(mdp))[:, None]
    admits = fits & (tabulate_policy(scenario, mdp, policy) | mdp.always_admit)
    request_shares = mdp.arrival_rate / mdp.arrival_rate.sum()
    rejected = [(fits & ~admits) @ request_shares, (mdp.active_counts >= scenario.quotas) @ request_shares]
    means = []
    for mean in compute_stationary_means(mdp, admits, [*admits.T, *rejected]):
        means.append(np.clip(mean, 0, 1))
        report_progress(len(means) / (len(request_shares) + len(rejected)))
    *acceptance, declined, over_quota = means

    offered = request_count * request_shares
    span = scenario.convert_to_ticks(request_count / float(mdp.arrival_rate.sum()))
    outcomes = np.zeros((len(offered), len(REASONS)))
    outcomes[:, ADMITTED] = admitted = offered * acceptance
    # Reasons are reported over all classes, so each class's rejections are split in the overall proportions.
    rejection_share = 1 - request_shares @ acceptance
    reasons = np.array([declined, over_quota, max(rejection_share - declined - over_quota, 0)])
    outcomes[:, [POLICY, QUOTA, CAPACITY]] = np.outer(offered - admitted, reasons / (reasons.sum() or 1))
    running_time = admitted * scenario.mean_durations * float(scenario.ticks_per_unit)  # Little's law
    resource_time = running_time @ scenario.graph_table.total_demand[:, :-1]
    totals = MetricTotals.create_empty(scenario)._replace(
        outcomes=outcomes,
        profit=admitted * mdp.profit - offered * scenario.rejection_penalties,
        running_time=running_time,
        resource_time=resource_time / build_substrate(scenario.network).unit,
        requested=resource_time.sum(),
        consumed=resource_time.sum(),
    )
    return compute_metrics(scenario, totals, span, span)
