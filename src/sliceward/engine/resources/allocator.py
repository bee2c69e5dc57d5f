"""Residual capacity, and the allocations that hold the rest.

An allocation is an amount of one resource. The allocations of a placement form a linked list, newest first, so
rolling back part of a placement and releasing a slice are the same traversal.
"""

from typing import NamedTuple

import numpy as np

from sliceward.arrays import IntVector
from sliceward.engine.resources.step_trees import Timeline
from sliceward.engine.resources.substrate import Substrate
from sliceward.jit.decorators import call_function_pointer, inline_kernel, jit_entry_point
from sliceward.jit.struct import Struct, extend_arrays

NO_ALLOCATION = -1
UNRESOLVED = -(1 << 62)  # a residual capacity that is yet to be read from the timeline
_MAX_UNRESOLVED = UNRESOLVED // 2  # allocating and freeing move the value, but never this far


class Allocation(NamedTuple):
    element_index: int
    resource_index: int
    amount: int


class SelectedInterval(Struct):
    """What `schedule/selection.py` resolves a residual capacity from."""

    resolver_address: int
    timeline: Timeline
    capacity: IntVector
    start: float
    end: float


class ResourceAllocator(Struct):
    """Amounts are in scaled units. With a schedule, the first two arrays describe its selected interval."""

    residual_capacity: IntVector  # by resource index, net of tentative allocations
    aggregate_usage: IntVector  # by aggregate index, of committed allocations only

    resource_index: IntVector  # this and the next three: by allocation
    amount: IntVector
    element_index: IntVector  # the group or link of the request that the allocation serves
    next: IntVector

    tentative_head: int  # the list of the placement being tried
    free_list_head: int  # the list of unused records
    free_record_count: int

    interval: SelectedInterval


def create_allocator(substrate: Substrate) -> ResourceAllocator:
    return ResourceAllocator(
        residual_capacity=substrate.capacity.copy(),
        aggregate_usage=np.zeros(len(substrate.aggregate_capacity)),
        interval=SelectedInterval(capacity=substrate.capacity),
        tentative_head=NO_ALLOCATION,
        free_list_head=NO_ALLOCATION,
        **dict.fromkeys(("resource_index", "amount", "element_index", "next"), ()),
    )


def grow_allocator(allocator: ResourceAllocator, count: int) -> None:
    """Add `count` records to the free list."""
    first = len(allocator.next)
    extend_arrays(allocator, count, "resource_index", "amount", "element_index")
    successors = np.append(np.arange(first + 1, first + count), allocator.free_list_head)
    allocator.next, allocator.free_list_head = np.concatenate([allocator.next, successors]), first
    allocator.free_record_count += count


def list_allocations(allocator: ResourceAllocator, head: int) -> tuple[Allocation, ...]:
    elements, resources, amounts = (getattr(allocator, name).data for name in Allocation._fields)
    allocations = []
    while head != NO_ALLOCATION:
        allocations.append(Allocation(elements[head], resources[head], amounts[head]))
        head = allocator.next.item(head)
    return tuple(allocations)


def copy_residual_capacities(allocator: ResourceAllocator) -> IntVector:
    """Return `get_residual_capacity` for every resource index."""
    if allocator.interval.resolver_address:
        _resolve_residual_capacities(allocator)
    return allocator.residual_capacity.copy()


@jit_entry_point
def _resolve_residual_capacities(allocator: ResourceAllocator) -> None:
    for resource_index in range(len(allocator.residual_capacity)):
        get_residual_capacity(allocator, resource_index)


@inline_kernel
def get_residual_capacity(allocator: ResourceAllocator, resource_index: int) -> int:
    """Return the amount of a resource that is available to the request being placed, for its whole duration."""
    residual = allocator.residual_capacity[resource_index]
    if residual <= _MAX_UNRESOLVED:
        residual = call_function_pointer(
            allocator.interval.resolver_address, (allocator, resource_index, -UNRESOLVED)
        )
    return int(residual)


@inline_kernel
def has_residual_capacity(allocator: ResourceAllocator, resource_index: int, amount: int) -> bool:
    """Whether `get_residual_capacity` is at least `amount`, which often needs no search of the timeline."""
    residual = allocator.residual_capacity[resource_index]
    if residual >= amount:
        return True
    if residual > _MAX_UNRESOLVED:
        return False
    address = allocator.interval.resolver_address
    return bool(call_function_pointer(address, (allocator, resource_index, amount)) >= amount)


@inline_kernel
def set_residual_capacity(allocator: ResourceAllocator, resource_index: int, residual: int) -> None:
    allocator.residual_capacity[resource_index] = residual


@inline_kernel
def get_unresolved_amount(allocator: ResourceAllocator, resource_index: int) -> int:
    """Return the amount that has been allocated from a resource since it was set to UNRESOLVED."""
    return int(UNRESOLVED - allocator.residual_capacity[resource_index])


@inline_kernel
def allocate_resource(allocator: ResourceAllocator, resource_index: int, amount: int, element: int) -> None:
    """Add a tentative allocation. The caller has checked the residual capacity."""
    record = allocator.free_list_head
    allocator.free_list_head = allocator.next[record]
    allocator.free_record_count -= 1
    allocator.resource_index[record], allocator.amount[record] = resource_index, amount
    allocator.element_index[record], allocator.next[record] = element, allocator.tentative_head
    allocator.tentative_head = record
    allocator.residual_capacity[resource_index] -= amount


@inline_kernel
def rollback_allocations(allocator: ResourceAllocator, savepoint: int) -> None:
    """Free the tentative allocations made since `tentative_head` was `savepoint`."""
    while allocator.tentative_head != savepoint:
        allocator.tentative_head = _free_record(allocator, allocator.tentative_head)


@inline_kernel
def commit_allocations(allocator: ResourceAllocator, substrate: Substrate) -> int:
    """Make the tentative allocations permanent, and return the head of their list."""
    head = record = allocator.tentative_head
    while record != NO_ALLOCATION:
        aggregate = substrate.aggregate_index[allocator.resource_index[record]]
        allocator.aggregate_usage[aggregate] += allocator.amount[record]
        record = allocator.next[record]
    allocator.tentative_head = NO_ALLOCATION
    return head


@inline_kernel
def free_allocation(allocator: ResourceAllocator, substrate: Substrate, record: int) -> int:
    """Free one committed allocation, and return the next of its list."""
    aggregate = substrate.aggregate_index[allocator.resource_index[record]]
    allocator.aggregate_usage[aggregate] -= allocator.amount[record]
    return _free_record(allocator, record)


@inline_kernel
def _free_record(allocator: ResourceAllocator, record: int) -> int:
    successor = allocator.next[record]
    allocator.residual_capacity[allocator.resource_index[record]] += allocator.amount[record]
    allocator.next[record], allocator.free_list_head = allocator.free_list_head, record
    allocator.free_record_count += 1
    return int(successor)
