import numpy as np
import pytest

from sliceward.papers.claims import (
    RATIO_FORMAT,
    Claim,
    build_gain_claim,
    build_value_claim,
    estimate_geometric_mean,
)
from sliceward.papers.huynh2019 import _find_cost_to_reach


@pytest.mark.parametrize(
    ("profits", "verdict"),
    [
        ([111, 112, 113], "holds"),
        ([109.4, 109.5, 109.6], "holds"),  # within a tenth of the stated gain
        ([104, 105, 106], "fails"),
        ([100, 112, 124], "undecided"),
        ([150], "undecided"),  # one seed gives no interval
    ],
)
def test_verdict_compares_the_interval_with_the_stated_gain(profits, verdict):
    assert build_gain_claim("10% more", np.array(profits), np.array(100), 0.1).verdict == verdict


def test_gain_is_paired_by_seed_and_zero_gain_fails():
    noise = np.array([0.0, 10.0, 100.0])
    assert build_gain_claim("more", noise + 1, noise).verdict == "holds"
    assert build_gain_claim("more", noise, noise).verdict == "fails"


@pytest.mark.parametrize(("mean", "verdict"), [(12, "fails"), (16.5, "holds"), (20, "fails")])
def test_value_claim_fails_above_and_below_the_tolerance(mean, verdict):
    assert build_value_claim("about 16", mean + np.array([-0.1, 0, 0.1]), 16).verdict == verdict


def test_censored_claim_holds_or_is_undecided():
    for ratios, verdict in (([500, 501], "undecided"), ([5000, 5001], "holds")):
        assert (
            Claim("sooner", estimate_geometric_mean(ratios), RATIO_FORMAT, 1000, is_censored=True).verdict
            == verdict
        )


def test_geometric_mean_averages_logarithms():
    assert estimate_geometric_mean([10, 1000])["mean"] == pytest.approx(100)


def test_cost_of_an_unreached_target_is_infinite():
    rewards = {0: [9, 9], 10: [5, 1], 100: [6, 2], 1000: [7, 3]}
    curve = [{"steps": steps, "profit_rate": {"values": values}} for steps, values in rewards.items()]
    assert _find_cost_to_reach(
        {"policies": {"q": {"curve": curve}}}, ["q"], np.array([6, 6]), "steps"
    ).tolist() == [
        100,
        np.inf,
    ]
