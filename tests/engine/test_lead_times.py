"""Generated reservations: `lead_time` and `start_interval`."""

import numpy as np
import pytest
from harness import build_pool
from scipy import stats

import sliceward
from sliceward.engine.workload.streams import RandomStreamId, SyntheticStream, create_rng
from sliceward.engine.workload.timescales import compute_warm_up
from sliceward.scenario.requests import REQUEST_COLUMNS, Requests

BASE = {"arrival_rate": 3, "duration": 2}


def load_pool(window=0, **classes):
    return sliceward.load(
        build_pool(5, {"window": window}, **{name: BASE | keys for name, keys in classes.items()})
    )


def generate_requests(scenario, count=20_000, batch_size=4096):
    stream = SyntheticStream(scenario, create_rng(0, RandomStreamId.SCORING))
    stream.batch_size = batch_size
    return Requests.concatenate_parts(list(stream.iterate_batches(count)))


def test_lead_times_follow_their_distributions_and_change_no_other_column():
    lognormal = {"distribution": "lognormal", "mean": 4, "cv": 2}
    requests = generate_requests(load_pool(a={"lead_time": 7}, b={"lead_time": lognormal}, c={}))
    immediate = generate_requests(load_pool(a={"lead_time": 0}, b={"start_interval": 0}, c={}))
    assert immediate.start is None
    for name in REQUEST_COLUMNS:
        assert np.array_equal(getattr(requests, name), getattr(immediate, name))
    a, b, c = ((requests.start - requests.arrival)[requests.slice_class == index] for index in range(3))
    assert stats.kstest(a, stats.expon(scale=7).cdf).pvalue > 1e-3
    assert stats.kstest(b, stats.lognorm(np.log(5) ** 0.5, scale=4 / 5**0.5).cdf).pvalue > 1e-3
    assert not c.any()


def test_starts_do_not_depend_on_the_batch_size():
    scenario = load_pool(0.5, a={"lead_time": 7, "start_interval": 2}, b={"lead_time": 1})
    assert np.array_equal(generate_requests(scenario, 500, 7).start, generate_requests(scenario, 500).start)


@pytest.mark.parametrize(
    ("window", "intervals", "duration"),
    [(0, (0.1, 0.3), 0.3), (0.3, (0.1, 0.7), 0.7), (0.07, (1 / 3, 1), 1), (1 / 3, (0.1, 0.2), 0.6)],
)
def test_an_end_equals_a_later_start_exactly(window, intervals, duration):
    fixed = {"duration": {"distribution": "fixed", "mean": duration}, "arrival_rate": 300}
    scenario = load_pool(
        window, a=fixed | {"start_interval": intervals[0]}, b=fixed | {"start_interval": intervals[1]}
    )
    requests = generate_requests(scenario)
    ends = requests.start + requests.duration
    is_near_start = np.isin(ends.round(6), requests.start.round(6))
    assert is_near_start.mean() > 0.3
    assert np.array_equal(np.isin(ends, requests.start), is_near_start)
    arrival, start = (times / float(scenario.ticks_per_unit) for times in (requests.arrival, requests.start))
    decision = (np.floor(arrival / window) + 1) * window if window else arrival
    interval = np.take(intervals, requests.slice_class)
    assert start == pytest.approx(np.ceil(decision / interval - 1e-9) * interval)


def test_class_shares_follow_the_rates_of_a_thousand_classes():
    rates = np.random.default_rng(0).integers(0, 3, 1000)
    scenario = load_pool(**{f"c{index}": {"arrival_rate": rate} for index, rate in enumerate(rates.tolist())})
    counts = np.bincount(generate_requests(scenario, 100_000).slice_class, minlength=1000)
    assert np.array_equal(counts > 0, rates > 0)
    assert stats.chisquare(counts[rates > 0], rates[rates > 0] / rates.sum() * 100_000).pvalue > 1e-3


def test_almost_every_slice_ends_within_the_warm_up_after_its_arrival():
    scenario = load_pool(a={"lead_time": 100, "start_interval": 24})
    requests = generate_requests(scenario)
    sojourn = requests.start + requests.duration - requests.arrival
    assert np.mean(sojourn > scenario.convert_to_ticks(compute_warm_up(scenario))) < 1e-3
