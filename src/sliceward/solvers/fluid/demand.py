"""Generated demand, split into the request types that a fluid program admits separately."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sliceward.arrays import FloatMatrix, FloatVector, IntVector
from sliceward.engine.accounting import compute_profit
from sliceward.scenario import Scenario
from sliceward.scenario.trace import NO_SITE
from sliceward.solvers.fluid.class_models import ClassModels, build_class_models
from sliceward.solvers.fluid.duration_bins import compute_duration_bins
from sliceward.solvers.fluid.phases import Phases, create_constant_phases


@dataclass(frozen=True, eq=False)
class Demand:
    """A request type is a class, a phase of the period and a site. Types are sorted in that order."""

    scenario: Scenario
    classes: ClassModels
    slice_class: IntVector  # this and the next three: by type
    phase: IntVector  # a row of `occupancy`
    site: IntVector  # NO_SITE if the class needs none, or if it may choose one
    rate: FloatVector  # arrivals per time unit
    occupancy: FloatMatrix  # see `Phases`
    bins: list[FloatMatrix]  # by class; see `compute_duration_bins`
    ignores_sites: bool  # whether some class may choose its site
    is_approximate: bool = (
        False  # whether cuts may treat arrivals as Poisson, and durations as hidden and exponential
    )

    def __len__(self) -> int:
        return len(self.rate)

    @cached_property
    def class_times(self) -> FloatMatrix:
        """Class x (mean active time, mean holding time)."""
        return np.array([bins[:, 1:].sum(axis=0) for bins in self.bins])

    @cached_property
    def class_profits(self) -> FloatVector:
        """Each class's gain from one admission, at its mean duration and its minimum cost."""
        scenario = self.scenario
        margins = scenario.prices - scenario.graph_table.compute_min_cost(scenario.network)
        return compute_profit(self.classes.fees, margins, self.class_times[:, 0])

    @cached_property
    def load(self) -> FloatVector:
        """Each type's mean number of slices that hold resources, if all are admitted."""
        return np.asarray(self.rate * self.class_times[self.slice_class, 1])


def build_demand(scenario: Scenario, max_site_count: int, phases: Phases | None = None) -> Demand:
    """Split the classes by site, those with the fewest first, while they have at most `max_site_count` in all."""
    classes, phases = build_class_models(scenario), phases or create_constant_phases(scenario)
    site_counts = np.array([len(sites) for sites in scenario.sites])
    order, is_split = np.argsort(site_counts, kind="stable"), np.zeros(len(site_counts), bool)
    is_split[order] = np.cumsum(site_counts[order]) <= max_site_count
    rates = classes.admissible_share[:, None] * phases.rates
    parts = []
    for index, class_rates in enumerate(rates):
        sites, shares = np.array([NO_SITE]), np.ones(1)
        if is_split[index] and site_counts[index]:
            sites, inverse = np.unique(scenario.sites[index], return_inverse=True)
            shares = np.bincount(inverse, scenario.site_shares[index]).astype(float)
        phase, site = np.nonzero(rate := np.outer(class_rates, shares))
        first_phase = index * len(class_rates)
        parts.append((np.full(len(site), index), first_phase + phase, sites[site], rate[phase, site]))
    slice_class, phase, site, rate = map(np.concatenate, zip(*parts, strict=True))
    bins = [
        compute_duration_bins(duration, classes.window, is_revealed)
        for duration, is_revealed in zip(classes.durations, classes.is_revealed, strict=True)
    ]
    ignores_sites = len(scenario.network.nodes) > 1 and bool(site_counts[~is_split].any())
    return Demand(scenario, classes, slice_class, phase, site, rate, phases.occupancy, bins, ignores_sites)
