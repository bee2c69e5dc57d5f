from typing import Annotated

from typer import Argument, Exit, Option

from sliceward.cli import options
from sliceward.cli.common import print_stdout, show_progress
from sliceward.cli.sweep import print_sweep_output
lazy from sliceward import api


def reproduce(
    paper: Annotated[str, Argument(metavar="PAPER", help="huynh2019 or ibrahim2023.")],
    quick: Annotated[bool, Option("--quick", help="Fewer seeds and points, at the same settings.")] = False,
    seed: options.SeedOption = 0,
    replications: Annotated[
        int | None, Option(min=1, metavar="N", help="Seeds to run. [default: 10, or 3 with --quick]")
    ] = None,
    workers: options.WorkersOption = None,
    scheduler: options.SchedulerOption = None,
    out: options.ResumableOutOption = None,
    overwrite: options.OverwriteOption = False,
    as_json: options.JsonOption = False,
) -> None:
    """Redraw a paper's figures and tables, and check its claims."""
    with show_progress("Reproducing") as progress:
        reproduction = api.reproduce(
            paper,
            quick=quick,
            seed=seed,
            replications=replications,
            workers=workers,
            scheduler=scheduler,
            out=out or True,
            overwrite=overwrite,
            progress=progress,
        )
    if not as_json:
        for claim in reproduction.claims:
            template = "{verdict:<10} {claim}\n{:<10} {measured} ({95% interval}); holds if {holds if}"
            print_stdout(template.format("", **claim.to_row()))
        for note in reproduction.notes:
            print_stdout(f"\n{note}")
        print_stdout(f"\n{reproduction.summary}", style="bold")
    print_sweep_output(
        reproduction.folder, sum(study.reused_count for study in reproduction.studies.values()), as_json
    )
    if reproduction.failure_count:
        raise Exit(1)
