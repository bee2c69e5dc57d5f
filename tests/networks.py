"""Load a scenario on a topology that a test gives as data."""

import json
from pathlib import Path

import sliceward

CASES = Path(__file__).with_name("cases")


def create_slice_class(function_count=2, demand=None, **link):
    """Return a class whose functions form a chain."""
    names = [f"f{index}" for index in range(function_count)]
    return {
        "arrival_rate": 1,
        "duration": 1,
        "fee": 1,
        "functions": [{"name": name, "demand": {"cpu": 1} if demand is None else demand} for name in names],
        "links": [{"between": names[i : i + 2], "bandwidth": 1, **link} for i in range(function_count - 1)],
    }


def load_scenario(directory, files, slice_class=None, **network):
    """Write `files`, which maps names to text or JSON data, and load the first as the topology."""
    for name, content in files.items():
        text = content if isinstance(content, str) else json.dumps(content)
        (directory / name).write_text(text, encoding="utf-8")
    network = {"topology": next(iter(files), None), "tiers": {"all": {"capacity": {"cpu": 10}}}} | network
    network |= {key: directory / network[key] for key in ("topology", "node_table") if key in network}
    return sliceward.load({"network": network, "slices": {"s": slice_class or create_slice_class()}})


def reload_scenario(scenario, overrides):
    return sliceward.load(scenario.spec.model_dump(mode="json", exclude_unset=True), overrides)
