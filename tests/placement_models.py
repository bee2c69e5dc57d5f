"""Optima over every feasible placement, by enumeration. They share no code with the bounds."""

import json
import random
from collections import Counter
from itertools import permutations, product

import naive
import numpy as np
from naive_network import list_groups, list_hops, list_routed_links, sum_demands
from random_cases import Case
from scipy.optimize import LinearConstraint, milp


def list_placements(network, request):
    """Return the cost and the usage of each placement of `request` on the empty naive `network`."""
    groups, links, placements = list_groups(request), list_routed_links(request), []
    allowed = [network.list_hosts(request, group) for group in groups]
    for hosts in permutations(network.nodes, len(groups)):
        if any(host not in nodes for host, nodes in zip(hosts, allowed, strict=True)):
            continue
        node_usage, host_of = Counter(), {}
        for group, host in zip(groups, hosts, strict=True):
            node_usage.update({(host, resource): amount for resource, amount in sum_demands(group).items()})
            host_of |= {function["name"]: host for function in group}
        paths = [
            [
                path
                for path in network.iterate_paths([host_of[link["between"][0]]], host_of[link["between"][1]])
                if network.can_carry(path, link, Counter())
            ]
            for link in links
        ]
        for chosen in product(*paths):
            usage = node_usage.copy()
            for link, path in zip(links, chosen, strict=True):
                usage.update(dict.fromkeys(list_hops(path), link["bandwidth"]))
            placements.append((sum(amount * network.cost[key] for key, amount in usage.items()), usage))
    return placements


def maximize_profit(columns, limits, is_integer=False):
    """Solve a packing program. A column is a profit and its usage by key; a key that `limits` lacks has limit 1."""
    if not columns:
        return 0.0
    rows = {key: row for row, key in enumerate(dict.fromkeys(key for _, usage in columns for key in usage))}
    matrix = np.zeros((len(rows), len(columns)))
    for column, (_, usage) in enumerate(columns):
        matrix[[rows[key] for key in usage], column] = list(map(float, usage.values()))
    constraint = LinearConstraint(matrix, ub=[float(limits.get(key, 1)) for key in rows])
    profits = np.array([float(profit) for profit, _ in columns])
    return -milp(
        -profits, constraints=constraint, integrality=int(is_integer), options={"mip_rel_gap": 0}
    ).fun


def list_request_types(case):
    """Return the request, the arrival rate and the mean duration of each class at each of its sites."""
    scenario, types = case.scenario, []
    for index, (name, slices) in enumerate(case.document["slices"].items()):
        sites = [scenario.network.nodes[site] for site in scenario.sites[index]] or [None]
        for site, share in zip(sites, scenario.site_shares[index].tolist() or [1], strict=True):
            request = naive.Request(
                case.document, {"id": 0, "class": name, "site": site, "arrival": 0, "duration": 0}
            )
            types.append((request, slices["arrival_rate"] * share, slices["duration"]["mean"]))
    return types


def list_quotas(case):
    return {
        name: slices["max_active"]
        for name, slices in case.document["slices"].items()
        if "max_active" in slices
    }


def solve_fluid_by_enumeration(case):
    """Return the fluid optimum with hidden durations and no window."""
    network, quotas, columns = case.build_model().network, list_quotas(case), []
    for request, rate, duration in list_request_types(case):
        for cost, usage in list_placements(network, request):
            usage = usage + Counter({request.name: request.name in quotas})
            loads = {key: amount * rate * duration for key, amount in usage.items()}
            columns.append((rate * (request.fee + (request.price - cost) * duration), loads | {request: 1}))
    return maximize_profit(columns, network.capacity | quotas)


def solve_hindsight_by_enumeration(case, is_integer):
    """Return the most that the scored requests can earn after `greedy` has decided the training part."""
    model, empty_network, quotas = case.build_model(), case.build_model().network, list_quotas(case)
    placer, scored = case.document["admission"]["placement"], case.requests[case.training :]
    model.run_requests(case.requests[: case.training], lambda r: model.network.place_request(r, placer))
    times, columns = set(map(model.get_decision_time, scored)), []
    limits = {
        (key, time): limit for key, limit in (empty_network.capacity | quotas).items() for time in times
    }
    for initial, time in product(model.running, times):
        for key, amount in (initial.taken + Counter([initial.request.name])).items():
            if initial.end > time and (key, time) in limits:
                limits[key, time] -= amount
    for request in scored:
        start = model.get_decision_time(request)
        active_times = [time for time in times if start <= time < start + request.duration]
        for cost, usage in list_placements(empty_network, request) if quotas.get(request.name) != 0 else ():
            usage = usage + Counter({request.name: request.name in quotas})
            loads = {(key, time): amount for key, amount in usage.items() for time in active_times}
            columns.append((request.fee + (request.price - cost) * request.duration, loads | {request: 1}))
    return maximize_profit(columns, limits, is_integer)


