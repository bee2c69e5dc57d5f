"""What a fluid program may assume about each class.

An early end needs no columns of its own. At constant prices, a slice's surplus is linear in the time that it runs.
So running in part earns no more than either running in full or ending at once, which only pays the `penalty`. Given
its duration, a request is therefore admitted or pays the lower of its two penalties. A policy may end a slice by its
age, so a hidden duration then counts as revealed, unless it is memoryless.

`[[outages]]` have no effect in the long run, and the capacity lost to random failures is ignored.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from sliceward.arrays import BoolVector, FloatVector
from sliceward.scenario import Scenario
from sliceward.scenario.feasibility import find_oversized_graphs
from sliceward.solvers.fluid.durations import AdmissibleDuration, limit_duration


class ClassModels(NamedTuple):
    durations: tuple[AdmissibleDuration, ...]  # this and the next five: by class
    admissible_share: FloatVector  # of the requests; the others are oversized or exceed `max_duration`
    fees: FloatVector  # plus the penalty that an admission avoids
    can_end_early: BoolVector
    is_revealed: BoolVector  # whether a policy can select requests by their durations
    has_poisson_starts: BoolVector  # whether starts are a homogeneous Poisson process, decided in its order
    window: float  # a slice holds its resources for a multiple of this; 0 for just its duration
    base_profit_rate: float  # of serving no request. A program's optimum is the gain over it


@lru_cache(maxsize=4)
def build_class_models(scenario: Scenario) -> ClassModels:
    classes, admission = scenario.classes.values(), scenario.admission
    limited = map(limit_duration, scenario.duration_distributions, scenario.max_durations, strict=True)
    durations, shares = zip(*limited, strict=True)
    share = np.where(find_oversized_graphs(scenario.graph_table, scenario.network), 0, shares)
    can_end_early = scenario.can_be_preempted | bool(scenario.failure_processes)
    rejection_penalty = scenario.rejection_penalties
    avoided = np.where(can_end_early, np.minimum(scenario.penalties, rejection_penalty), rejection_penalty)
    is_revealed = [
        not duration.is_fixed
        and bool(
            admission.duration_known
            or c.lead_time
            or c.start_interval
            or (ends and not duration.is_memoryless)
        )
        for c, duration, ends in zip(classes, durations, can_end_early, strict=True)
    ]
    # A lead time that varies lets a policy see later starts first. A fixed one only shifts them.
    has_poisson_starts = [
        rate.is_constant
        and not (admission.window or c.start_interval)
        and (not c.lead_time or c.lead_time.distribution == "fixed")
        for c, rate in zip(classes, scenario.arrival_rates, strict=True)
    ]
    return ClassModels(
        durations=durations,
        admissible_share=share,
        fees=scenario.fees + avoided,
        can_end_early=can_end_early,
        is_revealed=np.array(is_revealed),
        has_poisson_starts=np.array(has_poisson_starts),
        # A reservation or a moved slice may use the rest of a window, and a preempted slice holds none of it.
        window=0.0 if scenario.has_reservations or can_end_early.any() else admission.window,
        base_profit_rate=-float(scenario.mean_rates @ (share * avoided + (1 - share) * rejection_penalty)),
    )
