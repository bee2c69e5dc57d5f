"""A color and a marker per policy. The marker distinguishes series in grayscale."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, cycle


@dataclass(frozen=True)
class SeriesStyle:
    color: str
    marker: str


# From the color-blind-safe palettes of Okabe and Ito, and of Paul Tol.
_BUILTIN_STYLES = {
    "greedy": SeriesStyle("#777777", "o"),
    "planner": SeriesStyle("#0072b2", "D"),
    "dueling": SeriesStyle("#d55e00", "s"),
    "q-learning": SeriesStyle("#e69f00", "^"),
    "double-q": SeriesStyle("#009e73", "v"),
    "rms-double-q": SeriesStyle("#cc79a7", "P"),
    "optimal": SeriesStyle("#000000", "*"),
    "adaptive": SeriesStyle("#56b4e9", "X"),
    "aar": SeriesStyle("#882255", "<"),
    "nr": SeriesStyle("#332288", ">"),
    "dqn": SeriesStyle("#999933", "p"),
    "priority": SeriesStyle("#44aa99", "H"),
    "double-dqn": SeriesStyle("#aa4499", "d"),
}
_FALLBACK_STYLES = (
    SeriesStyle("#117733", "h"),
    SeriesStyle("#cc6677", "x"),
    SeriesStyle("#88ccee", "+"),
    SeriesStyle("#663333", "1"),
)


def assign_styles(names: Iterable[str]) -> dict[str, SeriesStyle]:
    """Return a style per name. A built-in policy always gets the same one.

    The style of any other name depends on all of `names`, so call this once per page.
    """
    names = list(dict.fromkeys(names))
    unused = [style for name, style in _BUILTIN_STYLES.items() if name not in names and name != "greedy"]
    available = chain(unused, cycle(_FALLBACK_STYLES))
    custom = {name: next(available) for name in sorted(names) if name not in _BUILTIN_STYLES}
    return {name: _BUILTIN_STYLES.get(name) or custom[name] for name in names}
