"""The document model of a report. Every string is plain text, which the template escapes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from matplotlib.figure import Figure

type DrawFunction = Callable[[Figure], None]  # called by `render_chart`, with the report's rcParams set
type Blocks = Sequence[str | ReportTable | Chart]  # a string is a paragraph


@dataclass(frozen=True)
class Chart:
    name: str  # the stem of its files in figures/
    caption: str
    draw: DrawFunction


@dataclass(frozen=True)
class ReportTable:
    """Rows that map column headings to cells. The first `text_column_count` columns are left-aligned."""

    rows: Sequence[Mapping[str, str]]
    caption: str = ""
    text_column_count: int = 1
    is_collapsed: bool = False  # only the caption shows until it is clicked


@dataclass(frozen=True)
class Section:
    """Adjacent charts and tables are set side by side where they fit. An empty section is omitted."""

    title: str
    blocks: Blocks


@dataclass(frozen=True)
class ReportPage:
    title: str
    summary: str
    sections: Sequence[Section]
    highlights: Sequence[tuple[str, str]] = ()  # (label, value) pairs, in large type under the summary

    @property
    def charts(self) -> list[Chart]:
        return [block for section in self.sections for block in section.blocks if isinstance(block, Chart)]
