"""Episodes in one or many engines: the implementation that the single and the vector environment share."""

from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded

from sliceward.engine.actions import NO_ACTION
from sliceward.engine.placement.custom import CustomPlacer
from sliceward.engine.stepping import ACTION_REQUIRED, INTERRUPTED
from sliceward.envs.config import UNLIMITED_HORIZON, EnvironmentConfig
from sliceward.envs.kernels import CHANGE_KEYS, StepBuffers, step_engines, write_final_observation
from sliceward.envs.streamed_engine import StreamedEngine
from sliceward.errors import InputError
from sliceward.policies.observation import OBSERVATION_LIMIT


class EnvironmentBatch:
    def __init__(self, config: EnvironmentConfig, env_count: int) -> None:
        trace = config.scenario.trace
        if trace and not trace.training_count and not config.uses_scoring_stream:
            raise InputError('trace.train leaves no request for training; raise it, or pass stream="scoring"')
        self.config = config
        self.engines: dict[int, StreamedEngine] = {}
        self._seeds: dict[int, int] = {}
        self._unready_indices = set(range(env_count))  # the engines in which no decision is due
        self._has_custom_placer = isinstance(config.action_spec.placement, CustomPlacer)
        self.buffers = buffers = StepBuffers(layout=config.observation_layout, horizon=config.horizon)
        buffers.observations = np.zeros((env_count, len(config.observation_names)), np.float32)
        buffers.masks = np.zeros((env_count, config.action_count), bool)
        buffers.state_addresses, buffers.actions, buffers.step_counts = np.zeros((3, env_count), np.int64)
        buffers.status, buffers.admitted, buffers.rejected = np.zeros((3, env_count), np.int64)
        buffers.rewards, buffers.elapsed = np.zeros((2, env_count))
        buffers.truncated = np.zeros(env_count, bool)
        self.has_changes = config.scenario.has_early_ends
        buffers.changes = np.zeros((len(CHANGE_KEYS) * self.has_changes, env_count), np.int64)

    def __setstate__(self, fields: dict[str, Any]) -> None:
        vars(self).update(fields)
        for index, streamed in self.engines.items():
            self.buffers.state_addresses[index] = streamed.engine.state._address

    def build_spaces(self) -> tuple[spaces.Space[Any], spaces.Space[Any]]:
        """Return the observation space and the action space of one environment."""
        shape, action_space = self.buffers.layout.scales.shape, spaces.Discrete(self.config.action_count)
        vector_space = spaces.Box(-OBSERVATION_LIMIT, OBSERVATION_LIMIT, shape, np.float32)
        if not (observer := self.config.graph_observer):
            return vector_space, action_space
        subspaces: dict[str, spaces.Space[Any]] = {
            key: spaces.Box(0, observer.upper_bounds[key], array.shape, array.dtype.type)
            for key, array in observer.nonempty_arrays.items()
        }
        return spaces.Dict(subspaces | {"vector": vector_space}), action_space

    def begin_episode(self, index: int, seed: int | None, rng: np.random.Generator) -> None:
        """Make the next step of engine `index` start an episode.

        Without a `seed`, its request stream continues if possible; a new training stream is seeded from `rng`.
        """
        config, streamed = self.config, self.engines.get(index)
        self._unready_indices.add(index)
        always_restarts = config.uses_scoring_stream or config.horizon == UNLIMITED_HORIZON
        if streamed and seed is None and not (streamed.is_exhausted or always_restarts):
            streamed.restart_network()
        else:
            if seed is None:  # the scoring stream matches that of `run`, whose default seed is 0
                seed = self._seeds.get(index, 0) if config.uses_scoring_stream else int(rng.integers(2**63))
            self._seeds[index], self.engines[index] = seed, StreamedEngine(config, seed)
            self.buffers.state_addresses[index] = self.engines[index].engine.state._address
        self.buffers.actions[index], self.buffers.step_counts[index] = NO_ACTION, 0

    def require_reset(self) -> None:
        if self._unready_indices:
            raise ResetNeeded("call reset() first: no episode is in progress")

    def step_range(self, start: int, stop: int) -> None:
        """Apply `buffers.actions` in `range(start, stop)`, and advance those engines to their next decision."""
        try:
            if step_engines(self.buffers, start, stop):
                for offset in np.flatnonzero(self.buffers.status[start:stop] != ACTION_REQUIRED).tolist():
                    self._resume_engine(start + offset)
            if self._has_custom_placer:
                for index in range(start, stop):
                    self.engines[index].engine.raise_placer_error()
        except BaseException:
            self._unready_indices.update(range(start, stop))
            raise
        if self._unready_indices:
            self._unready_indices.difference_update(range(start, stop))

    def build_observation(self, index: int) -> Any:
        vector, observer = self.buffers.observations[index].copy(), self.config.graph_observer
        return observer.build_observation(self.engines[index].engine.state, vector) if observer else vector

    def _resume_engine(self, index: int) -> None:
        """Handle the engine's interrupts or load requests until its step completes or its stream is exhausted."""
        buffers, streamed = self.buffers, self.engines[index]
        while buffers.status[index] != ACTION_REQUIRED:
            if buffers.status[index] == INTERRUPTED:
                streamed.engine.handle_interrupt()
            elif not streamed.load_next_batch():
                if streamed.engine.scenario.trace:
                    streamed.engine.finish_outages()
                    step_engines(buffers, index, index + 1)  # to collect the settlements
                write_final_observation(streamed.engine.state, buffers.layout, buffers.observations[index])
                buffers.masks[index] = buffers.truncated[index] = True
                return
            step_engines(buffers, index, index + 1)


def reject_reset_options(options: dict[str, Any] | None) -> None:
    if options:
        raise InputError(f"reset takes no options, but got {list(options)}; pass settings to gymnasium.make")
