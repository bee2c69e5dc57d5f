"""The tabular learners' profit, the information available to them, and the window actions."""

import numpy as np
import pytest
from harness import build_pool, extract_values, load_trace_scenario, run_with_log

import sliceward
from sliceward.algorithms.base import TrainingContext
from sliceward.algorithms.learner import Learner
from sliceward.algorithms.registry import ALGORITHMS
from sliceward.algorithms.window_actions import build_window_weights
from sliceward.engine.actions import ActionSpec, DecisionType
from sliceward.engine.engine import Engine
from sliceward.engine.workload.streams import SyntheticStream
from sliceward.policies.constant import create_greedy_policy
from sliceward.policies.tabular import TabularPolicy
from sliceward.solvers.exact import evaluate_policy_exactly

LEARNERS = ["q-learning", "double-q", "rms-double-q"]
# Each admitted `low` slice blocks several `high` ones.
OVERLOADED_CLASSES = {
    "low": {"arrival_rate": 6, "fee": 0.1, "duration": 3},
    "high": {"arrival_rate": 4, "fee": 5},
}


def train_algorithm(name, scenario, steps=None, seed=0):
    return ALGORITHMS[name]().train(scenario, TrainingContext(seed=seed, steps=steps))


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", ["q-learning", "double-q"])
def test_defaults_earn_98_percent_of_the_optimum_on_pool_small(name, seed):
    scenario = sliceward.load("pool-small")
    assert (
        evaluate_policy_exactly(scenario, train_algorithm(name, scenario, seed=seed).policy).lower
        >= 0.98 * 31.208791
    )


def test_learner_returns_a_learned_policy_even_if_the_untrained_one_scores_higher(monkeypatch):
    checkpoint_scores = iter([100.0, 90.0, 80.0])
    monkeypatch.setattr(Learner, "_create_evaluator", lambda *_: lambda policy: next(checkpoint_scores))
    scenario = sliceward.load("pool-small")
    trained = ALGORITHMS["q-learning"](checkpoints=(0, 1000)).train(scenario, TrainingContext(steps=3000))
    assert isinstance(trained.policy, TabularPolicy)
    assert "untrained one, which is greedy" in trained.note


def test_untrained_policy_equals_priority():
    options = {"replications": 1, "requests": 3000, "train_steps": 0}
    scores = sliceward.run("core16", ["greedy", "priority", "q-learning"], **options)["policies"]
    assert (
        extract_values(scores["priority"])
        == extract_values(scores["q-learning"])
        != extract_values(scores["greedy"])
    )


def test_defaults_beat_node_ranking_on_core16():
    scores = sliceward.run("core16", ["nr", *LEARNERS], replications=1, requests=40_000)["policies"]
    assert all(scores[name]["profit"]["mean"] > 1.05 * scores["nr"]["profit"]["mean"] for name in LEARNERS)


def load_network_with_unprofitable_class(window):
    """The core tier holds 20 slices, and the cost of an `unprofitable` one is four times its price."""
    function = {"name": "main", "tier": "core", "demand": {"cpu": 60}}
    slices = {
        name: {"arrival_rate": 5, "duration": 1, "price": price, "functions": [function]}
        for name, price in (("unprofitable", 15), ("profitable", 150))
    }
    return sliceward.load("core16", {"slices": slices, "demand": {}, "admission.window": window})


@pytest.mark.parametrize("window", [0, 0.5])
@pytest.mark.parametrize("name", LEARNERS)
def test_learner_reserves_capacity_in_an_overloaded_pool(name, window):
    scenario = sliceward.load(build_pool(4, {"window": window}, **OVERLOADED_CLASSES))
    policy = train_algorithm(name, scenario, 30_000).policy
    assert (policy.action_spec.decision_type == DecisionType.REQUEST) == (window == 0)
    assert (
        run_with_log(scenario, policy, 3000)[1]["profit"]
        > 1.3 * run_with_log(scenario, create_greedy_policy(scenario), 3000)[1]["profit"]
    )


@pytest.mark.parametrize("window", [0, 0.5])
@pytest.mark.parametrize("name", LEARNERS)
def test_learner_rejects_an_unprofitable_class_on_a_network(name, window):
    scenario = load_network_with_unprofitable_class(window)
    trained = train_algorithm(name, scenario, 20_000)
    greedy, learned = (
        run_with_log(scenario, policy, 3000)[1] for policy in (create_greedy_policy(scenario), trained.policy)
    )
    assert greedy["classes"]["unprofitable"]["profit"] < 0
    assert learned["profit"] > 1.3 * greedy["profit"]
    if name == "rms-double-q":
        tabular = trained.agent.tabular_state
        values = np.array([tabular.q_table_a, tabular.q_table_b])[:, : tabular.index.count]
        assert 0 < values.min() < values.max() <= 1


