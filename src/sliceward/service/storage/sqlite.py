"""The ledger in one SQLite file."""

import logging
import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import get_args

from pydantic_core import from_json, to_json

from sliceward.errors import InputError
from sliceward.service.storage.migrations import TENANT, migrate_ledger, read_format_version
from sliceward.service.storage.repository import (
    OutageRecord,
    OutageStatus,
    SliceRecord,
    SliceRepository,
    Status,
)

_COLUMNS, _ROW = ", ".join(SliceRecord._fields), f"({', '.join('?' * len(SliceRecord._fields))})"
_ROWS_PER_INSERT = 64
_OUTAGE_COLUMNS = ", ".join(OutageRecord._fields)
# Literals, since a bound parameter does not select a partial index.
_STATUS_CONDITIONS = {None: "true"} | {status: f"status = '{status}'" for status in get_args(Status)}
# The number of active and pending slices is bounded, whereas a tenant's history is not.
_TENANT_INDEXES = {"active": "by_status", "pending": "by_status", "reserved": "reserved_by_tenant"}
_CHECKPOINT_TIMEOUT_MS = 20_000
_log = logging.getLogger("sliceward")


class SqliteRepository(SliceRepository):
    """Each statement or row that passes to or from SQLite releases the GIL, so hot paths pass rows in bulk."""

    error_type = sqlite3.DatabaseError

    def __init__(self, path: Path) -> None:
        self.location = str(path)
        with ExitStack() as stack:
            try:
                stack.enter_context(lock_ledger(path))
                check_wal(path)
                self._db = stack.enter_context(closing(connect_database(path)))
                self._initialize_database(path)
            except (OSError, sqlite3.Error) as error:
                raise InputError(f"{path}: cannot be opened as a ledger ({error})") from None
            stack.callback(self._checkpoint_wal)
            self.close = stack.pop_all().close

    def _initialize_database(self, path: Path) -> None:
        version = read_format_version(self._db, path)
        # With a write-ahead log, only FULL syncs at every commit; and on macOS only fullfsync reaches the disk.
        self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")
        migrate_ledger(self._db, version)
        # A killed process may have left a commit written but not synced, which a retry would acknowledge.
        self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

    def _checkpoint_wal(self) -> None:
        """Copy the WAL into the ledger file. Closing does so only if no other process has the file open."""
        try:
            self._db.execute(f"PRAGMA busy_timeout = {_CHECKPOINT_TIMEOUT_MS}")
            [(is_blocked, _, _)] = self._db.execute("PRAGMA wal_checkpoint(FULL)")
            cause = "another process is in a transaction" if is_blocked else None
        except sqlite3.Error as error:
            cause = str(error)
        if cause:
            _log.error("%s: the latest rows remain in its -wal file (%s); keep both.", self.location, cause)

    @contextmanager
    def open_transaction(self) -> Iterator[None]:
        self._db.execute("BEGIN IMMEDIATE")
        self._initial_change_count = self._db.total_changes
        try:
            yield
            self._db.execute("COMMIT")
        except BaseException:
            self._db.rollback()
            raise

    def has_changes(self) -> bool:
        return self._db.total_changes != self._initial_change_count

    def insert_slices(self, records: Sequence[SliceRecord]) -> None:
        for offset in range(0, len(records), _ROWS_PER_INSERT):
            rows = records[offset : offset + _ROWS_PER_INSERT]
            insert = f"INSERT INTO slices ({_COLUMNS}) VALUES {', '.join([_ROW] * len(rows))}"
            self._db.execute(insert, list(chain.from_iterable(rows)))

    def update_slices(self, records: Iterable[SliceRecord]) -> None:
        self._db.executemany(f"UPDATE slices SET ({_COLUMNS}) = {_ROW} WHERE id = ?1", records)

    def start_reservations(self, now: float) -> None:
        condition = "WHERE status = 'reserved' AND start <= ?"
        self._db.execute(f"UPDATE slices INDEXED BY by_start SET status = 'active' {condition}", (now,))

    def expire_slices(self, now: float) -> list[str]:
        table, condition = "slices INDEXED BY by_end", "WHERE status = 'active' AND end <= ?"
        [(ids_json,)] = self._db.execute(f"SELECT json_group_array(id) FROM {table} {condition}", (now,))
        ids: list[str] = from_json(ids_json)
        if ids:
            self._db.execute(
                f"UPDATE {table} SET status = 'ended', end_reason = 'expired' {condition}", (now,)
            )
        return ids

    def find_slices(self, ids: Sequence[str]) -> dict[str, SliceRecord]:
        query = f"SELECT {_COLUMNS} FROM slices WHERE id IN (SELECT value FROM json_each(?))"
        return {row[0]: SliceRecord(*row) for row in self._db.execute(query, (to_json(ids).decode(),))}

    def has_open_slices(self) -> bool:
        query = "SELECT 1 FROM slices WHERE status IN ('active', 'pending', 'reserved') LIMIT 1"
        return bool(self._db.execute(query).fetchone())

    def list_slices(
        self, status: Status | None, after: int = 0, limit: int = -1, tenant: str | None = None
    ) -> dict[int, SliceRecord]:
        table, condition = "slices", _STATUS_CONDITIONS[status]
        if tenant is not None:
            table += f" INDEXED BY {_TENANT_INDEXES.get(str(status), 'by_tenant')}"
        condition += " AND ?3 IS NULL" if tenant is None else f" AND {TENANT} = ?3"
        query = f"SELECT number, {_COLUMNS} FROM {table} WHERE {condition} AND number > ?1 ORDER BY 1"
        rows = self._db.execute(f"{query} LIMIT ?2", (after, limit, tenant))
        return {number: SliceRecord(*row) for number, *row in rows}

    def get_last_number(self) -> int:
        return self._db.execute("SELECT max(number) FROM slices").fetchone()[0] or 0

    def save_outage(self, record: OutageRecord) -> None:
        row = f"({', '.join(f'?{position}' for position in range(1, len(record) + 1))})"
        update = f"ON CONFLICT (id) DO UPDATE SET ({_OUTAGE_COLUMNS}) = {row}"
        self._db.execute(f"INSERT INTO outages ({_OUTAGE_COLUMNS}) VALUES {row} {update}", record)

    def find_outage(self, id: str) -> OutageRecord | None:
        row = self._db.execute(f"SELECT {_OUTAGE_COLUMNS} FROM outages WHERE id = ?", (id,)).fetchone()
        return OutageRecord(*row) if row else None

    def list_outages(
        self, statuses: Sequence[OutageStatus], after: int = 0, limit: int = -1
    ) -> dict[int, OutageRecord]:
        condition = f"status IN ({', '.join('?' * len(statuses))}) AND number > ?"
        query = f"SELECT number, {_OUTAGE_COLUMNS} FROM outages WHERE {condition} ORDER BY 1 LIMIT ?"
        rows = self._db.execute(query, (*statuses, after, limit))
        return {number: OutageRecord(*row) for number, *row in rows}

    def read_metadata(self, name: str) -> bytes | None:
        row = self._db.execute("SELECT value FROM notes WHERE name = ?", (name,)).fetchone()
        return row[0] if row else None

    def write_metadata(self, name: str, value: bytes) -> None:
        self._db.execute("REPLACE INTO notes VALUES (?, ?)", (name, value))


