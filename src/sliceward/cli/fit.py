from typer import echo

from sliceward.cli import options
from sliceward.cli.common import load_scenario, print_json, run_interruptibly, stderr_console
lazy from sliceward import api
lazy from sliceward.report.fit import print_fit_quality


def fit(
    source: options.ScenarioArgument,
    assignments: options.SetOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Print a scenario that generates demand like a trace's, and say how well it fits."""
    scenario = load_scenario(source, assignments)
    trace_fit = run_interruptibly(lambda: api.fit(scenario))
    if as_json:
        print_json({"scenario": trace_fit.document, **trace_fit.quality})
    else:
        echo(trace_fit.to_toml().encode(), nl=False)  # TOML is UTF-8, whatever the console's encoding
        print_fit_quality(stderr_console, trace_fit.quality, scenario.spec.time_unit)
