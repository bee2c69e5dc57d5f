"""The sections of a run's HTML report on where capacity runs out: the map, the bottlenecks and the upgrades."""

from collections.abc import Sequence

import numpy as np

from sliceward.arrays import FloatVector
from sliceward.report import advice
from sliceward.report.formatting import JsonMapping, format_percent
from sliceward.report.layout import has_geographic_layout
from sliceward.report.network import plot_network
from sliceward.report.page import Blocks, Chart, ReportTable
from sliceward.scenario.network import Network
from sliceward.text import format_count

_MAX_ROW_COUNT = 10


def build_map_blocks(results: JsonMapping, network: Network) -> Blocks:
    """Return the map under the best policy, and a table of its busiest nodes and links."""
    best, metrics = next(iter(results["policies"].items()))
    if network.is_pool or metrics["profit"]["mean"] is None:
        return []
    load, resources = _get_loads(metrics, network)
    price = _sum_prices(results.get("bottlenecks") or (), network)
    size = f"{format_count(len(network.nodes), 'node')} and {format_count(len(network.links), 'link')}"
    caption = f"{size} under {best}. A node's color is the load of its most utilized resource."
    caption += " Halos mark the main bottlenecks, and are wider at a higher price." * bool(price.any())
    draw = plot_network(network, load, price, f"profit/{results['time_unit']} from 1% more capacity")
    rows = [
        {
            "busiest": _name_location(network, index),
            "resource": resources[index],
            "load": format_percent(load[index]),
        }
        for index in np.argsort(-load, kind="stable")[:_MAX_ROW_COUNT].tolist()
    ]
    return [
        Chart("network", f"{caption} {_describe_layout(network)}", draw),
        ReportTable(rows, text_column_count=2),
    ]


def build_bottleneck_blocks(results: JsonMapping) -> Blocks:
    if (bottlenecks := results.get("bottlenecks")) is None or not results["bound"]:
        return []
    relaxation = advice.describe_relaxation(results["bound"])
    if not bottlenecks:
        return [f"{advice.NO_BOTTLENECKS} {relaxation}".strip()]
    rows = advice.tabulate_bottlenecks(bottlenecks, results["time_unit"])
    sentences = [
        "These capacities limit profit. Their values are a linear program's estimates, for small additions.",
        advice.JOINT_GROUPS * ("joint group" in rows[0]),
        relaxation,
    ]
    caption = f"results.json lists {len(rows)}." * (len(rows) > _MAX_ROW_COUNT)
    return [
        " ".join(filter(None, sentences)),
        ReportTable(rows[:_MAX_ROW_COUNT], caption, text_column_count=2),
    ]


def build_upgrade_blocks(results: JsonMapping) -> Blocks:
    if not (upgrades := results.get("upgrades")):
        return []
    overrides = [
        {"upgrade": advice.describe_increases(upgrade), "option": advice.format_overrides(upgrade)}
        for upgrade in upgrades
    ]
    return [
        "An upgrade pays if it costs less than its gain. Each is valued alone, so gains do not add up. "
        + advice.describe_confirmation(upgrades),
        ReportTable(advice.tabulate_upgrades(upgrades, results["time_unit"])),
        ReportTable(
            overrides, "Table: the options that apply each upgrade", text_column_count=2, is_collapsed=True
        ),
    ]


def _get_loads(metrics: JsonMapping, network: Network) -> tuple[FloatVector, list[str]]:
    """Return by location, nodes first, the utilization and the name of its most utilized resource."""
    if utilization := metrics.get("location_utilization"):
        by_resource = np.array([utilization["nodes"][name] for name in network.resources])
        names = [network.resources[index] for index in by_resource.argmax(axis=0)]
        return np.append(by_resource.max(axis=0), utilization["links"]), names + ["bandwidth"] * len(
            network.links
        )
    load = np.append(metrics["portrait"]["node_load"], metrics["portrait"]["link_load"])  # earlier releases
    return load, [""] * len(load)


def _sum_prices(bottlenecks: Sequence[JsonMapping], network: Network) -> FloatVector:
    """Return by location, nodes first, the value of 1% more of all its capacities."""
    node_count = len(network.nodes)
    link_locations = {frozenset(ends): node_count + link for link, ends in enumerate(network.links.tolist())}
    totals = np.zeros(node_count + len(network.links))
    for entry, price in zip(bottlenecks, advice.compute_prices(bottlenecks), strict=True):
        if "node" in entry:
            totals[network.get_node_index(entry["node"])] += price
        else:
            totals[link_locations[frozenset(map(network.get_node_index, entry["link"]))]] += price
    return totals


def _name_location(network: Network, index: int) -> str:
    nodes = [index] if index < len(network.nodes) else network.links[index - len(network.nodes)].tolist()
    return advice.name_location([network.labels[node] for node in nodes])


def _describe_layout(network: Network) -> str:
    if not has_geographic_layout(network.positions):
        return "Distances follow hop counts, not geography."
    unknown_count = int(np.isnan(network.positions[:, 0]).sum())
    caveat = f", but guessed for {format_count(unknown_count, 'node')}" if unknown_count else ""
    return f"Positions are geographic{caveat}."
