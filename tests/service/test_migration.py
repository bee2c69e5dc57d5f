"""The migration from format 1, which must leave a whole ledger wherever it is interrupted."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from itertools import count
from pathlib import Path

from harness import build_pool

from sliceward.errors import InputError
from sliceward.service.storage import sqlite
from sliceward.service.storage.backup import back_up_ledger, restore_ledger
from sliceward.service.storage.sqlite import SqliteRepository

FORMAT_1 = (Path(__file__).parents[1] / "stored/ledger-1.sql").read_text()
# Forks once per statement. With a cache of one page, uncommitted pages reach the WAL before the kill.
KILL_AT_EACH_STATEMENT = """
import os, shutil, signal, sys
from itertools import count
from pathlib import Path
from sliceward.service.storage import sqlite

def connect_database(path, connect=sqlite.connect_database):
    db, numbers = connect(path), count()
    db.execute("PRAGMA cache_size = 1")
    db.set_trace_callback(lambda sql: next(numbers) == step and os.kill(os.getpid(), signal.SIGKILL))
    return db

sqlite.connect_database = connect_database
for step in count():
    path = Path(shutil.copy(sys.argv[1], f"{sys.argv[1]}.{step}.db"))
    if (pid := os.fork()) == 0:
        sqlite.SqliteRepository(path)
        os._exit(0)
    if os.waitpid(pid, 0)[1] == 0:
        break
"""


def create_old_ledger(path):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(f"PRAGMA journal_mode = WAL; {FORMAT_1}")
    return path


def dump_ledger(path):
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return db.execute("PRAGMA user_version").fetchone()[0], list(db.iterdump())


def migrate_and_dump(path):
    SqliteRepository(path).close()
    return dump_ledger(path)


def test_a_kill_at_any_statement_leaves_either_format_whole(tmp_path):
    original = create_old_ledger(tmp_path / "original")
    subprocess.run([sys.executable, "-c", KILL_AT_EACH_STATEMENT, original], check=True, timeout=120)
    old, new, versions = dump_ledger(original), migrate_and_dump(original), []
    for path in tmp_path.glob("original.*.db"):
        dump = dump_ledger(path)
        assert dump in (old, new)
        assert migrate_and_dump(path) == new
        versions.append(dump[0])
    assert versions.count(1) > 10
    assert versions.count(2) > 1


def test_a_failure_at_any_step_leaves_either_format_whole(tmp_path, monkeypatch):
    original, connect = create_old_ledger(tmp_path / "original"), sqlite.connect_database
    old, new = dump_ledger(original), migrate_and_dump(original)

    def connect_database(path):
        db, numbers = connect(path), count()
        db.set_progress_handler(lambda: next(numbers) == step, 40)  # a true value interrupts the statement
        return db

    for step in count():
        path = create_old_ledger(tmp_path / f"{step}.db")
        with monkeypatch.context() as patch:
            patch.setattr(sqlite, "connect_database", connect_database)
            try:
                SqliteRepository(path).close()
                break
            except InputError:
                assert dump_ledger(path) in (old, new)
        assert migrate_and_dump(path) == new
    assert step > 15


def test_a_backup_of_format_1_is_restored_unchanged_and_then_migrated(start_service, clock, tmp_path):
    original = create_old_ledger(tmp_path / "original")
    with closing(sqlite3.connect(original)) as db, db:
        db.execute("UPDATE slices SET status = 'ended', end = start + 60e6 WHERE id = 'long'")
    assert back_up_ledger(original, tmp_path / "backup") == 4
    restore_ledger(tmp_path / "backup", tmp_path / "ledger.db")
    assert dump_ledger(tmp_path / "ledger.db") == dump_ledger(original)
    clock.advance_hours(2)
    api = start_service(build_pool(2, a={"price": 1}))
    assert [api.get_slice(id)["end_reason"] for id in ("short", "late", "long")] == [
        "expired",
        None,
        "deleted",
    ]
    assert api.get_state()["profit"] == 14.5
    assert api.change_slice("open", scale=2, duration=3).json()["profit"] == 1 + 2 + 2
    assert api.create_outage("down", node="pool").json()["ended"] == ["open"]
