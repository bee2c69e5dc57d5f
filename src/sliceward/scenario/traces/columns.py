"""Map canonical column names, such as "arrival", to the columns of a file's header."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from sliceward.errors import InputError, suggest_name
from sliceward.scenario.trace import EXPORT_UNIT_COLUMN

TIMESTAMP_COLUMNS = ("arrival", "start", "end")
TIME_COLUMNS = (*TIMESTAMP_COLUMNS, "duration")
GRAPH_COLUMNS = ("functions", "links")
TEXT_COLUMNS = ("class", "id", "site", "status", "duration_known")
STANDARD_COLUMNS = (*TIME_COLUMNS, *TEXT_COLUMNS, "fee", "price", "scale", *GRAPH_COLUMNS)
REQUIRED_COLUMNS = (("arrival",), ("duration", "end"), ("class",))  # one of each tuple
NON_NULLABLE_COLUMNS = ("arrival", "class", "duration_known")  # `trace.null_values` applies to the others
MAX_QUOTED_LENGTH = 60  # characters of a cell that an error message shows


def fold_name(name: str) -> str:
    """Normalize the letter case and whitespace of `name` for comparison."""
    return " ".join(name.split()).casefold()


@dataclass(frozen=True)
class ColumnMapping:
    file_names: Mapping[str, str]  # `trace.columns`: canonical name to header name, or to "" to ignore it

    def validate_names(self, known_names: Sequence[str]) -> None:
        for name, header_name in self.file_names.items():
            if name not in known_names:
                is_swapped = header_name in known_names
                hint = "write our name = the file's name" if is_swapped else suggest_name(name, known_names)
                raise InputError(f"trace.columns: unknown name {name!r}; {hint}")

    def score_header(self, row: Iterable[str]) -> int:
        """Return the number of REQUIRED_COLUMNS that the candidate header `row` contains."""
        cells = set(map(fold_name, row))
        if EXPORT_UNIT_COLUMN in cells:  # `file_names` does not apply to the service's export
            return len(REQUIRED_COLUMNS)
        return sum(not cells.isdisjoint(map(self._get_header_name, names)) for names in REQUIRED_COLUMNS)

    def find_columns(self, header: Sequence[str], names: Iterable[str]) -> dict[str, int]:
        """Return the index in `header` of each canonical name in `names` that it has."""
        indices = {}
        for name in names:
            header_name = self._get_header_name(name)
            matches = [index for index, cell in enumerate(header) if fold_name(cell) == header_name]
            if len(matches) > 1:
                raise InputError(f"has two columns named {header_name!r}; rename one")
            if matches:
                indices[name] = matches[0]
            elif self.file_names.get(name):
                hint = _suggest_column(self.file_names[name], header)
                raise InputError(f"has no column {self.file_names[name]!r} for trace.columns.{name}; {hint}")
        return indices

    def _get_header_name(self, name: str) -> str | None:
        """Return the folded header name for `name`, or None if it is ignored or mapped to another name."""
        if name in self.file_names:
            return fold_name(self.file_names[name]) or None
        return None if fold_name(name) in map(fold_name, self.file_names.values()) else fold_name(name)


def _suggest_column(name: str, header: Sequence[str]) -> str:
    return suggest_name(name, [cell.strip()[:MAX_QUOTED_LENGTH] for cell in header if cell.strip()])


def check_required_columns(columns: Mapping[str, object], header: Sequence[str], class_count: int) -> None:
    """Raise InputError if `columns` lacks one of REQUIRED_COLUMNS. `class` is optional if `class_count` is 1."""
    for names in REQUIRED_COLUMNS:
        if columns.keys().isdisjoint(names) and (names != ("class",) or class_count > 1):
            raise InputError(
                f"has no column {' or '.join(map(repr, names))}; set trace.columns.{names[0]} "
                f"to the file's name for it: {_suggest_column(names[0], header)}"
            )
