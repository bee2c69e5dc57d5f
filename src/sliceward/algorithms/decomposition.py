"""The decomposition of a network's decisions into a semi-Markov decision process per node resource and link.

The request that follows a decision is usually at another site, so its state does not show what the decision cost.
Here a decision belongs to its bottleneck, the tightest resource of its placement. Its successor is the next
decision with that bottleneck, and its reward is the profit of the slices admitted on that resource until then.
That profit is net of the slices that they preempt, and of what outages cost their class per admission. It includes
the rejection penalty that they avoid, which differs from charging each rejection only by a constant.
"""

import math
from typing import NamedTuple

import numpy as np

from sliceward.arrays import FloatVector, IntVector
from sliceward.engine.admission import get_current_request
from sliceward.engine.resources.allocator import NO_ALLOCATION
from sliceward.engine.resources.substrate import build_substrate
from sliceward.engine.state import EngineState
from sliceward.engine.stepping import apply_action
from sliceward.jit.decorators import inline_kernel, jit_kernel
from sliceward.jit.struct import Struct
from sliceward.scenario import Scenario

NO_DECISION = -1
# A resource's values overstate what acceptance costs where a displaced request would be placed elsewhere, and omit
# the placement's other resources. So a simulation picks a bonus for accepting, in mean profits of an admission.
ACCEPTANCE_BONUSES = (-0.25, -0.125, 0.125, 0.25, 0.5, 1.0, 3.0, 10.0)


class PendingTransitions(Struct):
    """The transition that each resource's last decision started. The arrays are by resource index."""

    discount: float  # per step
    step: int

    decision: IntVector  # the learner's own identifier, or NO_DECISION
    start_step: IntVector
    reward: FloatVector  # discounted to `start_step`
    total_profit: FloatVector  # of all steps
    credited_step: IntVector  # the last step that added to `total_profit`

    # The rest is by class, and empty without outages.
    outage_profit: FloatVector  # the sum of the settlements between decisions
    admitted_counts: IntVector
    last_profit: FloatVector  # `statistics.profit` after the last decision
    statistics_start: float  # identifies the statistics that `last_profit` is from; NaN for none


class ResourceTransition(NamedTuple):
    decision: int
    reward: float
    discount: float


def create_pending_transitions(scenario: Scenario, discount: float) -> PendingTransitions:
    count = len(build_substrate(scenario.network).capacity)
    zeros = {name: np.zeros(count) for name in ("start_step", "reward", "total_profit", "credited_step")}
    class_count = len(scenario.classes) * scenario.has_outages
    zeros |= {name: np.zeros(class_count) for name in ("outage_profit", "admitted_counts", "last_profit")}
    return PendingTransitions(discount=discount, step=1, decision=np.full(count, NO_DECISION), **zeros)


def discard_transitions(pending: PendingTransitions) -> None:
    """Call this when the next state does not result from the last action."""
    pending.decision.fill(NO_DECISION)
    pending.statistics_start = math.nan


@inline_kernel
def finish_transition(pending: PendingTransitions, resource: int) -> ResourceTransition:
    """Return the resource's transition up to this step.

    The reward is net of the resource's mean profit per step. That shifts all its values by one constant, so
    resources that earn very different amounts can share a value function.
    """
    discount = pending.discount ** float(pending.step - pending.start_step[resource])
    baseline = pending.total_profit[resource] / pending.step * (1 - discount) / (1 - pending.discount)
    return ResourceTransition(pending.decision[resource], pending.reward[resource] - baseline, discount)


@inline_kernel
def start_transition(pending: PendingTransitions, resource: int, decision: int) -> None:
    pending.decision[resource], pending.start_step[resource] = decision, pending.step
    pending.reward[resource] = 0.0


@inline_kernel
def _apply_and_track_outages(
    state: EngineState, pending: PendingTransitions, slice_class: int, action: int
) -> float:
    """Apply `action`, and return the mean settlement by outages per admitted slice of `slice_class`."""
    statistics, start_count = state.statistics, state.account.admitted_count
    for index in range(len(pending.last_profit) * (pending.statistics_start == statistics.start_time)):
        pending.outage_profit[index] += statistics.profit[index] - pending.last_profit[index]
    apply_action(state, action)
    if not len(pending.last_profit):
        return 0.0
    for index in range(len(pending.last_profit)):
        pending.last_profit[index] = statistics.profit[index]
    pending.statistics_start = statistics.start_time
    pending.admitted_counts[slice_class] += state.account.admitted_count - start_count
    return float(pending.outage_profit[slice_class] / max(pending.admitted_counts[slice_class], 1))


@jit_kernel
def apply_and_credit_action(state: EngineState, pending: PendingTransitions, action: int) -> None:
    """Apply `action` to the tentatively placed request, and credit its profit once to each resource that it takes."""
    allocator, account = state.allocator, state.account
    record, start_profit, start_count = (
        allocator.tentative_head,
        account.expected_profit,
        account.admitted_count,
    )
    slice_class = state.batch.slice_class[get_current_request(state)]
    outage_profit = _apply_and_track_outages(state, pending, slice_class, action)
    profit = (
        account.expected_profit - start_profit + state.config.rejection_penalty[slice_class] + outage_profit
    )
    while account.admitted_count > start_count and record != NO_ALLOCATION:
        resource = allocator.resource_index[record]
        age = pending.step - pending.start_step[resource]
        # A request without any demand still earns for its own decision, whose age is 0.
        if (allocator.amount[record] > 0 or age == 0) and pending.credited_step[resource] != pending.step:
            pending.reward[resource] += profit * pending.discount ** float(age)
            pending.total_profit[resource] += profit
            pending.credited_step[resource] = pending.step
        record = allocator.next[record]
    pending.step += 1
