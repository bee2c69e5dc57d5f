"""Fitting a scenario to a log: the estimates, the reported shortfalls and the printed TOML."""

import json
import subprocess
import sys
import tomllib
from datetime import datetime, timedelta

import numpy as np
import pytest
from harness import build_pool, load_trace_scenario

import sliceward
from sliceward.solvers.exact import evaluate_policy_exactly

HEADER = "arrival,duration,class"


def draw_poisson_arrivals(rng, rate, span):
    return np.sort(rng.uniform(0, span, rng.poisson(rate * span)))


def format_rows(name, arrivals, durations):
    return [
        f"{arrival:.6f},{duration:.6f},{name}" for arrival, duration in zip(arrivals, durations, strict=True)
    ]


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.fixture
def fit_log(tmp_path):
    return lambda lines, document=None, **overrides: sliceward.fit(
        load_trace_scenario(tmp_path, document or build_pool(10, a={}), lines, overrides)
    )


@pytest.mark.parametrize("name", ["pool-large", "pool-small"])
def test_fit_recovers_known_scenario_and_planner_value(fit_log, rng, name):
    original = sliceward.load(name)
    span, lines = 20_000 / original.mean_rates.sum(), [HEADER]
    for label, rate, mean in zip(original.classes, original.mean_rates, original.mean_durations, strict=True):
        arrivals = draw_poisson_arrivals(rng, rate, span)
        lines += format_rows(label, arrivals, rng.exponential(mean, len(arrivals)))
    excluded = {"slices": {"__all__": {"arrival_rate", "duration"}}}
    fitted = fit_log(lines, original.spec.model_dump(mode="json", exclude=excluded, exclude_none=True))

    assert fitted.scenario.mean_rates == pytest.approx(original.mean_rates, rel=0.05)
    assert fitted.scenario.mean_durations == pytest.approx(original.mean_durations, rel=0.05)
    assert fitted.quality["shortfalls"] == {}
    assert all(check["close"] for check in fitted.quality["greedy"].values())
    on_fit, on_original = (
        evaluate_policy_exactly(
            original,
            sliceward.run(scenario, ["planner"], replications=1, requests=10).trained_policies["planner"],
        )
        for scenario in (fitted.scenario, original)
    )
    assert on_fit.value >= 0.99 * on_original.value


@pytest.mark.parametrize(
    ("expected", "draw_durations"),
    [
        ({"distribution": "exponential", "mean": 40}, lambda rng, n: rng.exponential(40, n)),
        ({"distribution": "fixed", "mean": 40}, lambda rng, n: np.full(n, 40.0)),
        (
            {"distribution": "lognormal", "mean": np.exp(3.5 + 0.8**2 / 2), "cv": np.expm1(0.8**2) ** 0.5},
            lambda rng, n: rng.lognormal(3.5, 0.8, n),
        ),
    ],
)
def test_active_rows_are_censored_and_rejected_rows_excluded(fit_log, rng, expected, draw_durations):
    # About 40% are active when the log stops. Rejected rows get imputed durations with the class's mean of 1.
    arrivals, lines = draw_poisson_arrivals(rng, 200, 100), [HEADER + ",status"]
    for arrival, duration in zip(arrivals, draw_durations(rng, len(arrivals)), strict=True):
        status = "rejected" if rng.random() < 0.3 else "active" if arrival + duration > 100 else "ended"
        lines.append(f"{arrival:.6f},{f'{duration:.6f}' if status == 'ended' else ''},a,{status}")
    fitted = fit_log(lines).document["slices"]["a"]
    assert fitted["duration"] == {
        key: value if key == "distribution" else pytest.approx(value, rel=0.05)
        for key, value in expected.items()
    }
    assert fitted["arrival_rate"] == pytest.approx(200, rel=0.03)


def test_fit_is_unbiased_by_late_export_and_outlier_end(fit_log):
    rng = np.random.default_rng(0)
    arrivals = np.sort(rng.uniform(0, 50, 2000))
    ends = [f"{end:.4f}" if end < 200 else "" for end in arrivals + rng.exponential(100, len(arrivals))]
    ends[0] = "9000"
    fitted = fit_log(["arrival,end", *map("{:.4f},{}".format, arrivals, ends, strict=True)])
    assert fitted.scenario.mean_durations == pytest.approx([100], rel=0.08)


def test_daily_profile_starts_at_midnight_utc(fit_log, rng):
    start, hours = datetime(2026, 1, 1), draw_poisson_arrivals(rng, 40, 24 * 30)
    hours = hours[(hours > 13.5) & ((abs(hours % 24 - 12) < 4) | (rng.random(len(hours)) < 0.25))]
    lines = [f"{start + timedelta(hours=hour):%Y-%m-%dT%H:%M:%S},{rng.exponential(9)},a" for hour in hours]
    fitted = fit_log([HEADER, *lines], time_unit="minute")
    profile = fitted.document["slices"]["a"]["arrival_rate"]
    assert profile["period"] == 1440
    assert 60 * np.array(profile["rates"]) == pytest.approx([10] * 8 + [40] * 8 + [10] * 8, rel=0.2)
    assert fitted.quality["shortfalls"] == {}


