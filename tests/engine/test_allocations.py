"""Residual capacity and slice handles, at every step."""

from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest
from harness import build_pool, load_trace_scenario, run_with_log
from random_cases import generate_case

import sliceward
from sliceward.engine.actions import ACCEPT, ActionSpec
from sliceward.engine.engine import Engine
from sliceward.engine.workload.streams import SyntheticStream, TraceStream
from sliceward.policies.constant import create_greedy_policy


def assert_empty(state):
    assert state.allocator.residual_capacity.tolist() == state.substrate.capacity.tolist()
    assert not state.allocator.aggregate_usage.any()
    assert not state.slices.active_counts.any()
    assert state.allocator.free_record_count == len(state.allocator.next)


@pytest.mark.parametrize("placer", ["first-fit", "node-rank", "compact"])
def test_allocations_never_exceed_capacity_and_are_all_freed(placer, tmp_path):
    failed_placements = 0
    for seed in range(15):
        scenario = generate_case(seed, tmp_path, trace=False, placer=placer).scenario
        engine = Engine(scenario, ActionSpec.from_scenario(scenario))
        state, rng = engine.state, np.random.default_rng(seed)
        engine.load_batch(next(SyntheticStream(scenario, rng).iterate_batches(150)))
        is_action_required = engine.step()
        while is_action_required:
            residual = state.allocator.residual_capacity.copy()
            request = state.epoch.cursor
            passed_precheck = state.epoch.precheck_result == 0
            is_admissible = engine.can_admit()
            assert (state.allocator.residual_capacity == residual).all(), (
                "trying a placement left allocations"
            )
            is_action_required = engine.step(ACCEPT)
            assert (state.batch.outcome[request] == 0) == is_admissible
            assert is_admissible or (state.allocator.residual_capacity >= residual).all(), (
                "a failed placement left allocations"
            )
            failed_placements += passed_precheck and not is_admissible

            used = state.substrate.capacity - state.allocator.residual_capacity
            assert used.min() >= 0
            assert state.allocator.residual_capacity.min() >= 0
            assert state.allocator.aggregate_usage.tolist() == [
                used[state.substrate.aggregate_index == r].sum() for r in range(5)
            ]
            assert (state.slices.active_counts <= scenario.quotas).all()
        for handle in engine.list_handles()[::2].tolist():
            assert engine.release_slice(handle)
        engine.advance_clock(state.now + 1e6)
        assert_empty(state)
    assert failed_placements > 50


@pytest.mark.parametrize(
    ("demand", "count"),
    [("0.1", 3), ("0.1", 10), ("0.7", 3), ("1.1", 1000), ("0.000001", 7), ("123456.789", 11), ("3e15", 3)],
)
def test_a_capacity_holds_exactly_its_multiple_of_a_decimal_demand(demand, count, tmp_path):
    document = build_pool(float(Decimal(demand) * count), a={"demand": {"cpu": float(demand)}})
    scenario = load_trace_scenario(tmp_path, document, ["arrival,duration,class", *["0,1,a"] * (count + 1)])
    log, _ = run_with_log(scenario, create_greedy_policy(scenario))
    assert [line["reason"] for line in log] == [None] * count + ["capacity"]


def test_a_full_pool_rejects_a_tiny_request(tmp_path):
    scenario = load_trace_scenario(
        tmp_path, build_pool(1e9, a={}), ["arrival,duration,class,cpu", "0,1,a,1e9", "0,1,a,1e-9"]
    )
    assert [line["accepted"] for line in run_with_log(scenario, create_greedy_policy(scenario))[0]] == [
        True,
        False,
    ]


def test_a_handle_releases_its_own_slice_exactly_once(tmp_path):
    lines = ["arrival,duration,class", "0,100,a", "1,100,a", "2,100,a", "3,100,a", "4,100,a"]
    scenario = load_trace_scenario(tmp_path, build_pool(2, a={}), lines)
    engine = Engine(scenario, ActionSpec.from_scenario(scenario))
    stream = TraceStream(scenario, scenario.trace, 0, 5)
    engine.run_batch(next(stream.iterate_batches(3)), create_greedy_policy(scenario))
    first, second = engine.state.batch.handle[:2].tolist()
    assert [engine.release_slice(first), engine.release_slice(first)] == [True, False]
    engine.run_batch(next(stream.iterate_batches(2)), create_greedy_policy(scenario))
    fourth = engine.state.batch.handle.item(0)  # reuses the row of the first
    assert sorted(engine.list_handles()) == [second, fourth]
    assert engine.get_slice(fourth)[:4] == (0, *map(scenario.convert_to_ticks, (3, 103)), 1)
    assert [engine.release_slice(handle) for handle in (first, second, fourth)] == [False, True, True]
    assert_empty(engine.state)


def test_slices_still_end_on_time_after_others_are_released():
    scenario = sliceward.load(build_pool(1000, a={"arrival_rate": 1000, "duration": 50}))
    rng = np.random.default_rng(0)
    engine = Engine(scenario, ActionSpec.from_scenario(scenario))
    batch = next(SyntheticStream(scenario, rng).iterate_batches(500))
    engine.run_batch(batch, create_greedy_policy(scenario))
    ends = dict(enumerate(batch.arrival + batch.duration))
    for index in rng.permutation(500)[:300].tolist():
        assert engine.release_slice(engine.state.batch.handle[index]) == (ends.pop(index) > engine.state.now)
        engine.advance_clock(engine.state.now + 0.2)
        assert engine.state.slices.active_counts[0] == sum(end > engine.state.now for end in ends.values())


def test_release_all_slices_frees_every_allocation():
    scenario = sliceward.load("core16")
    engine = Engine(scenario, replace(ActionSpec.from_scenario(scenario), placement="node-rank"))
    engine.run_batch(
        next(SyntheticStream(scenario, np.random.default_rng(0)).iterate_batches(500)),
        create_greedy_policy(scenario),
    )
    assert engine.state.slices.active_counts.all()
    engine.release_all_slices()
    assert_empty(engine.state)


def test_events_of_released_slices_do_not_accumulate():
    scenario, rng = sliceward.load(build_pool(1000, a={"duration": 1e4})), np.random.default_rng(0)
    policy, stream = create_greedy_policy(scenario), SyntheticStream(scenario, rng)
    engine, expected_ends = Engine(scenario, policy.action_spec), []
    for _ in range(100):
        engine.run_batch(batch := next(stream.iterate_batches(20)), policy)
        expected_ends.append(batch.arrival[0] + batch.duration[0])
        for handle in engine.state.batch.handle[1:20].tolist():
            engine.release_slice(handle)
    assert len(engine.state.events.time) < 400
    for time in sorted(end for end in expected_ends if end > engine.state.now):
        engine.advance_clock(time)
        assert engine.state.slices.count == sum(end > time for end in expected_ends)
    assert_empty(engine.state)


def test_only_the_allocator_reads_its_residual_capacity_array():
    paths = Path(sliceward.__file__).parent.rglob("*.py")
    readers = [path.name for path in paths if ".residual_capacity" in path.read_text(encoding="utf-8")]
    assert readers == ["allocator.py"]
