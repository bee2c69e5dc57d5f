"""The keys of a scenario file: defaults, overrides and validation errors."""

import copy
import math
import random
import tomllib
from contextlib import suppress

import numpy as np
import pytest
from harness import build_pool

from sliceward import InputError, load
from sliceward.scenario import list_builtin_scenarios, parse_override


def test_omitted_keys_have_documented_defaults(tmp_path):
    text = "[pool]\ncpu = 1\n[slices.a]\narrival_rate = 2\nduration = 3\ndemand = { cpu = 1 }"
    (tmp_path / "custom.toml").write_text(text, encoding="utf-8-sig")
    scenario = load(tmp_path / "custom.toml")
    admission, slice_class = scenario.admission, scenario.classes["a"]
    assert (scenario.name, scenario.spec.time_unit) == ("custom", "hour")
    assert (admission.window, admission.duration_known, admission.placement) == (0, False, "compact")
    assert (slice_class.fee, slice_class.price, slice_class.priority) == (0, 0, 0)
    assert (slice_class.always_admit, slice_class.max_active) == (False, None)
    assert (slice_class.duration.distribution, slice_class.duration.mean) == ("exponential", 3)


def test_shared_scenarios_equal_builtin_scenarios(shared):
    paths = list((shared / "scenarios").glob("*.toml"))
    assert paths
    for path in paths:
        assert load(path).spec == load(path.stem).spec


@pytest.mark.parametrize("name", ["core16", "pool-mixed", "pool-shifting"])
def test_dumped_spec_round_trips(name, monkeypatch):
    monkeypatch.chdir(list_builtin_scenarios()[name].parent)
    spec = load(name).spec
    assert load(spec.model_dump(mode="json", exclude_none=True)).spec == spec


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("2", 2),
        ("true", True),
        ("node-rank", "node-rank"),
        ('"7"', "7"),
        ("{ x = [1] }", {"x": [1]}),
        ("b=c", "b=c"),
    ],
)
def test_override_value_parses_as_toml_or_string(text, value):
    assert parse_override(f"a.b={text}") == ("a.b", value)


def test_overrides_do_not_mutate_input_mapping():
    document = build_pool(1, **{"a.b": {}})
    original = copy.deepcopy(document)
    scenario = load(document, {'slices."a.b".price': 2, "demand.total_rate": 4})
    assert (scenario.fees[0], scenario.prices[0], scenario.mean_rates[0]) == (1, 2, 4)
    assert document == original


def test_settings_table_override_merges_keys():
    tables = {
        "admission": {"duration_known": True},
        "network": {"link": {"cost": 7}},
        "slices.miot": {"fee": 3},
    }
    dotted = {"admission.duration_known": True, "network.link.cost": 7, "slices.miot.fee": 3}
    assert load("core16", tables).spec == load("core16", dotted).spec
    assert load("core16", tables).admission.window == 2
    assert load("core16", {"admission": {}}).admission.window == 0


def test_distribution_amount_and_class_tables_are_replaced():
    document = build_pool(1, a={"duration": {"distribution": "lognormal", "mean": 1, "cv": 2}}, b={})
    overrides = {"pool": {"gpu": 2}, "slices.a": {"duration": {"mean": 3}, "demand": {"gpu": 1}}}
    scenario = load(document, {"slices": {"a": document["slices"]["a"]}} | overrides)
    assert (list(scenario.classes), scenario.network.resources) == (["a"], ("gpu",))
    assert scenario.duration_distributions[0].distribution == "exponential"


def test_numpy_values_are_converted_to_python_types():
    rate = {"period": np.int32(2), "rates": np.array([1, 3])}
    overrides = {"slices.a.max_active": np.int64(2), "admission.duration_known": np.True_}
    scenario = load(build_pool(np.float32(4), a={"arrival_rate": rate}), overrides)
    assert (scenario.quotas[0], scenario.admission.duration_known, scenario.mean_rates[0]) == (2, True, 2)


def test_trace_override_drops_total_rate(tmp_path):
    (log := tmp_path / "log.csv").write_text("arrival,duration,class\n0,1,miot\n")
    assert load("core16", {"trace.file": log}).spec.demand.total_rate is None
    with pytest.raises(InputError, match=r"demand\.total_rate: a trace is replayed at its own rate"):
        load("core16", {"demand.total_rate": 5, "trace.file": log})


@pytest.mark.parametrize("key", ["", "two\nlines"])
def test_empty_or_multiline_override_key_is_rejected(key):
    with pytest.raises(InputError, match="is not a key"):
        load("pool-small", {key: 1})