def check_wal(path: Path) -> None:
    """Raise an InputError if the WAL beside `path` is another file's, as SQLite would replay or delete it."""
    wal = Path(f"{path.resolve()}-wal")
    if not (wal.exists() and wal.stat().st_size):
        return
    with suppress(FileNotFoundError), path.open("rb") as file:
        if file.read(20)[18:] == b"\2\2":  # the header's mark of WAL mode, which a backup lacks
            return
    raise InputError(
        f"{path}: was replaced or removed, but the previous ledger's {wal.name} remains; "
        "put a backup in place with `sliceward restore`, or move that file away"
    )


def connect_database(path: Path) -> sqlite3.Connection:
    with suppress(FileExistsError):  # SQLite gives its side files the same mode
        os.close(os.open(path.resolve(), os.O_CREAT | os.O_EXCL, 0o600))
    return sqlite3.connect(path.resolve(), timeout=1, isolation_level=None, check_same_thread=False)


@contextmanager
def lock_ledger(path: Path) -> Iterator[None]:
    """Lock a file beside the ledger, so that a backup can still read the ledger. Process exit releases the lock."""
    if path.is_dir():
        raise IsADirectoryError("it is a directory")
    with closing(connect_database(Path(f"{path.resolve()}-lock"))) as lock:
        try:
            lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            raise InputError(f"{path}: is in use by another process; stop it, or use another file") from None
        yield
