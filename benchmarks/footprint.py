"""Start-up time and peak memory of the command line."""

import tempfile
from collections.abc import Iterator

from benchmarks.harness import Row, measure_command


def run_suite() -> Iterator[Row]:
    yield Row("`--help`", f"{measure_command('--help')[0]:.2f} s")
    with tempfile.TemporaryDirectory() as cache_directory:
        cold, warm = (measure_command("run", "core16", NUMBA_CACHE_DIR=cache_directory)[0] for _ in range(2))
        yield Row("`run core16`, first time, all cores", f"{cold:.0f} s", "", "60 s", cold < 60)
        yield Row("`run core16`, all cores", f"{warm:.1f} s")

    arguments = ("run", "pool-large", "-p", "greedy", "--replications", "1", "--requests")
    _, small_run_peak, large_run_peak = (
        measure_command(*arguments, str(requests))[1] for requests in (1, 10**6, 10**8)
    )
    yield Row(
        "peak memory, 10^8 requests",
        f"{large_run_peak:.0f} MB",
        f"{large_run_peak / small_run_peak:.2f}x that of 10^6",
        "flat",
        large_run_peak < 1.1 * small_run_peak,
    )
