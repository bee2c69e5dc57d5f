import csv
import json
import sqlite3
from contextlib import closing
from itertools import islice
from pathlib import Path

from harness import build_pool, flatten_dict, format_decision


def test_a_ledger_of_format_1_restores_its_slices_and_totals(start_service, clock, tmp_path):
    """It covers one hour at capacity 2: an ended, a rejected, an open-ended and a ten-hour slice."""
    with closing(sqlite3.connect(tmp_path / "ledger.db")) as db:
        db.executescript((Path(__file__).parents[1] / "stored/ledger-1.sql").read_text())
    clock.advance_hours(2)
    api = start_service(build_pool(2, a={"price": 1}))
    statuses = [api.get_slice(id)["status"] for id in ("short", "late", "open", "long")]
    assert statuses == ["ended", "rejected", "active", "active"]
    assert api.request_slice("another").status_code == 409
    api.delete("/v1/slices/open")
    assert api.get_state()["profit"] == (1 + 0.5) + (1 + 2) + (1 + 10)


def test_a_network_ledger_of_format_1_restores_the_adaptive_policy(start_service, clock, tmp_path):
    """It holds 600 decisions. Without the agent's stored state, no request would be rejected by policy."""
    directory = Path(__file__).parents[1] / "stored/network-1"
    with closing(sqlite3.connect(tmp_path / "ledger.db")) as db:
        db.executescript((directory / "ledger.sql").read_text())
    expected = json.loads((directory / "expected.json").read_text())["ledger"]
    rows = list(islice(csv.DictReader((directory / "requests.csv").read_text().splitlines()), 40))
    epoch = clock.now
    clock.advance_hours(float(rows[0]["arrival"]))
    api = start_service(directory / "scenario.toml", "adaptive")
    assert flatten_dict(expected["state"]).items() <= flatten_dict(api.get_state()).items()
    decisions = []
    for row in rows:
        clock.now = epoch
        clock.advance_hours(float(row["arrival"]))
        response = api.request_slice(
            row["id"], row["class"], duration=float(row["duration"]), site=row["site"]
        )
        decisions.append(format_decision(api.get_slice(row["id"])))
        assert response.status_code in (201, 409)
    rejected = [row["class"] for row, decision in zip(rows, decisions, strict=True) if decision == "policy"]
    assert len(rejected) >= 5
    assert set(rejected) == {"video"}


def test_a_ledger_of_format_2_restores_reservations_changes_and_outages(start_service, clock, tmp_path):
    """At hour 1, `resized` doubled, `victim` was preempted, and `booked` and an outage from hour 6 were ahead."""
    with closing(sqlite3.connect(tmp_path / "ledger.db")) as db:
        db.executescript((Path(__file__).parents[1] / "stored/ledger-2.sql").read_text())
    clock.advance_hours(2.5)
    classes = {
        "a": {"price": 1, "penalty": 3, "preemptible": True},
        "urgent": {"priority": 1, "always_admit": True},
    }
    api = start_service(build_pool(4, **classes))
    assert api.get_statuses("resized", "victim", "urgent", "booked") == [
        "active",
        "ended",
        "ended",
        "reserved",
    ]
    assert api.get_state()["resources"]["cpu"]["used"] == 2
    assert api.get("/v1/outages/upgrade").json()["at_risk"] == ["resized"]
    clock.advance_hours(9)
    slices = api.get("/v1/slices").json()["slices"]
    assert [(body["end_reason"], body["profit"]) for body in slices] == [
        ("outage", 1 + 2 * 5 - 3),
        ("preempted", 1 - 3),
        ("expired", 2),
        ("expired", 1 + 1),
    ]
    assert api.get_state()["profit"] == 8 - 2 + 2 + 2