def solve_network_mdp(case):
    """Return the optimal profit rate with hidden exponential durations, by relative value iteration.

    A state is the sorted tuple of the active slices' kinds. A kind is a mean duration and what a placement uses.
    """
    network, quotas, kinds, arrivals = case.build_model().network, list_quotas(case), {}, []
    limits = network.capacity | quotas
    for request, rate, duration in list_request_types(case):
        options = []
        for cost, usage in list_placements(network, request):
            usage = usage + Counter({request.name: request.name in quotas})
            kind = kinds.setdefault((duration, frozenset(usage.items())), len(kinds))
            options.append((kind, float(request.fee + (request.price - cost) * duration)))
        arrivals.append((rate, options))
    usages = np.array([[float(dict(usage).get(key, 0)) for key in limits] for _, usage in kinds])
    states, index, admissions = [()], {(): 0}, []
    for state in states if kinds else ():
        fits = (usages + usages[list(state)].sum(axis=0) <= np.array(list(limits.values()), float)).all(
            axis=1
        )
        for kind in np.flatnonzero(fits).tolist():
            if (successor := tuple(sorted((*state, kind)))) not in index:
                index[successor] = len(states)
                states.append(successor)
            admissions.append((index[state], kind, index[successor]))
    source, kind, target = np.array(admissions, int).reshape(-1, 3).T
    after_admission = np.full((len(states), len(kinds)), -1)
    after_admission[source, kind] = target
    counts = [states[state].count(each) for state, each in zip(target, kind, strict=True)]
    departure_rates = counts / np.array([duration for duration, _ in kinds])[kind]
    total_rate = sum(rate for rate, _ in arrivals) + np.bincount(target, departure_rates, 1).max()
    values = np.zeros(len(states))
    while True:
        gain = np.bincount(target, departure_rates * (values[source] - values[target]), len(states)).astype(
            float
        )
        successor_values = np.append(values, -np.inf)[after_admission]
        for rate, options in arrivals:
            best = np.max([values, *(profit + successor_values[:, each] for each, profit in options)], axis=0)
            gain += rate * (best - values)
        if np.ptp(gain) < 1e-7:
            return gain.min()
        values += (gain - gain[0]) / total_rate


def generate_tiny_case(seed, directory):
    """Return a network that holds only a few slices, with whole amounts and exponential durations."""
    rng, nodes = random.Random(seed), ["core", "a", "b", "c"]
    pairs = [("core", "a"), ("a", "b"), (rng.choice(["core", "a"]), "c"), ("b", "core")][: rng.randint(3, 4)]
    topology = {
        "nodes": [
            {"id": n, "tier": "core" if n == "core" else "edge", "cpu": rng.randint(1, 4)} for n in nodes
        ],
        "edges": [{"source": u, "target": v, "bandwidth": rng.randint(1, 4), "latency": 1} for u, v in pairs],
    }
    (directory / "network.json").write_text(json.dumps(topology))
    classes = {}
    for name in "xyz"[: rng.randint(2, 3)]:
        at_site = rng.random() < 0.8
        functions = [
            {"name": "ran", "tier": "edge", "at_site": at_site, "demand": {"cpu": rng.randint(1, 2)}}
        ]
        functions += [{"name": "upf", "tier": "core", "demand": {"cpu": rng.randint(0, 1)}}][
            : rng.randint(0, 2)
        ]
        link = {
            "between": ["ran", "upf"],
            "bandwidth": rng.randint(1, 2),
            "max_latency": rng.choice([1, 2, 9]),
        }
        classes[name] = {
            "arrival_rate": rng.choice([0.5, 2, 6]),
            "duration": {"mean": rng.choice([1, 1, 2])},
            "fee": rng.randint(0, 3),
            "price": rng.choice([1, 3, 12]),
            "functions": functions,
            "links": [link] * (len(functions) - 1),
        }
        classes[name] |= (
            {"sites": {site: rng.randint(1, 3) for site in rng.sample("abc", 2)}} if at_site else {}
        )
        classes[name] |= {"max_active": rng.randint(1, 2)} if rng.random() < 0.2 else {}
    network = {
        "topology": str(directory / "network.json"),
        "link": {"cost": rng.choice([0, 0.25])},
        "tiers": {tier: {"capacity": {"cpu": 1}} for tier in ("core", "edge")},
    }
    document = {"time_unit": "hour", "admission": {"window": 0}, "network": network, "slices": classes}
    return Case(document, topology, [])
