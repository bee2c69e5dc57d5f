import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The directory of third-party data and independent checks, which is not part of this repository."""
    if "SLICEWARD_TEST_DATA" not in os.environ:
        pytest.skip("SLICEWARD_TEST_DATA is not set")
    return Path(os.environ["SLICEWARD_TEST_DATA"])
