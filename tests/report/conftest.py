from html.parser import HTMLParser

import pytest


class ParsedDocument(HTMLParser):
    """The tags, attributes, text and tables of an HTML or SVG file."""

    def __init__(self, path):
        super().__init__()
        self.source = path.read_text(encoding="utf-8")
        self.tags, self.attributes, self.texts, self.svg_texts, self.tables = set(), [], [], [], []
        self._is_in_cell = False
        self.feed(self.source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes
        if tag == "table":
            self.tables.append([])
        elif tag == "tr":
            self.tables[-1].append([])
        elif tag in ("td", "th"):
            self.tables[-1][-1].append("")
            self._is_in_cell = True

    def handle_endtag(self, tag):
        self._is_in_cell &= tag not in ("td", "th")

    def handle_data(self, data):
        if text := data.strip():
            (self.svg_texts if self.lasttag == "text" else self.texts).append(text)
            if self._is_in_cell:
                self.tables[-1][-1][-1] += text

    def find_tables(self, *columns):
        """Return the tables that have all `columns`, each as a mapping from a row's first cell to the row."""
        return [
            {row[0]: dict(zip(headings, row, strict=True)) for row in rows}
            for headings, *rows in self.tables
            if set(columns) <= set(headings)
        ]


@pytest.fixture(scope="session")
def parse_document():
    return ParsedDocument
