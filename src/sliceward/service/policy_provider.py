"""The served policy: a static one, or `adaptive`, whose learned state is stored in the ledger."""

import io
import json
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from sliceward.algorithms.base import TrainingContext
from sliceward.algorithms.planning.adaptive import Adaptive, AdaptiveAgent
from sliceward.algorithms.registry import AlgorithmLike, resolve_algorithms
from sliceward.engine.engine import Actor
from sliceward.policies.base import Policy
from sliceward.scenario import Scenario
from sliceward.service.storage.repository import SliceRepository

_METADATA_KEY = "memory"


class StaticPolicyProvider:
    can_block = False  # whether `actor` may wait for planning to finish

    def __init__(self, name: str, policy: Policy, note: str | None = None) -> None:
        self.name, self._policy, self.note = name, policy, note
        self.actor: Actor = policy

    def get_policy(self) -> Policy:
        """Return the current policy. Unlike `actor`, it learns nothing from the requests that it decides."""
        return self._policy

    def save_state(self, repository: SliceRepository) -> None:
        """Store the learned state, if it has changed."""


class OnlinePolicyProvider(StaticPolicyProvider):
    can_block = True

    def __init__(self, name: str, agent: AdaptiveAgent, fingerprint: str, stored_state: bytes | None) -> None:
        super().__init__(name, agent.get_policy())
        self.actor = self._agent = agent
        agent.set_planning_executor(ThreadPoolExecutor(1, "planning"))
        self._fingerprint, self._saved_block_count = fingerprint, agent.block_count
        if stored_state:
            with np.load(io.BytesIO(stored_state), allow_pickle=False) as archive:
                state = dict(archive)
            if state.pop("subject").item() == fingerprint:
                agent.set_state(state)

    def get_policy(self) -> Policy:
        return self._agent.get_policy()

    def save_state(self, repository: SliceRepository) -> None:
        if self._agent.block_count != self._saved_block_count:
            state: dict[str, Any] = self._agent.get_state()
            np.savez(file := io.BytesIO(), subject=self._fingerprint, **state)
            repository.write_metadata(_METADATA_KEY, file.getvalue())
            self._saved_block_count = self._agent.block_count


def load_serving_policy(
    scenario: Scenario, choice: AlgorithmLike, repository: SliceRepository, seed: int = 0
) -> StaticPolicyProvider:
    """Train or load the policy that `choice` names, as the first replication of a run with `seed` would."""
    [(name, algorithm)] = resolve_algorithms(scenario, [choice]).items()
    if not isinstance(algorithm, Adaptive) or algorithm.frozen:
        trained = algorithm.train(scenario, TrainingContext(seed))
        return StaticPolicyProvider(name, trained.policy, trained.note)
    # Train only on a trace. Generated requests would reveal the rates that the agent must estimate.
    agent = algorithm.train(scenario, TrainingContext(seed, steps=None if scenario.trace else 0)).agent
    assert isinstance(agent, AdaptiveAgent)
    stored_state = repository.read_metadata(_METADATA_KEY)
    return OnlinePolicyProvider(name, agent, _compute_fingerprint(scenario), stored_state)


def _compute_fingerprint(scenario: Scenario) -> str:
    """Identify the axes and the time unit of the agent's arrays. A stored state is valid only for the same ones."""
    network, ticks = scenario.network, str(scenario.ticks_per_unit) if scenario.trace else None
    axes = (list(scenario.classes), network.resources, network.tiers, network.nodes)
    return json.dumps([*axes, ticks, scenario.admission.duration_known])
