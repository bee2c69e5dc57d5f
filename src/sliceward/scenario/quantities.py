"""Fixed-point amounts, so that a capacity of 0.3 fits exactly three requests of 0.1."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sliceward.arrays import FloatVector

# Few enough that float64 rounding errors stay below one scaled unit, and that the total capacity fits in an int64.
SIGNIFICANT_DIGITS = 14
LATENCY_SCALE = 1e6  # scaled units per ms
MAX_SCALED_AMOUNT = 2 * 10**SIGNIFICANT_DIGITS  # exceeds every scaled capacity
_MAX_SCALE_EXPONENT = 300  # keeps a scale finite in float64
_ROUNDING_TOLERANCE = 0.1  # in scaled units


def choose_scales(max_capacity: FloatVector) -> FloatVector:
    """Return the powers of ten that scale each of `max_capacity` to SIGNIFICANT_DIGITS integer digits."""
    magnitude = np.ceil(np.log10(np.where(max_capacity > 0, max_capacity, 1)))
    return np.asarray(10.0 ** np.minimum(SIGNIFICANT_DIGITS - magnitude, _MAX_SCALE_EXPONENT))


def quantize_amount(amount: ArrayLike, scale: ArrayLike) -> NDArray[np.int64]:
    """Return floor(amount * scale), so that three thirds fit in 1. A positive amount is at least 1."""
    scaled = np.minimum(np.multiply(amount, scale), MAX_SCALED_AMOUNT)
    return np.asarray(np.maximum((scaled + _ROUNDING_TOLERANCE).astype(np.int64), scaled > 0))
