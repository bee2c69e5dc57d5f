"""`sliceward/Admission-v0`, as `gymnasium.make_vec` builds it: many environments, stepped by one kernel."""

from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.spaces import MultiDiscrete
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from sliceward.arrays import BoolMatrix, BoolVector, FloatVector
from sliceward.envs.batch import EnvironmentBatch, reject_reset_options
from sliceward.envs.config import EnvironmentConfig
from sliceward.envs.kernels import CHANGE_KEYS, has_valid_actions
from sliceward.envs.single import Info, SubEnvironment
from sliceward.errors import InputError
from sliceward.progress import report_progress
from sliceward.scenario.loading import ScenarioSource


class BatchedActionSpace(MultiDiscrete[np.int64]):
    """`MultiDiscrete` takes masks only as a tuple. This also takes the array in `info["action_mask"]`."""

    def sample(self, mask: Any = None, probability: Any = None) -> Any:
        return super().sample(None if mask is None else tuple(mask), probability)


class AdmissionVectorEnv(VectorEnv[Any, Any, Any]):
    """Equivalent to `num_envs` instances of `AdmissionEnv` in Gymnasium's `SyncVectorEnv`.

    Args:
        num_envs: The number of environments.
        scenario, render_mode, **options: As for `AdmissionEnv`.
        max_episode_steps: Truncates episodes, if it is below the horizon.
        autoreset_mode: When a truncated environment is reset: `"NextStep"`, `"SameStep"` or `"Disabled"`.

    Example:
        >>> import gymnasium, sliceward
        >>> envs = gymnasium.make_vec("sliceward/Admission-v0", num_envs=4, scenario="pool-large")
        >>> observations, info = envs.reset(seed=0)
        >>> observations, rewards, terminated, truncated, info = envs.step([1, 0, 1, 0])
        >>> info["admitted"].tolist()
        [1, 0, 1, 0]
    """

    metadata = {"render_modes": [], "autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(
        self,
        num_envs: int = 1,
        scenario: ScenarioSource = "pool-small",
        render_mode: None = None,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        **options: Any,
    ) -> None:
        if not isinstance(num_envs, int | np.integer) or num_envs < 1:
            raise InputError(f"num_envs should be an integer of at least 1, not {num_envs!r}")
        try:
            self.autoreset_mode = AutoresetMode(autoreset_mode)
        except ValueError:
            names = [mode.value for mode in AutoresetMode]
            raise InputError(f"autoreset_mode should be one of {names}, not {autoreset_mode!r:.60}") from None
        self.metadata = self.metadata | {"autoreset_mode": self.autoreset_mode}
        config, self.num_envs = EnvironmentConfig(scenario, **options), int(num_envs)
        self._batch, self._full_mask = EnvironmentBatch(config, self.num_envs), np.ones(self.num_envs, bool)
        self._envs = [SubEnvironment(self._batch, index) for index in range(self.num_envs)]
        if max_episode_steps is not None and 0 < max_episode_steps < config.horizon:
            self._batch.buffers.horizon = max_episode_steps
        self.scenario, self.horizon = config.scenario, self._batch.buffers.horizon
        self.observation_names, self.weights = config.observation_names, copy(config.action_spec.weights)
        self.single_observation_space, self.single_action_space = self._batch.build_spaces()
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = BatchedActionSpace(np.full(self.num_envs, config.action_count))

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, Info]:
        """Start episodes, and return their first observations and `info`.

        An integer `seed` gives environment i the seed `seed + i`; a list has one seed per environment.
        `options={"reset_mask": mask}` resets only the environments where the boolean array `mask` is True.
        """
        options = dict(options or {})
        reset_mask = options.pop("reset_mask", self._full_mask)
        reject_reset_options(options)
        self._validate_reset_mask(reset_mask)
        seeds = self._expand_seeds(seed)
        super().reset(seed=seeds[0])
        for index in reset_mask.nonzero()[0].tolist():
            self._envs[index].reset(seed=seeds[index])
        self._batch.require_reset()  # the first reset must cover all environments
        return self._build_observations(), self._build_partial_info(reset_mask)

    def step(self, actions: Any) -> tuple[Any, FloatVector, BoolVector, BoolVector, Info]:
        """Apply one action per environment. Return the results of `AdmissionEnv.step`, stacked along axis 0."""
        batch, buffers = self._batch, self._batch.buffers
        batch.require_reset()
        self._set_actions(np.asarray(actions))
        report_progress()
        for index in buffers.truncated.nonzero()[0].tolist():
            if self.autoreset_mode is AutoresetMode.DISABLED:
                raise ResetNeeded(f'environment {index} is truncated; reset it with options["reset_mask"]')
            self._envs[index].begin_episode()
        batch.step_range(0, self.num_envs)
        rewards, truncated = buffers.rewards.copy(), buffers.truncated.copy()
        is_resetting = self.autoreset_mode is AutoresetMode.SAME_STEP and truncated.any()
        info = self._reset_truncated(truncated) | self._build_info() if is_resetting else self._build_info()
        return self._build_observations(), rewards, np.zeros(self.num_envs, bool), truncated, info

    def action_masks(self) -> BoolMatrix:
        """Return the action masks, with one row per environment."""
        return self._batch.buffers.masks.copy()

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Return each environment's attribute `name`, or the result of calling it if it is callable."""
        attributes = (getattr(env, name) for env in self._envs)
        return tuple(value(*args, **kwargs) if callable(value) else value for value in attributes)

    def get_attr(self, name: str) -> tuple[Any, ...]:
        return self.call(name)

    def set_attr(self, name: str, values: Any) -> None:
        """Set an attribute of each environment. A list or tuple has one value for each."""
        if not isinstance(values, list | tuple):
            values = [values] * self.num_envs
        if len(values) != self.num_envs:
            raise InputError(f"values should have {self.num_envs} entries, not {len(values)}")
        for env, value in zip(self._envs, values, strict=True):
            setattr(env, name, value)

    def _validate_reset_mask(self, mask: Any) -> None:
        is_boolean_array = isinstance(mask, np.ndarray) and mask.dtype == bool
        if not (is_boolean_array and mask.shape == (self.num_envs,) and mask.any()):
            raise InputError(
                f"reset_mask should be a boolean array of shape ({self.num_envs},) with at least one True, "
                f"not {mask!r:.60}"
            )

    def _reset_truncated(self, truncated: BoolVector) -> Info:
        """Reset the `truncated` environments, and return the info entries that describe their last step."""
        final_info, final_observations = self._build_partial_info(truncated), np.full(self.num_envs, None)
        for index in truncated.nonzero()[0].tolist():
            final_observations[index] = self._batch.build_observation(index)
            self._envs[index].reset()
        return {
            "final_obs": final_observations,
            "_final_obs": truncated.copy(),
            "final_info": final_info,
            "_final_info": truncated.copy(),
        }

    def _build_partial_info(self, mask: BoolVector) -> Info:
        """Return the info of the environments in `mask`, with zeros for the others."""
        info = self._build_info()
        for values in info.values():
            values[~mask] = 0
        return info

    def _expand_seeds(self, seed: Any) -> list[int | None]:
        if seed is None or isinstance(seed, int):
            return [None if seed is None else seed + index for index in range(self.num_envs)]
        is_list = np.shape(seed) == (self.num_envs,)
        if not (is_list and all(entry is None or (type(entry) is int and entry >= 0) for entry in seed)):
            raise InputError(f"seed should be an int from 0, or a list of {self.num_envs}, not {seed!r:.60}")
        return list(seed)

    def _set_actions(self, actions: Any) -> None:
        if actions.shape != (self.num_envs,) or actions.dtype.kind not in "biu":
            description = f"{actions.dtype} of shape {actions.shape}"
            raise InputError(f"actions should be {self.num_envs} integers, not {description}")
        self._batch.buffers.actions[:] = actions
        if not has_valid_actions(self._batch.buffers):
            for action in actions.tolist():
                self._batch.config.validate_action(action)

    def _build_observations(self) -> Any:
        if not self._batch.config.graph_observer:
            return self._batch.buffers.observations.copy()
        graphs = [self._batch.build_observation(index) for index in range(self.num_envs)]
        return {key: np.stack([graph[key] for graph in graphs]) for key in graphs[0]}

    def _build_info(self) -> Info:
        """By Gymnasium's convention, `_key` is the mask of the environments that have `key`: here, all."""
        buffers, full_mask = self._batch.buffers, self._full_mask
        info = {
            "action_mask": buffers.masks.astype(np.int8),
            "_action_mask": full_mask.copy(),
            "elapsed": buffers.elapsed.copy(),
            "_elapsed": full_mask.copy(),
            "admitted": buffers.admitted.copy(),
            "_admitted": full_mask.copy(),
            "rejected": buffers.rejected.copy(),
            "_rejected": full_mask.copy(),
        }
        for key, counts in zip(CHANGE_KEYS, buffers.changes, strict=True) if self._batch.has_changes else ():
            info |= {key: counts.copy(), f"_{key}": full_mask.copy()}
        return info
