"""The ledger's files after a signal, a backup and a restore."""

import json
import os
import select
import shutil
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count, takewhile
from pathlib import Path
from threading import Event

import pytest

from sliceward.cli import backup as commands
from sliceward.errors import InputError
from sliceward.service.storage.backup import back_up_ledger, restore_ledger
from sliceward.service.storage.sqlite import SliceRecord, SqliteRepository

SERVE_ARGUMENTS = ("pool-large", "-p", "greedy", "--db=ledger.db")


@pytest.fixture
def ledger(tmp_path):
    path = tmp_path / "ledger.db"
    with closing(SqliteRepository(path)) as repository, repository.open_transaction():
        repository.insert_slices([SliceRecord(str(id), "{}", 0, "{}", "rejected") for id in range(300)])
    return path


@pytest.fixture
def backup(tmp_path):
    return tmp_path / "copy #1?.db"


def request_slices(api, ids):
    for id in ids:
        assert api.post("/v1/slices", json={"id": id, "class": "utilities"}).status_code in (201, 409)


def count_rows(path):
    with closing(sqlite3.connect(path)) as db:
        return db.execute("SELECT count(*) FROM slices").fetchone()[0]


def read_files(directory):
    return {path.name: path.is_file() and path.read_bytes() for path in directory.iterdir()}


@pytest.mark.parametrize(
    ("signal_name", "has_reader"), [("SIGTERM", False), ("SIGINT", False), ("SIGHUP", True)]
)
def test_the_ledger_file_alone_is_complete_after_a_signal(
    spawn_server, launcher, tmp_path, signal_name, has_reader
):
    with spawn_server(*SERVE_ARGUMENTS) as api, closing(sqlite3.connect(tmp_path / "ledger.db")) as reader:
        if has_reader:  # SQLite then skips the checkpoint on closing
            reader.execute("SELECT * FROM slices").fetchall()
        request_slices(api, range(20))
        os.kill(api.pid, signal.Signals[signal_name])
        assert select.select([launcher.stdout], [], [], 60)[0]  # the launcher reports the exit
        assert count_rows(shutil.copy(tmp_path / "ledger.db", tmp_path / "copy.db")) == 20


def test_a_backup_under_continuous_writes_is_consistent_and_private(spawn_server, tmp_path, backup):
    is_finished = Event()
    with spawn_server(*SERVE_ARGUMENTS) as api, ThreadPoolExecutor(1) as executor:
        request_slices(api, range(30))
        writes = executor.submit(
            request_slices, api, takewhile(lambda _: not is_finished.is_set(), count(30))
        )
        try:
            row_counts = [back_up_ledger(tmp_path / "ledger.db", backup, overwrite=True) for _ in range(5)]
        finally:
            is_finished.set()
        writes.result()
    assert 30 <= row_counts[0] <= row_counts[-1]
    assert backup.stat().st_mode & 0o777 == 0o600
    assert [path for path in tmp_path.iterdir() if not path.name.startswith("ledger.")] == [backup]
    with closing(sqlite3.connect(backup)) as db:
        [(totals,)] = db.execute("SELECT value FROM notes WHERE name = 'books'")
    assert sum(json.loads(totals)["accounts"]["utilities"]["decisions"].values()) == row_counts[-1]


def test_a_restore_after_a_crash_ignores_the_wal_and_keeps_the_previous_ledger(
    spawn_server, tmp_path, backup, capsys
):
    ledger = tmp_path / "ledger.db"
    with spawn_server(*SERVE_ARGUMENTS) as api:
        request_slices(api, range(5))
        commands.backup(ledger, backup)
        assert "Backed up 5 requests" in capsys.readouterr().out
        request_slices(api, range(5, 15))
        with pytest.raises(InputError, match="in use by another process"):
            restore_ledger(backup, ledger)
    commands.restore(backup, ledger, as_json=True)
    report = json.loads(capsys.readouterr().out)
    assert (report["requests"], count_rows(Path(report["previous_ledger_in"], "ledger.db"))) == (5, 15)
    assert ledger.stat().st_mode & 0o777 == 0o600
    with spawn_server(*SERVE_ARGUMENTS) as api:
        assert api.get("/v1/state").json()["active"] == count_rows(ledger) == 5


def test_a_backup_copied_beside_a_stale_wal_is_not_opened(ledger, backup):
    back_up_ledger(ledger, backup)
    shutil.copy(backup, ledger)
    Path(f"{ledger}-wal").write_bytes(b"stale")
    with pytest.raises(InputError, match="sliceward restore"):
        SqliteRepository(ledger)
    restore_ledger(backup, ledger)
    SqliteRepository(ledger).close()


def test_a_backup_replaces_no_file_by_accident(ledger, backup, tmp_path):
    backup.write_text("precious")
    (tmp_path / "alias.db").symlink_to(ledger)
    SqliteRepository(tmp_path / "other.db").close()
    files = read_files(tmp_path)
    with pytest.raises(InputError, match="--overwrite"):
        back_up_ledger(ledger, backup)
    for source, name, expected in [
        (ledger, "alias.db", "belongs to a ledger"),
        (ledger, "ledger.db-wal", "belongs to a ledger"),
        (ledger, "other.db", "belongs to a ledger"),
        (ledger, ".", "not a regular file"),
        (ledger, "missing/copy.db", "cannot back up"),
        (tmp_path / "missing.db", backup.name, "no such file"),
    ]:
        with pytest.raises(InputError, match=expected):
            back_up_ledger(source, tmp_path / name, overwrite=True)
    assert read_files(tmp_path) == files


@pytest.mark.parametrize("damage", ["empty", "text", "truncated", "zeroed page", "foreign", "newer"])
def test_an_invalid_backup_changes_nothing(ledger, backup, tmp_path, damage):
    back_up_ledger(ledger, backup)
    content = backup.read_bytes()
    if pragma := {"foreign": "application_id", "newer": "user_version"}.get(damage):
        with closing(sqlite3.connect(backup)) as db:
            db.execute(f"PRAGMA {pragma} = 3")
    else:
        variants = {"empty": b"", "text": b"text " * 99, "truncated": content[:-4096]}
        backup.write_bytes(variants.get(damage, content[:-4096] + bytes(4096)))
    files = read_files(tmp_path)
    with pytest.raises(InputError, match=r"copy #1\?\.db"):
        restore_ledger(backup, ledger)
    assert read_files(tmp_path) == files


def test_a_restore_replaces_a_corrupt_or_missing_ledger(ledger, backup, tmp_path):
    back_up_ledger(ledger, backup)
    ledger.write_text("corrupt")
    row_count, archive_directory = restore_ledger(backup, ledger)
    assert (row_count, count_rows(ledger)) == (300, 300)
    assert read_files(archive_directory) == {"ledger.db": b"corrupt"}
    assert restore_ledger(backup, tmp_path / "new.db") == (300, None)
