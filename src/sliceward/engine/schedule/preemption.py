"""The choice of the slices that a request preempts.

In the order of `candidates.py`, the last of the shortest prefix whose removal lets the request fit is a victim, and
the search repeats on the candidates before it. So no victim is unnecessary, and none could be replaced by
candidates that come earlier.
"""

from sliceward.engine.batch import ADMITTED
from sliceward.engine.placement.workspace import select_graph
from sliceward.engine.resources.allocator import (
    NO_ALLOCATION,
    get_residual_capacity,
    rollback_allocations,
    set_residual_capacity,
)
from sliceward.engine.schedule.bookings import book_slice
from sliceward.engine.schedule.candidates import (
    collect_candidates,
    get_candidate,
    get_sort_key,
    has_precedence,
)
from sliceward.engine.schedule.selection import select_interval, try_builtin_placement
from sliceward.engine.state import EngineState
from sliceward.jit.decorators import inline_kernel, jit_kernel

_NO_ROW = -1
_LONG_PREFIX = 8  # before it tries a longer prefix, the search checks whether any can suffice


def plan_preemption(state: EngineState) -> int:
    """If `schedule.request` fits only without some slices, list them, and select its interval without them.

    The timeline is left as it was. Return the number of victims.
    """
    schedule, batch, plan = state.schedule, state.batch, state.schedule.preemption
    select_graph(state.workspace, batch.graph[schedule.request], batch.site[schedule.request])
    outcome = _try_request(state)
    if outcome == ADMITTED:
        return 0
    if collect_candidates(state, state.config.priority_rank[batch.slice_class[schedule.request]]):
        _find_victims(state)
    if plan.victim_count > 1:
        _try_single_victim(state)
    _book_victims(state, -1)
    select_interval(state, schedule.start, schedule.end)
    for position in range(plan.victim_count):  # resolve their resources while they are off the timeline
        record = state.slices.rows[plan.victims[position]].allocation_head
        while record != NO_ALLOCATION:
            get_residual_capacity(state.allocator, state.allocator.resource_index[record])
            record = state.allocator.next[record]
    _book_victims(state, 1)
    state.feasibility.state_version += 1
    if plan.victim_count:
        plan.loss, state.epoch.decline_outcome = _sum_losses(state), outcome
    return plan.victim_count


@jit_kernel
def _try_request(state: EngineState) -> int:
    select_interval(state, state.schedule.start, state.schedule.end)
    outcome = try_builtin_placement(state)
    rollback_allocations(state.allocator, NO_ALLOCATION)
    return outcome


@jit_kernel
def _may_fit_without_all(state: EngineState) -> bool:
    """Try the request on an upper bound of the residual capacities, which needs no change of the timeline."""
    plan, allocator = state.schedule.preemption, state.allocator
    for position in range(plan.candidate_count - plan.removed_count):
        record = state.slices.rows[plan.candidates[position]].allocation_head
        while record != NO_ALLOCATION:
            index = allocator.resource_index[record]
            residual = get_residual_capacity(allocator, index)
            if residual >= 0:
                bound = min(residual + allocator.amount[record], state.substrate.capacity[index])
                set_residual_capacity(allocator, index, bound)
            record = allocator.next[record]
    may_fit = _try_request(state) == ADMITTED
    state.feasibility.state_version += 1
    return may_fit


@jit_kernel
def _find_victims(state: EngineState) -> None:
    plan, length = state.schedule.preemption, 1
    while not _fits_without_prefix(state, length):
        if length == plan.candidate_count or (length == _LONG_PREFIX and not _may_fit_without_all(state)):
            length = 0
            break
        length = min(2 * length, plan.candidate_count)
    while length:
        length = _shorten_prefix(state, length)
        if length:
            length -= 1
            plan.victims[plan.victim_count], plan.removed_count = get_candidate(state, length), length
            plan.victim_count += 1
    _remove_prefix(state, 0)
    _book_victims(state, 1)


@inline_kernel
def _shorten_prefix(state: EngineState, length: int) -> int:
    """Remove the shortest prefix that suffices, given that `length` does, by exponential and binary search."""
    too_short, step = -1, 1
    while length - too_short > 1:
        trial = max(length - step, (too_short + length) // 2)
        if _fits_without_prefix(state, trial):
            length, step = trial, 2 * step
        else:
            too_short = trial
    _remove_prefix(state, length)
    return length


@jit_kernel
def _fits_without_prefix(state: EngineState, length: int) -> bool:
    _remove_prefix(state, length)
    return _try_request(state) == ADMITTED


@jit_kernel
def _remove_prefix(state: EngineState, length: int) -> None:
    """Leave exactly the first `length` candidates, and the victims, off the timeline."""
    plan = state.schedule.preemption
    for position in range(min(length, plan.removed_count), max(length, plan.removed_count)):
        book_slice(state, get_candidate(state, position), -1 if length > plan.removed_count else 1)
    plan.removed_count = length


@jit_kernel
def _try_single_victim(state: EngineState) -> None:
    """Replace the victims by one candidate that frees enough for the same placement, and costs no more."""
    plan, total_deficit = state.schedule.preemption, _compute_deficits(state)
    max_rank, max_loss, best = get_sort_key(state, plan.victims[0])[0], _sum_losses(state), _NO_ROW
    for position in range(plan.candidate_count):
        row = plan.candidates[position]
        if get_sort_key(state, row)[0] <= max_rank and plan.losses[row] <= max_loss:
            covered, record = 0, state.slices.rows[row].allocation_head
            while record != NO_ALLOCATION:
                covered += min(
                    state.allocator.amount[record], plan.deficits[state.allocator.resource_index[record]]
                )
                record = state.allocator.next[record]
            if covered >= total_deficit and (best == _NO_ROW or has_precedence(state, row, best)):
                book_slice(state, row, -1)
                best = row if _try_request(state) == ADMITTED else best
                book_slice(state, row, 1)
    if best != _NO_ROW:
        plan.victims[0], plan.victim_count = best, 1


@inline_kernel
def _compute_deficits(state: EngineState) -> int:
    """Fill `deficits` with what the placement without the victims lacks beside them, and return the sum."""
    schedule, allocator, deficits = state.schedule, state.allocator, state.schedule.preemption.deficits
    _book_victims(state, -1)
    select_interval(state, schedule.start, schedule.end)
    try_builtin_placement(state)
    for index in range(len(deficits)):
        deficits[index] = 0
    record = allocator.tentative_head
    while record != NO_ALLOCATION:
        deficits[allocator.resource_index[record]] += allocator.amount[record]
        record = allocator.next[record]
    rollback_allocations(allocator, NO_ALLOCATION)
    _book_victims(state, 1)
    select_interval(state, schedule.start, schedule.end)
    total = 0
    for index in range(len(deficits)):
        if deficits[index]:
            deficits[index] = max(deficits[index] - max(get_residual_capacity(allocator, index), 0), 0)
            total += deficits[index]
    return total


@jit_kernel
def _book_victims(state: EngineState, sign: int) -> None:
    for position in range(state.schedule.preemption.victim_count):
        book_slice(state, state.schedule.preemption.victims[position], sign)


@inline_kernel
def _sum_losses(state: EngineState) -> float:
    plan, total = state.schedule.preemption, 0.0
    for position in range(plan.victim_count):
        total += plan.losses[plan.victims[position]]
    return total
