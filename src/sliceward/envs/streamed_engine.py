"""The engine of one environment, with its stream of training or scored requests."""

import math

from sliceward.engine.engine import Engine
from sliceward.engine.training import seed_failures
from sliceward.engine.workload.streams import RandomStreamId, create_rng, create_training_stream
from sliceward.envs.config import EnvironmentConfig
from sliceward.evaluation.simulation import warm_up_engine
from sliceward.policies.constant import create_greedy_policy

_MAX_BATCH_SIZE = 4096  # in requests; smaller than a run's, as hundreds of environments each hold a batch


class StreamedEngine:
    def __init__(self, config: EnvironmentConfig, seed: int) -> None:
        scenario = config.scenario
        stream_id = RandomStreamId.SCORING if config.uses_scoring_stream else RandomStreamId.TRAINING
        self._rng = rng = create_rng(seed, stream_id, config.options.replication)
        if config.uses_scoring_stream:
            self.engine, self._stream, _ = warm_up_engine(scenario, create_greedy_policy(scenario), rng)
            self.engine.configure_actions(config.action_spec)
            self.engine.reset_statistics()
            self.engine.state.account.expected_profit = 0.0
        else:
            self.engine = Engine(config.training_scenario, config.action_spec)
            self._stream = create_training_stream(scenario, rng)
            if scenario.training_trace:  # its first arrival may be decades after time 0
                self.engine.state.now = scenario.training_trace.arrival[0]
            seed_failures(self.engine, rng)
        self._stream.batch_size = min(self._stream.batch_size, _MAX_BATCH_SIZE)
        self._remaining_request_count, self.is_exhausted = config.options.requests or math.inf, False

    def restart_network(self) -> None:
        """Release all slices and repair all failures. The stream continues."""
        self.engine.reset_network(self.engine.state.now)
        seed_failures(self.engine, self._rng)

    def load_next_batch(self) -> bool:
        """Load the stream's next batch into the engine. Return False if the stream is exhausted."""
        batch = next(self._stream.iterate_batches(self._remaining_request_count), None)
        if batch is None:
            self.is_exhausted = True
            return False
        self._remaining_request_count -= len(batch)
        self.engine.load_batch(batch)
        return True
