"""The units of duration columns that Parquet stores as plain integers, read from the writer's schema."""

import base64
import json
import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction

from sliceward.errors import InputError
from sliceward.scenario.schema import SECONDS_PER_UNIT

_ARROW_KEY = b"ARROW:schema"
_SPARK_KEY = b"org.apache.spark.sql.parquet.row.metadata"

# Field indices and enum values of Arrow's Message.fbs and Schema.fbs.
_MESSAGE_HEADER, _SCHEMA_FIELDS, _DURATION_UNIT = 2, 1, 0
_FIELD_NAME, _FIELD_TYPE_ID, _FIELD_TYPE = 0, 2, 3
_DURATION_TYPE_ID, _MILLISECOND = 18, 1


def read_duration_units(metadata: Mapping[bytes, bytes]) -> dict[str, Fraction]:
    """Return the seconds per stored unit of each duration column, by name, from a file's key-value metadata."""
    try:
        if _ARROW_KEY in metadata:
            return dict(_read_arrow_units(base64.b64decode(metadata[_ARROW_KEY])))
        if _SPARK_KEY in metadata:
            return dict(_read_spark_units(metadata[_SPARK_KEY]))
    except struct.error, ValueError, LookupError, TypeError:
        raise InputError("has a corrupt schema in its metadata; write the file again") from None
    return {}


def _read_spark_units(schema: bytes) -> Iterator[tuple[str, Fraction]]:
    for field in json.loads(schema)["fields"]:
        if str(field["type"]).startswith(("interval year", "interval month")):
            yield field["name"], Fraction(SECONDS_PER_UNIT["month"])
        elif str(field["type"]).startswith("interval "):
            yield field["name"], Fraction(1, 10**6)


def _read_arrow_units(message: bytes) -> Iterator[tuple[str, Fraction]]:
    """DuckDB ignores this schema, and PyArrow is too large a dependency for reading one enum."""
    buffer = message.removeprefix(b"\xff" * 4)[4:]  # after the continuation marker and the length
    schema = _FlatBuffer(buffer, 0).follow_offset().get_field(_MESSAGE_HEADER)
    for field in schema.get_field(_SCHEMA_FIELDS).iterate_vector():
        if field.get_scalar(_FIELD_TYPE_ID, "B", default=0) == _DURATION_TYPE_ID:
            unit = field.get_field(_FIELD_TYPE).get_scalar(_DURATION_UNIT, "H", default=_MILLISECOND)
            yield field.get_field(_FIELD_NAME).read_string(), Fraction(1, (1, 10**3, 10**6, 10**9)[unit])


@dataclass(frozen=True)
class _FlatBuffer:
    """A position in a FlatBuffers message: that of a table, vector, string or offset."""

    buffer: bytes
    position: int

    def follow_offset(self, offset: int = 0) -> _FlatBuffer:
        return _FlatBuffer(self.buffer, self.position + offset + self._unpack_integer("I", offset))

    def get_field(self, index: int) -> _FlatBuffer:
        return self.follow_offset(self._find_offset(index))

    def get_scalar(self, index: int, code: str, default: int) -> int:
        return self._unpack_integer(code, offset) if (offset := self._find_offset(index)) else default

    def iterate_vector(self) -> Iterator[_FlatBuffer]:
        return (self.follow_offset(4 + 4 * index) for index in range(self._unpack_integer("I")))

    def read_string(self) -> str:
        return self.buffer[self.position + 4 : self.position + 4 + self._unpack_integer("I")].decode()

    def _find_offset(self, index: int) -> int:
        """Return a field's offset within this table, or 0 if the field is absent."""
        vtable, entry = -self._unpack_integer("i"), 4 + 2 * index
        return self._unpack_integer("H", vtable + entry) if entry < self._unpack_integer("H", vtable) else 0

    def _unpack_integer(self, code: str, offset: int = 0) -> int:
        return int(struct.unpack_from(f"<{code}", self.buffer, self.position + offset)[0])
