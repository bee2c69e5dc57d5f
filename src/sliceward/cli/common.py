"""Console output, progress display and scenario loading for the commands."""

import json
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from rich.console import Console
lazy from rich import progress

lazy from sliceward.scenario import Scenario, load, parse_override

stdout_console = Console(markup=False, highlight=False, emoji=False)
stderr_console = Console(markup=False, highlight=False, emoji=False, stderr=True)
# Long lines are left to the terminal to wrap, so that a path or URL stays on one line.
print_stdout = partial(stdout_console.print, soft_wrap=True)
print_stderr = partial(stderr_console.print, soft_wrap=True)


def load_scenario(source: str, assignments: list[str] | None) -> Scenario:
    """Load the built-in scenario or TOML file `source`, with the KEY=VALUE `assignments` of `--set`."""
    return run_interruptibly(lambda: load(source, dict(map(parse_override, assignments or ()))))


def run_interruptibly[Result](function: Callable[[], Result]) -> Result:
    """Call `function` in a worker thread, so that the main thread handles Ctrl-C even during native code."""
    return ThreadPoolExecutor(1).submit(function).result()


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=1, allow_nan=False), flush=True)


def print_output_directory(directory: Path | None, as_json: bool) -> None:
    (print_stderr if as_json else print_stdout)(f"Saved in {directory}, with report.html to open")


@contextmanager
def show_progress(label: str) -> Iterator[Callable[[float], None]]:
    """Yield a callback for the completed fraction. It draws a bar on a terminal, or else prints a line per 25%."""
    if not stderr_console.is_terminal:
        printed_quarters = 0

        def print_progress(fraction: float) -> None:
            nonlocal printed_quarters
            if int(4 * fraction) > printed_quarters:
                printed_quarters = int(4 * fraction)
                print_stderr(f"{label}: {25 * printed_quarters}%")

        yield print_progress
        return
    columns = (progress.SpinnerColumn(), progress.TextColumn(label), progress.BarColumn())
    counters = (progress.TaskProgressColumn(), progress.TimeElapsedColumn())
    with progress.Progress(*columns, *counters, console=stderr_console, transient=True) as bar:
        task = bar.add_task(label, total=None)
        yield lambda fraction: bar.update(task, total=1, completed=fraction)
