"""A scenario with the same loads, whose slowest classes are fast enough for short simulations to reach balance."""

from dataclasses import replace

import numpy as np

from sliceward.scenario import Scenario
from sliceward.scenario.schema import DemandSpec

# A mean duration may span so many arrivals, or so many times the offered number of slices if that is more.
_MAX_ARRIVALS, _MAX_LOAD_MULTIPLE = 3000, 3


def accelerate_slow_classes(scenario: Scenario) -> Scenario:
    """Divide each slow class's durations and fees by a factor, and multiply its arrival rate by it.

    Its offered load and its revenue per time unit stay the same, and so do the prices per time unit, nearly.
    """
    rates, durations = scenario.mean_rates, scenario.mean_durations
    arrival_count = max(_MAX_ARRIVALS, _MAX_LOAD_MULTIPLE * float(rates @ durations))
    max_duration = max(
        arrival_count / float(rates.sum()), 2 * scenario.period, 10 * scenario.admission.window
    )
    factors = np.maximum(durations / max_duration, 1).tolist()
    if max(factors) == 1:
        return scenario
    slices = {}
    columns = (scenario.classes.items(), scenario.arrival_rates, scenario.duration_distributions, factors)
    for (name, slice_class), rate, duration, factor in zip(*columns, strict=True):
        slices[name] = slice_class.model_copy(
            update={
                "arrival_rate": rate.scale_rates(factor),
                "duration": duration.model_copy(update={"mean": duration.mean / factor}),
                "fee": (slice_class.fee + slice_class.extras_fee) / factor,
                "extras": {},
                "penalty": slice_class.penalty / factor,
                "rejection_penalty": slice_class.rejection_penalty / factor,
                "max_duration": slice_class.max_duration and slice_class.max_duration / factor,
            }
        )
    return replace(scenario, spec=scenario.spec.model_copy(update={"slices": slices, "demand": DemandSpec()}))