@pytest.mark.parametrize("name", ["pool-small", "core16"])
def test_tabular_policy_accepts_in_unvisited_states(name):
    scenario = sliceward.load(name)
    spec = ALGORITHMS["q-learning"]().build_action_spec(scenario)
    unvisited_key = np.full((1, 3 + (spec.decision_type == DecisionType.REQUEST)), 999)
    untrained = train_algorithm("double-q", scenario, 0).agent.get_policy()
    for policy in (TabularPolicy(spec, 0, unvisited_key, np.array([spec.default_action ^ 1])), untrained):
        assert run_with_log(scenario, policy, 2000)[1]["rejections"]["policy"] == 0


@pytest.mark.parametrize("name", LEARNERS)
def test_learner_is_updated_during_evaluation_only_if_online(name):
    options = {"train_steps": 0, "replications": 1, "requests": 100_000}
    frozen, online = (
        sliceward.run(build_pool(4, **OVERLOADED_CLASSES), ["greedy", name], online=online, **options)[
            "policies"
        ]
        for online in (False, True)
    )
    assert (
        extract_values(frozen[name]) == extract_values(frozen["greedy"]) == extract_values(online["greedy"])
    )
    assert online[name]["profit"]["mean"] > 1.3 * online["greedy"]["profit"]["mean"]


@pytest.mark.parametrize("window", [0, 2])
def test_training_is_independent_of_the_evaluation_part_of_a_trace(window, tmp_path):
    rng, tables = np.random.default_rng(0), []
    training_rows = [
        f"{n},{rng.integers(1, 9)},{rng.choice(['a', 'b'])},{rng.integers(9)}" for n in range(100)
    ]
    for evaluation_row in ("1,a,0", "50,b,1000"):
        lines = [
            "arrival,duration,class,fee",
            *training_rows,
            *(f"{n},{evaluation_row}" for n in range(100, 200)),
        ]
        document = {"pool": {"cpu": 2}, "slices": {name: {"demand": {"cpu": 1}} for name in "ab"}}
        scenario = load_trace_scenario(
            tmp_path, document, lines, {"trace.train": 0.5, "admission.window": window}
        )
        tables.append(train_algorithm("double-q", scenario, 500).agent.tabular_state.q_table_a.tolist())
    assert tables[0] == tables[1]


@pytest.mark.parametrize("duration_known", [False, True])
def test_reward_uses_the_mean_duration_unless_durations_are_known(duration_known):
    scenario = sliceward.load(
        build_pool(1000, {"duration_known": duration_known}, a={"fee": 1, "price": 3, "duration": 2})
    )
    engine = Engine(scenario, ActionSpec.from_scenario(scenario))
    batch = next(SyntheticStream(scenario, np.random.default_rng(0)).iterate_batches(9))
    engine.run_batch(batch, create_greedy_policy(scenario))
    assert engine.state.account.expected_profit == pytest.approx(
        9 + 3 * (batch.duration.sum() if duration_known else 9 * 2)
    )


def test_learner_raises_on_a_trace_without_a_training_part(tmp_path):
    scenario = load_trace_scenario(
        tmp_path, build_pool(1, a={}), ["arrival,duration,class", "0,1,a", "1,1,a"]
    )
    with pytest.raises(sliceward.InputError, match=r"q-learning.*trace\.train"):
        sliceward.run(scenario, ["q-learning"])
    assert "greedy" in sliceward.run(scenario)["policies"]


@pytest.mark.parametrize("class_count", [1, 2, 3, 30])
def test_default_window_actions_can_accept_all_and_reject_any_class(class_count):
    scenario = sliceward.load(
        build_pool(5, {"window": 1}, **{f"c{n}": {"fee": n} for n in range(class_count)})
    )
    rows = build_window_weights(scenario).tolist()
    assert all(row in rows for row in [[1] * class_count, *(1 - np.eye(class_count)).tolist()])
    assert len(rows) == len(set(map(tuple, rows))) < 10 * class_count


def test_admission_weights_replace_the_default_window_actions():
    scenario = sliceward.load(
        build_pool(4, {"window": 0.5, "weights": [[1, 0.5], [0, 1]]}, **OVERLOADED_CLASSES)
    )
    assert train_algorithm("q-learning", scenario, 10).policy.action_spec.weights.tolist() == [
        [1, 0.5],
        [0, 1],
    ]
