import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument

from sliceward.cli.common import print_stdout
from sliceward.errors import InputError, suggest_name
lazy from sliceward.scenario import list_builtin_scenarios


def init(
    name: Annotated[str, Argument(metavar="NAME", help="A built-in scenario (see `show`).")],
    directory: Annotated[Path, Argument(metavar="[DIR]", help="The target directory.")] = Path(),
) -> None:
    """Copy a built-in scenario out, to edit."""
    builtin_paths = list_builtin_scenarios()
    if name not in builtin_paths:
        raise InputError(f"no built-in scenario is named {name!r}; {suggest_name(name, builtin_paths)}")
    copies = {directory / source.name: source for source in builtin_paths[name].parent.glob(f"{name}.*")}
    for target in filter(Path.exists, copies):
        raise InputError(f"{target} exists already; move it, or name another directory")
    try:
        directory.mkdir(parents=True, exist_ok=True)
        for target, source in copies.items():
            target.write_bytes(source.read_bytes())
    except OSError as error:
        raise InputError(f"cannot write to {directory} ({error.strerror}); name another directory") from None
    scenario = directory / builtin_paths[name].name
    print_stdout(f"Edit {scenario}, then: sliceward run {shlex.quote(str(scenario))}")
