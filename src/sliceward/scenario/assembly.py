"""Build a Scenario from its spec and the files that it references, and cross-validate them."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from sliceward.errors import InputError, prefix_errors, suggest_name
from sliceward.scenario.network import Network
from sliceward.scenario.scenario import Scenario
from sliceward.scenario.schedule_checks import check_schedule
from sliceward.scenario.schema import BANDWIDTH, ScenarioSpec, SliceClass
from sliceward.scenario.sites import build_site_distribution
from sliceward.scenario.validation import find_graph_error, find_site_error
lazy from sliceward.scenario.topologies import build_network
lazy from sliceward.scenario.traces import read_log  # DuckDB is slow to import


def build_scenario(source: str, spec: ScenarioSpec, base_directory: Path) -> Scenario:
    """Read the topology and trace of `spec`, relative to `base_directory`. `source` names it in messages."""
    return check_schedule(assemble_scenario(source, spec, base_directory))


def assemble_scenario(source: str, spec: ScenarioSpec, base_directory: Path) -> Scenario:
    """Like `build_scenario`, but without `check_schedule`, which reads no files."""
    log = read_log(spec, base_directory) if spec.trace else None
    notes: list[str] = []
    if spec.network:
        classes = spec.slices.values()
        graphs = [*(c.graph for c in classes), *(log.custom_graphs if log else ())]
        priced_resources = [name for c in classes for name in c.unit_price if name != BANDWIDTH]
        named_hosts = [node for c in classes for node in (*(c.sites or ()), *c.graph.pinned_nodes)]
        find_columns = log.find_resource_columns if log else None
        network = build_network(
            spec.network, base_directory, graphs, priced_resources, notes, find_columns, named_hosts
        )
    else:
        network = Network.from_pool(spec.pool or {})
    if BANDWIDTH in network.resources and len(network.links):
        raise InputError(f"{BANDWIDTH!r} is reserved for links; rename the node resource, such as to 'radio'")

    for name, slice_class in spec.slices.items():
        with prefix_errors(f"slices.{name}"):
            _check_class(slice_class, network)
        notes.extend(_iterate_site_notes(name, slice_class, network))
    trace = log.read_trace(network, notes) if log else None
    dated_outages = tuple(outage for outage in spec.outages if isinstance(outage.start, datetime))
    if trace and trace.is_export and dated_outages != spec.outages:
        spec = spec.model_copy(update={"outages": dated_outages})
        notes.append("Outages that do not start at a date were ignored: they are timed for other demand.")
    return Scenario(source, spec, network, trace, tuple(notes))


def _check_class(slice_class: SliceClass, network: Network) -> None:
    if error := find_graph_error(network, slice_class.graph):
        raise InputError(error)
    for name in slice_class.unit_price:
        if name not in (valid := (*network.resources, BANDWIDTH)):
            raise InputError(f"unit_price names the unknown resource {name!r}; {suggest_name(name, valid)}")
    site_names: dict[int, str] = {}
    for site in slice_class.sites or ():
        if error := find_site_error(slice_class.graph, network.get_node_tier(site)):
            raise InputError(f"site {site!r} {error}")
        first_name = site_names.setdefault(network.get_node_index(site), site)
        if first_name != site and isinstance(slice_class.sites, dict):
            raise InputError(f"sites {first_name!r} and {site!r} are the same node; give it one weight")


def _iterate_site_notes(name: str, slice_class: SliceClass, network: Network) -> Iterator[str]:
    if slice_class.sites and not slice_class.graph.needs_site:
        yield f"The sites of class {name!r} have no effect: none of its functions has at_site = true."
    sites = build_site_distribution(slice_class, network).nodes
    for group in slice_class.graph.groups:
        if group.get_node_index(network) in sites:
            yield (
                f"Requests of class {name!r} at site {group.node!r} are always rejected: function "
                f"{group.functions[0].name!r} is pinned to that node, and two groups cannot share one."
            )
