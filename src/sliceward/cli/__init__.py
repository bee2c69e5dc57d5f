"""The command line: a thin layer over the Python API.

Whatever loads NumPy or Numba is a lazy import, so that `--help` and usage errors are fast. Typer derives the names
of commands and options from those of the functions and parameters, and help texts from the docstrings.
"""

import atexit
import gc
import logging
import os
import sys
from typing import Annotated
lazy from importlib.metadata import version

import typer
from rich.logging import RichHandler

from sliceward.cli import backup, fit, init, reproduce, run, serve, show, solve, sweep
from sliceward.cli.common import print_stderr, stderr_console
from sliceward.errors import STORAGE_ERRNOS, InputError

app = typer.Typer(
    help="5G network-slice admission control: which requests to accept, and where to run them.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    run.run,
    sweep.sweep,
    reproduce.reproduce,
    fit.fit,
    solve.solve,
    show.show,
    init.init,
    serve.serve,
    backup.backup,
    backup.restore,
):
    app.command()(command)

INTERRUPTED_EXIT_CODE = 130


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"sliceward {version('sliceward')}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None: ...


def main() -> None:
    """Run the CLI. The exit code is 2 for bad input or a storage error, 1 for a solver failure, 130 for Ctrl-C."""
    # Tasks already run in parallel, so BLAS threads would oversubscribe the cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports allocate about a million permanent objects. At the default threshold, GC takes 20% of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    logging.getLogger("sliceward").addHandler(
        RichHandler(console=stderr_console, show_time=False, show_level=False, show_path=False)
    )
    try:
        app()
    except InputError as error:
        print_stderr(f"Error: {error}", style="red")
        sys.exit(2)
    except OSError as error:
        if error.errno not in STORAGE_ERRNOS:
            raise
        target = error.filename or "the output or a temporary file"
        print_stderr(f"Error: cannot write {target} ({error.strerror})", style="red")
        os._exit(2)  # a normal exit would try to flush stdout again
    except ArithmeticError as error:
        if type(error) is not ArithmeticError:  # solvers raise the base class; a subclass indicates a bug
            raise
        print_stderr(f"Error: {error}", style="red")
        sys.exit(1)
    except SystemExit as error:
        if error.code != INTERRUPTED_EXIT_CODE:
            raise
        print_stderr("Interrupted.")
        os._exit(INTERRUPTED_EXIT_CODE)  # does not join threads that are compiling or solving
