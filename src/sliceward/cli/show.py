from itertools import takewhile
from pathlib import Path
from typing import Annotated

from typer import Argument

from sliceward.cli import options
from sliceward.cli.common import load_scenario, print_json, run_interruptibly, stdout_console
lazy from sliceward.algorithms.registry import ALGORITHMS, build_configured_algorithms
lazy from sliceward.experiments.description import describe_scenario
lazy from sliceward.report.terminal import print_description, print_table
lazy from sliceward.scenario import list_builtin_scenarios


def show(
    source: Annotated[
        str | None, Argument(metavar="[SCENARIO]", help="A built-in name or a TOML file.")
    ] = None,
    assignments: options.SetOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """List built-in scenarios and policies, or check and describe one scenario."""
    if source is None:
        _print_builtins(as_json)
        return
    scenario = load_scenario(source, assignments)
    build_configured_algorithms(scenario)  # validates the [policies] table
    description = run_interruptibly(lambda: describe_scenario(scenario))
    if as_json:
        print_json(description)
    else:
        print_description(stdout_console, description)


def _print_builtins(as_json: bool) -> None:
    scenarios = {name: _read_header_comment(path) for name, path in list_builtin_scenarios().items()}
    policies = {name: (algorithm.__doc__ or "").splitlines()[0] for name, algorithm in ALGORITHMS.items()}
    if as_json:
        print_json({"scenarios": scenarios, "policies": policies})
        return
    for heading, entries in (("scenario", scenarios), ("policy", policies)):
        rows = [{heading: name, "": description} for name, description in entries.items()]
        print_table(stdout_console, rows, text_column_count=2, wrap=True)


def _read_header_comment(path: Path) -> str:
    lines = takewhile(lambda line: line.startswith("#"), path.read_text(encoding="utf-8").splitlines())
    return " ".join(line.lstrip("# ") for line in lines)
