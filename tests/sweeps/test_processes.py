"""Killed sweeps and Dask clusters, in real processes on loopback."""

import json
import logging
import re
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import pytest

import sliceward

FEE = "slices.manufacturing.fee"
POLICIES = ["greedy", "optimal", "q-learning"]
RUN_SIZE = {"requests": 50_000, "replications": 2, "train_steps": 50_000}
LOOPBACK = "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0"


def wait_until(condition, process):
    while not condition():
        assert process.poll() is None
        time.sleep(0.01)


@pytest.fixture(scope="module")
def local_results():
    return list(sliceward.sweep("pool-small", {FEE: range(1, 13)}, POLICIES, **RUN_SIZE))


@pytest.mark.slow
def test_killed_sweep_resumes_with_identical_results(local_results, strip_timings):
    sizes = [f"--{name.replace('_', '-')}={size}" for name, size in RUN_SIZE.items()]
    vary = f"--vary={FEE}={','.join(map(str, range(1, 13)))}"
    command = [
        sys.executable,
        "-m",
        "sliceward",
        "sweep",
        "pool-small",
        vary,
        "-p",
        ",".join(POLICIES),
        *sizes,
    ]
    with subprocess.Popen([*command, "--workers=1"], stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: list(Path().glob("runs/*/cells/*.json")), process)
        finally:
            process.kill()
    saved_count = len(list(Path().glob("runs/*/cells/*.json")))
    assert 0 < saved_count < 12
    resumed = subprocess.run([*command, "--json"], capture_output=True, text=True, check=True, timeout=300)
    assert f"earlier run: {saved_count}." in resumed.stderr
    assert strip_timings(json.loads(resumed.stdout)["cells"]) == strip_timings(local_results)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A scheduler's address and its two workers, whose working directory differs from the tests'."""
    distributed, directory = pytest.importorskip("distributed"), tmp_path_factory.mktemp("cluster")
    with ExitStack() as stack:

        def start(arguments):
            command = [sys.executable, "-m", "dask", *arguments.split(), *LOOPBACK.split()]
            process = stack.enter_context(subprocess.Popen(command, cwd=directory, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        file = directory / "scheduler.json"
        scheduler = start(f"scheduler --port 0 --scheduler-file {file.name}")
        wait_until(lambda: file.exists() and file.read_text().endswith("\n}"), scheduler)
        address = json.loads(file.read_text())["address"]
        workers = [start(f"worker {address} --nthreads 1 --no-nanny --local-directory .") for _ in range(2)]
        with distributed.Client(address) as client:
            client.wait_for_workers(2, timeout=120)
        yield address, workers


def test_cluster_needs_no_shared_file_system(cluster, trace_scenario_path, strip_timings, monkeypatch):
    monkeypatch.setattr("sliceward.report.writing.write_report", lambda *_: None)
    scenario = sliceward.load(trace_scenario_path)
    trace_scenario_path.with_name("log.csv").unlink()
    policies = ["greedy", "q-learning", lambda observation, mask: int(mask[1])]
    options = {"replications": 3, "train_steps": 200, "decisions": True}
    local = sliceward.run(scenario, policies, out="local", **options)
    remote = sliceward.run(scenario, policies, out="remote", scheduler=cluster[0], **options)
    assert strip_timings(remote.data) == strip_timings(local.data)
    for log in Path("local/decisions").iterdir():
        assert Path("remote/decisions", log.name).read_text() == log.read_text() != ""
    saved = sliceward.run(scenario, ["remote/policies/q-learning.policy"], scheduler=cluster[0])
    profit = saved["policies"]["q-learning"]["profit"]["mean"]
    assert profit == local["policies"]["q-learning"]["profit"]["values"][0]


def test_worker_with_another_code_version_raises(cluster, monkeypatch):
    monkeypatch.setattr("sliceward.experiments.cluster.compute_code_version", lambda: "another version")
    with pytest.raises(sliceward.InputError, match="another version"):
        sliceward.run("pool-small", ["greedy"], scheduler=cluster[0])


@pytest.mark.slow
def test_results_are_unchanged_when_a_worker_is_killed(cluster, local_results, strip_timings):
    address, (worker, _) = cluster
    killed_at = []

    def kill_midway(fraction):
        if fraction > 0.3 and not killed_at:
            worker.kill()
            killed_at.append(fraction)

    results = sliceward.sweep(
        "pool-small", {FEE: range(1, 13)}, POLICIES, scheduler=address, progress=kill_midway, **RUN_SIZE
    )
    assert killed_at[0] < 0.9
    assert strip_timings(list(results)) == strip_timings(local_results)


@pytest.mark.parametrize("api_function", [sliceward.run, partial(sliceward.sweep, vary={FEE: [1, 2]})])
def test_lost_scheduler_connection_raises_an_input_error(api_function, caplog, monkeypatch):
    distributed = pytest.importorskip("distributed")
    timeout = pytest.importorskip("dask.config").set({"distributed.comm.timeouts.connect": "1s"})
    options = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    monkeypatch.setattr(logging.getLogger("distributed"), "propagate", True)
    with timeout, distributed.LocalCluster(n_workers=0, **options) as cluster:

        def stop_scheduler(_):
            cluster.sync(cluster.scheduler.close)

        with pytest.raises(sliceward.InputError, match="lost the connection to the Dask scheduler"):
            api_function(
                "pool-small",
                policies=["greedy"],
                scheduler=cluster.scheduler_address,
                progress=stop_scheduler,
            )
    assert not [record for record in caplog.records if record.exc_info]


@pytest.fixture
def refusing_address():
    """The address of a socket that is bound but does not listen."""
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        yield f"tcp://127.0.0.1:{bound_socket.getsockname()[1]}"


def test_missing_cluster_extra_gives_the_install_command(refusing_address):
    # A lazy import is resolved once per process, so this needs a new one.
    code = "import sys, sliceward; sys.modules['distributed'] = None\n"
    code += f"sliceward.run('pool-small', ['greedy'], scheduler={refusing_address!r})"
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=300)
    assert re.search(r"InputError: .*pip install .\.\[cluster\]", process.stderr.splitlines()[-1])


def test_unreachable_scheduler_raises_an_input_error(refusing_address, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr("sliceward.experiments.cluster._CONNECT_TIMEOUT_SECONDS", 0.2)
    with pytest.raises(sliceward.InputError, match="no Dask scheduler answers"):
        sliceward.run("pool-small", ["greedy"], scheduler=refusing_address)
