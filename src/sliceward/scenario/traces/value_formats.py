"""Number and date-time formats. Each `_parse_*` function returns an SQL expression that is NULL on failure."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from sliceward.scenario.traces.database import quote_literal
from sliceward.scenario.traces.formats.table import SPACE_PATTERN, SqlColumn


@dataclass(frozen=True)
class ValueFormat:
    """A value type, and the format variants that the key `setting` of [trace] selects from."""

    setting: str
    variants: Mapping[str, str]  # a description of each value of the setting
    parse_default: Callable[[SqlColumn], str]  # fast, and sufficient for most files
    parse_variant: Callable[[SqlColumn, str, bool], str]  # takes the column, variant and is_explicit
    expected: str  # describes a valid value in error messages


def _is_malformed_number(text: str) -> str:
    """DuckDB's cast alone would read 1_5 as 15 and +-1 as -1."""
    return f"(contains({text}, '_') OR contains({text}, '+-'))"


def _parse_default_number(column: SqlColumn) -> str:
    cast = f"if({_is_malformed_number(column.text)}, NULL, TRY_CAST({column.text} AS DOUBLE))"
    return f"coalesce({column.number}, {cast})"


def _parse_number(column: SqlColumn, mark: str, is_explicit: bool) -> str:
    """Accept the decimal mark `mark`, and one type of thousands separator per cell."""
    other = "," if mark == "." else "."
    separator = rf"[{other}'\x{{2019}}\p{{Zs}}]"
    groups = "|".join(rf"([{characters}]\d{{3}})+" for characters in (other, r"'\x{2019}", r"\p{Zs}"))
    grouped = quote_literal(rf"{SPACE_PATTERN}*[+-]?[1-9]\d{{0,2}}({groups})([{mark}]\d*)?{SPACE_PATTERN}*")
    digits = f"""CASE
        WHEN {_is_malformed_number(column.text)} THEN NULL
        WHEN regexp_full_match({column.text}, {grouped})
            THEN regexp_replace({column.text}, {quote_literal(separator)}, '', 'g')
        WHEN NOT contains({column.text}, '{other}') THEN trim({column.text}) END"""
    return f"coalesce({column.number}, TRY_CAST(replace({digits}, ',', '.') AS DOUBLE))"


_ISO = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?"
_OFFSET = r"[+-](?:[01]?\d|2[0-3])(?::?[0-5]\d)?"
_DATE_TIME = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?([-/. ]) ?"
    r"(\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?[-/., ] ?(\d{4}|\d\d?)"
    r"(?:(?:t|[,:]? |:| at )(\d\d?)(:\d\d)(:\d\d(?:[.,]\d+)?)? ?([ap]m)?)?"
    # Abbreviations such as IST and BST each stand for several zones, so they are not read.
    rf" ?(?:z|(?:utc|gmt)?({_OFFSET})?|([a-z]+/[a-z_/-]+))$"
)
# a, b and c are the date's fields as written. In SQL, `p.a >= 'A'` tests for a month name.
_DATE_TIME_PARTS = ["a", "mark", "b", "c", "hour", "minute", "second", "am_pm", "utc_offset", "zone"]
_COMPACT = (
    r"(\d{4})(\d\d)(\d\d)(?:[T _-]?(\d\d)(?::?(\d\d)(?::?(\d\d)(?:\.?(\d+))?)?)?"
    rf"(Z|{_OFFSET})?)?(?:\.0)?"  # data frames write whole numbers as floats once one is missing
)
_COMPACT_PARTS = ["y", "m", "d", "hh", "mm", "ss", "fraction", "zone"]
_NUMERIC_DATE_TIME = re.compile(
    r"(?P<a>\d{4}|\d\d?)(?P<mark>[-/.])\d\d?(?P=mark)(?P<c>\d{4}|\d\d?)"
    r"(?:(?P<gap>,? |T)\d\d?:\d\d(?P<second>:\d\d)?(?P<am_pm> ?[AP]M)?)?"
)
_DIRECTIVE_PATTERNS = {"%Y": r"\d{4}", "%y": r"\d\d", "%M": r"\d\d", "%S": r"\d\d", "%p": "[AP]M", ".": r"\."}


def _parse_example_layout(column: SqlColumn, order: str | None, is_explicit: bool) -> str:
    """Parse the cells that have the layout of `column.example`, ten times as fast as `_parse_datetime`."""
    if not (match := _NUMERIC_DATE_TIME.fullmatch(column.example)):
        return "NULL"
    if len(match["a"]) == 4:
        order = "ymd"
    elif match["mark"] == "." and not is_explicit:
        order = "dmy"
    if order is None:
        return "NULL"
    year = "%Y" if len(match["a" if order == "ymd" else "c"]) == 4 else "%y"
    layout = match["mark"].join(year if part == "y" else f"%{part}" for part in order)
    if match["gap"]:
        layout += match["gap"] + ("%I:%M" if match["am_pm"] else "%H:%M") + (":%S" if match["second"] else "")
        layout += match["am_pm"][:-2] + "%p" if match["am_pm"] else ""
    # strptime alone would accept 26 as a four-digit year.
    pattern = re.sub(r"%.|\.", lambda field: _DIRECTIVE_PATTERNS.get(field[0], r"\d\d?"), layout)
    return f"""CASE WHEN regexp_full_match({column.text}, '{pattern}')
        THEN epoch_us(try_strptime({column.text}, '{layout}')) END"""


