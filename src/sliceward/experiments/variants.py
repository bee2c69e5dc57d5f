"""Scenarios with overridden keys, built without rereading the input files that the overrides do not affect."""

from dataclasses import replace
from typing import Any

from sliceward.experiments.grid import GridPoint
from sliceward.scenario import Scenario
from sliceward.scenario.assembly import assemble_scenario
from sliceward.scenario.loading import apply_overrides, get_base_directory
from sliceward.scenario.schedule_checks import check_schedule
from sliceward.scenario.schema import ScenarioSpec

_FILE_INDEPENDENT_KEYS = {"name", "admission", "demand", "outages", "policies"}
# A trace's sites are node indices, which these keys of [network] determine.
_NODE_ORDER_KEYS = {"topology", "node_table", "attributes", "link_sheet", "node_sheet"}


class ScenarioVariants:
    """Maps a grid point to its scenario. Only `base` and the last variant built from files stay in memory."""

    def __init__(self, base: Scenario) -> None:
        self._base = self._last_assembled = base
        self._directory = get_base_directory(base)
        self._trace_notes: tuple[str, ...] | None = None

    def __call__(self, point: GridPoint) -> Scenario:
        document = self._base.spec.model_dump(exclude_unset=True)
        apply_overrides(document, point)
        return check_schedule(self._assemble_variant(ScenarioSpec.parse_table(document)))

    def _assemble_variant(self, spec: ScenarioSpec) -> Scenario:
        last = self._last_assembled
        if _get_assembly_inputs(spec) == _get_assembly_inputs(last.spec):
            return replace(last, spec=spec)
        # The network depends on a trace's custom graphs, so such a trace must be read with it.
        is_trace_separable = last.trace and not last.trace.custom_graphs
        if is_trace_separable and _get_trace_inputs(spec) == _get_trace_inputs(last.spec):
            variant = self._assemble_without_trace(spec)
            if variant.network.resources == last.network.resources:
                if self._trace_notes is None:
                    self._trace_notes = last.input_notes[
                        len(self._assemble_without_trace(last.spec).input_notes) :
                    ]
                notes = variant.input_notes + self._trace_notes
                return replace(variant, spec=spec, trace=last.trace, input_notes=notes)
        self._last_assembled, self._trace_notes = assemble_scenario(last.source, spec, self._directory), None
        return self._last_assembled

    def _assemble_without_trace(self, spec: ScenarioSpec) -> Scenario:
        return assemble_scenario(self._base.source, spec.model_copy(update={"trace": None}), self._directory)


def _get_assembly_inputs(spec: ScenarioSpec) -> Any:
    """Use JSON text, because the order of classes matters. A trace's tick depends on `admission.window`."""
    return spec.model_dump_json(exclude=_FILE_INDEPENDENT_KEYS), spec.trace and spec.admission.window


def _get_trace_inputs(spec: ScenarioSpec) -> Any:
    classes = [(name, entry.duration, entry.demand, entry.functions) for name, entry in spec.slices.items()]
    network = spec.network and spec.network.model_dump(include=_NODE_ORDER_KEYS)
    return spec.trace, spec.time_unit, spec.admission.window, network, classes
