from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sliceward.cli import options
from sliceward.cli.common import print_json, print_stdout
from sliceward.text import format_count
lazy from sliceward.service.signals import unwind_on_termination
lazy from sliceward.service.storage.backup import back_up_ledger, restore_ledger

LedgerArgument = Annotated[Path, Argument(metavar="LEDGER", help="The ledger, as in `serve --db`.")]
BackupArgument = Annotated[Path, Argument(metavar="BACKUP", help="The backup file.")]


def backup(
    ledger_path: LedgerArgument,
    backup_path: BackupArgument,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace BACKUP if it exists.")] = False,
    as_json: options.JsonOption = False,
) -> None:
    """Copy a ledger to one consistent file, even while it is served."""
    with unwind_on_termination():
        request_count = back_up_ledger(ledger_path, backup_path, overwrite)
    if as_json:
        print_json({"backup": str(backup_path), "requests": request_count})
    else:
        print_stdout(f"Backed up {format_count(request_count, 'request')} to {backup_path}")


def restore(
    backup_path: BackupArgument, ledger_path: LedgerArgument, as_json: options.JsonOption = False
) -> None:
    """Replace a stopped service's ledger by a backup, and keep the previous one."""
    with unwind_on_termination():
        request_count, archive_directory = restore_ledger(backup_path, ledger_path)
    if as_json:
        previous = archive_directory and str(archive_directory)
        print_json({"ledger": str(ledger_path), "requests": request_count, "previous_ledger_in": previous})
    else:
        print_stdout(f"Restored {format_count(request_count, 'request')} to {ledger_path}")
        if archive_directory:
            print_stdout(f"The previous ledger is in {archive_directory}")
