"""Real processes, sockets and disks."""

import json
import os
import random
import re
import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from itertools import count, dropwhile
from pathlib import Path

import httpx2
import pytest

from sliceward.cli.serve import serve as serve_command
from sliceward.errors import InputError
from sliceward.service.http.auth import load_token
from sliceward.service.http.server import open_listener

POOL_ARGUMENTS = ("pool-large", "-p", "greedy")  # capacity for 20 slices


def request_slice(api, id):
    return api.post("/v1/slices", json={"id": str(id), "class": "utilities"})


def read_statuses(directory):
    with closing(sqlite3.connect(directory / "pool-large.db")) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return dict(db.execute("SELECT id, status FROM slices"))


def assert_state_matches_ledger(api, directory):
    statuses, state = list(read_statuses(directory).values()), api.get("/v1/state").json()
    assert statuses.count("active") == state["active"] == state["resources"]["storage"]["used"] <= 20
    assert statuses.count("active") + statuses.count("ended") == state["profit"]
    assert sum(state["classes"]["utilities"]["decisions"].values()) == len(statuses)


def test_exactly_one_of_64_concurrent_requests_gets_the_last_capacity(spawn_server):
    barrier = threading.Barrier(64)

    def request_after_barrier(id):
        barrier.wait(60)
        return request_slice(api, id).status_code

    with spawn_server(*POOL_ARGUMENTS) as api, ThreadPoolExecutor(64) as executor:
        for id in range(19):
            request_slice(api, id)
        assert sorted(executor.map(request_after_barrier, range(100, 164))) == [201] + [409] * 63


def test_acknowledged_calls_survive_20_sigkills(spawn_server, tmp_path):
    responses, deleting, deleted, unanswered, ids = {}, set(), set(), set(), count()

    def send_requests_until_kill(api, kill_at_id):
        with suppress(httpx2.TransportError):
            for id in map(str, ids):
                unanswered.add(id)
                responses[id] = request_slice(api, id)
                unanswered.remove(id)
                if int(id) >= kill_at_id:
                    api.kill()
                if responses[id].status_code == 201 and int(id) % 4:
                    deleting.add(id)
                    assert api.delete(f"/v1/slices/{id}").status_code == 204
                    deleted.add(id)

    for kill_count in range(21):
        with spawn_server(*POOL_ARGUMENTS) as api, ThreadPoolExecutor(8) as executor:
            assert_state_matches_ledger(api, tmp_path)
            statuses = read_statuses(tmp_path)
            for id, response in responses.items():
                statuses_if_admitted = (
                    ["ended"] if id in deleted else ["active", "ended"] if id in deleting else ["active"]
                )
                assert statuses[id] in {201: statuses_if_admitted, 409: ["rejected"]}[response.status_code]
            for id in list(responses)[-5:]:
                assert request_slice(api, id).content == responses[id].content
            while unanswered:
                id = unanswered.pop()
                responses[id] = request_slice(api, id)
            assert read_statuses(tmp_path).keys() == responses.keys()
            for id in [id for id, status in statuses.items() if status == "active"][12:]:
                api.delete(f"/v1/slices/{id}")
                deleted.add(id)
            if kill_count < 20:
                kill_at_id = len(responses) + random.Random(kill_count).randrange(10, 60)
                list(executor.map(send_requests_until_kill, [api] * 8, [kill_at_id] * 8))
    assert {response.status_code for response in responses.values()} == {201, 409}
    with closing(sqlite3.connect(tmp_path / "pool-large.db")) as db:
        overlap_query = (
            "SELECT count(*) FROM slices b WHERE b.start <= a.start AND coalesce(b.end > a.start, 1)"
        )
        assert db.execute(f"SELECT max(({overlap_query})) FROM slices a WHERE start").fetchone() == (20,)


