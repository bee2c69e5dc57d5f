"""Rows that were already running when the log began."""

import numpy as np
import pytest

import sliceward


@pytest.mark.parametrize("window", [0, 0.5])
def test_negative_arrivals_give_same_profit_as_shifted_log(load_log, window):
    rows = [(-300.25, 3), (-7, -2), (-0.25, None), (0.5, 1.5), (2, 2.25)]

    def compute_profits(shift):
        lines = [f"{arrival + shift},{'' if end is None else end + shift},4" for arrival, end in rows]
        document = load_log(["arrival,end,cpu", *lines], train=0).spec.model_dump(exclude_defaults=True)
        results = sliceward.run(sliceward.load(document, {"admission.window": window}), ["greedy"])
        return results["policies"]["greedy"]["profit"]["mean"], results["bound"]["profit"]

    assert compute_profits(0) == pytest.approx(compute_profits(1000))


def test_rows_running_at_log_start_bias_neither_fit_nor_training(load_log):
    rng = np.random.default_rng(0)
    arrivals = np.sort(rng.uniform(-2000, 400, 12_000))
    ends = arrivals + rng.exponential(100, len(arrivals))
    lines = [f"{arrival:.4f},{end:.4f}" for arrival, end in zip(arrivals, ends, strict=True) if end > 0]
    scenario = load_log(["arrival,end", *lines], train=0.9)
    assert len(scenario.trace) == len(lines)
    for estimate in (scenario, sliceward.fit(scenario).scenario):
        assert (*estimate.mean_rates, *estimate.mean_durations) == pytest.approx((5, 100), rel=0.08)
