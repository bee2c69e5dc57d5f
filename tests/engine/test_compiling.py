"""Compiling and caching, each tested in a separate process."""

import errno
import json
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import pytest

import sliceward
from sliceward.engine.stepping import advance_to_decision
from sliceward.experiments import fingerprint
from sliceward.jit import cache
from sliceward.jit.decorators import jit_entry_point


def run_python(*arguments, cwd=None, **environment):
    environment = os.environ | {name: str(value) for name, value in environment.items()}
    command = [sys.executable, *map(str, arguments)]
    process = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=900)
    assert process.returncode == 0, process.stdout + process.stderr
    return process


@pytest.mark.slow
def test_no_kernel_indexes_out_of_bounds(tmp_path):
    topics = ("against_naive", "allocations", "schedule_against_naive", "schedule", "timeline")
    tests = [Path(__file__).with_name(f"test_{topic}.py") for topic in topics]
    # An error inside a placer cannot be raised through its address, so Python only reports it.
    strict = ("-W", "error::pytest.PytestUnraisableExceptionWarning", "-p", "no:cacheprovider")
    run_python("-m", "pytest", "-xq", *strict, *tests, NUMBA_BOUNDSCHECK=1, NUMBA_CACHE_DIR=tmp_path)


@pytest.mark.slow
def test_a_second_process_compiles_nothing():
    script = (
        "import sliceward\n"
        "from numba.core import event\n"
        "with event.install_recorder('numba:compile') as compiled:\n"
        "    for name in ('pool-small', 'core16'):\n"
        "        sliceward.run(name, replications=1, requests=100, train_steps=10, workers=1)\n"
        "print([happening.data['dispatcher'] for _, happening in compiled.buffer])"
    )
    run_python("-c", script)
    second = run_python("-c", script)
    assert second.stdout.strip() == "[]"
    assert "Compiling" not in second.stderr


def test_no_writable_cache_directory_compiles_with_a_warning(tmp_path):
    package = tmp_path / "sliceward"
    shutil.copytree(Path(sliceward.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    # A file at the directory's path blocks even root, which permissions do not.
    for module in package.rglob("__init__.py"):
        module.with_name("__pycache__").touch()
    blocked = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], package / "__pycache__")
    process = run_python("-m", "sliceward", "solve", "pool-small", "--json", cwd=tmp_path, **blocked)
    assert json.loads(process.stdout)["optimum"] == pytest.approx(31.208791)
    assert process.stderr.count("Compiling") == 1


def test_an_upgrade_does_not_load_the_previous_cache(tmp_path):
    jit_directory = tmp_path / "sliceward/jit"
    shutil.copytree(
        Path(sliceward.__file__).parent, jit_directory.parent, ignore=shutil.ignore_patterns("__pycache__")
    )
    script = (
        "import sliceward\n"
        "from sliceward.engine.resources.substrate import build_substrate\n"
        "build_substrate(sliceward.load('pool-small').network)"
    )
    for renamed in ("EarlierStructType", "Later"):
        for path in (jit_directory / "struct.py", jit_directory / "lowering.py"):
            path.write_text(path.read_text().replace("StructType", renamed))
        assert "Compiling" in run_python("-c", script, cwd=tmp_path).stderr


@pytest.fixture
def run_kernel(tmp_path, monkeypatch):
    """Return a function that simulates a new process, whose kernel uses a constant from another module."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "module.py").write_text("def add_offset(value):\n    return value + OFFSET\n")

    def run_with_offset(offset):
        monkeypatch.setattr(cache, "_FINGERPRINT", f"fingerprint{offset}")
        cache._remove_stale_entries.cache_clear()
        namespace = runpy.run_path(str(tmp_path / "module.py"), {"OFFSET": offset}, run_name=__name__)
        function = namespace["add_offset"]
        function.__globals__["OFFSET"] = offset
        kernel = jit_entry_point(function)
        assert kernel(10) == 10 + offset
        return "hit" if kernel.stats.cache_hits else "miss"

    return run_with_offset


def test_a_failed_cache_write_never_leaves_stale_machine_code(run_kernel, monkeypatch, tmp_path):
    def raise_disk_full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    assert [run_kernel(1), run_kernel(1)] == ["miss", "hit"]
    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", raise_disk_full)
        patch.setattr(Path, "unlink", raise_disk_full)
        assert run_kernel(2) == "miss"
    assert [run_kernel(2), run_kernel(2)] == ["miss", "hit"]
    assert len(list(tmp_path.rglob("*.nb?"))) == 1


def test_an_unreadable_cache_entry_is_a_miss(run_kernel, tmp_path):
    run_kernel(1)
    [path] = tmp_path.rglob("*.nbc")
    content = path.read_bytes()
    for corrupted in (b"", content[:-100], content[:500] + bytes(100) + content[600:]):
        path.write_bytes(corrupted)
        assert [run_kernel(1), run_kernel(1)] == ["miss", "hit"]
    path.unlink()
    path.mkdir()  # unlike permissions, this also stops root from reading and writing
    assert [run_kernel(1), run_kernel(1)] == ["miss", "miss"]


@pytest.fixture
def crlf_package(tmp_path):
    package = Path(sliceward.__file__).parent
    for path in package.rglob("*.py"):
        target = tmp_path / "sliceward" / path.relative_to(package)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(path.read_text(encoding="utf-8"), encoding="utf-8", newline="\r\n")
    return tmp_path / "sliceward"


def test_a_crlf_checkout_has_the_same_fingerprints(crlf_package, monkeypatch):
    assert cache.compute_source_fingerprint(crlf_package) == cache._FINGERPRINT
    expected = fingerprint.compute_code_version()
    monkeypatch.setattr(fingerprint, "__file__", str(crlf_package / "experiments/fingerprint.py"))
    assert fingerprint.compute_code_version.__wrapped__() == expected


@pytest.mark.parametrize(
    ("module", "is_compiled"),
    [("solvers/mdp.py", True), ("scenario/graphs.py", True), ("arrays.py", True), ("cli/run.py", False)],
)
def test_the_fingerprint_covers_kernels_and_their_constants(crlf_package, module, is_compiled):
    with (crlf_package / module).open("a") as file:
        file.write("EDITED = 1\n")
    assert (cache.compute_source_fingerprint(crlf_package) != cache._FINGERPRINT) == is_compiled


def test_calling_a_kernel_from_python_raises():
    with pytest.raises(TypeError, match="only kernels can call advance"):
        advance_to_decision(None)
