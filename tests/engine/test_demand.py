"""Generated demand follows its distributions. Each test has a false positive rate of 1 in 10,000."""

import math

import numpy as np
import pytest
from harness import build_pool
from scipy import stats

import sliceward
from sliceward.engine.workload.streams import SyntheticStream

SIGNIFICANCE = 1e-4


def generate_columns(scenario, until):
    """Arrival, duration, class and site of every request."""
    batches = list(
        SyntheticStream(scenario, np.random.default_rng(0)).iterate_batches(
            until=scenario.convert_to_ticks(until)
        )
    )
    arrival, duration, slice_class, site = (
        np.concatenate([getattr(batch, column) for batch in batches])
        for column in ("arrival", "duration", "slice_class", "site")
    )
    return (
        arrival / float(scenario.ticks_per_unit),
        duration / float(scenario.ticks_per_unit),
        slice_class,
        site,
    )


@pytest.mark.parametrize("window", [0, 0.3])
def test_each_class_is_a_poisson_process_at_its_share_of_the_total_rate(window):
    document = build_pool(1, {"window": window}, a={}, never={"arrival_rate": 0}, b={"arrival_rate": 3})
    arrival, _, slice_class, _ = generate_columns(sliceward.load(document, {"demand.total_rate": 20}), 2000)
    assert set(slice_class) == {0, 2}
    for index, rate in ((0, 5), (2, 15)):
        assert (
            stats.kstest(np.diff(arrival[slice_class == index]), stats.expon(0, 1 / rate).cdf).pvalue
            > SIGNIFICANCE
        )


@pytest.mark.parametrize("window", [0, 0.3])
def test_periodic_rates_repeat_in_equal_steps(window):
    profiles = {"a": {"period": 6, "rates": [10, 0, 2]}, "b": {"period": 4, "rates": [1, 7]}}
    document = build_pool(
        1, {"window": window}, **{name: {"arrival_rate": profile} for name, profile in profiles.items()}
    )
    arrival, _, slice_class, _ = generate_columns(sliceward.load(document, {"demand.total_rate": 16}), 3000)
    for index, profile in enumerate(profiles.values()):
        steps = len(profile["rates"])
        counts = np.bincount(
            arrival[slice_class == index].astype(int) % profile["period"], minlength=profile["period"]
        )
        expected = 2 * np.repeat(profile["rates"], profile["period"] // steps) * 3000 / profile["period"]
        assert (abs(counts - expected) <= 4.5 * np.sqrt(expected)).all()


@pytest.mark.parametrize("window", [0, 0.3])
def test_durations_follow_their_distributions(window):
    document = build_pool(
        1,
        {"window": window},
        exponential={"duration": 2.5},
        fixed={"duration": {"distribution": "fixed", "mean": 0.7}},
        lognormal={"duration": {"distribution": "lognormal", "mean": 3, "cv": 2}},
    )
    _, duration, slice_class, _ = generate_columns(sliceward.load(document), 20_000)
    lognormal = stats.lognorm(math.sqrt(math.log(5)), scale=3 / math.sqrt(5))
    assert (lognormal.mean(), lognormal.std()) == pytest.approx((3, 6))
    assert stats.kstest(duration[slice_class == 0], stats.expon(0, 2.5).cdf).pvalue > SIGNIFICANCE
    assert np.allclose(duration[slice_class == 1], 0.7)
    assert stats.kstest(duration[slice_class == 2], lognormal.cdf).pvalue > SIGNIFICANCE


@pytest.mark.parametrize(
    ("function", "listed", "nodes"),
    [
        ({"tier": "edge"}, {"slices.miot.sites": [1, 9, 15]}, {1, 9, 15}),
        ({"tier": "core"}, {}, {0, 3, 4, 5}),
        ({}, {}, set(range(16))),
    ],
)
def test_sites_are_drawn_uniformly(function, listed, nodes):
    graph = {"slices.miot.functions": [{"name": "upf", "at_site": True} | function], "slices.miot.links": []}
    _, _, slice_class, site = generate_columns(sliceward.load("core16", graph | listed), 2000)
    drawn, counts = np.unique(site[slice_class == 2], return_counts=True)
    assert set(drawn) == nodes
    assert stats.chisquare(counts).pvalue > SIGNIFICANCE
