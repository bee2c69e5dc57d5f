"""The state of one engine, as one struct per concern."""

from sliceward.arrays import Float32Matrix, IntVector
from sliceward.engine.accounting import Account
from sliceward.engine.actions import ActionTable
from sliceward.engine.batch import RequestBatch
from sliceward.engine.config import AdmissionConfig
from sliceward.engine.events import EventQueue
from sliceward.engine.placement.priced.state import PricingState
from sliceward.engine.placement.workspace import PlacementWorkspace
from sliceward.engine.resources.allocator import ResourceAllocator
from sliceward.engine.resources.slice_table import SliceTable
from sliceward.engine.resources.substrate import Substrate
from sliceward.engine.schedule.state import Schedule
from sliceward.engine.statistics import PlacementLog, Statistics
from sliceward.jit.struct import Struct

MAX_LAYER_WIDTH = 4096


class DecisionEpoch(Struct):
    """The requests that are decided at one instant: one, or a window's. Positions index `batch.order`."""

    start: int
    end: int
    cursor: int  # the position of the current request
    is_window_sorted: bool  # whether the window's action has been applied
    precheck_result: int  # of the current request
    decline_outcome: int  # POLICY, or if it fits only by preemption, why it does not fit otherwise


class FeasibilityCache(Struct):
    """By class, the results for its last request. They hold for an equal request until `state_version` changes."""

    state_version: int  # incremented when the allocations, the placer or the graph table change
    version: IntVector
    graph: IntVector
    site: IntVector
    precheck_result: IntVector
    placement_result: IntVector


class PolicyScratch(Struct):
    """Policies are shared between threads, so their buffers belong to the engine."""

    activations: Float32Matrix  # 2 x MAX_LAYER_WIDTH; an MLP's layers alternate between the rows
    key: IntVector  # the encoded state of a tabular policy


class EngineState(Struct):
    now: float  # in ticks
    has_schedule: bool  # here, so that an engine without one never loads `schedule` into the cache
    substrate: Substrate
    config: AdmissionConfig
    actions: ActionTable

    allocator: ResourceAllocator
    slices: SliceTable
    events: EventQueue
    account: Account
    schedule: Schedule

    batch: RequestBatch
    epoch: DecisionEpoch
    workspace: PlacementWorkspace
    feasibility: FeasibilityCache
    scratch: PolicyScratch
    pricing: PricingState

    statistics: Statistics
    placement_log: PlacementLog
