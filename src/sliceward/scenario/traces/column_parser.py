"""Parse columns of numbers or date-times with the one format variant that fits the whole file."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from sliceward.arrays import FloatVector
from sliceward.scenario import limits
from sliceward.scenario.traces.cells import CellReader
from sliceward.scenario.traces.columns import NON_NULLABLE_COLUMNS, TIME_COLUMNS, TIMESTAMP_COLUMNS
from sliceward.scenario.traces.durations import parse_seconds
from sliceward.scenario.traces.formats.table import SqlColumn, is_blank
from sliceward.scenario.traces.value_formats import DATETIME_FORMAT, ValueFormat

NULL_VALUES_HINT = "; if it means no value, list it in trace.null_values"
IGNORE_START_HINT = '; if the column is not the start of a reservation, set trace.columns.start = ""'
_UNPARSABLE = -np.inf  # an empty cell is NaN
_NULL_TEXTS = r"('NULL', 'null', '\N')"  # as databases export NULL
_TWO_DIGIT_YEAR = re.compile(r"\d\d[-/. ]+(\d\d?|[a-z]+)[-/., ]+\d\d(?!\d)", re.IGNORECASE)
_MICROSECONDS_PER_YEAR = 365 * 86_400e6


@dataclass(frozen=True)
class ColumnParser:
    """Parses the columns `names`, which share a variant of `value_format`. The variant None is the fast default."""

    cells: CellReader
    names: Sequence[str]
    value_format: ValueFormat
    configured_variant: str | None  # `trace.decimal` or `trace.date_order`
    unit_seconds: float  # the length of the trace's time unit
    suggests_decimal_commas: bool = False  # whether the file's locale suggests that 1.200 is 1200

    def build_first_pass(self) -> dict[str, str]:
        """Return the SQL expression of each column for `CellReader.load_columns`."""
        return dict(zip(self.names, self._build_expressions(self._initial_variant), strict=True))

    def finish_parsing(self, columns: Sequence[FloatVector], notes: list[str]) -> dict[str, FloatVector]:
        """Validate the `columns` of the first pass. If it left cells unparsed, try each variant on the file."""
        variant, variants = self._initial_variant, self.value_format.variants
        if not self.configured_variant and _count_unparsable(columns):
            columns, variant = self._parse_best_variant(notes)
        elif not self.configured_variant and variant:
            notes.append(self._describe_variant(variant))
        if self._is_datetime and self.names and not self.configured_variant:
            self._check_year_position(columns)
        expected = self.value_format.expected
        if variant and variant != next(iter(variants)):
            expected += f", read with {variants[variant]} (trace.{self.value_format.setting})"
        negative_error = "is before 1970" if self._is_datetime else "is negative"
        for name, values in zip(self.names, columns, strict=True):
            alternative = ", nor hours, minutes and seconds such as 36:00:00" if name == "duration" else ""
            hint, limit = "" if name in NON_NULLABLE_COLUMNS else NULL_VALUES_HINT, limits.MAX_NUMBER
            hint += IGNORE_START_HINT if name == "start" else ""
            self.cells.reject_values(values == _UNPARSABLE, name, f"is not {expected}{alternative}{hint}")
            # A slice that was already running when the log began has a negative arrival.
            if self._is_datetime or name not in TIMESTAMP_COLUMNS:
                self.cells.reject_values(values < 0, name, negative_error + hint)
            self.cells.reject_values(values < -limit, name, f"is below the limit of {-limit:g}{hint}")
            self.cells.reject_values(values > limit, name, f"is above the limit of {limit:g}{hint}")
        return dict(zip(self.names, columns, strict=True))

    def _check_year_position(self, columns: Sequence[FloatVector]) -> None:
        """Raise InputError if dates such as 26.01.30, read with the day first, may have the year first.

        Days misread as years spread a log over decades, so the variant with the shorter span is plausible.
        """
        if not _TWO_DIGIT_YEAR.match(text := self.cells.get_first_text("arrival")):
            return
        spans, error_count = _measure_spans(columns), _count_unparsable(columns)
        if spans.max() < _MICROSECONDS_PER_YEAR and not error_count:
            return
        year_first = replace(self, configured_variant="ymd")._parse_columns("ymd")
        if _count_unparsable(year_first) <= error_count and (2 * _measure_spans(year_first) < spans).any():
            hint = 'set trace.date_order to "ymd" (the year first) or "dmy" (the day first)'
            self.cells.raise_cell_error(0, "arrival", f"{text!r} is ambiguous; {hint}")

    @property
    def _is_datetime(self) -> bool:
        return self.value_format is DATETIME_FORMAT

    @cached_property
    def _initial_variant(self) -> str | None:
        """The configured variant, or if the default fails on the first rows, the only one that no row excludes."""
        table = self.cells.table
        if self.configured_variant or not self.names or not self._find_failures([None], table.head_relation):
            return self.configured_variant
        variants: list[str | None] = [*self.value_format.variants]
        for relation in (table.head_relation, table.relation):
            while len(variants) > 1 and (failures := self._find_failures(variants, relation)):
                variants = [variant for variant in variants if variant not in failures]
        return variants[0] if len(variants) == 1 else None

    def _find_failures(self, variants: Sequence[str | None], relation: str) -> list[str | None]:
        """Scan `relation` up to the first row on which any of `variants` fails, and return those that do."""
        tests = (f"least({', '.join(self._build_expressions(v))}) = '{_UNPARSABLE}'" for v in variants)
        query = f"FROM (SELECT [{', '.join(tests)}] AS fails FROM {relation}) WHERE true IN fails LIMIT 1"
        rows = self.cells.table.database.fetch_rows(query)
        return list(compress(variants, rows[0][0])) if rows else []

    @cached_property
    def _is_point_ambiguous(self) -> bool:
        """Whether a point may be a thousands separator, judging by the locale and the first rows."""
        return self.suggests_decimal_commas and not self._find_failures([","], self.cells.table.head_relation)

    def _parse_best_variant(self, notes: list[str]) -> tuple[Sequence[FloatVector], str]:
        """Return the columns and variant with the fewest errors. Raise InputError if error-free variants differ."""
        variants = self.value_format.variants
        parsed = {variant: self._parse_columns(variant) for variant in variants}
        best = min(variants, key=lambda variant: _count_unparsable(parsed[variant]))
        valid_variants = [variant for variant in variants if not _count_unparsable(parsed[variant])]
        for alternative in valid_variants[1:]:
            options = " or ".join(f'"{variant}" ({variants[variant]})' for variant in valid_variants)
            message = f"is ambiguous; set trace.{self.value_format.setting} to {options}"
            for name, values, other_values in zip(self.names, parsed[best], parsed[alternative], strict=True):
                self.cells.reject_values((values != other_values) & ~np.isnan(values), name, message)
        if len(valid_variants) == 1:
            notes.append(self._describe_variant(best))
        return parsed[best], best

    def _describe_variant(self, variant: str) -> str:
        return f"The trace was read with {self.value_format.variants[variant]}."

    def _parse_columns(self, variant: str) -> Sequence[FloatVector]:
        terms = ", ".join(f"{sql} AS v{index}" for index, sql in enumerate(self._build_expressions(variant)))
        return self.cells.table.database.fetch_arrays(f"SELECT {terms} FROM {self.cells.table.relation}")

    def _build_expressions(self, variant: str | None) -> list[str]:
        return [self._build_expression(name, column, variant) for name, column in self._columns.items()]

    @cached_property
    def _columns(self) -> dict[str, SqlColumn]:
        examples = {name: self.cells.get_first_text(name) if self._is_datetime else "" for name in self.names}
        return {name: replace(self.cells.columns[name], example=text) for name, text in examples.items()}

    def _build_expression(self, name: str, column: SqlColumn, variant: str | None) -> str:
        """Return SQL for the column as DOUBLE, with NaN for an empty cell and _UNPARSABLE for an invalid one."""
        if variant:
            sql = self.value_format.parse_variant(column, variant, bool(self.configured_variant))
        else:
            sql = self.value_format.parse_default(column)
            if self._is_point_ambiguous:
                sql = f"if(contains({column.text}, '.'), NULL, {sql})"
        if name == "duration":
            sql = f"coalesce({sql}, {parse_seconds(column)} / {self.unit_seconds})"
        if name in TIME_COLUMNS and not self._is_datetime and column.seconds != "NULL":
            sql = f"({column.seconds}) / {self.unit_seconds}"
        is_empty = f"{is_blank(column.text)} OR trim({column.text}) IN {_NULL_TEXTS}"
        # In DuckDB, NaN equals itself, so nullif turns a literal NaN into a parse failure.
        sql = f"coalesce(nullif(({sql})::DOUBLE, 'nan'), if({is_empty}, 'nan', '{_UNPARSABLE}')::DOUBLE)"
        return self.cells.replace_null_values(name, sql, "'nan'::DOUBLE")


def _measure_spans(columns: Sequence[FloatVector]) -> FloatVector:
    """Return the range of the parsed values of the first column, the arrivals, and that of all columns."""
    arrivals, *_ = parsed = [values[np.isfinite(values)] for values in columns]
    return np.array([np.ptp(values) if len(values) else 0 for values in (arrivals, np.concatenate(parsed))])


def _count_unparsable(columns: Sequence[FloatVector]) -> int:
    return sum(int(np.count_nonzero(values == _UNPARSABLE)) for values in columns)
