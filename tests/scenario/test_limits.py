"""A table or list that is too long is an input error that states the limit."""

import pytest
from networks import create_slice_class

import sliceward
from sliceward.errors import InputError
from sliceward.scenario import limits

SLICE_CLASS = create_slice_class()
LINKS = SLICE_CLASS["links"] * (limits.MAX_LINKS_PER_REQUEST + 1)


@pytest.mark.parametrize(
    ("key", "value", "limit"),
    [
        ("pool", {f"r{index}": 1 for index in range(33)}, 32),
        ("slices", {f"c{index}": SLICE_CLASS for index in range(1001)}, 1000),
        ("slices.s", create_slice_class(201), 200),
        ("slices.s.links", LINKS, 5000),
        ("slices.s.links", [{"between": ["f0", "f1", "f0"], "bandwidth": 1}], 2),
        ("admission.weights", [[1]] * 1001, 1000),
    ],
    ids=["resources", "classes", "functions", "links", "ends", "weights"],
)
def test_error_states_the_count_and_the_limit(key, value, limit):
    with pytest.raises(InputError, match=f"has {limit + 1:,} entries; the limit is {limit:,}$"):
        sliceward.load({"pool": {"cpu": 1}, "slices": {"s": SLICE_CLASS}}, {key: value})
