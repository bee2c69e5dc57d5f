"""The summary paragraph of a run, shared by the terminal and the HTML report.

`results["policies"]` is sorted by descending profit, so its first entry is the best policy.
"""

from sliceward.report.formatting import (
    BOUND_NAMES,
    JsonMapping,
    format_estimate,
    format_gain_over_greedy,
    format_list,
    format_number,
    format_percent,
    get_half_width,
    get_profit_key,
    get_profit_label,
)

_NEGLIGIBLE_GAP = 0.0005  # a smaller share of the bound would print as 0.0%


def summarize_results(results: JsonMapping) -> str:
    """Name the best policy, and compare it with greedy, the bound and any logged decisions."""
    best = next(iter(results["policies"]))
    comparisons = _compare_with_greedy(results, best), _compare_with_bound(results, best)
    sentences = _describe_best_policy(results, best), *comparisons, _compare_with_log(results)
    return " ".join(filter(None, sentences))


def list_highlights(results: JsonMapping) -> list[tuple[str, str]]:
    """Return the (label, value) pairs at the top of the HTML report."""
    (best, metrics), *others = results["policies"].items()
    title = "best policy (tied)" if _list_statistical_ties(results, best) else "best policy"
    highlights = [
        (title if others else "policy", best),
        (get_profit_label(results), format_estimate(metrics[get_profit_key(results)])),
        ("gain over greedy", format_gain_over_greedy(results, best)),
    ]
    if bound := results["bound"]:
        share = format_percent(metrics["share_of_bound"]["mean"])
        highlights.append((f"of the {BOUND_NAMES[bound['kind']]}", share))
    return [(label, value) for label, value in highlights if value not in ("", "-")]


def _describe_best_policy(results: JsonMapping, best: str) -> str:
    key, metrics = get_profit_key(results), results["policies"][best]
    if (profit := metrics[key])["mean"] is None:
        return "No policy has a figure."
    amount = format_number(profit["mean"]) + (f" per {results['time_unit']}" if key == "profit_rate" else "")
    if len(_list_comparable_policies(results)) == 1:
        return f"{best} earns {amount}."
    if ties := _list_statistical_ties(results, best):
        if not any(any(metrics["difference_from"][name][key]["values"]) for name in ties):
            return f"{format_list([best, *ties])} tie for the most profit, {amount}."
        return f"{best} earns most, {amount}, but not significantly more than {format_list(ties, 'or')}."
    if profit["high"] is None and key == "profit_rate":
        return f"{best} earns most, {amount}, though one replication gives no confidence interval."
    return f"{best} earns most, {amount}."


def _compare_with_greedy(results: JsonMapping, best: str) -> str:
    key = get_profit_key(results)
    gain = results["policies"][best]["difference_from"].get("greedy", {}).get(key)
    if not gain or not _is_significantly_positive(gain):
        return ""
    amount = _format_difference(gain["mean"], results["policies"]["greedy"][key]["mean"])
    return f"That is {amount} more than greedy, which accepts whatever fits."


def _compare_with_bound(results: JsonMapping, best: str) -> str:
    if not (bound := results["bound"]):
        return "There is no bound to measure it by."
    name, bound_value = BOUND_NAMES[bound["kind"]], bound[get_profit_key(results)]
    share = results["policies"][best]["share_of_bound"]
    if share["mean"] is None or bound_value <= 0:
        return f"The {name} is {format_number(bound_value)}."
    gap = 1 - share["mean"]
    if abs(gap) < _NEGLIGIBLE_GAP:
        return f"It reaches the {name}."
    if abs(gap) <= get_half_width(share):
        return f"It is within this run's noise of the {name}, at {share['mean']:.1%}."
    if gap < 0:
        return f"It is {-gap:.1%} above the {name}, which limits the long run and not a finite sample."
    caveat = "" if bound["kind"] == "exact" else ", a ceiling that may itself be out of reach"
    return f"It is {gap:.1%} short of the {name}{caveat}."


def _compare_with_log(results: JsonMapping) -> str:
    """Compare the best other policy with `as-logged`, which replays the operator's decisions."""
    if not (logged := results["policies"].get("as-logged")):
        return ""
    best = next(name for name in results["policies"] if name != "as-logged")
    gain, comparison = results["policies"][best]["difference_from"]["as-logged"]["profit"], "the same as"
    if gain["mean"]:
        amount = _format_difference(abs(gain["mean"]), logged["profit"]["mean"])
        comparison = f"{amount} {'more' if gain['mean'] > 0 else 'less'} than"
    capacity_caveat = ", which admit more than this scenario holds" if logged["overfull"] else ""
    noise_caveat = " That difference is not significant." * (0 < abs(gain["mean"]) <= get_half_width(gain))
    return f"{best} earns {comparison} the logged decisions{capacity_caveat}.{noise_caveat}"


def _format_difference(difference: float, baseline: float) -> str:
    """Format `difference` relative to a positive `baseline`, or else as an absolute amount."""
    return format_percent(difference / baseline) if baseline > 0 else format_number(difference)


def _is_significantly_positive(estimate: JsonMapping) -> bool:
    return (estimate["mean"] or 0) > get_half_width(estimate)


def _list_comparable_policies(results: JsonMapping) -> list[str]:
    """Return the policies, best first, that have a profit estimate and do not exceed the capacity."""
    key, policies = get_profit_key(results), results["policies"].items()
    return [name for name, entry in policies if not entry.get("overfull") and entry[key]["mean"] is not None]


def _list_statistical_ties(results: JsonMapping, best: str) -> list[str]:
    """Return the other policies whose paired profit difference from `best` is not significant."""
    key, differences = get_profit_key(results), results["policies"][best]["difference_from"]
    others = _list_comparable_policies(results)[1:]
    return [name for name in others if not _is_significantly_positive(differences[name][key])]