def test_acknowledged_reservations_changes_imports_and_outages_survive_sigkills(spawn_server, tmp_path):
    """Each round of a client books a day of its own, changes the slice, imports two, and ends it by an outage."""
    arguments = (*POOL_ARGUMENTS, *(f"--set=pool.{name}=1e6" for name in ("radio", "cpu", "storage")))
    arguments += ("--set=slices.utilities.price=1", "--set=slices.utilities.penalty=3")
    first_day, numbers, acknowledged = datetime.now(UTC) + timedelta(days=9), count(), {}

    def list_calls(number):
        start, end = ((first_day + timedelta(days=number + offset)).isoformat() for offset in (0, 0.5))
        imported = {
            "class": "utilities",
            "start": (first_day - timedelta(days=10)).isoformat(),
            "duration": 48,
        }
        return [
            ("POST", "/v1/slices", {"id": f"r{number}", "class": "utilities", "start": start, "duration": 1}),
            ("PATCH", f"/v1/slices/r{number}", {"scale": 2, "duration": 2}),
            ("POST", "/v1/imports", {"slices": [imported | {"id": f"{name}{number}"} for name in "ij"]}),
            ("POST", "/v1/outages", {"id": f"o{number}", "node": "pool", "start": start, "end": end}),
        ]

    def finish_round(api, number):
        for method, path, body in list_calls(number)[acknowledged.setdefault(number, 0) :]:
            assert api.request(method, path, json=body).is_success
            acknowledged[number] += 1

    def send_calls_until_kill(api):
        with suppress(httpx2.TransportError):
            while True:
                finish_round(api, next(numbers))

    def count_applied_calls(slices, outage_ids, number):
        reserved = slices.get(f"r{number}", {})
        is_changed, is_ended = reserved.get("scale") == 2, reserved.get("end_reason") == "outage"
        assert reserved.get("profit") == (
            -3 if is_ended else 1 + 2 * 2 if is_changed else 2 if reserved else None
        )
        assert (f"i{number}" in slices, f"o{number}" in outage_ids) == (f"j{number}" in slices, is_ended)
        return bool(reserved) + is_changed + (f"i{number}" in slices) + is_ended

    for kill_count in range(7):
        with spawn_server(*arguments) as api, ThreadPoolExecutor(8) as executor:
            slices = {body["id"]: body for body in api.get("/v1/slices?limit=1000").json()["slices"]}
            outage_ids = {body["id"] for body in api.get("/v1/outages?limit=1000").json()["outages"]}
            state = api.get("/v1/state").json()
            assert state["profit"] == sum(body["profit"] for body in slices.values())
            assert state["reserved"] == sum(body["status"] == "reserved" for body in slices.values())
            assert state["resources"]["storage"]["used"] == sum(id[0] in "ij" for id in slices)
            for number in acknowledged:
                assert count_applied_calls(slices, outage_ids, number) - acknowledged[number] in (0, 1)
                finish_round(api, number)
            if kill_count < 6:
                kill_at_count = sum(acknowledged.values()) + random.Random(kill_count).randrange(10, 50)
                futures = [executor.submit(send_calls_until_kill, api) for _ in range(8)]
                while sum(list(acknowledged.values())) < kill_at_count and not any(f.done() for f in futures):
                    time.sleep(0.002)
                api.kill()
                for future in futures:
                    future.result()
    assert len(acknowledged) > 40


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_failing_disk_gives_503_and_changes_nothing(spawn_server, tmp_path):
    with spawn_server(*POOL_ARGUMENTS) as api:
        request_slice(api, "before")
        original_limits = resource.prlimit(api.pid, resource.RLIMIT_FSIZE)
        wal_size = (tmp_path / "pool-large.db-wal").stat().st_size
        for spare_bytes in (0, 6000):  # the second fails in the middle of a commit
            resource.prlimit(api.pid, resource.RLIMIT_FSIZE, (wal_size + spare_bytes, original_limits[1]))
            for response in (request_slice(api, "during"), api.delete("/v1/slices/before")):
                assert (response.status_code, response.json()["type"]) == (503, "urn:sliceward:ledger-failed")
            assert read_statuses(tmp_path) == {"before": "active"}
            assert_state_matches_ledger(api, tmp_path)
        assert "sliceward_failed_commits_total 4" in api.get("/metrics").text
        resource.prlimit(api.pid, resource.RLIMIT_FSIZE, original_limits)
        assert [request_slice(api, id).status_code for id in ["during", *range(19)]] == [201] * 19 + [409]
    with spawn_server(*POOL_ARGUMENTS) as api:
        assert_state_matches_ledger(api, tmp_path)


def test_a_window_is_decided_while_the_service_is_idle(spawn_server, tmp_path):
    with spawn_server(*POOL_ARGUMENTS, "--set=admission.window=1e-5") as api:
        location, deadline = request_slice(api, "a%2Fb").headers["location"], time.monotonic() + 60
        while read_statuses(tmp_path) == {"a%2Fb": "pending"} and time.monotonic() < deadline:
            time.sleep(0.1)
        assert read_statuses(tmp_path) == {"a%2Fb": "active"}
        assert api.get(location).json()["id"] == "a%2Fb"


