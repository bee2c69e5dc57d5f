"""Formatting of numbers, estimates and labels, shared by the terminal and the HTML report.

An estimate is a mapping with `mean`, `low` and `high`, as in results.json. Any of them may be None.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any
from unicodedata import east_asian_width

from sliceward.evaluation.metrics import CHANGE_METRICS
from sliceward.text import format_count

type JsonMapping = Mapping[str, Any]
BOUND_NAMES = {"exact": "exact optimum", "fluid": "fluid bound", "hindsight": "hindsight bound"}


def format_number(value: float | None, reference: float | None = None, digit_count: int = 5) -> str:
    """Format `value` with the decimal places that give `reference` (default: `value`) `digit_count` digits."""
    if value is None:
        return "-"
    magnitude = abs(reference or value)
    if magnitude and not 1e-4 <= magnitude < 1e12:
        return f"{value:.{digit_count - 1}g}"
    return f"{value:,.{max(0, digit_count - 1 - math.floor(math.log10(magnitude))) if magnitude else 0}f}"


def format_list(names: Sequence[str], conjunction: str = "and") -> str:
    """Return "a, b and c". Over five `names` are abbreviated to "a, b, c and 4 others"."""
    if len(names) > 5:
        names = [*names[:3], f"{len(names) - 3} others"]
    return f" {conjunction} ".join(filter(None, (", ".join(names[:-1]), names[-1])))


def truncate_label(name: str, width: int = 22) -> str:
    """Return `name` as one printable line. The middle is elided, since names often differ only at the end."""
    name = "".join(character if character.isprintable() else " " for character in name)
    if any(east_asian_width(character) == "W" for character in name):
        width = width * 2 // 3
    return name if len(name) <= width else f"{name[: width // 2]}…{name[-((width - 1) // 2) :]}"


def format_percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def format_estimate(estimate: JsonMapping, digit_count: int = 5) -> str:
    """Return "mean ± half-width", or only the mean if the half-width is 0."""
    mean, half_width = estimate["mean"], get_half_width(estimate)
    reference = max(abs(mean or 0), half_width)
    margin = f" ± {format_number(half_width, reference, digit_count)}" if half_width else ""
    return format_number(mean, reference, digit_count) + margin


def get_half_width(estimate: JsonMapping) -> float:
    """Return the half-width of the confidence interval, or 0 if there is none."""
    return 0.0 if estimate["high"] is None else float(estimate["high"] - estimate["mean"])


def get_profit_key(results: JsonMapping) -> str:
    """Return the ranking metric: `profit_rate` for generated demand, or the total `profit` for a trace."""
    return "profit_rate" if results["arrival_rates"] else "profit"


def get_profit_label(results: JsonMapping) -> str:
    return f"profit/{results['time_unit']}" if get_profit_key(results) == "profit_rate" else "profit"


def format_gain_over_greedy(results: JsonMapping, name: str) -> str:
    """Return the paired profit difference of policy `name` as a percentage of greedy's, or "" if undefined."""
    policies, key = results["policies"], get_profit_key(results)
    gain = policies[name]["difference_from"].get("greedy", {}).get(key)
    if not gain or gain["mean"] is None or not (baseline := abs(policies["greedy"][key]["mean"] or 0)):
        return ""
    half_width = get_half_width(gain)
    return f"{gain['mean'] / baseline:+.1%}" + (f" ± {100 * half_width / baseline:.1f}" if half_width else "")


def describe_bound(results: JsonMapping) -> str:
    if not (bound := results["bound"]):
        return ""
    key = get_profit_key(results)
    unit, scope = (f" per {results['time_unit']}", " in the long run") if key == "profit_rate" else ("", "")
    name, value = BOUND_NAMES[bound["kind"]], format_number(bound[key])
    return f"The {name} is {value}{unit}. No policy can earn more{scope}."


def describe_method(results: JsonMapping) -> str:
    replications = format_count(results["replications"], "replication")
    counts = sorted({score.get("requests", results["requests"]) for score in results["policies"].values()})
    requests = f"{counts[0]:,} to " * (len(counts) > 1) + format_count(counts[-1], "request")
    sentence = f"{replications} of {requests}, seed {results['seed']}"
    interval = "; ± is a 95% interval" + " over logs like this one" * (get_profit_key(results) == "profit")
    return sentence + interval * has_intervals(results) + "."


def has_intervals(results: JsonMapping) -> bool:
    return any(get_half_width(metrics[get_profit_key(results)]) for metrics in results["policies"].values())


def tabulate_ranking(results: JsonMapping) -> list[dict[str, str]]:
    """Return a table row per policy, best first. Columns that are empty in every row are omitted."""
    rows = [
        {
            "policy": name,
            "placer": "" if "pool" in results["resolved_scenario"] else metrics["placement"],
            get_profit_label(results): format_estimate(metrics[get_profit_key(results)]),
            "of bound": format_percent(metrics["share_of_bound"]["mean"]),
            "vs greedy": format_gain_over_greedy(results, name),
            "accepted": format_percent(metrics["acceptance"]["mean"]),
            "used": format_percent(metrics["utilization"]["mean"]),
        }
        | format_changes(metrics)
        for name, metrics in results["policies"].items()
    ]
    return drop_empty_columns(rows)


def format_changes(metrics: JsonMapping) -> dict[str, str]:
    """Return the mean slices moved, preempted and dropped, and penalties paid, where `metrics` has them."""
    means = {key: metrics[key]["mean"] for key in CHANGE_METRICS if key in metrics}
    return {key: format_total(mean) for key, mean in means.items()}


def format_total(value: float | None) -> str:
    """Format a mean count or sum, without trailing zeros."""
    if value is None:
        return "-"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def drop_empty_columns(rows: Sequence[Mapping[str, str]]) -> list[dict[str, str]]:
    columns = [column for column in rows[0] if any(row[column] not in ("", "-") for row in rows)]
    return [{column: row[column] for column in columns} for row in rows]