def _parse_compact_datetime(text: str) -> str:
    """Parse 20260131, 20260131135900 or 20260131T135900Z by rewriting it in ISO 8601's extended format."""
    parts = f"regexp_extract({text}, '^{_COMPACT}$', {_COMPACT_PARTS})"
    time = ", ':', ".join(f"lpad(p.{part}, 2, '0')" for part in ("hh", "mm", "ss"))
    iso = f"concat(p.y, '-', p.m, '-', p.d, ' ', {time}, '.', p.fraction, '0', p.zone)"
    return f"""CASE WHEN regexp_full_match({text}, '{_COMPACT}')
        THEN list_transform([{parts}], lambda p: epoch_us(TRY_CAST({iso} AS TIMESTAMPTZ)))[1] END"""


def _parse_default_datetime(column: SqlColumn, order: str | None = None, is_explicit: bool = False) -> str:
    return f"""coalesce({column.timestamp}, {_parse_example_layout(column, order, is_explicit)}, epoch_us(CASE
        WHEN regexp_full_match({column.text}, '{_ISO}Z?') THEN TRY_CAST({column.text} AS TIMESTAMP)
        WHEN regexp_full_match({column.text}, '{_ISO}{_OFFSET}')
            THEN TRY_CAST({column.text} AS TIMESTAMPTZ)::TIMESTAMP END),
        {_parse_compact_datetime(f"trim({column.text})")})"""


def _parse_datetime(column: SqlColumn, order: str, is_explicit: bool) -> str:
    """Parse any supported layout by rewriting it in ISO 8601, which DuckDB validates and converts."""
    date = f"""CASE
        WHEN regexp_full_match(p.a, '\\d{{4}}') THEN {_parse_date("ymd")}
        WHEN p.a >= 'A' THEN {_parse_date("mdy")}
        WHEN p.b >= 'A' AND length(p.c) = 2 AND {is_explicit and order == "ymd"} THEN {_parse_date("ymd")}
        WHEN p.b >= 'A' OR p.mark = '.' AND NOT {is_explicit} THEN {_parse_date("dmy")}
        ELSE {_parse_date(order)} END"""
    hour = """CASE
        WHEN p.hour = '' THEN 0 WHEN p.am_pm = '' THEN p.hour::INT
        WHEN p.hour::INT <= 12 THEN p.hour::INT % 12 + if(lower(p.am_pm) = 'pm', 12, 0) END"""
    minute_second = (
        "if(p.minute = '', ':00', p.minute) || if(p.second = '', ':00', replace(p.second, ',', '.'))"
    )
    offset = r"regexp_replace(p.utc_offset, '^([+-])(\d(:?\d\d)?)$', '\10\2')"
    zone = f"CASE WHEN p.zone <> '' THEN ' ' || p.zone WHEN p.utc_offset <> '' THEN {offset} ELSE '+00' END"
    iso = f"strftime({date}, '%Y-%m-%d ') || ({hour}) || {minute_second} || {zone}"
    year_last = r"'^(\d\d)(\d\d)(\d{4})(\.0)?$', '\1/\2/\3'"  # such as 31012026
    text = f"regexp_replace(trim(regexp_replace({column.text}, '{SPACE_PATTERN}+', ' ', 'g')), {year_last})"
    parts = f"regexp_extract({text}, '{_DATE_TIME}', {_DATE_TIME_PARTS})"
    general = f"list_transform([{parts}], lambda p: epoch_us(TRY_CAST({iso} AS TIMESTAMPTZ)))[1]"
    return f"coalesce({_parse_default_datetime(column, order, is_explicit)}, {general})"


def _parse_date(order: str) -> str:
    year, month, day = ("p." + "abc"[order.index(part)] for part in "ymd")
    formats = [f"{y} {m} %d" for y in ("%y", "%Y") for m in ("%m", "%b", "%B")]
    text = f"concat_ws(' ', {year}, {month}, {day})"
    return f"CASE WHEN length({year}) IN (2, 4) THEN try_strptime({text}, {formats}) END"


_DECIMAL_MARKS = {".": "decimal points", ",": "decimal commas"}
NUMBER_FORMAT = ValueFormat("decimal", _DECIMAL_MARKS, _parse_default_number, _parse_number, "a number")
DATETIME_FORMAT = ValueFormat(
    "date_order",
    {"dmy": "the day first", "mdy": "the month first", "ymd": "the year first"},
    _parse_default_datetime,
    _parse_datetime,
    expected="a date-time such as 2026-01-31 14:05:00+01:00",
)
