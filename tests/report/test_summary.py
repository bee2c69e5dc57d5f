import numpy as np
import pytest

import sliceward
from sliceward.experiments.statistics import estimate_mean, estimate_paired_difference
from sliceward.report.summary import list_highlights, summarize_results


def build_results(bound=200.0, kind="exact", **profits):
    rates = {name: estimate_mean(values) for name, values in profits.items()}
    policies = {
        name: {
            "profit_rate": rate,
            "share_of_bound": estimate_mean(np.array(profits[name]) / (bound or np.nan)),
            "difference_from": {
                other: {"profit_rate": estimate_paired_difference(rate, rates[other])}
                for other in rates
                if other != name
            },
        }
        for name, rate in rates.items()
    }
    bound_entry = None if bound is None else {"kind": kind, "profit_rate": bound}
    return {"policies": policies, "bound": bound_entry, "time_unit": "hour", "arrival_rates": {"a": 1}}


def test_summary_states_best_policy_gain_over_greedy_and_gap_to_bound():
    results = build_results(mine=[150, 150], greedy=[100, 100])
    assert summarize_results(results) == (
        "mine earns most, 150.00 per hour. That is 50.0% more than greedy, which accepts whatever fits. "
        "It is 25.0% short of the exact optimum."
    )
    assert [value for _, value in list_highlights(results)] == ["mine", "150.00", "+50.0%", "75.0%"]


def test_insignificant_difference_is_reported_as_a_tie():
    results = build_results(mine=[110, 95, 104], greedy=[100, 101, 99])
    assert "not significantly more than greedy" in summarize_results(results)
    assert "That is" not in summarize_results(results)
    assert ("best policy (tied)", "mine") in list_highlights(results)


@pytest.mark.parametrize(
    ("results", "expected"),
    [
        (build_results(a=[1, 2], b=[1, 2], greedy=[0, 1]), "a and b tie"),
        (build_results(**{name: [1] for name in "abcdefg"}), "a, b, c and 4 others tie"),
        (build_results(a=[2], b=[1]), "one replication gives no confidence interval"),
        (build_results(a=[5, 5], greedy=[-5, -5]), "That is 10.000 more than greedy"),
        (build_results(a=[5, 5], greedy=[0, 0]), "That is 5.0000 more than greedy"),
        (build_results(None, a=[2]), "a earns 2.0000 per hour. There is no bound"),
        (build_results(0.0, a=[-2]), "The exact optimum is 0."),
        (build_results(a=[200]), "It reaches the exact optimum"),
        (build_results(a=[199, 203]), "within this run's noise"),
        (build_results(a=[210]), "5.0% above"),
        (build_results(kind="fluid", a=[100]), "may itself be out of reach"),
        (build_results(a=[np.nan]), "No policy has a figure"),
    ],
)
def test_summary_qualifies_ties_missing_intervals_and_bounds(results, expected):
    assert expected in summarize_results(results)


def test_str_of_results_is_the_ranked_table():
    results = sliceward.run("pool-small", ["greedy", "optimal"], requests=5000)
    rows = [line.split() for line in str(results).splitlines()]
    assert [row[0] for row in rows if row and row[-1].endswith("%")] == ["optimal", "greedy"]
