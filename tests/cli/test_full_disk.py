"""A full disk gives a message, and leaves earlier results intact."""

import errno
import resource
import subprocess
import sys
from pathlib import Path

import pytest

import sliceward
from sliceward import InputError
from sliceward.experiments.output import stage_output_directory

OPTIONS = {"policies": ["greedy"], "replications": 1, "requests": 2000, "overwrite": True}


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize("decisions", [True, False])
def test_a_failed_write_keeps_the_earlier_result(tmp_path, decisions):
    output_directory = tmp_path / "out"
    sliceward.run("pool-small", out=output_directory, decisions=decisions, **OPTIONS)
    expected, limits = read_files(output_directory), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(InputError, match=r"cannot write to .*out \(File too large\)"):
            sliceward.run("pool-small", out=output_directory, decisions=decisions, seed=1, **OPTIONS)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert read_files(output_directory) == expected


def test_a_failed_publication_keeps_the_earlier_result(tmp_path, monkeypatch):
    def raise_disk_full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    def write_result():
        with stage_output_directory(tmp_path, "name", overwrite=True) as (_, staging_directory):
            (staging_directory / "results.json").write_text("new")
            (staging_directory / "report.html").write_text("new")
            monkeypatch.setattr(Path, "mkdir", raise_disk_full)

    (tmp_path / "results.json").write_text("earlier")
    with pytest.raises(InputError, match="No space left"):
        write_result()
    assert read_files(tmp_path) == {tmp_path / "results.json": b"earlier"}


def test_an_os_error_in_a_users_policy_is_not_reported_as_a_write_error(tmp_path):
    with pytest.raises(FileNotFoundError):
        sliceward.run("pool-small", [lambda *_: (tmp_path / "missing").read_text()], out=tmp_path / "out")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("options", [[], ["--json"]])
def test_enospc_on_stdout_exits_with_2_and_a_message(options):
    with Path("/dev/full").open("w") as stdout:
        command = [sys.executable, "-m", "sliceward", "show", "pool-small", *options]
        process = subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, text=True, timeout=300)
    assert process.returncode == 2
    assert "No space left" in process.stderr
    assert "Traceback" not in process.stderr
