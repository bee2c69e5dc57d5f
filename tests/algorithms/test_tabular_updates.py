"""The compiled learners, step by step, against the equations of Ibrahim et al. (2023) in plain Python."""

import math
from statistics import geometric_mean

import numpy as np
import pytest
from harness import build_pool

import sliceward
from sliceward.algorithms.base import TrainingContext
from sliceward.algorithms.registry import ALGORITHMS
from sliceward.engine.engine import Engine
from sliceward.engine.workload.streams import SyntheticStream

LEARNING_RATE, DISCOUNT, REWARD_SCALE = 0.9, 0.8, 50
FEES, CAPACITY = (1, 10), 3
PAPER_SETTINGS = {
    "learning_rate": LEARNING_RATE,
    "discount": DISCOUNT,
    "reward_unit": REWARD_SCALE,
    "half_life": 0,
    "centring": 0,
}


def apply_td_update(table, other, alpha, state, action, reward, next_state, allowed):
    best = max(allowed, key=table[next_state].__getitem__)
    values = list(table[state])
    values[action] += alpha * (reward + DISCOUNT * other[next_state][best] - values[action])
    return table | {state: values}


def list_q_learning_results(q_a, q_b, *transition):
    """Eq. 1."""
    return [(apply_td_update(q_a, q_a, LEARNING_RATE, *transition),) * 2]


def list_double_q_results(q_a, q_b, *transition):
    """Eq. 4 and eq. 5, of which the learner applies one at random."""
    return [
        (apply_td_update(q_a, q_b, LEARNING_RATE, *transition), q_b),
        (q_a, apply_td_update(q_b, q_a, LEARNING_RATE, *transition)),
    ]


def list_rms_double_q_results(q_a, q_b, state, *rest):
    """Eq. 6-11."""
    rms_a, rms_b = (math.hypot(*table[state]) / math.sqrt(2) for table in (q_a, q_b))
    if geometric_mean(q_a[state]) > geometric_mean(q_b[state]):
        return [(apply_td_update(q_a, q_b, LEARNING_RATE * rms_a, state, *rest), q_b)]
    return [(q_a, apply_td_update(q_b, q_a, LEARNING_RATE * rms_b, state, *rest))]


UPDATE_RULES = {
    "q-learning": list_q_learning_results,
    "double-q": list_double_q_results,
    "rms-double-q": list_rms_double_q_results,
}


def iterate_steps(name, epsilon, step_count):
    """Yield the agent's `TabularState`, the current state and its allowed actions, before each step."""
    classes = {f"c{fee}": {"fee": fee, "arrival_rate": 2} for fee in FEES}
    scenario = sliceward.load(build_pool(CAPACITY, **classes))
    settings = PAPER_SETTINGS | {"epsilon": epsilon, "epsilon_end": epsilon}
    agent = ALGORITHMS[name].parse_table(settings).create_agent(scenario, TrainingContext(), step_count)
    engine = Engine(scenario, agent.action_spec)
    batch = next(SyntheticStream(scenario, np.random.default_rng(0)).iterate_batches())
    engine.load_batch(batch)
    for step in range(step_count):
        agent.set_step_limit(step)
        engine.run_actor(agent)
        active_counts = engine.state.slices.active_counts.tolist()
        allowed = [0, 1] if sum(active_counts) < CAPACITY else [0]
        yield agent.tabular_state, (*active_counts, int(batch.slice_class[step])), allowed


@pytest.mark.parametrize("name", UPDATE_RULES)
def test_every_update_matches_the_published_equation(name):
    q_a, q_b, previous, updated_tables = {}, {}, None, []
    for tabular, state, allowed in iterate_steps(name, 0.5, 600):
        if previous is None:
            initial = tabular.q_table_a[0].tolist()
        q_a, q_b = (table | {state: table.get(state, initial)} for table in (q_a, q_b))
        if previous:
            reward = tabular.action * FEES[previous[-1]] / REWARD_SCALE
            candidates = UPDATE_RULES[name](q_a, q_b, previous, tabular.action, reward, state, allowed)
            actual = [tabular.q_table_a[: len(q_a)], tabular.q_table_b[: len(q_a)]]
            expected = np.array([[list(table.values()) for table in candidate] for candidate in candidates])
            errors = abs(expected - actual).max(axis=(1, 2, 3))
            assert errors.min() < 1e-12
            updated_tables.append(errors.argmin())
            q_a, q_b = candidates[updated_tables[-1]]
        previous = state
    assert len(q_a) == 20
    if name == "double-q":
        assert abs(np.mean(updated_tables) - 0.5) < 4 * 0.5 / math.sqrt(len(updated_tables))


@pytest.mark.parametrize("epsilon", [0, 0.4])
@pytest.mark.parametrize("name", UPDATE_RULES)
def test_actions_are_epsilon_greedy_among_allowed_actions(name, epsilon):
    """Eq. 3, ranking by the tables' mean, or for the RMS variant by their root mean square (eq. 12)."""
    rows, is_non_greedy, scores, previous_allowed = {}, [], None, [0, 1]
    for tabular, state, allowed in iterate_steps(name, epsilon, 3000):
        assert tabular.action in previous_allowed
        if scores is not None and len(previous_allowed) == 2 and scores[0] != scores[1]:
            is_non_greedy.append(tabular.action != scores.argmax())
        row, power = rows.setdefault(state, len(rows)), 2 if name == "rms-double-q" else 1
        scores, previous_allowed = tabular.q_table_a[row] ** power + tabular.q_table_b[row] ** power, allowed
    expected_share = epsilon / 2
    assert abs(np.mean(is_non_greedy) - expected_share) <= 4 * math.sqrt(
        expected_share * (1 - expected_share) / len(is_non_greedy)
    )
