"""5G network-slice admission control: which requests to accept, and where to run them."""

from sliceward.envs import registration
from sliceward.errors import InputError
lazy from sliceward.api import fit, reproduce, run, solve, sweep
lazy from sliceward.envs.agents import Agent
lazy from sliceward.experiments.results import Results
lazy from sliceward.experiments.sweep_results import SweepResults
lazy from sliceward.scenario import Scenario, load

__all__ = [
    "Agent",
    "InputError",
    "Results",
    "Scenario",
    "SweepResults",
    "fit",
    "load",
    "reproduce",
    "run",
    "solve",
    "sweep",
]

# The command needs no environment. Importing Gymnasium would double its start-up time, and would load NumPy
# before `cli.main` limits the BLAS threads.
if not registration.is_cli_process():
    registration.register_environment()
