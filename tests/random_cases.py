"""Small random scenarios, kept as plain data for the naive model and loaded for the engine.

Amounts and times lie on coarse decimal grids, so exact fits and tied times are common. Two kinds of tie
that floats would break are ruled out: each resource's largest capacity is 0.8, which makes node ranks
exact, and latencies are distinct powers of two, so no two paths have the same.
"""

import json
import math
import random
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from itertools import combinations

import naive

import sliceward

RESOURCES, TIERS = ("cpu", "ram"), ("core", "edge")
# The scenario's unit, the trace's, the step of the trace's times, and windows that tie with those.
CLOCKS = [
    ("hour", "hour", "0.1", (0.1, 0.3, 0.7)),
    ("hour", "minute", "0.6", (0.01, 0.07)),
    ("minute", "second", "7", (0.35, 0.7)),
    ("day", "hour", "1.2", (0.15, 0.35)),
    ("second", "minute", "0.01", (1.8, 3)),
]


@dataclass
class Case:
    document: dict
    topology: dict | None
    rows: list

    @cached_property
    def scenario(self):
        return sliceward.load(self.document)

    @cached_property
    def requests(self):
        return naive.parse_requests(self.document, self.rows)

    @property
    def training(self):
        return math.floor(Decimal(str(self.document["trace"]["train"])) * len(self.rows))

    def build_model(self):
        return naive.Model(self.document, self.topology)


def generate_case(
    seed,
    directory,
    *,
    pool=False,
    trace=True,
    placer=None,
    tiered=0.4,
    pinned=0,
    rows=70,
    class_counts=(1, 2, 3, 3),
):
    """`tiered` is the probability that a group names a tier, and `pinned` that it names a node."""
    rng = random.Random(seed)
    unit, trace_unit, step, windows = rng.choice(CLOCKS)
    topology = None if pool else _generate_topology(rng)
    admission = {
        "window": rng.choice([0, rng.choice(windows)]),
        "duration_known": rng.random() < 0.5,
        "placement": placer or rng.choice(["first-fit", "node-rank"]),
    }
    document = {"time_unit": unit, "admission": admission}
    if pool:
        document["pool"] = {"cpu": _draw_tenths(rng, 3, 12), "ram": _draw_tenths(rng, 0, 12)}
    else:
        (directory / "network.json").write_text(json.dumps(topology))
        document["network"] = _generate_network(rng) | {"topology": str(directory / "network.json")}
    document["slices"] = {
        name: _generate_class(rng, pool, tiered) for name in "abc"[: rng.choice(class_counts)]
    }
    for slices in document["slices"].values() if pinned else ():
        _pin_groups(rng, slices.get("functions", []), topology, pinned)

    if not trace:
        for slices in document["slices"].values():
            mean = admission["window"] or 1.5
            distribution = rng.choice(
                [{}, {"distribution": "fixed"}, {"distribution": "lognormal", "cv": 0.5}]
            )
            slices |= {"arrival_rate": rng.randint(1, 3) / mean, "duration": {"mean": mean} | distribution}
        return Case(document, topology, [])
    logged = [_generate_row(rng, document, topology, Decimal(step), rows, tiered) for _ in range(rows)]
    logged = [row | {"id": f"r{number}"} for number, row in enumerate(logged)]
    for row in logged if pinned else ():
        _pin_groups(rng, row.get("functions", []), topology, pinned)
    (directory / "trace.jsonl").write_text("".join(json.dumps(row) + "\n" for row in logged))
    train = rng.choice([0, 0.3, 0.5])
    document["trace"] = {"file": str(directory / "trace.jsonl"), "time_unit": trace_unit, "train": train}
    return Case(document, topology, logged)


def _draw_tenths(rng, low, high):
    return rng.randint(low, high) / 10


def _include_randomly(rng, probability, **entries):
    return {key: value for key, value in entries.items() if rng.random() < probability}


def _generate_topology(rng):
    ids = rng.sample("uvwxyz", rng.randint(3, 6))
    tiers = [*TIERS, *rng.choices(TIERS, k=len(ids) - 2)]
    rng.shuffle(tiers)
    nodes = [
        {"id": name, "tier": tier}
        | _include_randomly(rng, 0.5, **{r: _draw_tenths(rng, 0, 8) for r in RESOURCES})
        for name, tier in zip(ids, tiers, strict=True)
    ]
    for resource in RESOURCES:
        rng.choice(nodes)[resource] = 0.8
    pairs = list(combinations(ids, 2))
    pairs = [
        rng.sample(pair, 2) for pair in rng.sample(pairs, min(len(pairs), len(ids) + rng.randint(-1, 3)))
    ]
    edges = [
        {"source": one, "target": other, "bandwidth": _draw_tenths(rng, 1, 9), "latency": 2**power / 10}
        for power, (one, other) in enumerate(pairs)
    ]
    return {"nodes": nodes, "edges": edges}


