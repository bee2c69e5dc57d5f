"""The scenario's admission settings, as kernels read them."""

from fractions import Fraction

import numpy as np

from sliceward.arrays import BoolVector, FloatVector, IntMatrix, IntVector
from sliceward.engine.batch import build_graph_arrays
from sliceward.jit.struct import Struct
from sliceward.scenario import Scenario


class AdmissionConfig(Struct):
    ticks_per_unit: float
    window: float  # in ticks, like `period`
    period: float
    duration_known: bool
    has_variable_demand: bool  # whether a request's demand may differ from its class's
    has_max_duration: bool  # this and the next spare other scenarios a read by class
    has_rejection_penalty: bool
    preempts_by_choice: bool  # whether accepting preempts, and not only for `always_admit` classes

    mean_duration: FloatVector  # in time units; this and the rest are by class
    nominal_demand: IntMatrix  # class x resource type: the demand of the first group, on a pool the only one
    quota: IntVector
    max_duration: FloatVector  # in ticks
    penalty: FloatVector
    rejection_penalty: FloatVector
    always_admit: BoolVector
    priority_rank: IntVector  # 0 for the lowest priority


def convert_max_durations(scenario: Scenario, ticks_per_unit: Fraction | int) -> FloatVector:
    limits = (slice_class.max_duration for slice_class in scenario.classes.values())
    return np.array([float(Fraction(str(limit)) * ticks_per_unit) if limit else np.inf for limit in limits])


def build_admission_config(scenario: Scenario) -> AdmissionConfig:
    graphs = build_graph_arrays(scenario.graph_table, scenario.network)
    return AdmissionConfig(
        ticks_per_unit=scenario.ticks_per_unit,
        window=scenario.convert_to_ticks(scenario.admission.window),
        period=scenario.convert_to_ticks(scenario.period),
        duration_known=scenario.admission.duration_known,
        has_max_duration=np.isfinite(scenario.max_durations).any(),
        has_rejection_penalty=scenario.rejection_penalties.any(),
        mean_duration=scenario.mean_durations,
        nominal_demand=graphs.demand[graphs.first_group[: len(scenario.classes)]],
        quota=scenario.quotas,
        max_duration=convert_max_durations(scenario, scenario.ticks_per_unit),
        penalty=scenario.penalties,
        rejection_penalty=scenario.rejection_penalties,
        always_admit=scenario.always_admit,
        priority_rank=np.unique([c.priority for c in scenario.classes.values()], return_inverse=True)[1],
    )
