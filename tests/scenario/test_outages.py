"""Loading and overriding `[[outages]]` and `network.failures`, and the notes on ineffective keys."""

from datetime import date, datetime

import pytest
from harness import build_pool, load_trace_scenario

import sliceward
from sliceward.errors import InputError
from sliceward.experiments.description import list_feasibility_warnings
from sliceward.experiments.grid import build_grid, parse_vary
from sliceward.experiments.variants import ScenarioVariants

CLASS = {"arrival_rate": 1, "duration": 2}
OUTAGE = {"node": "pool", "start": 0.1, "duration": 0.2}
DATED_LOG = ["arrival,duration", "2026-03-01 00:00,1", "2026-03-02 06:00,1"]


def test_node_outage_covers_the_node_and_exactly_its_links():
    outages = [{"node": "Kiel"}, {"link": ["Kiel", "Hamburg"]}, {"link": ["Hamburg", "Kiel"]}]
    scenario = sliceward.load(
        "national", {"outages": [{"start": 0, "duration": 1} | entry for entry in outages]}
    )
    network, (node, link, reversed_link) = (
        scenario.network,
        (o.resource_indices.tolist() for o in scenario.outages),
    )
    kiel, hamburg = network.node_index["Kiel"], network.node_index["Hamburg"]
    links = dict(enumerate(network.links.tolist(), network.capacity.size))
    assert node == [2 * kiel, 2 * kiel + 1, *(index for index, ends in links.items() if kiel in ends)]
    assert link == reversed_link == [index for index, ends in links.items() if set(ends) == {kiel, hamburg}]


@pytest.mark.parametrize(
    ("outage", "message"),
    [
        ({"node": "Kile"}, r"outages\[0\]: no node .* 'Kile'; did you mean 'Kiel'"),
        ({"link": ["Kiel", "Passau"]}, "no link joins 'Kiel' and 'Passau'.*'Hamburg'"),
        ({"link": ["Kiel", "Kiel"]}, "no link joins"),
        ({}, "exactly one of node and link"),
        ({"node": "Kiel", "start": -1}, r"outages\[0\].start: should be greater than or equal to 0"),
        ({"node": "Kiel", "start": "soon"}, r"outages\[0\].start: should be a number, or a date-time"),
        ({"node": "Kiel", "start": date(2026, 1, 1)}, "needs a trace with timestamps"),
    ],
)
def test_invalid_outage_is_rejected_at_load(outage, message):
    with pytest.raises(InputError, match=message):
        sliceward.load("national", {"outages": [{"start": 0, "duration": 1} | outage]})


def test_outage_ends_exactly_when_the_next_starts():
    first, second = sliceward.load(
        build_pool(1, a=CLASS) | {"outages": [OUTAGE, OUTAGE | {"start": 0.3}]}
    ).outages
    assert first.end == second.start


@pytest.mark.parametrize(
    "start", [date(2026, 3, 2), datetime(2026, 3, 2), "2026-03-02T01:00:00+01:00", 492_336]
)
def test_dated_outage_uses_the_clock_of_the_trace(tmp_path, start):
    document = build_pool(1, a={}) | {"outages": [OUTAGE | {"start": start, "duration": 6}]}
    scenario = load_trace_scenario(tmp_path, document, DATED_LOG)
    assert (scenario.outages[0].end, scenario.notes) == (scenario.trace.arrival[1], ())


def test_outage_outside_a_dated_trace_is_reported(tmp_path):
    document = build_pool(1, a={}) | {"outages": [OUTAGE]}
    with pytest.raises(InputError, match="counts hours from 1970"):
        load_trace_scenario(tmp_path, document, DATED_LOG)
    [note] = load_trace_scenario(tmp_path, document, DATED_LOG, {"outages.0.start": date(2025, 3, 2)}).notes
    assert "no effect: outages[0]" in note


def test_sweep_varies_and_validates_outages_without_rereading_the_trace(tmp_path):
    document = build_pool(1, a={}) | {"outages": [OUTAGE | {"start": date(2026, 3, 1), "planned": True}]}
    base = load_trace_scenario(tmp_path, document, DATED_LOG)
    variants = ScenarioVariants(base)
    vary = ["outages.0.start=2026-03-02T06:00:00Z", "admission.duration_known=false,true"]
    hidden, known = map(variants, build_grid(parse_vary(vary)))
    assert known.trace is base.trace
    assert known.outages[0].start == base.trace.arrival[1]
    assert (len(hidden.notes), len(known.notes)) == (1, 0)
    with pytest.raises(InputError, match="no node has the id"):
        variants({"outages.0.node": "Kiel"})
    with pytest.raises(InputError, match="has 1 outage; name a key of one by its index"):
        variants({"outages.1.duration": 1})


def test_failure_rate_that_would_dominate_the_run_is_rejected():
    process = {"mean_time_between": 0.01, "mean_time_to_repair": 0.01}
    with pytest.raises(InputError, match=r"network.failures: 4.4e\+03 failures per hour exceed the limit"):
        sliceward.load("national", {"network.failures.links": process})


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ({"preemptible": True}, {}, "Nothing preempts the slices of class 'a'"),
        ({"preemptible": True, "penalty": 1}, {"priority": 1}, None),
        ({"penalty": 1}, {"penalty": 1}, "The penalty of classes 'a', 'b' is never paid"),
        (
            {"duration": {"distribution": "fixed", "mean": 2}, "max_duration": 1},
            {},
            "Every generated request",
        ),
        ({"lead_time": 1}, {}, "Immediate requests of class 'b' have no known end"),
        ({"lead_time": 1}, {"start_interval": 1}, None),
    ],
)
def test_ineffective_or_surprising_keys_get_a_note(a, b, expected):
    notes = sliceward.load(build_pool(1, a=CLASS | a, b=CLASS | b)).notes
    assert [note[: len(expected or "")] for note in notes] == ([expected] if expected else [])


def test_lead_time_does_not_alter_a_trace(tmp_path):
    scenario = load_trace_scenario(
        tmp_path, build_pool(1, a={"lead_time": 5, "start_interval": 2}), DATED_LOG
    )
    assert not scenario.has_reservations
    assert "only a trace's start column makes reservations" in scenario.notes[0]


def test_planned_outage_and_max_duration_do_not_make_a_class_unplaceable():
    outages = [{"node": "Berlin", "start": 0, "duration": 5000, "planned": True}]
    overrides = {"outages": outages, "slices.events.max_duration": 1, "slices.broadband.always_admit": True}
    assert list_feasibility_warnings(sliceward.load("national", overrides)) == []
