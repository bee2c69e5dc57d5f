"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

ScenarioArgument = Annotated[
    str, Argument(metavar="SCENARIO", help="A built-in name (see `show`) or a TOML file.")
]
SetOption = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Override a dotted key of the scenario. Repeatable."),
]
JsonOption = Annotated[bool, Option("--json", help="Print one JSON document instead.")]
PoliciesOption = Annotated[
    list[str] | None,
    Option(
        "--policies",
        "--policy",
        "-p",
        metavar="A,B",
        help="Policies or saved policy files. [default: a set that suits the scenario]",
    ),
]
SeedOption = Annotated[int, Option(min=0, metavar="N", help="Fixes every random number.")]
ReplicationsOption = Annotated[
    int | None, Option(min=1, metavar="N", help="Independent runs, each trained from scratch. [default: 5]")
]
RequestsOption = Annotated[int | None, Option(min=1, metavar="N", help="Scored requests per replication.")]
TrainStepsOption = Annotated[
    int | None, Option(min=0, metavar="N", help="Decisions that each learner trains on.")
]
OnlineOption = Annotated[bool, Option("--online", help="Let learners go on learning while they are scored.")]
WorkersOption = Annotated[int | None, Option(min=1, metavar="N", help="Cores to use. [default: all]")]
SchedulerOption = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run on the workers of this Dask scheduler.")
]
OutOption = Annotated[
    Path | None, Option(metavar="DIR", help="Where to write. [default: a new directory under runs/]")
]
OverwriteOption = Annotated[bool, Option("--overwrite", help="Replace a result that is already in --out.")]
ResumableOutOption = Annotated[
    Path | None,
    Option(
        metavar="DIR", help="Where to write, and to resume. [default: under runs/, named after the inputs]"
    ),
]


def split_policies(policies: list[str] | None) -> list[str] | None:
    """Flatten the comma-separated values of a repeated `--policies`."""
    return policies and [name.strip() for names in policies for name in names.split(",") if name.strip()]
