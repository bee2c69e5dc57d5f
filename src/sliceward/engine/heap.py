"""A binary min-heap of `count` entries in two parallel arrays. Keys are infinite from `count` on."""

import numpy as np

from sliceward.arrays import FloatVector, IntVector
from sliceward.jit.decorators import inline_kernel


@inline_kernel
def push_heap(keys: FloatVector, values: IntVector, count: int, key: float, value: int) -> None:
    """Insert an entry, starting from the unused position `count`."""
    position = count
    while position > 0 and keys[(position - 1) >> 1] > key:
        parent = (position - 1) >> 1
        keys[position], values[position] = keys[parent], values[parent]
        position = parent
    keys[position], values[position] = key, value


@inline_kernel
def pop_heap(keys: FloatVector, values: IntVector, count: int) -> int:
    """Remove the entry of the lowest key, and return its value."""
    last = count - 1
    top_value, last_key, last_value = int(values[0]), keys[last], values[last]
    keys[last], position = np.inf, 0
    if last:
        # Moving the gap down to a leaf needs no branch that the processor could mispredict.
        while 2 * position + 1 < last:
            child = 2 * position + 1
            child += keys[child + 1] < keys[child]
            keys[position], values[position] = keys[child], values[child]
            position = child
        push_heap(keys, values, position, last_key, last_value)
    return top_value
