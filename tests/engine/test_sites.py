"""Site weights: their validation, their overrides, and the distribution of the generated sites."""

import math

import numpy as np
import pytest
from networks import CASES
from scipy import stats

import sliceward
from sliceward.engine.workload.generator import RequestGenerator
from sliceward.experiments.variants import ScenarioVariants


def load_with_sites(sites, **overrides):
    """The nodes 1 to 3 have the labels City1 to City3."""
    functions = [{"name": "f", "at_site": True, "demand": {"cpu": 1}}]
    slice_class = {"functions": functions, "links": [], "sites": sites}
    return sliceward.load(CASES / "junction-nodes/scenario.toml", {"slices.s": slice_class} | overrides)


def get_shares(scenario):
    return dict(zip(scenario.sites[0].tolist(), scenario.site_shares[0].tolist(), strict=True))


def draw_sites(scenario, count):
    return RequestGenerator(scenario, np.random.default_rng(0)).extend_requests(None, count).site


@pytest.mark.parametrize("seed", range(5))
def test_sites_are_drawn_in_proportion_to_their_weights(seed):
    rng = np.random.default_rng(seed)
    weights = rng.permutation([0, *rng.uniform(0.2, 9, 4)])
    counts = np.bincount(draw_sites(load_with_sites(dict(enumerate(weights))), 20_000), minlength=5)
    assert not counts[weights == 0].any()
    assert stats.chisquare(counts[weights > 0], 20_000 * weights[weights > 0] / weights.sum()).pvalue > 1e-4


@pytest.mark.parametrize("sites", [[3, 1, 2], {3: 0.1, 1: 0.1, 2: 0.1}])
def test_equal_weights_select_a_site_by_scaling_one_uniform_number(sites):
    rng, expected = np.random.default_rng(0), []
    for _ in range(200):
        _arrival, _class, _duration = rng.standard_exponential(), rng.random(), rng.standard_exponential()
        expected.append([3, 1, 2][int(3 * rng.random())])
    assert draw_sites(load_with_sites(sites), 200).tolist() == expected


@pytest.mark.parametrize("sites", [["City1", 2, 2], {"City1": 1, 2: 2}])
def test_one_weight_can_be_overridden_or_swept(sites):
    override, expected = {"slices.s.sites.City1": 6}, {1: 0.75, 2: 0.25}
    assert get_shares(load_with_sites(sites, **override)) == expected
    assert get_shares(ScenarioVariants(load_with_sites(sites))(override)) == expected


@pytest.mark.parametrize(
    ("sites", "message"),
    [
        ({"City1": -1}, r"slices\.s\.sites\.City1: should be greater than or equal to 0"),
        ({"City1": math.nan}, r"slices\.s\.sites\.City1: should be a finite number"),
        ({"City1": "3"}, r"slices\.s\.sites\.City1: should be a valid number"),
        ({"City1": 0, "City2": 0}, r"slices\.s\.sites: every weight is 0"),
        ({}, r"slices\.s\.sites: must not be empty"),
        ("City1", r"slices\.s\.sites: should be a list"),
        ({"Cty1": 1}, r"slices\.s: no node has the id or unique label 'Cty1'"),
        ({"City1": 1, 1: 2}, r"slices\.s: sites 'City1' and '1' are the same node"),
    ],
)
def test_invalid_weights_are_reported_with_their_cause(sites, message):
    with pytest.raises(sliceward.InputError, match=message):
        load_with_sites(sites)
