"""An engine's buffers for pricing and placing a request. Policies are shared between threads, so they have none."""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from sliceward.arrays import FloatTensor, FloatVector, IntVector
from sliceward.engine.placement.workspace import PlacementWorkspace
from sliceward.engine.resources.timeline import Timeline
from sliceward.jit.struct import Struct
from sliceward.scenario.limits import MAX_FUNCTIONS_PER_REQUEST

NO_RESOURCE = NO_TABLE = -1
MAX_INSTANT_COUNT = 12  # at which an interval is priced from the timeline
MAX_LIFETIME_COUNT = 4  # the points that represent the distribution of a hidden duration
_LABELS_PER_ARC = 4  # a search without a latency or hop limit needs one
# The costs hold for a request with the same graph, site and duration, in the same window and `state_version`.
_PRICED_PLACEMENT = np.dtype(
    [(name, np.int64) for name in ("state_version", "graph", "site")]
    + [(name, np.float64) for name in ("duration", "cost", "opportunity_cost")]
)
# `delay` is from now, and `lead_position` is a fractional index into `BookingTable.lead_times`.
_INSTANT = np.dtype(
    [("phase", np.int64)]
    + [(name, np.float64) for name in ("ticks", "delay", "lead_position", "load_factor", "weight")]
)
_BOOKING_COST = np.dtype([("horizon_version", np.int64), ("amount", np.int64), ("cost", np.float64)])

type PricedPlacements = Annotated[NDArray[Any], 1, _PRICED_PLACEMENT]
type PricedInstants = Annotated[NDArray[Any], 1, _INSTANT]
type BookingCosts = Annotated[NDArray[Any], 1, _BOOKING_COST]


class Horizon(Struct):
    """The time for which the current request would hold its resources, in time units."""

    window: float  # the scenario's
    version: int  # incremented for each request
    now: float
    start: float
    is_known: bool  # whether the duration is stated
    duration: float  # expected
    holding_time: float  # the same, until the end of its last window
    slice_class: int
    markup: float  # of its class
    surcharge_weight: float  # of a dynamic price above the static one
    discount_weight: float  # of a dynamic price below it
    phase: int  # of the period, at the start
    term_count: (
        int  # a static price integrates to the sum of `term_weight` x its cumulative value at `term_phase`
    )
    term_phase: IntVector
    term_weight: FloatVector


class BookingTable(Struct):
    """`BookingPricePolicy` defines the fields."""

    table_index: IntVector
    capacity_value: FloatTensor
    level_size: FloatVector
    hidden_duration: FloatVector
    lead_times: FloatVector
    booking_markup: FloatVector
    start_step: float
    duration_step: float
    cycle: float
    cycle_phase: IntVector
    phase_count: int
    year: float
    load_factor: FloatVector
    price_factor: FloatVector


class BookingQuery(Struct):
    """The arguments and the buffers of `price_bookings`, which is reached by function pointer."""

    pricer_address: int
    timeline: Timeline
    ticks_per_unit: float

    table_row: int  # an entry of `table_index`
    index: int  # in the timeline
    capacity: int  # this and the next: in scaled units
    amount: int
    unit: float  # one scaled unit, in the scenario's units
    cost: float  # the result

    horizon_version: int  # for which the instants were sampled
    instant_count: int
    instants: PricedInstants
    last_costs: BookingCosts  # by `index`


class CheapestPathSearch(Struct):
    """A label records one path from the source. `latency` and `hops` are 0 where they have no limit."""

    label_count: int
    node: IntVector  # this and the next five: by label; label 0 is the source's
    parent: IntVector
    link_resource: IntVector  # the resource index of the link from the parent
    cost: FloatVector
    latency: IntVector
    hops: IntVector

    # A lower bound on the cost from a node to a target, by which labels are ordered as in A*.
    entry_cost: float  # for a node that is no target
    target_generation: IntVector  # by node: equals `generation` for a target

    heap_count: int
    heap_cost: FloatVector
    heap_label: IntVector

    generation: int  # identifies the current search, so that a new one clears no array
    node_generation: IntVector  # by node: equals `generation` if the next three are set
    cheapest_label: IntVector
    settled_latency: IntVector  # the lowest among the node's settled labels, like `settled_hops`
    settled_hops: IntVector


class PricingState(Struct):
    workspace: PlacementWorkspace
    horizon: Horizon
    bookings: BookingQuery  # set by `allocate_booking_query`
    excluded_resource: int  # a resource index that the placer must not use, or NO_RESOURCE

    placer_address: int  # this and the rest are set by `allocate_buffers`
    search: CheapestPathSearch
    min_host_cost: FloatVector  # by group: over its candidates
    start_cost: FloatVector  # by index in `substrate.members`
    amounts: IntVector  # by resource index: for totalling a placement's allocations; 0 between uses
    last_placements: PricedPlacements  # by class


def create_pricing_state(workspace: PlacementWorkspace, window: float) -> PricingState:
    term_count = 2 * MAX_LIFETIME_COUNT + 3
    horizon = Horizon(window=window, term_phase=np.zeros(term_count), term_weight=np.zeros(term_count))
    return PricingState(workspace=workspace, horizon=horizon, excluded_resource=NO_RESOURCE)


def allocate_booking_query(pricing: PricingState, timeline: Timeline) -> BookingQuery:
    """Return `pricing.bookings`, for `timeline`."""
    if "bookings" not in vars(pricing):
        pricing.bookings = BookingQuery(
            instants=np.zeros(MAX_INSTANT_COUNT, _INSTANT),
            last_costs=np.zeros(len(timeline.base), _BOOKING_COST),
        )
    pricing.bookings.timeline = timeline
    return pricing.bookings


def allocate_buffers(pricing: PricingState, class_count: int) -> None:
    """Allocate the buffers that only a network needs, unless they exist."""
    if "search" in vars(pricing):
        return
    substrate = pricing.workspace.substrate
    label_count = _LABELS_PER_ARC * len(substrate.arc_node) + 1
    by_label = ("node", "parent", "link_resource", "cost", "latency", "hops", "heap_label")
    by_node = ("target_generation", "node_generation", "cheapest_label", "settled_latency", "settled_hops")
    pricing.search = CheapestPathSearch(
        heap_cost=np.full(label_count + 1, np.inf),
        **{name: np.zeros(label_count) for name in by_label},
        **{name: np.zeros(substrate.node_count) for name in by_node},
    )
    pricing.min_host_cost = np.zeros(MAX_FUNCTIONS_PER_REQUEST)
    pricing.start_cost = np.zeros(len(substrate.members))
    pricing.amounts = np.zeros(len(substrate.capacity), np.int64)
    pricing.last_placements = np.zeros(class_count, _PRICED_PLACEMENT)
