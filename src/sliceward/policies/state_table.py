"""The discretization of the engine's state into a key, and a hash table from keys to rows."""

import math

import numpy as np

from sliceward.arrays import IntMatrix, IntVector
from sliceward.engine.actions import DecisionType
from sliceward.engine.admission import get_current_request
from sliceward.engine.state import EngineState
from sliceward.jit.decorators import inline_kernel, jit_entry_point, jit_kernel
from sliceward.jit.struct import Struct
from sliceward.policies.location import compute_tightness
from sliceward.scenario import Scenario

ABSENT = -1
MAX_BIN_COUNT = 1000
BOTTLENECK_KEY_LENGTH = 3
_MIN_TIGHTNESS = 2.0**-7  # lower values share its bin
_HASH_MULTIPLIER = np.int64(-7046029254386353131)  # 2^64 / golden ratio (Fibonacci hashing)


class StateHashTable(Struct):
    bin_count: int  # of each share in a key; 0 for exact counts
    count: int
    keys: IntMatrix  # by row
    buckets: IntVector  # row indices, by open addressing with linear probing


def get_key_length(scenario: Scenario, bin_count: int, decision_type: DecisionType) -> int:
    aggregate_count = scenario.network.tier_capacity.size + 1 if bin_count else 0
    return len(scenario.classes) + aggregate_count + (decision_type == DecisionType.REQUEST)


def build_hash_table(keys: IntMatrix, bin_count: int, spare_rows: int = 0) -> StateHashTable:
    """Index the distinct `keys`, with capacity for `spare_rows` more."""
    buckets = np.full(1 << (2 * (len(keys) + spare_rows)).bit_length(), ABSENT)
    rows = np.pad(keys, ((0, spare_rows), (0, 0))) if spare_rows else keys
    table = StateHashTable(bin_count=bin_count, count=len(keys), keys=rows, buckets=buckets)
    _insert_rows(table)
    return table


@inline_kernel
def encode_state(state: EngineState, bin_count: int) -> None:
    """Write the state's key into `state.scratch.key`.

    With `bin_count` 0 it has the active count per class. Otherwise it has the bin of each class's share of the
    active slices, and of each aggregate's residual share. For a decision on one request, its class comes last.
    """
    key, counts = state.scratch.key, state.slices.active_counts
    for slice_class, count in enumerate(counts):
        key[slice_class] = _get_bin(count, state.slices.count, bin_count) if bin_count else count
    length = len(counts)
    if bin_count:
        for aggregate, capacity in enumerate(state.substrate.aggregate_capacity):
            key[length] = _get_bin(capacity - state.allocator.aggregate_usage[aggregate], capacity, bin_count)
            length += 1
    if state.actions.decision_type == DecisionType.REQUEST:
        key[length] = state.batch.slice_class[get_current_request(state)]


@jit_kernel
def encode_bottleneck(state: EngineState, bottleneck: int, bin_count: int) -> None:
    """Write a key into `state.scratch.key`: the allocation's resource index, its tightness, and the request's class.

    Tightness has `bin_count` bins per factor of 2.
    """
    key, tightness = state.scratch.key, max(compute_tightness(state.allocator, bottleneck), _MIN_TIGHTNESS)
    key[0], key[1] = state.allocator.resource_index[bottleneck], int(1e-9 - math.log2(tightness) * bin_count)
    key[2] = state.batch.slice_class[get_current_request(state)]


@inline_kernel
def _get_bin(amount: int, total: int, bin_count: int) -> int:
    return min(int(amount / max(total, 1) * bin_count + 1e-9), bin_count - 1)


@inline_kernel
def find_row(table: StateHashTable, key: IntVector) -> int:
    """Return the row of `key`, or ABSENT."""
    return int(table.buckets[_find_bucket(table, key)])


@inline_kernel
def find_or_add_row(table: StateHashTable, key: IntVector) -> int:
    bucket = _find_bucket(table, key)
    if table.buckets[bucket] == ABSENT:
        for column in range(table.keys.shape[1]):
            table.keys[table.count, column] = key[column]
        table.buckets[bucket] = table.count
        table.count += 1
    return int(table.buckets[bucket])


@inline_kernel
def _find_bucket(table: StateHashTable, key: IntVector) -> int:
    length, hash_value, mask = table.keys.shape[1], 0, len(table.buckets) - 1
    for column in range(length):
        hash_value = (hash_value + key[column]) * _HASH_MULTIPLIER
    bucket = (hash_value >> 32) & mask
    while table.buckets[bucket] != ABSENT:
        row, difference = table.buckets[bucket], 0
        for column in range(length):
            difference |= table.keys[row, column] ^ key[column]
        if difference == 0:
            break
        bucket = (bucket + 1) & mask
    return bucket


@jit_entry_point
def _insert_rows(table: StateHashTable) -> None:
    for row in range(table.count):
        table.buckets[_find_bucket(table, table.keys[row])] = row
