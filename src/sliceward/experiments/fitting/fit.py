"""Fit every class of a scenario, and validate the result against the trace."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tomli_w

from sliceward.errors import InputError
from sliceward.experiments.description import list_feasibility_warnings
from sliceward.experiments.fitting.classes import ClassFit
from sliceward.experiments.fitting.sizes import measure_sizes
from sliceward.experiments.fitting.validation import compare_greedy_metrics
from sliceward.scenario import Scenario, load
from sliceward.scenario.loading import get_base_directory


@dataclass(frozen=True, eq=False)
class Fit:
    """A scenario with generated demand that resembles a trace, and its goodness of fit."""

    scenario: Scenario = field(repr=False)  # ready for `run`
    document: dict[str, Any] = field(repr=False)  # `scenario`, as the tables of a scenario file
    quality: dict[str, Any]  # `requests`, `classes`, `greedy`, `shortfalls` and `notes`

    def to_toml(self) -> str:
        return tomli_w.dumps(self.document)


def fit_trace(scenario: Scenario) -> Fit:
    """Fit arrival rates, durations, demands and payments to all of `scenario.trace`, whatever `trace.train` is."""
    if not (trace := scenario.trace):
        raise InputError(f"{scenario.source}: has no [trace] to fit; name a request log as trace.file")
    notes = list(scenario.notes)
    if count := trace.carried_over_count:
        trace = trace.select_rows(slice(count, None))
        notes.append(f"The fit excludes the requests that were running when the log began: {count:,}.")
    if not np.ptp(trace.arrival):
        raise InputError(
            f"{scenario.source}: the trace's requests all arrive at once, so no rate can be fitted"
        )
    fits = [ClassFit(scenario, trace, *entry) for entry in enumerate(measure_sizes(scenario, trace))]
    document = _copy_scenario_settings(scenario)
    if trace.has_timestamps and document.pop("outages", None):
        notes.append("The fit leaves out the outages, as generated demand has no dates.")
    if trace.is_duration_known is not None:
        is_known = bool(trace.find_known_durations(False).mean() >= 0.5)
        document.setdefault("admission", {})["duration_known"] = is_known
    document["slices"] = {fit.name: fit.build_class_table() for fit in fits}
    fitted, summaries = load(document), {fit.name: fit.summarize_fit() for fit in fits}
    shortfalls = {fit.name: list(fit.iterate_shortfalls(summaries[fit.name])) for fit in fits}
    quality = {
        "requests": len(trace),
        "classes": summaries,
        "greedy": compare_greedy_metrics(scenario, trace, fitted),
        "shortfalls": {name: messages for name, messages in shortfalls.items() if messages},
        "notes": [*notes, *list_feasibility_warnings(fitted)],
    }
    return Fit(fitted, document, quality)


def _copy_scenario_settings(scenario: Scenario) -> dict[str, Any]:
    """Return every table but [trace] and [slices], with absolute paths so that it loads from any directory."""
    spec = scenario.spec
    tables = spec.model_dump(mode="json", exclude_defaults=True, exclude={"name", "trace", "slices"})
    for key, path in spec.network.file_paths.items() if spec.network else ():
        tables["network"][key] = str((get_base_directory(scenario) / path).resolve())
    return {"name": f"{spec.name}-fit", "time_unit": spec.time_unit} | tables
