"""The action space for decisions on whole windows: each action is a row of class weights."""

import numpy as np

from sliceward.arrays import FloatMatrix, FloatVector
from sliceward.scenario import Scenario
from sliceward.scenario.requests import build_representative_requests
from sliceward.solvers.pooled_constraints import compute_constraint_usage, get_constraint_capacities

# The weights of the class at the threshold rank, and of the classes ranked after it.
_THRESHOLD_WEIGHTS = ((0.25, 0.0), (0.75, 0.0), (1.0, 0.0), (1.0, 0.5))


def build_window_weights(scenario: Scenario) -> FloatMatrix | None:
    """Return `admission.weights` or the default rows, as action x class; None if `scenario` has no window.

    The number of default rows is linear in the number of classes. They accept all classes; accept those ranked
    before a threshold by profit density; accept only one, or all but one; and reject all.
    """
    if not scenario.admission.window:
        return None
    if scenario.admission.weights:
        return np.array(scenario.admission.weights, float)
    ranks = np.argsort(np.argsort(-_compute_profit_densities(scenario), kind="stable"))
    rows, identity = [np.ones(len(ranks))], np.eye(len(ranks))
    for threshold in range(len(ranks)):
        for weight, later_weight in _THRESHOLD_WEIGHTS:
            rows.append(np.select([ranks < threshold, ranks == threshold], [1.0, weight], later_weight))
    rows += [*identity, *(1 - identity), np.zeros(len(ranks))]
    return np.array(list(dict.fromkeys(map(tuple, rows))))


def _compute_profit_densities(scenario: Scenario) -> FloatVector:
    """Return each class's profit per time unit, divided by its largest share of any capacity."""
    network, requests = scenario.network, build_representative_requests(scenario)
    capacities = np.maximum(get_constraint_capacities(network), 1e-100)
    shares = (compute_constraint_usage(requests.graphs, network) / capacities).max(axis=1)[requests.graph]
    fee_rates = requests.fee / np.maximum(scenario.mean_durations[requests.slice_class], 1e-100)
    rates = fee_rates + requests.price - requests.graphs.compute_min_cost(network)[requests.graph]
    profit, usage = (np.bincount(requests.slice_class, v, len(scenario.classes)) for v in (rates, shares))
    return np.asarray(profit / np.maximum(usage, 1e-12))