def build_function(name, **keys):
    return {"name": name, "demand": {"cpu": 1}} | keys


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("admision.window", 1, "'admision'.*'admission'"),
        ("network.tiers.core.capcity", {}, r"network\.tiers\.core.*'capcity'.*'capacity'"),
        ("time_unit", "hours", "time_unit.*'hour'"),
        ("pool", {"cpu": 1}, r"one of \[pool\] and \[network\]"),
        ("slices", {}, "slices.*empty"),
        ("admission.window", "2", r"admission\.window.*number"),
        ("admission.window", True, r"admission\.window.*number"),
        ("admission.window", 1e9, r"admission\.window.*shorten"),
        ("admission.window.length", 1, "not a table"),
        ("admission.duration_known", 1, r"admission\.duration_known"),
        ("admission.placement", "firstfit", r"admission\.placement.*'first-fit'"),
        ("admission.weights", [[1, 1]], r"admission\.weights.*'miot'"),
        ("admission.weights", [[1, 1, 2]], r"admission\.weights\[0\]\[2\]"),
        ("network.max_hops", 0, r"network\.max_hops"),
        ("demand.total_rate", 0, r"demand\.total_rate"),
        ("trace", {"file": "log.csv", "train": 1}, r"trace\.train"),
        ("slices.miot.max_active", 1.5, r"slices\.miot\.max_active"),
        ("slices.miot.duration", 0, r"slices\.miot\.duration"),
        ("slices.miot.duration", {"distribution": "lognormal", "mean": 1}, r"miot\.duration.*needs cv"),
        ("slices.miot.duration", {"mean": 1, "cv": 2}, r"miot\.duration.*lognormal"),
        ("slices.miot.arrival_rate", {"period": 1, "rates": []}, r"arrival_rate\.rates.*empty"),
        ("slices.miot.arrival_rate", {"rates": [1]}, r"arrival_rate\.period.*required"),
        ("slices.miot.demand", {"cpu": 1}, r"slices\.miot.*not both"),
        ("slices.miot.unit_price", {"cpus": 1}, r"slices\.miot.*'cpus'.*'cpu'"),
        ("slices.miot.sites", [99], r"slices\.miot.*'99'"),
        ("slices.new", {"duration": 1, "demand": {"cpu": 1}}, r"slices\.new\.arrival_rate.*required"),
        ("slices.new", {"duration": 1, "arrival_rate": 1}, r"slices\.new.*needs demand"),
    ],
)
def test_validation_error_names_source_and_key(key, value, message):
    with pytest.raises(InputError, match=f"^core16: .*{message}"):
        load("core16", {key: value})


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"functions": []}, "empty"),
        ({"functions": [build_function("x"), build_function("x")]}, "two functions are named 'x'"),
        ({"functions": [build_function("x", tier="edg")]}, "'edg'.*'edge'"),
        (
            {
                "functions": [
                    build_function("x", tier="edge", group="g"),
                    build_function("y", tier="core", group="g"),
                ]
            },
            "'g'",
        ),
        ({"functions": [build_function("x", at_site=True), build_function("y", at_site=True)]}, "one group"),
        (
            {"functions": [build_function("x", at_site=True, tier="edge")], "sites": [0]},
            "'0'.*'core'.*'edge'",
        ),
        (
            {"functions": [build_function("x")], "links": [{"between": ["x", "y"], "bandwidth": 1}]},
            "function 'y'",
        ),
    ],
)
def test_invalid_request_graph_is_rejected(keys, message):
    with pytest.raises(InputError, match=rf"slices\.new.*{message}"):
        load("core16", {"slices.new": {"arrival_rate": 1, "duration": 1} | keys})


@pytest.mark.parametrize("value", [-1, math.nan, math.inf, 10**400], ids=["-1", "nan", "inf", "huge"])
@pytest.mark.parametrize(
    "key",
    [
        "pool.cpu",
        "admission.window",
        "demand.total_rate",
        *(f"slices.a.{key}" for key in ("arrival_rate", "duration", "fee", "price", "max_active")),
        *(f"slices.a.{table}.cpu" for table in ("demand", "unit_price", "extras")),
    ],
)
def test_negative_or_nonfinite_amount_is_rejected(key, value):
    with pytest.raises(InputError, match=key):
        load(build_pool(1, a={}), {key: value})


def iterate_entries(table):
    """Yield (container, key or index) for every nested entry of `table`."""
    for key in table if isinstance(table, dict) else range(len(table)):
        yield table, key
        if isinstance(table[key], dict | list):
            yield from iterate_entries(table[key])


@pytest.mark.parametrize("name", ["core16", "pool-shifting"])
def test_fuzzed_document_raises_only_input_error(name, monkeypatch):
    rng, path = random.Random(0), list_builtin_scenarios()[name]
    monkeypatch.chdir(path.parent)
    for _ in range(200):
        document = tomllib.loads(path.read_text())
        table, key = rng.choice(list(iterate_entries(document)))
        table[key] = rng.choice([0, -1, 1e-320, 1e18, math.nan, "", "x", True, [], [[]], [1], {}, {"x": {}}])
        with suppress(InputError):
            load(document)


def test_period_exceeding_request_limit_is_rejected():
    with pytest.raises(InputError, match="at its peak"):
        load("pool-shifting", {"slices.automotive.arrival_rate.rates": [32, 1e17]})
