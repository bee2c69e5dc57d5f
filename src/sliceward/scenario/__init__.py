"""Parse and validate scenario, topology and trace files into immutable objects."""

from sliceward.scenario.loading import list_builtin_scenarios, load, parse_override
from sliceward.scenario.scenario import Scenario

__all__ = ["Scenario", "list_builtin_scenarios", "load", "parse_override"]
