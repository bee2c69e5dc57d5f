from sliceward.cli import options
from sliceward.cli.common import load_scenario, print_json, run_interruptibly, show_progress, stdout_console
lazy from sliceward import api
lazy from sliceward.report.terminal import print_solution


def solve(
    source: options.ScenarioArgument,
    assignments: options.SetOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Compute a pool's exact optimum."""
    scenario = load_scenario(source, assignments)
    with show_progress("Solving"):
        solution = run_interruptibly(lambda: api.solve(scenario))
    if as_json:
        print_json(solution)
    else:
        print_solution(stdout_console, solution)
