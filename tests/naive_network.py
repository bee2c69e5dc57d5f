"""A network and its placers, by brute force and in fractions. It shares no code with the engine.

What a slice takes is a Counter, keyed by (node, resource) and by a link's frozenset of two nodes.
"""

from collections import Counter
from fractions import Fraction
from itertools import pairwise


def to_fraction(number):
    return Fraction(str(number))


def list_groups(request):
    groups = {}
    for function in request.functions:
        groups.setdefault(function.get("group", ("alone", function["name"])), []).append(function)
    return sorted(groups.values(), key=lambda group: not any(f.get("at_site") for f in group))


def sum_demands(functions):
    return sum((Counter(function["demand"]) for function in functions), Counter())


def list_routed_links(request):
    group = {f["name"]: index for index, members in enumerate(list_groups(request)) for f in members}
    return [link for link in request.links if group[link["between"][0]] != group[link["between"][1]]]


def list_hops(path):
    return [frozenset(hop) for hop in pairwise(path)]


class Network:
    def __init__(self, document, topology):
        network = document.get("network", {})
        tiers = network.get("tiers") or {"pool": {"capacity": document["pool"]}}
        topology = topology or {"nodes": [{"id": "pool", "tier": "pool"}], "edges": []}
        self.resources = list(next(iter(tiers.values()))["capacity"])
        self.tier = {node["id"]: node["tier"] for node in topology["nodes"]}
        self.nodes, self.max_hops = list(self.tier), network.get("max_hops", len(self.tier))
        self.capacity, self.cost, self.latency = {}, {}, {}
        for node in topology["nodes"]:
            tier = tiers[node["tier"]]
            for resource in self.resources:
                self.capacity[node["id"], resource] = to_fraction(
                    node.get(resource, tier["capacity"][resource])
                )
                self.cost[node["id"], resource] = to_fraction(tier.get("cost", {}).get(resource, 0))
        for edge in topology["edges"]:
            link = frozenset((edge["source"], edge["target"]))
            self.capacity[link] = to_fraction(edge["bandwidth"])
            self.latency[link] = to_fraction(edge["latency"])
            self.cost[link] = to_fraction(network["link"]["cost"])
        self.free, self.unavailable = dict(self.capacity), set()  # the latter: nodes and links in an outage

    def list_hosts(self, request, group):
        """The nodes that have capacity for a group, were it the request's only one."""
        return [
            node
            for node in self.nodes
            if all(f.get("tier", self.tier[node]) == self.tier[node] for f in group)
            and (node == request.site or not any(f.get("at_site") for f in group))
            and all(f.get("node", node) == node for f in group)
            and node not in self.unavailable
            and all(self.free[node, resource] >= amount for resource, amount in sum_demands(group).items())
        ]

    def has_capacity(self, request):
        groups = list_groups(request)
        return len(groups) <= len(self.nodes) and all(self.list_hosts(request, group) for group in groups)

    def compute_rank(self, node):
        largest = {r: max(self.capacity[other, r] for other in self.nodes) for r in self.resources}
        resources = sum(self.free[node, r] / largest[r] for r in self.resources if largest[r])
        return resources * sum(self.free[link] for link in self.latency if node in link)

    def place_request(self, request, placer):
        """The nodes and paths, or the reason that there are none. A failure is retried in each component."""
        components = dict.fromkeys(
            tuple(other for other in self.nodes if any(self.iterate_paths([node], other)))
            for node in self.nodes
        )
        attempts = [self.place_within(request, placer, nodes) for nodes in (self.nodes, *components)]
        return next((attempt for attempt in attempts if not isinstance(attempt, str)), attempts[0])

    def place_within(self, request, placer, component):
        nodes, linked = {}, {name for link in list_routed_links(request) for name in link["between"]}
        for group in list_groups(request):
            allowed = component if any(function["name"] in linked for function in group) else self.nodes
            taken = {*nodes.values(), *(f.get("node") for f in request.functions if f not in group)}
            hosts = [n for n in self.list_hosts(request, group) if n in allowed and n not in taken]
            if not hosts:
                return "capacity"
            host = max(hosts, key=self.compute_rank) if placer == "node-rank" else hosts[0]
            nodes |= {function["name"]: host for function in group}
        paths, held = [], Counter()
        for link in request.links:
            source, target = (nodes[name] for name in link["between"])
            if not (
                options := [p for p in self.iterate_paths([source], target) if self.can_carry(p, link, held)]
            ):
                return "route"
            paths.append(min(options, key=lambda p: (len(p), "max_latency" in link and self.sum_latency(p))))
            held.update(dict.fromkeys(list_hops(paths[-1]), link["bandwidth"]))
        return nodes, paths

    def iterate_paths(self, start, target):
        """Every path without a loop, in the order of the nodes."""
        if start[-1] == target:
            yield start
            return
        for node in self.nodes:
            if node not in start and frozenset((start[-1], node)) in self.latency:
                yield from self.iterate_paths([*start, node], target)

    def sum_latency(self, path):
        return sum(self.latency[hop] for hop in list_hops(path))

    def can_carry(self, path, link, held):
        return (
            len(path) - 1 <= self.max_hops
            and self.unavailable.isdisjoint(list_hops(path))
            and all(self.free[hop] - held[hop] >= link["bandwidth"] for hop in list_hops(path))
            and ("max_latency" not in link or self.sum_latency(path) <= link["max_latency"])
        )

    def verify_placement(self, request, nodes, paths):
        """Assert that a placement keeps every rule, and return what it takes."""
        taken, groups = Counter(), list_groups(request)
        assert len(set(nodes.values())) == len(groups)
        for group in groups:
            (node,) = {nodes[function["name"]] for function in group}
            assert node in self.list_hosts(request, group)
            taken.update({(node, resource): amount for resource, amount in sum_demands(group).items()})
        for link, path in zip(request.links, paths, strict=True):
            assert [path[0], path[-1]] == [nodes[name] for name in link["between"]]
            assert len(set(path)) == len(path)
            assert self.can_carry(path, link, taken)
            taken.update(dict.fromkeys(list_hops(path), link["bandwidth"]))
        return taken
