"""Shadow-price policies with prices that a test chooses."""

from dataclasses import replace

import numpy as np

from sliceward.algorithms.planning.price_rows import create_zero_prices
from sliceward.engine.actions import ActionSpec


def build_flat_prices(scenario, prices, **fields):
    """Return a policy with `prices` at any utilization: by resource index, or on a pool the same for all."""
    policy = create_zero_prices(scenario, ActionSpec.from_scenario(scenario), np.random.default_rng(0))
    first_row = (
        0 if scenario.network.is_pool else scenario.network.tier_capacity.size + 1 + len(scenario.classes)
    )
    policy.static_price[first_row:] = np.reshape(prices, (-1, policy.static_price.shape[1]))
    policy.dynamic_price[:] = policy.static_price.T[:, :, None]
    return replace(policy, first_resource_row=first_row, steers_placement=1, **fields)
