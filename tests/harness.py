"""Helpers that build scenarios, run the engine, and check a simulated mean."""

import io
import json
from itertools import product

import numpy as np
from scipy import stats

import sliceward
from sliceward.evaluation.simulation import evaluate_policy
from sliceward.policies.tabular import TabularPolicy
from sliceward.solvers.mdp import find_inexact_reason


def build_pool(capacity, admission=None, **classes):
    """A pool of cpu. Unless a class says otherwise, it has rate, duration, fee and demand 1."""
    defaults = {"arrival_rate": 1, "duration": 1, "fee": 1, "demand": {"cpu": 1}}
    slices = {name: defaults | given for name, given in classes.items()}
    return {"pool": {"cpu": capacity}, "admission": admission or {}, "slices": slices}


def generate_overloaded_pool(seed):
    rng = np.random.default_rng(seed)
    while True:
        classes, resources = rng.integers(2, 5), rng.integers(1, 4)
        capacity, demand = rng.integers(20, 100, resources), rng.integers(1, 9, (classes, resources))
        duration, load = 10 ** rng.uniform(-0.6, 0.6, classes), rng.uniform(0.2, 1, classes)
        load *= rng.uniform(1.2, 3) / (load @ demand / capacity).max()
        slices = {
            f"c{c}": {
                "arrival_rate": float(load[c] / duration[c]),
                "duration": float(duration[c]),
                "fee": rng.uniform(1, 10),
                "demand": dict(zip("xyz", demand[c].tolist(), strict=False)),
            }
            for c in range(classes)
        }
        scenario = sliceward.load(
            {"pool": dict(zip("xyz", capacity.tolist(), strict=False)), "slices": slices}
        )
        if not find_inexact_reason(scenario, 60_000):
            return scenario


def load_trace_scenario(directory, document, lines, overrides=None):
    """A scenario that scores all of these lines of CSV."""
    (directory / "trace.csv").write_text("\n".join(lines) + "\n")
    return sliceward.load(document | {"trace": {"file": str(directory / "trace.csv"), "train": 0}}, overrides)


def run_with_log(scenario, actor, requests=0, seed=0):
    """The decision log and the metrics."""
    log = io.StringIO()
    metrics = evaluate_policy(scenario, actor, np.random.default_rng(seed), requests, log)
    return [json.loads(line) for line in log.getvalue().splitlines()], metrics


def generate_random_table(rng, action_spec, classes, max_count=3):
    """Return a random policy on the active counts, and its actions by key."""
    arriving = [range(classes)] if action_spec.weights is None else []
    keys = list(product(*[range(max_count + 1)] * classes, *arriving))
    actions = rng.integers(action_spec.action_count, size=len(keys))
    if action_spec.weights is None:
        actions |= rng.integers(2, size=len(keys))
    return TabularPolicy(action_spec, 0, np.array(keys), actions), dict(
        zip(keys, actions.tolist(), strict=True)
    )


def flatten_dict(table, prefix=""):
    if isinstance(table, list):
        table = dict(enumerate(table))
    if not isinstance(table, dict):
        return {prefix: table}
    return {path: leaf for key in table for path, leaf in flatten_dict(table[key], f"{prefix}/{key}").items()}


def extract_values(score):
    """Every replication's metrics of one policy."""
    return {
        k: v
        for k, v in flatten_dict(score).items()
        if "/values/" in k and not k.startswith(("/difference_from", "/curve"))
    }


def compute_half_width(estimate):
    """Return the half-width of the 99.99% confidence interval of the replications."""
    values = estimate["values"]
    return stats.t.ppf(1 - 0.5e-4, len(values) - 1) * stats.sem(values)


def assert_estimates(estimate, expected):
    assert abs(estimate["mean"] - expected) <= compute_half_width(estimate)
    assert compute_half_width(estimate) < 0.1 * expected, "too few requests for this precision"


def format_decision(decision):
    """The nodes of an admitted request, joined by slashes, or the reason for a rejection."""
    return decision["reason"] or "/".join(decision["nodes"].values())
