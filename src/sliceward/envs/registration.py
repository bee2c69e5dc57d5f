"""Registration with Gymnasium, whose entry points import the engine only when an environment is created."""

import os
import sys

lazy import gymnasium

ENVIRONMENT_ID = "sliceward/Admission-v0"


def register_environment() -> None:
    if ENVIRONMENT_ID not in gymnasium.registry:
        gymnasium.register(
            ENVIRONMENT_ID,
            entry_point="sliceward.envs.single:AdmissionEnv",
            vector_entry_point="sliceward.envs.vector:AdmissionVectorEnv",
            # Wrappers would hide attributes such as `weights`. The environment validates its own calls.
            order_enforce=False,
            disable_env_checker=True,
        )


def is_cli_process() -> bool:
    """Return whether this process is starting as `sliceward` or as `python -m sliceward`."""
    # While `python -m` imports a package, `argv[0]` is "-m", and only `orig_argv` has the package's name.
    arguments = sys.orig_argv[-len(sys.argv) :] if sys.argv[:1] == ["-m"] else sys.argv
    return bool(arguments) and arguments[0].rpartition(os.sep)[2] in ("sliceward", "sliceward.exe")
