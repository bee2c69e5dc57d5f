"""Terminal output. The console must have markup disabled, because names are user input."""

from collections.abc import Iterable, Mapping, Sequence
from io import StringIO

from rich.console import Console
from rich.table import Table

from sliceward.report import advice, formatting
from sliceward.report.formatting import BOUND_NAMES, JsonMapping, format_number, format_percent
from sliceward.report.summary import summarize_results
from sliceward.text import format_count

_MAX_RESULT_ROWS, _MAX_DESCRIPTION_ROWS = 5, 10
_MAX_LISTED_CLASSES = 30


def print_table(
    console: Console, rows: Sequence[Mapping[str, str]], text_column_count: int = 1, wrap: bool = False
) -> None:
    """Print `rows`, which map headings to cells. The first `text_column_count` columns are left-aligned.

    Unless `wrap` is set, a wide table overflows the terminal, so that no number is split across lines.
    """
    table = Table(box=None, pad_edge=False, header_style="bold underline")
    for index, column in enumerate(rows[0]):
        table.add_column(column, justify="left" if index < text_column_count else "right", overflow="fold")
    for row in rows:
        table.add_row(*row.values())
    console.print()
    if not wrap:
        table.width = console.measure(table, options=console.options.update_width(1000)).maximum
    console.print(table, crop=False)
    console.print()


def print_notes(console: Console, notes: Iterable[str]) -> None:
    for note in notes:
        console.print(f"Note: {note}", style="yellow", soft_wrap=True)


def print_results(console: Console, results: JsonMapping) -> None:
    """Print the ranking, summary and notes of `sliceward run`."""
    method = formatting.describe_method(results)
    console.print(f"{results['scenario']}: {method}", style="bold", soft_wrap=True)
    if rates := results["arrival_rates"]:
        class_rates = ", ".join(f"{name} {rate:.4g}" for name, rate in rates.items())
        if len(rates) > _MAX_LISTED_CLASSES:
            class_rates = f"{sum(rates.values()):.4g}, in {len(rates):,} classes"
        console.print(f"Requests per {results['time_unit']}: {class_rates}.", soft_wrap=True)
    rows = formatting.tabulate_ranking(results)
    print_table(console, rows, text_column_count=1 + ("placer" in rows[0]))
    relaxation = advice.describe_relaxation(results["bound"] or {})
    for sentence in filter(
        None, (summarize_results(results), formatting.describe_bound(results), relaxation)
    ):
        console.print(sentence, soft_wrap=True)
    if bottlenecks := results.get("bottlenecks"):
        _print_bottlenecks(console, bottlenecks, results["time_unit"], _MAX_RESULT_ROWS)
    if upgrades := results.get("upgrades"):
        _print_upgrades(console, upgrades, results["time_unit"])
    print_notes(console, results["notes"])


def _print_bottlenecks(
    console: Console, bottlenecks: Sequence[JsonMapping], time_unit: str, row_count: int
) -> None:
    rows = formatting.drop_empty_columns(advice.tabulate_bottlenecks(bottlenecks, time_unit)[:row_count])
    print_table(console, rows, text_column_count=2)
    if "joint group" in rows[0]:
        console.print(advice.JOINT_GROUPS, soft_wrap=True)


def _print_upgrades(console: Console, upgrades: Sequence[JsonMapping], time_unit: str) -> None:
    """Print the simulated upgrades, and the options that apply the best one if it is confirmed."""
    simulated = [upgrade for upgrade in upgrades if upgrade["gain"]]
    print_table(console, advice.tabulate_upgrades(simulated or upgrades[:_MAX_RESULT_ROWS], time_unit))
    console.print(advice.describe_confirmation(upgrades), soft_wrap=True)
    if upgrades[0]["confirmed"]:
        console.print(f"To apply the first: {advice.format_overrides(upgrades[0])}", soft_wrap=True)


def format_results(results: JsonMapping) -> str:
    """Return what `print_results` prints, as plain text."""
    text = StringIO()
    console = Console(file=text, markup=False, emoji=False, color_system=None, force_jupyter=False)
    print_results(console, results)
    return text.getvalue().rstrip()


def print_solution(console: Console, solution: JsonMapping) -> None:
    """Print the result of `sliceward solve`."""
    console.print(f"{solution['scenario']}: {solution['states']:,} states", style="bold")
    optimum, low, high = solution["optimum"], solution["optimum_low"], solution["optimum_high"]
    rows = [
        {
            "": label,
            f"profit per {solution['time_unit']}": f"{solution[key]:,.6f}",
            "of optimum": format_percent(solution[key] / optimum if optimum else None),
        }
        for label, key in (("fluid bound", "fluid_bound"), ("optimum", "optimum"), ("greedy", "greedy"))
    ]
    print_table(console, rows)
    console.print(f"The optimum is certified to lie in [{low:.12g}, {high:.12g}].")
    active_counts = zip(solution["classes"], solution["running_under_optimum"], strict=True)
    class_means = ", ".join(f"{name} {mean:.2f}" for name, mean in active_counts)
    console.print(f"It runs on average: {class_means}.", soft_wrap=True)
    print_notes(console, solution["notes"])


def print_description(console: Console, description: JsonMapping) -> None:
    """Print the result of `sliceward show SCENARIO`."""
    admission, unit = description["admission"], description["time_unit"]
    size = ", ".join(format_count(description[f"{noun}s"], noun) for noun in ("node", "link", "component"))
    is_pool, bound_name = description["nodes"] == 1, BOUND_NAMES[description["bound"]]
    console.print(f"{description['scenario']}: {'a pool' if is_pool else size}", style="bold")
    timing = f"per window of {admission['window']:g} {unit}s" if admission["window"] else "on arrival"
    durations = "known" if admission["duration_known"] else "hidden"
    console.print(f"Answers {timing}; durations {durations}; scored against the {bound_name}.")
    if trace := description["trace"]:
        requests = format_count(trace["requests"], "request")
        console.print(f"Replays {requests}, the first {trace['training']:,} for training.")
    tier_rows = [
        {"tier": name, "nodes": str(tier["nodes"])}
        | {f"total {resource}": f"{capacity:,.10g}" for resource, capacity in tier["capacity"].items()}
        for name, tier in description["tiers"].items()
    ]
    print_table(console, tier_rows)
    class_rows = [
        {"class": name, "requests": f"{slice_class['requests']:,}"}
        if trace
        else {
            "class": name,
            "functions": str(slice_class["functions"]),
            f"per {unit}": format_number(slice_class["arrival_rate"]),
            "mean duration": format_number(slice_class["duration"]),
        }
        for name, slice_class in description["classes"].items()
    ]
    print_table(console, class_rows[:_MAX_LISTED_CLASSES])
    if len(class_rows) > _MAX_LISTED_CLASSES:
        console.print(f"These are the first of {len(class_rows):,} classes; --json lists all.")
    # On a network, a load that is pooled over a tier would hide the node or link that runs out.
    if is_pool and (loads := description["offered_load"]):
        load_rows = [{"resource": name, "offered load": format_percent(load)} for name, load in loads.items()]
        print_table(console, load_rows)
    if bottlenecks := description["bottlenecks"]:
        _print_bottlenecks(console, bottlenecks, unit, _MAX_DESCRIPTION_ROWS)
    else:
        console.print(advice.NO_BOTTLENECKS, soft_wrap=True)
    print_notes(console, description["notes"])