def test_a_second_process_cannot_open_the_ledger_through_a_symlink(spawn_server, tmp_path):
    (tmp_path / "alias.db").symlink_to("pool-large.db")
    with spawn_server(*POOL_ARGUMENTS), pytest.raises(InputError, match="in use by another process"):
        serve_command("pool-large", db=tmp_path / "alias.db")


@pytest.mark.parametrize(
    "scenario", [POOL_ARGUMENTS, ("core16", "-p", "aar", "--set=admission.window=0.001")], ids=min
)
def test_responses_conform_to_the_openapi_document(spawn_server, tmp_path, scenario):
    checks = (
        "not_a_server_error,status_code_conformance,content_type_conformance,response_headers_conformance,"
        "response_schema_conformance,ignored_auth,unsupported_method"
    )
    with spawn_server(*scenario) as api:
        command = [
            *(Path(sys.executable).with_name("schemathesis"), "run", str(api.base_url.join("/openapi.json"))),
            *("--header", f"Authorization: {api.headers['authorization']}", "--checks", checks),
            *(
                "--max-examples",
                os.environ.get("SLICEWARD_FUZZ_EXAMPLES", "10"),
                "--generation-deterministic",
            ),
            *("--phases", "coverage,fuzzing", "--suppress-health-check", "all"),
        ]
        environment = os.environ | {"NO_PROXY": "127.0.0.1"}
        process = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=600
        )
        assert process.returncode == 0, process.stdout + process.stderr
        assert api.get("/v1/slices").json()["slices"]


@pytest.mark.parametrize(
    ("page", "name"), [("orchestrator.md", "pool-large"), ("reservations.md", "reservations")]
)
def test_a_guides_commands_give_the_documented_output(tmp_path, page, name):
    root = Path(__file__).parents[2]
    shutil.copytree(root / "examples", tmp_path / "examples")
    blocks = re.findall(
        r"```sh\n(.*?)```\n(?:\n```json\n(.*?)```)?", (root / "docs/guides" / page).read_text(), re.S
    )
    (start_commands, _), *steps = dropwhile(lambda block: "sliceward serve" not in block[0], blocks)
    environment = {name: value for name, value in os.environ.items() if name != "SLICEWARD_TOKEN"}
    environment |= {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "no_proxy": "127.0.0.1"}
    process_options = {"cwd": tmp_path, "env": environment, "text": True}
    command = [*start_commands.splitlines()[-1].split(), "--port=0"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **process_options
    ) as server:
        try:
            url = server.stdout.readline().split()[-1]
            assert url.startswith("http://127.0.0.1:")
            setup = steps.pop(0)[0].replace("http://127.0.0.1:8000", url)
            for commands, documented_json in steps:
                process = subprocess.run(
                    ["bash", "-ec", setup + commands], capture_output=True, **process_options
                )
                assert process.returncode == 0, process.stderr
                for key, value in json.loads(documented_json or "{}").items():
                    expected = pytest.approx(value, abs=1e-3) if isinstance(value, float) else value
                    assert json.loads(process.stdout)[key] == expected
        finally:
            server.send_signal(signal.SIGINT)
        server_output = "".join(server.communicate(timeout=60))
    assert (server.returncode, "Traceback" in server_output) == (130, False)
    assert (tmp_path / f"{name}.token").read_text().strip() not in server_output
    assert {path.stat().st_mode & 0o777 for path in tmp_path.glob(f"{name}.*")} == {0o600}


def test_the_token_file_is_reused_and_must_be_owner_only(tmp_path, monkeypatch):
    monkeypatch.delenv("SLICEWARD_TOKEN", raising=False)
    path = tmp_path / "token"
    assert load_token(path) == load_token(path) != load_token(tmp_path / "other")
    path.chmod(0o640)
    with pytest.raises(InputError, match="chmod 600"):
        load_token(path)
    monkeypatch.setenv("SLICEWARD_TOKEN", "")
    with pytest.raises(InputError, match="SLICEWARD_TOKEN: a token must be"):
        load_token(path)


def test_a_port_in_use_and_a_missing_extra_raise_input_errors(monkeypatch):
    with open_listener("127.0.0.1", 0) as listener, pytest.raises(InputError, match="--port"):
        open_listener(*listener.getsockname())
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    with pytest.raises(InputError, match=re.escape(".[serve]")):
        serve_command("pool-large")
