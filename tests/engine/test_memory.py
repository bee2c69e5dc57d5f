import tracemalloc

import pytest

import sliceward


def measure_peak_bytes(name, requests):
    tracemalloc.start()
    try:
        sliceward.run(name, ["nr"], replications=1, requests=requests, workers=1)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("name", "requests"), [("pool-large", 200_000), ("core16", 40_000)])
def test_memory_does_not_grow_with_the_requests(name, requests):
    measure_peak_bytes(name, 1)  # compiles and imports
    assert measure_peak_bytes(name, 20 * requests) < measure_peak_bytes(name, requests) + 10 * requests
