"""Conversions of the stored values of earlier policy formats to the current fields."""

from typing import Any

import numpy as np

_LEVEL_COUNT = 512
_MAX_EXPONENT = 16  # beyond this, a price of format 1 is negligible


def migrate_prices(stored: dict[str, Any], aggregate_count: int, class_count: int) -> dict[str, Any]:
    """Tabulate the prices of format 1, spot * exp(-steepness * residual share), which are all of aggregates.

    They did not look ahead or steer placement, and had rows for quotas only if a class had one.
    """
    missing_count = aggregate_count + class_count - len(stored["steepness"])
    static, spot = (np.pad(stored[key], [(0, 0), (0, missing_count)]) for key in ("standing", "spot"))
    steepness = np.pad(stored["steepness"], (0, missing_count))
    resolution = _LEVEL_COUNT * np.maximum(steepness / _MAX_EXPONENT, 1)
    shares = (np.arange(_LEVEL_COUNT) + 0.5) / resolution[:, None]
    return {
        "durations": stored["durations"],
        "lifetimes": np.zeros((class_count, 0)),
        "markup": stored["markup"],
        "period": stored["period"],
        "static_price": static.T,
        "dynamic_price": spot[:, :, None] * np.exp(-steepness[:, None] * shares),
        "resolution": resolution,
        "relaxation_time": np.full(len(steepness), stored["memory"]),
        "first_resource_row": 0,
        "fragmentation_weight": stored["scraps"],
        "local_utilization_weight": stored["locality"],
        "steers_placement": 0,
    }
