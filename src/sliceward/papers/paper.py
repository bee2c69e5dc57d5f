"""The definition of a reproduction: the sweeps to run, and the figures and claims derived from them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from sliceward.experiments.grid import GridPoint
from sliceward.papers.claims import Claim
from sliceward.report.formatting import JsonMapping
from sliceward.report.page import Section
from sliceward.scenario import Scenario

type StudyResults = Mapping[
    str, Sequence[JsonMapping]
]  # by study, each grid point's `settings` and `results`


@dataclass(frozen=True)
class Study:
    """One sweep of `policies` over `grid`, with `request_count` evaluated requests per replication."""

    scenario: Scenario
    grid: Sequence[GridPoint]
    policies: list[str]
    request_count: int


@dataclass(frozen=True)
class Paper:
    title: str
    build_studies: Callable[[bool], Mapping[str, Study]]  # the argument is `--quick`
    build_sections: Callable[[StudyResults], list[Section]]
    build_claims: Callable[[StudyResults], list[Claim]]
    build_notes: Callable[[StudyResults], list[str]] = lambda _: []  # context that is shown with the verdicts


def find_results(points: Sequence[JsonMapping], key: str, value: float) -> JsonMapping:
    """Return the results of the first grid point at which the varied `key` equals `value`."""
    results: JsonMapping = next(point["results"] for point in points if point["settings"][key] == value)
    return results
