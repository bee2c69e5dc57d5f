from typing import Annotated

from typer import Option

from sliceward.cli import options
from sliceward.cli.common import load_scenario, print_output_directory, show_progress, stdout_console
lazy from sliceward import api
lazy from sliceward.report.terminal import print_results


def run(
    source: options.ScenarioArgument,
    policies: options.PoliciesOption = None,
    assignments: options.SetOption = None,
    seed: options.SeedOption = 0,
    replications: options.ReplicationsOption = None,
    requests: options.RequestsOption = None,
    train_steps: options.TrainStepsOption = None,
    online: options.OnlineOption = False,
    workers: options.WorkersOption = None,
    scheduler: options.SchedulerOption = None,
    out: options.OutOption = None,
    overwrite: options.OverwriteOption = False,
    decisions: Annotated[
        bool, Option("--decisions", help="Also log every decision of the first replication.")
    ] = False,
    upgrades: Annotated[
        int | None,
        Option(min=0, metavar="N", help="Upgrades to confirm by simulation; 0 ranks none. [default: 5]"),
    ] = None,
    as_json: options.JsonOption = False,
) -> None:
    """Train and score policies, and rank them against the bound."""
    scenario = load_scenario(source, assignments)
    with show_progress("Training and scoring") as progress:
        results = api.run(
            scenario,
            options.split_policies(policies),
            seed=seed,
            replications=replications,
            requests=requests,
            train_steps=train_steps,
            online=online,
            workers=workers,
            scheduler=scheduler,
            out=out or True,
            decisions=decisions,
            upgrades=upgrades,
            overwrite=overwrite,
            progress=progress,
        )
    if as_json:
        print(results.to_json())
    else:
        print_results(stdout_console, results)
    print_output_directory(results.folder, as_json)
