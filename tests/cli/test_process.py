"""Tests that need a subprocess: imports, tracebacks and signals."""

import signal
import subprocess
import sys
import time

import pytest

SLICEWARD = [sys.executable, "-m", "sliceward"]


@pytest.mark.parametrize("command", [[], ["run"]])
def test_help_does_not_import_numpy_numba_or_jax(command):
    arguments = [sys.executable, "-X", "importtime", "-m", "sliceward", *command, "--help"]
    process = subprocess.run(arguments, capture_output=True, text=True, check=True, timeout=300)
    imported = {line.split("|")[-1].strip().split(".")[0] for line in process.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "numba", "jax"}


def test_bad_input_shows_no_traceback():
    process = subprocess.run([*SLICEWARD, "show", "core61"], capture_output=True, text=True, timeout=300)
    assert process.returncode == 2
    assert process.stderr.count("\n") == 1


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_exits_with_130_and_leaves_no_result(tmp_path):
    long_command = "run pool-large -p greedy --requests 1000000000000 --decisions --out out"
    with subprocess.Popen(
        [*SLICEWARD, *long_command.split()],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # background jobs inherit "ignore"
    ) as process:
        try:
            while not any(log.stat().st_size for log in tmp_path.rglob("*.jsonl")):
                assert process.poll() is None
                time.sleep(0.05)
            process.send_signal(signal.SIGINT)
            _, stderr = process.communicate(timeout=60)
        finally:
            process.kill()
    assert process.returncode == 130
    assert "Traceback" not in stderr
    assert list(tmp_path.iterdir()) == []
