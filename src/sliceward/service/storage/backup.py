"""Backup and restore of a ledger. A file appears under its final name only when it is validated and synced."""

import os
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from sliceward.errors import InputError
from sliceward.service.storage.migrations import read_format_version
from sliceward.service.storage.sqlite import check_wal, connect_database, lock_ledger

_SQLITE_SUFFIXES = ("-wal", "-shm", "-journal")


def back_up_ledger(ledger: Path, backup: Path, overwrite: bool = False) -> int:
    """Copy `ledger`, which may be in use, to `backup`. Return the number of requests copied."""
    with _explain_errors(f"cannot back up {ledger} to {backup}"):
        target = backup.resolve()
        if target in _list_ledger_files(ledger) or any(map(Path.exists, _list_ledger_files(target)[1:])):
            raise InputError(f"{backup}: belongs to a ledger; name another file, or use `sliceward restore`")
        if target.exists() and not target.is_file():
            raise InputError(f"{backup}: is not a regular file; name the file to write")
        if target.exists() and not overwrite:
            raise InputError(f"{backup}: exists already; name another file, or add --overwrite")
        with _stage_snapshot(ledger, target.parent) as (snapshot, request_count):
            if not overwrite:
                _create_exclusively(target, snapshot)
            snapshot.replace(target)
        _sync_directory(target.parent)
    return request_count


def restore_ledger(backup: Path, ledger: Path) -> tuple[int, Path | None]:
    """Replace `ledger` by a copy of `backup`.

    Return the number of requests restored, and the directory that holds the previous ledger, if there was one.
    """
    with _explain_errors(f"cannot restore {backup} to {ledger}"):
        target = ledger.resolve()
        with _stage_snapshot(backup, target.parent) as (snapshot, request_count), lock_ledger(ledger):
            with suppress(OSError, AttributeError):  # a restore by root keeps the service's user as owner
                os.chown(snapshot, target.stat().st_uid, target.stat().st_gid)
            return request_count, _replace_ledger(target, snapshot)


@contextmanager
def _explain_errors(action: str) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        raise InputError(f"{action} ({getattr(error, 'strerror', None) or error})") from None


def _list_ledger_files(ledger: Path) -> list[Path]:
    return [Path(f"{ledger.resolve()}{suffix}") for suffix in ("", "-lock", *_SQLITE_SUFFIXES)]


@contextmanager
def _stage_snapshot(source: Path, directory: Path) -> Iterator[tuple[Path, int]]:
    """Yield a validated, self-contained, owner-only copy of `source` under `directory`, and its row count."""
    with tempfile.TemporaryDirectory(prefix=".sliceward-", dir=directory) as staging_directory:
        snapshot = Path(staging_directory, "snapshot.db")
        with closing(connect_database(snapshot)) as copy:
            copy.executescript("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")
            with closing(_open_source(source)) as original:
                if not read_format_version(original, source):
                    raise InputError(f"{source}: is empty, and not a ledger")
                # One step is one read transaction. A copy in several steps restarts at every concurrent write.
                original.backup(copy, pages=-1)
            copy.executescript("PRAGMA journal_mode = DELETE")
            [(result,)] = copy.execute("PRAGMA integrity_check(1)")
            if result != "ok":
                raise InputError(f"{source}: is corrupt ({' '.join(result.split())})")
            [(request_count,)] = copy.execute("SELECT count(*) FROM slices")
        yield snapshot, request_count


def _open_source(source: Path) -> sqlite3.Connection:
    if not source.is_file():
        raise InputError(f"{source}: no such file")
    check_wal(source)
    path = source.resolve()
    # To read a database in WAL mode, SQLite creates files beside it, unless it is declared immutable.
    is_immutable = not os.access(path.parent, os.W_OK) and not Path(f"{path}-wal").exists()
    return sqlite3.connect(f"{path.as_uri()}?{'immutable=1' if is_immutable else 'mode=rw'}", uri=True)


def _create_exclusively(target: Path, snapshot: Path) -> None:
    """Raise FileExistsError if `target` was created during the copy, which a rename would overwrite."""
    try:
        target.hardlink_to(snapshot)
    except OSError:  # the file exists, or the file system has no hard links
        target.touch(0o600, exist_ok=False)


def _replace_ledger(ledger: Path, snapshot: Path) -> Path | None:
    """Rename `snapshot` to `ledger`. Return a new directory with the previous files, if there were any.

    They are not opened, as they may be corrupt. The WAL moves last: if this is interrupted, the previous
    ledger is still complete, or `check_wal` rejects the new one.
    """
    side_files = [path for suffix in _SQLITE_SUFFIXES if (path := Path(f"{ledger}{suffix}")).exists()]
    directory = None
    if side_files or ledger.exists():
        prefix = f"{ledger.name}.replaced-{datetime.now(UTC):%Y%m%dT%H%M%SZ}-"
        directory = Path(tempfile.mkdtemp(prefix=prefix, dir=ledger.parent))
        if ledger.exists():
            try:
                (directory / ledger.name).hardlink_to(ledger)
            except OSError:  # the file system has no hard links
                ledger.move_into(directory)
        _sync_directory(directory)
    snapshot.replace(ledger)
    _sync_directory(ledger.parent)
    if directory:
        for path in side_files:
            path.move_into(directory)
        _sync_directory(directory)
        _sync_directory(ledger.parent)
    return directory


def _sync_directory(directory: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
