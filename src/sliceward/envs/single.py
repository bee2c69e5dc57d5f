"""`sliceward/Admission-v0`, as `gymnasium.make` builds it."""

from copy import copy
from typing import Any

import gymnasium
import numpy as np
from gymnasium.error import ResetNeeded

from sliceward.arrays import BoolVector
from sliceward.engine.stepping import ACTION_REQUIRED
from sliceward.envs.batch import EnvironmentBatch, reject_reset_options
from sliceward.envs.config import EnvironmentConfig
from sliceward.envs.kernels import CHANGE_KEYS
from sliceward.progress import report_progress
from sliceward.scenario.loading import ScenarioSource

type Info = dict[str, Any]


class SubEnvironment(gymnasium.Env[Any, Any]):
    """The Gymnasium interface to the engine at `index` of `batch`."""

    def __init__(self, batch: EnvironmentBatch, index: int) -> None:
        config, self._batch, self._index = batch.config, batch, index
        self.scenario, self.horizon = config.scenario, config.horizon
        self.observation_names, self.weights = config.observation_names, copy(config.action_spec.weights)
        self.observation_space, self.action_space = batch.build_spaces()
        self._earlier_step_count = 0

    @property
    def steps_taken(self) -> int:
        """The number of steps in all episodes."""
        return self._earlier_step_count + int(self._batch.buffers.step_counts[self._index])

    def begin_episode(self, seed: int | None = None) -> None:
        """Reset without advancing to the first decision, which the caller can then do for many at once."""
        super().reset(seed=seed)
        self._earlier_step_count = self.steps_taken
        self._batch.begin_episode(self._index, seed, self.np_random)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, Info]:
        """Start an episode, and return its first observation and `info`. `options` must be empty.

        A `seed` restarts the request stream. Without one, all slices are released and the stream continues,
        unless it is exhausted, is the scoring stream, or is a trace without a `horizon`.
        """
        reject_reset_options(options)
        self.begin_episode(seed)
        self._batch.step_range(self._index, self._index + 1)
        return self._batch.build_observation(self._index), self._build_info()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        """Apply `action`, an integer in `action_space`, and advance to the next decision.

        Returns:
            observation: The next decision's.
            reward: The profit of the admitted requests, plus the settlements and penalties until the next
                decision. A hidden duration counts as its class's mean.
            terminated: Always False.
            truncated: Whether the horizon or the end of the stream is reached.
            info: The next `action_mask`, the time `elapsed`, and the request counts `admitted` and `rejected`.
                With preemption or outages, also the slice counts `moved`, `preempted` and `dropped`.
        """
        batch, buffers, index = self._batch, self._batch.buffers, self._index
        batch.require_reset()
        if buffers.status.item(index) != ACTION_REQUIRED:  # a step past the horizon is allowed
            raise ResetNeeded("call reset() first: the stream has no more requests")
        buffers.actions[index] = batch.config.validate_action(action)
        report_progress()
        batch.step_range(index, index + 1)
        reward, truncated = buffers.rewards.item(index), buffers.truncated.item(index)
        return batch.build_observation(index), reward, False, truncated, self._build_info()

    def action_masks(self) -> BoolVector:
        """Return the action mask, which excludes accepting an infeasible request and rejecting a mandatory one."""
        return np.array(self._batch.buffers.masks[self._index])

    def _build_info(self) -> Info:
        buffers, index = self._batch.buffers, self._index
        info = {
            "action_mask": buffers.masks[index].astype(np.int8),  # the dtype that `Space.sample` requires
            "elapsed": buffers.elapsed.item(index),
            "admitted": buffers.admitted.item(index),
            "rejected": buffers.rejected.item(index),
        }
        if self._batch.has_changes:
            info |= zip(CHANGE_KEYS, buffers.changes[:, index].tolist(), strict=True)
        return info


class AdmissionEnv(SubEnvironment):
    """Slice admission control, with one step per request or per window.

    Args:
        scenario: A `Scenario`, a built-in name, a TOML file, or a dictionary with a TOML file's structure.
        render_mode: Only None is supported.
        decisions: `"request"` (default) to reject (0) or accept (1) each request, or `"window"` to select a row
            of the attribute `weights` for each window that has requests.
        observation: `"vector"` (default), whose entries are named by the attribute `observation_names`, or
            `"graph"` for a dictionary that also has arrays of the nodes, the links and the request's graph.
        placer: A built-in placer's name, or a function as for `Agent`. The default is the scenario's.
        horizon: The number of steps per episode. The default is all of a trace or of `requests`; else the
            length of a run's warm-up, and at least 1,000.
        stream: `"training"` (default), or `"scoring"` for the requests on which `run` evaluates policies.
        replication: The index of the replication whose stream is used, by default 0.
        requests: The length of the scoring stream, by default unlimited.

    Example:
        >>> import gymnasium, sliceward
        >>> env = gymnasium.make("sliceward/Admission-v0", scenario="pool-large")
        >>> observation, info = env.reset(seed=0)
        >>> observation, reward, terminated, truncated, info = env.step(1)
        >>> info["admitted"], info["rejected"]
        (1, 0)
    """

    def __init__(
        self, scenario: ScenarioSource = "pool-small", render_mode: None = None, **options: Any
    ) -> None:
        super().__init__(EnvironmentBatch(EnvironmentConfig(scenario, **options), 1), 0)
