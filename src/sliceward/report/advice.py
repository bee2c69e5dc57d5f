"""The bottlenecks and upgrades of a run, as tables and sentences for the terminal and the HTML report."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Sequence

from sliceward.report.formatting import (
    JsonMapping,
    drop_empty_columns,
    format_estimate,
    format_number,
    truncate_label,
)

type Rows = list[dict[str, str]]
NO_BOTTLENECKS = "No capacity was found to limit profit."
JOINT_GROUPS = "The resources of a joint group pay only if all of them are upgraded."
_MAX_LABEL_LENGTH = 40


def name_location(labels: Sequence[str]) -> str:
    """Name a node by its label, or a link by the `labels` of its two ends. Bare numbers get a noun."""
    noun = ("node " if len(labels) == 1 else "link ") * all(label.isdecimal() for label in labels)
    return noun + " - ".join(truncate_label(label, _MAX_LABEL_LENGTH) for label in labels)


def compute_prices(bottlenecks: Sequence[JsonMapping]) -> list[float]:
    """Return the value of 1% more of each capacity, which is comparable between resources of different units.

    The resources of a joint group share its value equally.
    """
    group_sizes = Counter(entry.get("joint_group") for entry in bottlenecks)
    values = (
        entry["value"] or entry.get("joint_value", 0) / group_sizes[entry.get("joint_group")]
        for entry in bottlenecks
    )
    return [value * entry["capacity"] / 100 for value, entry in zip(values, bottlenecks, strict=True)]


def tabulate_bottlenecks(bottlenecks: Sequence[JsonMapping], time_unit: str) -> Rows:
    """Return a row per bottleneck, by descending price."""
    ranked = sorted(zip(compute_prices(bottlenecks), bottlenecks, strict=True), key=lambda pair: -pair[0])
    rows = [
        {
            "bottleneck": _name_entry(entry),
            "resource": entry["resource"],
            "capacity": _format_amount(entry["capacity"]),
            f"profit/{time_unit} from 1% more": _format_value(price),
            "from one unit": _format_value(entry["value"]),
            "joint group": str(entry.get("joint_group", "")),
        }
        for price, entry in ranked
    ]
    return drop_empty_columns(rows)


def describe_relaxation(bound: JsonMapping) -> str:
    """Warn if the bound, and so its bottlenecks, ignores some of the scenario's rules."""
    relaxation = bound.get("relaxation")
    return f"The bound is relaxed, and may miss bottlenecks: {relaxation}." if relaxation else ""


def tabulate_upgrades(upgrades: Sequence[JsonMapping], time_unit: str) -> Rows:
    rows = [
        {
            "upgrade": describe_increases(upgrade),
            f"gain/{time_unit}": _format_gain(upgrade["gain"]),
            "confirmed": "" if upgrade["gain"] is None else "yes" if upgrade["confirmed"] else "no",
            "estimated gain": _format_value(upgrade["estimated_gain"]),
        }
        for upgrade in upgrades
    ]
    return drop_empty_columns(rows)


def describe_increases(upgrade: JsonMapping) -> str:
    changes = defaultdict(list)
    for entry in upgrade["increases"]:
        amounts = f"{_format_amount(entry['capacity'])} to {_format_amount(entry['upgraded'])}"
        changes[_name_entry(entry)].append(f"{entry['resource']} {amounts}")
    return "; ".join(f"{location}: {', '.join(texts)}" for location, texts in changes.items())


def describe_confirmation(upgrades: Sequence[JsonMapping]) -> str:
    if not (policy := upgrades[0]["policy"]):
        return "No upgrade was simulated."
    return (
        f"Gains are simulated under {policy}, with no retraining, and confirmed if their interval is above 0."
    )


def format_overrides(upgrade: JsonMapping) -> str:
    """Return the command line options that apply `upgrade`, quoted for a POSIX shell."""
    return " ".join(f"--set {shlex.quote(f'{key}={value:.14g}')}" for key, value in upgrade["set"].items())


def _name_entry(entry: JsonMapping) -> str:
    return name_location(entry["labels"] if "link" in entry else [entry["label"]])


def _format_value(value: float) -> str:
    return format_number(value, digit_count=3)


def _format_amount(amount: float) -> str:
    return f"{amount:,.10g}"


def _format_gain(gain: JsonMapping | None) -> str:
    return "" if gain is None else format_estimate(gain, digit_count=3)
