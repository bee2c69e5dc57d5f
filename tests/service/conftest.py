import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import datetime
from pathlib import Path

import httpx2
import pytest
from starlette.testclient import TestClient

import sliceward
from sliceward.service import group_commit
from sliceward.service.admission_service import AdmissionService
from sliceward.service.clock import convert_to_ticks, format_timestamp
from sliceward.service.http.app import create_app
from sliceward.service.policy_provider import load_serving_policy
from sliceward.service.storage.sqlite import SqliteRepository

TOKEN = "a-token-for-tests"
AUTH_HEADERS = {"Authorization": f"Bearer {TOKEN}"}


class SimulatedClock:
    """Counts microseconds, starting at 2030-01-01T00:00Z."""

    now = epoch = 1_893_456_000e6

    def __call__(self):
        return self.now

    def advance_hours(self, hours):
        self.now += round(hours * 3600e6)

    def format_hour(self, hour):
        """Return the timestamp of `hour` hours after the clock's start."""
        return format_timestamp(self.epoch + round(hour * 3600e6))

    def parse_hour(self, timestamp):
        return (convert_to_ticks(datetime.fromisoformat(timestamp)) - self.epoch) / 3600e6


@pytest.fixture
def clock():
    return SimulatedClock()


@pytest.fixture
def start_service(tmp_path, clock, monkeypatch):
    """Start the service in this process, on the test's clock. A second start stops the first service."""
    monkeypatch.setattr(group_commit, "_IDLE_TIMEOUT_SECONDS", None)  # no batch runs without a call
    with ExitStack() as stack:

        def create_client(scenario, policy="greedy", overrides=None, time_source=clock, ledger="ledger.db"):
            stack.close()
            if not isinstance(scenario, sliceward.Scenario):
                scenario = sliceward.load(scenario, overrides)
            repository = stack.enter_context(closing(SqliteRepository(tmp_path / ledger)))
            provider = load_serving_policy(scenario, policy, repository)
            service = AdmissionService(scenario, provider, repository, time_source)
            client = stack.enter_context(TestClient(create_app(service, TOKEN), headers=AUTH_HEADERS))
            client.service = service
            client.request_slice = lambda id, class_name="a", **terms: client.post(
                "/v1/slices", json={"id": id, "class": class_name, **terms}
            )
            client.get_slice = lambda id: client.get(f"/v1/slices/{id}").json()
            client.get_state = lambda: client.get("/v1/state").json()
            client.get_statuses = lambda *ids: [client.get_slice(id)["status"] for id in ids]
            client.change_slice = lambda id, **change: client.patch(f"/v1/slices/{id}", json=change)
            client.import_slices = lambda *slices: client.post("/v1/imports", json={"slices": slices})
            client.create_outage = lambda id, **terms: client.post("/v1/outages", json={"id": id, **terms})
            client.get_quote = lambda class_name="a", **terms: client.post(
                "/v1/quotes", json={"class": class_name, **terms}
            ).json()
            return client

        yield create_client


@pytest.fixture
def diamond(tmp_path):
    """A site `s` with links to the hosts `x` and the dearer `y`, which are linked too. Class `a` needs one host."""
    nodes = [{"id": "s", "tier": "edge"}, {"id": "x", "tier": "cheap"}, {"id": "y", "tier": "dear"}]
    edges = [{"source": source, "target": target} for source, target in ("sx", "sy", "xy")]
    (tmp_path / "diamond.json").write_text(json.dumps({"nodes": nodes, "edges": edges}))
    tiers = {
        "edge": {"capacity": {"cpu": 0, "radio": 9}},
        "cheap": {"capacity": {"cpu": 3, "radio": 0}, "cost": {"cpu": 1}},
        "dear": {"capacity": {"cpu": 2, "radio": 0}, "cost": {"cpu": 3}},
    }
    functions = [
        {"name": "ran", "node": "s", "demand": {"radio": 1}},
        {"name": "upf", "demand": {"cpu": 1}},
    ]
    graph = {"functions": functions, "links": [{"between": ["ran", "upf"], "bandwidth": 1}]}
    return {
        "network": {
            "topology": str(tmp_path / "diamond.json"),
            "link": {"bandwidth": 4, "cost": 0.5},
            "tiers": tiers,
        },
        "slices": {"a": {"arrival_rate": 1, "duration": 1, "fee": 5, "price": 10, "penalty": 7, **graph}},
    }


@pytest.fixture(scope="session")
def launcher():
    script = Path(__file__).with_name("launcher.py")
    environment = os.environ | {"SLICEWARD_TOKEN": TOKEN, "OPENBLAS_NUM_THREADS": "1"}
    with subprocess.Popen(
        [sys.executable, script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
    ) as process:
        yield process


@pytest.fixture
def spawn_server(launcher, tmp_path):
    """Run `sliceward serve` in a separate process, until `kill` or the end of the block."""

    @contextmanager
    def run_server(*arguments):
        print(json.dumps([str(tmp_path), *arguments, "--port=0", "--json"]), file=launcher.stdin, flush=True)
        pid, lines = int(launcher.stdout.readline()), []
        while (line := launcher.stdout.readline()) not in ("}\n", "ended\n", ""):
            lines.append(line)
        assert line == "}\n", "the service did not start"
        try:
            url = json.loads("".join([*lines, line]))["url"]
            with httpx2.Client(base_url=url, headers=AUTH_HEADERS, trust_env=False, timeout=60) as client:
                client.pid, client.kill = pid, lambda: os.kill(pid, signal.SIGKILL)
                yield client
        finally:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
            assert launcher.stdout.readline() == "ended\n"

    return run_server
