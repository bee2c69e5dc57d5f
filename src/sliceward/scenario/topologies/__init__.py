"""Build a Network from a topology file and a scenario's [network] table, as docs/topologies.md specifies."""

from sliceward.scenario.topologies.building import build_network

__all__ = ["build_network"]
