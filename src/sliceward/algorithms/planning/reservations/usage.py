"""What each request of a history would use of each resource and quota, whether or not it is admitted."""

import numpy as np
from scipy import sparse

from sliceward.algorithms.planning.reservations.history import DemandHistory
from sliceward.algorithms.samplers import RequestSample
from sliceward.arrays import IntVector
from sliceward.engine.batch import build_graph_arrays
from sliceward.engine.engine import Engine
from sliceward.policies.base import Policy
from sliceward.progress import report_progress
from sliceward.scenario.scenario import NO_QUOTA

type Usage = sparse.csr_array  # request x resource index, in scaled units


def list_pool_usage(history: DemandHistory) -> Usage:
    graphs = build_graph_arrays(history.requests.graphs, history.scenario.network)
    return sparse.csr_array(graphs.demand[graphs.first_group[history.requests.graph]])


def list_quota_usage(history: DemandHistory) -> Usage:
    """Return request x class."""
    classes, quotas = history.requests.slice_class, history.scenario.quotas
    requests = np.flatnonzero(quotas[classes] != NO_QUOTA)
    entries = np.ones(len(requests), np.int64), (requests, classes[requests])
    return sparse.csr_array(entries, shape=(len(classes), len(quotas)))


def update_network_usage(
    history: DemandHistory, sample: RequestSample, policy: Policy, usage: Usage | None, share: float
) -> Usage:
    """Simulate `sample`, whose measured requests are `history`'s, and replace the placements of a `share` of them.

    A rejected request takes the placement of an admitted one of its class and site, scaled to its own size.
    """
    engine, rng, requests = sample.create_engine(policy), history.rng, history.requests
    for batch in sample.warm_up:
        engine.run_batch(batch, policy)
    engine.state.placement_log.is_enabled, parts = True, []
    for batch in sample.measured:
        engine.run_batch(batch, policy)
        parts.append(_read_placements(engine))
        report_progress()
    placed = sparse.vstack(parts, "csr")
    keys = requests.slice_class * (len(history.scenario.network.nodes) + 1) + requests.site
    sources, has_source = _choose_sources(keys, np.diff(placed.indptr) > 0, rng)
    sizes = build_graph_arrays(requests.graphs, history.scenario.network).size[requests.graph] + 1e-100
    is_replaced = has_source & (rng.random(len(keys)) < share)
    if usage is not None:
        is_replaced |= has_source & (np.diff(usage.indptr) == 0)
    placed = sparse.diags_array(is_replaced * sizes / sizes[sources]) @ placed[sources]
    return placed.rint() if usage is None else placed.rint() + sparse.diags_array(1.0 * ~is_replaced) @ usage


def _read_placements(engine: Engine) -> Usage:
    batch, log, substrate = engine.state.batch, engine.state.placement_log, engine.state.substrate
    request, element, index = (a[: log.count] for a in (log.request, log.element_index, log.resource_index))
    graphs, graph, is_link = batch.graphs, batch.graph[request], index >= substrate.first_link_resource
    amounts = np.zeros(log.count)
    amounts[is_link] = graphs.bandwidth[(graphs.first_link[graph] + element)[is_link]]
    groups = (graphs.first_group[graph] + element)[~is_link]
    amounts[~is_link] = graphs.demand[groups, index[~is_link] % substrate.resource_type_count]
    return sparse.csr_array((amounts, (request, index)), shape=(len(batch.arrival), len(substrate.capacity)))


def _choose_sources(
    keys: IntVector, is_placed: np.ndarray, rng: np.random.Generator
) -> tuple[IntVector, np.ndarray]:
    """Return for each request itself if it is placed, or else a random placed one of its key; and if there is one."""
    placed = np.flatnonzero(is_placed)[np.argsort(keys[is_placed], kind="stable")]
    low, high = (np.searchsorted(keys[placed], keys + side) for side in (0, 1))
    sources, is_borrowed = np.arange(len(keys)), (high > low) & ~is_placed
    sources[is_borrowed] = placed[rng.integers(low[is_borrowed], high[is_borrowed])]
    return sources, high > low
