"""The metrics of a run of the naive model. They share no code with the evaluation."""

import math


def compute_metrics(model, scored, start_time, measured_from):
    """Rates are from `start_time` to the last arrival; time averages from `measured_from` to now."""
    span, requests = scored[-1].request.arrival - start_time, {d.request for d in scored}
    admitted = [held for held in model.admitted if held.request in requests]
    ran = [pair for held in model.admitted for pair in held.list_run_times(measured_from, model.now)]
    network, elapsed = model.network, model.now - measured_from

    def compute_utilization(parts):
        busy = sum(placement.taken[part] * time for placement, time in ran for part in parts)
        return divide_or_nan(busy, sum(network.capacity[part] for part in parts) * elapsed)

    def compute_by_resource(nodes):
        return {r: compute_utilization([(node, r) for node in nodes]) for r in network.resources}

    def summarize_decisions(decisions):
        profit = sum(decision.profit for decision in decisions)
        acceptance = divide_or_nan(sum(decision.reason is None for decision in decisions), len(decisions))
        return {
            "profit": float(profit),
            "profit_rate": divide_or_nan(profit, span),
            "acceptance": acceptance,
        }

    return summarize_decisions(scored) | {
        "efficiency": divide_or_nan(
            sum(d.request.demands.total() * d.request.duration for d in admitted),
            sum(d.placements[0].taken.total() * d.request.duration for d in admitted),
        ),
        "utilization": average_defined(
            [
                average_defined(compute_by_resource(network.nodes).values()),
                compute_utilization(network.latency),
            ]
        ),
        "resource_utilization": compute_by_resource(network.nodes),
        "link_utilization": compute_utilization(network.latency),
        "tier_utilization": {
            tier: average_defined(
                compute_by_resource([node for node in network.nodes if network.tier[node] == tier]).values()
            )
            for tier in network.tier.values()
        },
        "rejections": {
            reason: divide_or_nan(sum(d.reason == reason for d in scored), len(scored))
            for reason in ("policy", "quota", "capacity", "route")
        },
        "classes": {
            name: summarize_decisions([d for d in scored if d.request.name == name])
            | {"running": divide_or_nan(sum(time for p, time in ran if p.request.name == name), elapsed)}
            for name in model.classes
        },
    }


def divide_or_nan(part, whole):
    return float(part / whole) if whole else math.nan


def average_defined(shares):
    defined = [share for share in shares if not math.isnan(share)]
    return divide_or_nan(sum(defined), len(defined))