def _generate_network(rng):
    tiers = {
        tier: {
            "capacity": {resource: _draw_tenths(rng, 4, 8) for resource in RESOURCES},
            "cost": _include_randomly(
                rng, 0.7, **{resource: _draw_tenths(rng, 0, 40) for resource in RESOURCES}
            ),
        }
        for tier in TIERS
    }
    return {"tiers": tiers, "link": {"cost": _draw_tenths(rng, 0, 9)}} | _include_randomly(
        rng, 0.4, max_hops=rng.randint(1, 3)
    )


def _generate_demand(rng):
    return {"cpu": _draw_tenths(rng, 0, 3)} | _include_randomly(rng, 0.5, ram=_draw_tenths(rng, 0, 2))


def _generate_graph(rng, pool, tiered):
    functions = []
    for group in range(rng.choice([1, 1, 1, 1, 1, 2] if pool else [1, 2, 2, 3, 3])):
        members = [{"demand": _generate_demand(rng)} for _ in range(rng.choice([1, 1, 2]))]
        if len(members) > 1:
            members = [member | {"group": f"g{group}"} for member in members]
        if not pool:
            members[-1] |= _include_randomly(rng, tiered, tier=rng.choice(TIERS))
        functions += members
    if not pool:
        rng.choice(functions).update(_include_randomly(rng, 0.3, at_site=True))
    rng.shuffle(functions)
    functions = [function | {"name": f"f{number}"} for number, function in enumerate(functions)]
    links = [
        {"between": [f["name"] for f in rng.sample(functions, 2)], "bandwidth": _draw_tenths(rng, 0, 3)}
        | _include_randomly(rng, 0.4, max_latency=rng.choice([0, 0.3, 0.7, 1.2, 3.1, 6.3, 12.8, 99]))
        for _ in range(rng.randint(0, len(functions)) if len(functions) > 1 else 0)
    ]
    return {"functions": functions, "links": links}


def _pin_groups(rng, functions, topology, probability):
    """Pin one function each of some groups that are not at the site, to distinct nodes of the groups' tiers."""
    groups = {}
    for function in functions:
        groups.setdefault(function.get("group", function["name"]), []).append(function)
    for group in groups.values():
        taken = [function.get("node") for function in functions]
        nodes = [
            node["id"]
            for node in topology["nodes"]
            if node["id"] not in taken and all(f.get("tier", node["tier"]) == node["tier"] for f in group)
        ]
        if nodes and not any(f.get("at_site") for f in group) and rng.random() < probability:
            rng.choice(group)["node"] = rng.choice(nodes)


def _generate_class(rng, pool, tiered):
    slices = (
        {"demand": _generate_demand(rng)}
        if rng.random() < (0.7 if pool else 0.2)
        else _generate_graph(rng, pool, tiered)
    )
    unit_price = _include_randomly(rng, 0.6, cpu=_draw_tenths(rng, 0, 50), bandwidth=_draw_tenths(rng, 0, 50))
    return (
        slices
        | _include_randomly(
            rng, 0.7, fee=_draw_tenths(rng, 0, 30), price=_draw_tenths(rng, 0, 30), unit_price=unit_price
        )
        | _include_randomly(rng, 0.4, priority=rng.randint(-1, 1), extras={"security": 0.5, "backup": 1.25})
        | _include_randomly(rng, 0.2, always_admit=True, max_active=rng.randint(0, 4))
    )


def _generate_row(rng, document, topology, step, rows, tiered):
    name = rng.choice(list(document["slices"]))
    row = {"arrival": float(step * rng.randint(3, 3 + rows)), "duration": float(step * rng.randint(0, 14))}
    row |= _include_randomly(rng, 0.15, fee=_draw_tenths(rng, 0, 30), price=_draw_tenths(rng, 0, 30))
    row |= _include_randomly(rng, 0.15, scale=rng.choice([0.5, 1.5, 2, 3]))
    if rng.random() < 0.15:
        row |= _generate_graph(rng, topology is None, tiered)
    if len(row.get("functions") or document["slices"][name].get("functions", [0])) == 1:
        row |= _include_randomly(rng, 0.2, cpu=_draw_tenths(rng, 0, 5), ram=_draw_tenths(rng, 0, 3))
    functions = row.get("functions") or document["slices"][name].get("functions", [])
    return row | {"class": name} | ({"site": _generate_site(rng, functions, topology)} if topology else {})


def _generate_site(rng, functions, topology):
    """A node of the tier that the group at the site needs, if it needs one."""
    groups = {f.get("group", f["name"]) for f in functions if f.get("at_site")}
    tiers = {f["tier"] for f in functions if "tier" in f and f.get("group", f["name"]) in groups}
    return rng.choice([node for node in topology["nodes"] if node["tier"] in (tiers or TIERS)])["id"]