def test_bursts_are_reported_and_create_no_daily_profile(fit_log, rng):
    arrivals = np.repeat(draw_poisson_arrivals(rng, 0.2, 1000), 25)
    fitted = fit_log([HEADER, *format_rows("a", arrivals, rng.exponential(1, len(arrivals)))])
    assert not fitted.quality["classes"]["a"]["daily_profile"]
    assert fitted.quality["classes"]["a"]["burstiness"] == pytest.approx(25, rel=0.25)
    assert "bursts" in fitted.quality["shortfalls"]["a"][0]
    # The pool admits at most 10 of each burst of 25, but nearly all Poisson arrivals.
    acceptance = fitted.quality["greedy"]["acceptance"]
    assert acceptance["log"] <= 0.4 < 0.95 < acceptance["fit"]["mean"]
    assert not acceptance["close"]


def test_demands_fees_and_prices_are_means_and_other_keys_are_kept(fit_log):
    configured = {"fee": 10, "price": 1, "unit_price": {"cpu": 7}, "extras": {"vpn": 5}, "max_active": 3}
    lines = [HEADER + ",scale,cpu,fee", "0,1,a,3,,", "1,1,a,,6,", "2,1,a,2,,2", "4,1,a,,,"]
    fitted = fit_log(lines, build_pool(10, a=configured, unseen={}))
    assert fitted.document["slices"]["a"] == configured | {
        "arrival_rate": 1,
        "duration": {"distribution": "fixed", "mean": 1},
        "demand": {"cpu": (3 + 6 + 2 + 1) / 4},
        "fee": (30 + 10 + 2 + 10) / 4,
        "price": (3 + 1 + 2 + 1) / 4,
    }
    assert any("sizes vary" in message for message in fitted.quality["shortfalls"]["a"])
    assert fitted.document["slices"]["unseen"]["arrival_rate"] == 0


@pytest.mark.parametrize(
    "lines",
    [["0,,a", "1,,a"], ["0,0,a", "1,2,a"], ["0,1,a", "1,,a", "9,,a"], ["0,1e-9,a", "1,1e9,a", "2,,a"]],
)
def test_tiny_log_fits_with_shortfalls(fit_log, lines):
    quality = fit_log([HEADER, *lines]).quality
    assert quality["shortfalls"]["a"]
    json.dumps(quality, allow_nan=False)


def test_missing_trace_or_zero_span_raises_input_error(fit_log):
    with pytest.raises(sliceward.InputError, match=r"pool-small: has no \[trace\]"):
        sliceward.fit("pool-small")
    with pytest.raises(sliceward.InputError, match="all arrive at once"):
        fit_log([HEADER, "5,1,a", "5,2,a"])


def test_printed_scenario_escapes_names_and_loads_from_any_directory(tmp_path, monkeypatch):
    name, directory = 'vidéo "HD".x]\n[pool', tmp_path / "inputs"
    directory.mkdir()
    nodes = [{"id": node, "cpu": 9} for node in "xyz"]
    edges = [{"source": "x", "target": end, "bandwidth": 9} for end in "yz"]
    (directory / "net.json").write_text(json.dumps({"nodes": nodes, "edges": edges}))
    with (directory / "log.jsonl").open("w") as log:
        for arrival, size in enumerate([1, 2, 6]):
            ends = [{"name": "f", "at_site": True}, {"name": "g", "demand": {"cpu": size}}]
            graph = {"functions": ends, "links": [{"between": ["f", "g"], "bandwidth": size}]}
            print(
                json.dumps({"arrival": arrival, "duration": 1, "class": name, "site": "y"} | graph), file=log
            )
    (directory / "s.toml").write_text(
        f'network.topology = "net.json"\ntrace.file = "log.jsonl"\n[slices.{json.dumps(name)}]\nfee = 1\n'
    )
    command = [sys.executable, "-m", "sliceward", "fit", "inputs/s.toml"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True)
    assert b"3 different graphs" in process.stderr

    (tmp_path / "fit.toml").write_bytes(process.stdout)
    monkeypatch.chdir("/")
    scenario = sliceward.load(tmp_path / "fit.toml")
    assert list(tomllib.loads(process.stdout.decode())["slices"]) == [name]
    assert scenario.graph_table.total_demand.tolist() == [[3, 3]]
    assert scenario.classes[name].sites == ("y",)


def test_site_weights_are_recovered_and_printed(fit_log, rng, tmp_path):
    nodes = [
        {"id": index, "label": label, "cpu": 9} for index, label in enumerate(["St. Gallen", "x", "x", "y"])
    ]
    edges = [{"source": 0, "target": end} for end in (1, 2, 3)]
    (tmp_path / "net.json").write_text(json.dumps({"nodes": nodes, "edges": edges}))
    functions = [{"name": "f", "at_site": True, "demand": {"cpu": 1}}]
    document = {
        "network": {"topology": str(tmp_path / "net.json")},
        "slices": {"a": {"functions": functions}},
    }
    sites = rng.permutation(np.repeat([0, 1, 2], [60, 30, 10]))
    fitted = fit_log([f"{HEADER},site", *(f"{time},1,a,{site}" for time, site in enumerate(sites))], document)
    printed = tomllib.loads(fitted.to_toml())
    assert printed["slices"]["a"]["sites"] == {"St. Gallen": 60, "1": 30, "2": 10}
    scenario = sliceward.load(printed)
    assert scenario.sites[0].tolist() == [0, 1, 2]
    assert scenario.site_shares[0] == pytest.approx([0.6, 0.3, 0.1])


def test_cloud_trace_is_reported_as_poor_fit(shared):
    quality = sliceward.fit(shared / "data/cloud-trace/scenario.toml").quality
    assert quality["greedy"]["acceptance"]["log"] == 4523 / 8124
    assert not quality["greedy"]["profit_rate"]["close"]
    for cause in ("bursts", "heavy tail", "sizes vary"):
        assert any(cause in message for message in quality["shortfalls"]["LS"])
