"""Run a paper's studies as sweeps, and write its report."""

import json
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from sliceward.errors import InputError, suggest_name
from sliceward.experiments.executor import Executor, ProgressFunction
from sliceward.experiments.fingerprint import compute_fingerprint
from sliceward.experiments.options import RunOptions
from sliceward.experiments.results import write_csv
from sliceward.experiments.sweep import Sweep
from sliceward.experiments.sweep_results import SWEEP_FORMAT_VERSION, ResultCache, SweepResults
from sliceward.papers import huynh2019, ibrahim2023
from sliceward.papers.claims import VERDICT_CRITERION, Claim
from sliceward.report.page import ReportPage, ReportTable, Section
from sliceward.report.writing import write_report
from sliceward.text import format_count

PAPERS = {"huynh2019": huynh2019.PAPER, "ibrahim2023": ibrahim2023.PAPER}
SEED_COUNT, QUICK_SEED_COUNT = 10, 3


@dataclass(frozen=True, eq=False)
class Reproduction:
    """A paper's `claims` with their verdicts, and the `studies` that they were measured in."""

    paper: str
    summary: str
    claims: list[Claim] = field(repr=False)  # empty if a grid point failed
    studies: dict[str, SweepResults] = field(repr=False)
    folder: Path | None = None  # the output directory, named as in `Results`
    notes: list[str] = field(default_factory=list, repr=False)  # context for the verdicts

    @property
    def failure_count(self) -> int:
        """The number of grid points that raised an error."""
        return sum(len(study.errors) for study in self.studies.values())


class ReproductionPlan:
    """The sweeps of paper `name`. `identity` is a fingerprint of their inputs, by which a run is resumed."""

    def __init__(self, name: str, is_quick: bool, seed: int, replications: int | None) -> None:
        if name not in PAPERS:
            raise InputError(f"unknown paper {name!r}; {suggest_name(str(name), PAPERS)}")
        self.name, self._paper, self._is_quick = name, PAPERS[name], is_quick
        default_seed_count = QUICK_SEED_COUNT if is_quick else SEED_COUNT
        self._seed_count = default_seed_count if replications is None else replications
        self._sweeps: dict[str, Sweep] = {}
        for key, study in self._paper.build_studies(is_quick).items():
            options = {"seed": seed, "replications": self._seed_count, "requests": study.request_count}
            self._sweeps[key] = Sweep(
                study.scenario, study.grid, study.policies, RunOptions.parse_table(options)
            )
        self.identity = compute_fingerprint([sweep.identity for sweep in self._sweeps.values()])

    def run_studies(
        self, cache: ResultCache, executor: Executor, progress: ProgressFunction | None
    ) -> Reproduction:
        """Run the grid points that are not in `cache`, and test the claims unless one of them failed."""
        studies: dict[str, SweepResults] = {}

        def report_study_progress(fraction: float) -> None:
            if progress:
                progress((len(studies) + fraction) / len(self._sweeps))

        for key, sweep in self._sweeps.items():
            studies[key] = sweep.run_grid(cache, executor, report_study_progress)
        if any(study.errors for study in studies.values()):
            return Reproduction(self.name, "Some grid points failed, so no claim was judged.", [], studies)
        points = {key: list(study) for key, study in studies.items()}
        claims, notes = self._paper.build_claims(points), self._paper.build_notes(points)
        counts = Counter(claim.verdict for claim in claims)
        verdicts = ", ".join(f"{verdict}: {counts[verdict]}" for verdict in ("holds", "fails", "undecided"))
        summary = (
            f"{len(claims)} claims were judged over {format_count(self._seed_count, 'seed')} ({verdicts})."
        )
        caveat = " This was a quick run, on fewer points than the figures have." if self._is_quick else ""
        return Reproduction(self.name, summary + caveat, claims, studies, notes=notes)

    def write_results(self, reproduction: Reproduction, directory: Path) -> None:
        """Write results.json, results.csv, report.html and figures/ into `directory`."""
        studies, claims, notes = reproduction.studies, reproduction.claims, reproduction.notes
        points = {key: list(study) for key, study in studies.items()}
        document = {
            "id": self.identity,
            "format": SWEEP_FORMAT_VERSION,
            "paper": self.name,
            "quick": self._is_quick,
            "notes": notes,
            "failed": reproduction.failure_count,
            "claims": [claim.to_dict() for claim in claims],
            "studies": points,
        }
        (directory / "results.json").write_text(json.dumps(document, allow_nan=False) + "\n", "utf-8")
        rows = ({"study": key} | row for key, study in studies.items() for row in study.rows())
        write_csv(directory / "results.csv", rows)
        errors = [error for study in studies.values() for error in study.errors.values()]
        sections = [Section("Failed grid points", errors)]
        if not errors:
            table = ReportTable([claim.to_row() for claim in claims], text_column_count=2)
            sections = [
                *self._paper.build_sections(points),
                Section("The claims", [VERDICT_CRITERION, *notes, table]),
            ]
        write_report(ReportPage(self._paper.title, reproduction.summary, sections), directory)
