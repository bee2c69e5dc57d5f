"""Formula cells of a workbook that have no calculated value. Calamine reads them as empty or as 0."""

import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree
from zipfile import ZipFile

_FORMULA_TAG = re.compile(rb"f[ >/](?<=[<:]..)")  # <f>; a pattern that starts with a literal is faster


def find_uncalculated_formulas(path: Path, sheet: str) -> list[tuple[int, int]]:
    """Return the row number (from 1) and column index (from 0) of each such cell, in row order."""
    with ZipFile(path) as archive:
        workbook_part = _find_related_part(archive, "", "Type", ".*/officeDocument")
        workbook = ElementTree.fromstring(archive.read(workbook_part))
        attributes = {entry.get("name"): entry.attrib for entry in workbook.iterfind(".//{*}sheet")}[sheet]
        sheet_id = {key.rpartition("}")[2]: value for key, value in attributes.items()}["id"]
        sheet_part = _find_related_part(archive, workbook_part, "Id", re.escape(sheet_id))
        if not _FORMULA_TAG.search(archive.read(sheet_part)):
            return []
        values = dict(_iterate_formula_values(archive, sheet_part))
    # XlsxWriter stores 0 for every formula, and flags the workbook to be calculated when it is opened.
    is_flagged = any(entry.get("fullCalcOnLoad") in ("1", "true") for entry in workbook.iterfind("{*}calcPr"))
    has_dummy_values = is_flagged and set(values.values()) <= {None, "0"}
    return [cell for cell, value in values.items() if value is None or has_dummy_values]


def _find_related_part(archive: ZipFile, source: str, attribute: str, pattern: str) -> str:
    """Return the name of the part that `source` refers to by a relationship whose `attribute` matches."""
    directory, name = posixpath.split(source)
    for relationship in ElementTree.fromstring(archive.read(posixpath.join(directory, f"_rels/{name}.rels"))):
        if re.fullmatch(pattern, relationship.attrib[attribute]):
            return posixpath.normpath(posixpath.join(directory, relationship.attrib["Target"])).lstrip("/")
    raise KeyError(pattern)


def _iterate_formula_values(archive: ZipFile, part: str) -> Iterator[tuple[tuple[int, int], str | None]]:
    """Yield each formula cell's position and stored value. Rows and cells may omit their reference `r`."""
    row_number = 0
    with archive.open(part) as file:
        for _, row in ElementTree.iterparse(file):
            if not row.tag.endswith("}row"):
                continue
            namespace, row_number, column = row.tag.removesuffix("row"), int(row.get("r", row_number + 1)), -1
            for cell in row:
                column = _parse_column_index(cell.attrib["r"]) if "r" in cell.attrib else column + 1
                if cell.find(f"{namespace}f") is not None:
                    value = cell.findtext(f"{namespace}v")
                    # Only a formula of type "str" can have calculated the empty string.
                    yield (row_number, column), value if cell.get("t") == "str" else value or None
            row.clear()


def _parse_column_index(reference: str) -> int:
    number = 0
    for letter in reference.rstrip("0123456789").upper():
        number = 26 * number + ord(letter) - ord("A") + 1
    return number - 1
