import json
import logging
import sys
from typing import NamedTuple

import pytest

from sliceward.cli import main


class CommandResult(NamedTuple):
    exit_code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        assert self.exit_code == 0, self.stderr
        return json.loads(self.stdout, parse_constant=pytest.fail)


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Run a command in this process, in an empty directory. Unhandled exceptions propagate."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logging.getLogger("sliceward"), "handlers", [])

    def run_command(command, *arguments):
        monkeypatch.setattr(sys, "argv", ["sliceward", *command.split(), *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return CommandResult(exit_info.value.code or 0, *capsys.readouterr())

    return run_command
