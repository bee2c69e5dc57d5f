"""A topology attribute under a non-standard name is either read or reported, never silently defaulted."""

import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from networks import CASES, create_slice_class, load_scenario

import sliceward
from sliceward.errors import InputError
from sliceward.scenario.loading import BUILTIN_DIRECTORY

DEFAULTS = {"bandwidth": 100, "latency": 7}
TIERS = {"core": {"capacity": {"cpu": 300}}, "edge": {"capacity": {"cpu": 100}}}


@pytest.fixture
def load_pair(tmp_path):
    def load_pair(edge=(), nodes=({}, {}), max_latency=99, **network):
        topology = {
            "nodes": [{"id": index, **node} for index, node in enumerate(nodes)],
            "edges": [{"source": 0, "target": 1, **dict(edge)}],
        }
        slice_class = create_slice_class(max_latency=max_latency)
        return load_scenario(tmp_path, {"net.json": topology}, slice_class, **{"link": DEFAULTS} | network)

    return load_pair


def test_distance_attribute_gives_latency():
    assert sliceward.load(CASES / "distance-attribute/scenario.toml").network.latency.tolist() == [3]


@pytest.mark.parametrize("overrides", [{}, {"network.link.bandwidth": 100}])
def test_bw_attribute_gives_bandwidth(overrides):
    assert sliceward.load(CASES / "bw-attribute/scenario.toml", overrides).network.bandwidth.tolist() == [55]


@settings(max_examples=15)
@given(st.data())
def test_case_and_spacing_do_not_change_core16(tmp_path, data):
    spellings = st.sampled_from([str.lower, str.upper, str.title, " {} ".format, "{}\xa0".format])
    topology = json.loads((BUILTIN_DIRECTORY / "core16.json").read_text())
    for node in topology["nodes"]:
        node[data.draw(spellings)("tier")] = data.draw(spellings)(node.pop("tier"))
    (tmp_path / "net.json").write_text(json.dumps(topology))
    network = sliceward.load("core16", {"network.topology": tmp_path / "net.json"}).network
    expected = sliceward.load("core16").network
    assert (network.tiers, network.capacity.tolist()) == (expected.tiers, expected.capacity.tolist())


@pytest.mark.parametrize(
    ("edge", "bandwidth", "latency"),
    [
        ({"Bandwidth": 5, " LATENCY": 2}, 5, 2),
        ({"capacity": 5, "delay": "2.5ms"}, 5, 2.5),
        ({"Link capacity (Mbit/s)": 5, "Delay [µs]": 1500}, 5, 1.5),
        ({"bandwidth_mbps": 5, "latency_s": 0.25}, 5, 250),
        ({"BW": 5, "Length (km)": 400}, 5, 2),
        ({"linkBandwidth": 5, "distance_m": 400_000}, 5, 2),
        ({"distance": "1000 miles"}, 100, 1609.344 / 200),
        ({"bandwidth": 5, "capacity": 9, "latency": 2, "rtt": 4}, 5, 2),
        ({"bandwidth_cost": 3, "weight": 4}, 100, 7),
    ],
)
def test_link_synonyms_are_read_with_unit_conversion(load_pair, edge, bandwidth, latency):
    network = load_pair(edge).network
    assert (network.bandwidth.item(), network.latency.item()) == pytest.approx((bandwidth, latency))


@pytest.mark.parametrize(
    ("name", "key", "expected"),
    [
        ("bandwidth", "speed", (40, 7)),
        ("bandwidth", "Bandwidth (Gbps)", (40, 7)),
        ("latency", "rtt_us", (100, 0.04)),
        ("length", "fibre km", (100, 0.2)),
    ],
)
def test_related_link_attribute_must_be_mapped_or_ignored(load_pair, name, key, expected):
    with pytest.raises(InputError, match=f"set network.attributes.{name} to"):
        load_pair({key: 40})
    for mapped, values in (key, expected), (name, (100, 7)), ("", (100, 7)):
        network = load_pair({key: 40}, attributes={name: mapped}).network
        assert (network.bandwidth.item(), network.latency.item()) == pytest.approx(values)


def test_unused_ambiguous_latency_is_not_defaulted(load_pair):
    assert load_pair({"rtt": 4}, max_latency=None).network.missing_link_attributes == {"latency"}


def test_conflicting_synonyms_are_rejected(load_pair):
    with pytest.raises(InputError, match="different values for 'bw' and 'capacity'"):
        load_pair({"bw": 1, "capacity": 2})


def test_missing_bandwidth_message_lists_unread_attributes(load_pair):
    assert any("among 'weight'" in note for note in load_pair({"weight": 4}).notes)
    with pytest.raises(InputError, match=r"among 'weight', set network\.attributes\.bandwidth"):
        load_pair({"weight": 4}, link={})


@pytest.mark.parametrize("key", ["vCPUs", "cpu_capacity", "CPU (cores)", "cores", "maxCpu"])
def test_related_node_attribute_must_be_mapped_or_ignored(load_pair, key):
    nodes = [{key: 64}, {"CPU": 32}]
    with pytest.raises(InputError, match=r"set network\.attributes\.cpu to"):
        load_pair(nodes=nodes)
    assert load_pair(nodes=nodes, attributes={"cpu": key}).network.capacity.tolist() == [[64], [32]]
    assert load_pair(nodes=nodes, attributes={"cpu": "cpu"}).network.capacity.tolist() == [[10], [32]]


def test_two_spellings_of_a_resource_are_rejected(load_pair):
    with pytest.raises(InputError, match="'CPU' and 'cpu' are one attribute"):
        load_pair(nodes=[{"cpu": 1}] * 2, tiers={"all": {"capacity": {"CPU": 5}}})


def test_tier_is_read_from_mapped_attribute(load_pair):
    nodes = [{"role": "Edge"}, {"role": "Core"}]
    with pytest.raises(InputError, match=r'network\.attributes\.tier = "role"'):
        load_pair(nodes=nodes, tiers=TIERS)
    network = load_pair(nodes=nodes, tiers=TIERS, attributes={"tier": "Role"}).network
    assert network.capacity.tolist() == [[100], [300]]


@pytest.mark.parametrize("tier", ["coer", "cores", "Core DC"])
def test_misspelled_tier_is_rejected(load_pair, tier):
    with pytest.raises(InputError, match=f"undeclared tier '{tier}'; did you mean 'core'"):
        load_pair(nodes=[{"tier": "core"}, {"tier": "edge"}, {"tier": tier}], tiers=TIERS)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"bandwidth": "wieght"}, "no link has the attribute 'wieght'; did you mean 'weight'"),
        ({"bandwith": "weight"}, "did you mean 'bandwidth'"),
        ({"weight": "bandwidth"}, "our name = the file's name"),
        ({"Latency": "weight"}, "write it as 'latency'"),
    ],
)
def test_invalid_mapping_is_rejected(load_pair, attributes, message):
    with pytest.raises(InputError, match=message):
        load_pair({"weight": 4}, attributes=attributes)


def test_coordinate_names_are_case_insensitive(load_pair):
    network = load_pair(nodes=[{"LAT": 0, "Long": 0}, {"LAT": 0, "Long": 90}]).network
    assert network.latency.item() == pytest.approx(math.pi / 2 * 6371 / 200)
