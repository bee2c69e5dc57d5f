"""Terminal output of `sliceward fit`: the goodness of fit between a fitted scenario and its trace."""

from rich.console import Console

from sliceward.report.formatting import (
    JsonMapping,
    format_estimate,
    format_number,
    format_percent,
    get_half_width,
)
from sliceward.report.terminal import print_notes, print_table
from sliceward.text import format_count

# By whether greedy's metrics agree on the trace and the fit, and whether a check of any class failed.
_CONCLUSIONS = {
    (True, False): "good: greedy's metrics agree on it, and no check found a difference",
    (True, True): "fair: greedy's metrics agree on it, but the log differs as follows",
    (
        False,
        False,
    ): "doubtful: greedy's metrics differ on it, though in a short log that can be sampling error",
    (False, True): "poor: greedy's metrics differ on it. Judge policies and upgrades on the log itself",
}


def print_fit_quality(console: Console, quality: JsonMapping, time_unit: str) -> None:
    """Print `Fit.quality`: the parameters per class, greedy's metrics on both sides, and the failed checks."""
    console.print(f"Fitted to {format_count(quality['requests'], 'request')}.", style="bold")
    class_rows = [
        {
            "class": name,
            "arrivals": "daily" if class_fit["daily_profile"] else "constant",
            "durations": class_fit["distribution"],
            "requests": f"{class_fit['requests']:,}",
            f"per {time_unit}": format_number(class_fit["arrival_rate"]),
            "duration": format_number(class_fit["duration"]),
            "in the log": format_number(class_fit["logged_duration"]),
        }
        | {
            key.replace("_", " "): format_number(class_fit[key])
            for key in ("lead_time", "start_interval")
            if any(other[key] for other in quality["classes"].values())
        }
        for name, class_fit in quality["classes"].items()
    ]
    print_table(console, class_rows, text_column_count=3)
    acceptance, profit = quality["greedy"]["acceptance"], quality["greedy"]["profit_rate"]
    share = f"{format_percent(acceptance['fit']['mean'])} ± {100 * get_half_width(acceptance['fit']):.1f}"
    greedy_rows = [
        {"greedy": label, "on the log": log, "on the fit": fit, "off by": format_percent(check["error"])}
        for label, log, fit, check in (
            ("accepted", format_percent(acceptance["log"]), share, acceptance),
            (f"profit/{time_unit}", format_number(profit["log"]), format_estimate(profit["fit"]), profit),
        )
    ]
    print_table(console, greedy_rows)
    is_close = all(check["close"] for check in quality["greedy"].values())
    conclusion = _CONCLUSIONS[is_close, bool(quality["shortfalls"])]
    console.print(f"The fit is {conclusion}.", style="bold", soft_wrap=True)
    for name, shortfalls in quality["shortfalls"].items():
        console.print(f"Class {name!r}:", *shortfalls, sep="\n  - ", soft_wrap=True)
    print_notes(console, quality["notes"])
