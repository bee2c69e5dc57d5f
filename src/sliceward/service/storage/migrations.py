"""The ledger's formats. A new ledger takes every migration, so that it has the schema of a migrated one."""

import sqlite3
from datetime import datetime
from pathlib import Path

from pydantic_core import from_json

from sliceward.errors import InputError
from sliceward.service.clock import convert_to_ticks
from sliceward.service.storage.repository import EndReason

TENANT = "json_extract(request, '$.tenant')"
_APPLICATION_ID = int.from_bytes(b"SLWD")
_FORMAT_1 = f"""
CREATE TABLE slices (
    number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, request TEXT NOT NULL, arrival REAL NOT NULL,
    answer TEXT NOT NULL, status TEXT NOT NULL, decision TEXT,
    start REAL, end REAL, profit REAL NOT NULL, fee REAL NOT NULL, margin REAL NOT NULL, holds TEXT
);
CREATE INDEX by_status ON slices (status);
CREATE INDEX by_end ON slices (end) WHERE status = 'active' AND end IS NOT NULL;
CREATE TABLE notes (name TEXT PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID;
PRAGMA application_id = {_APPLICATION_ID};
"""
_FORMAT_2 = f"""
ALTER TABLE slices ADD COLUMN sequence_number INTEGER;
ALTER TABLE slices ADD COLUMN scale REAL NOT NULL DEFAULT 1.0;
ALTER TABLE slices ADD COLUMN adjustment REAL NOT NULL DEFAULT 0.0;
ALTER TABLE slices ADD COLUMN end_reason TEXT;
UPDATE slices SET sequence_number = number - 1 WHERE status = 'active';
UPDATE slices SET scale = json_extract(request, '$.scale') WHERE json_extract(request, '$.scale') NOT NULL;
UPDATE slices SET end_reason = infer_end_reason(coalesce(decision, answer), end - start) WHERE status = 'ended';
CREATE INDEX by_start ON slices (start) WHERE status = 'reserved';
CREATE INDEX IF NOT EXISTS by_tenant ON slices ({TENANT}) WHERE {TENANT} NOT NULL;
CREATE INDEX reserved_by_tenant ON slices ({TENANT}) WHERE status = 'reserved';
CREATE TABLE outages (
    number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, request TEXT NOT NULL, answer TEXT NOT NULL,
    status TEXT NOT NULL, start REAL NOT NULL, end REAL, effects TEXT NOT NULL
);
CREATE INDEX outages_by_status ON outages (status);
"""
_MIGRATIONS = (_FORMAT_1, _FORMAT_2)
FORMAT_VERSION = len(_MIGRATIONS)


def read_format_version(db: sqlite3.Connection, path: Path) -> int:
    """Return the format of `db`, or 0 if it is empty. Raise an InputError if it is not a ledger of a known format."""
    application_id, version, table_count = db.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if not table_count:
        return 0
    if application_id != _APPLICATION_ID:
        raise InputError(f"{path}: is a database, but not a ledger; name another file")
    if not 1 <= version <= FORMAT_VERSION:
        raise InputError(f"{path}: has format {version}, not {FORMAT_VERSION}; upgrade sliceward to read it")
    return int(version)


def migrate_ledger(db: sqlite3.Connection, version: int) -> None:
    """Bring `db` from format `version` to FORMAT_VERSION in one transaction, so that a crash leaves either."""
    if version < FORMAT_VERSION:
        db.create_function("infer_end_reason", 2, _infer_end_reason)
        statements = "".join(_MIGRATIONS[version:])
        db.executescript(f"BEGIN IMMEDIATE; {statements} PRAGMA user_version = {FORMAT_VERSION}; COMMIT")


def _infer_end_reason(decision: str, duration: float | None) -> EndReason:
    """In format 1, a slice expired if it ran for the `duration` with which it was admitted."""
    body = from_json(decision)
    if body["end"] is None:
        return "deleted"
    start, end = (convert_to_ticks(datetime.fromisoformat(body[key])) for key in ("start", "end"))
    return "expired" if duration == end - start else "deleted"
