"""An engine with an endless stream of training requests."""

from collections.abc import Iterator

import numpy as np

from sliceward.engine.actions import NO_ACTION, ActionSpec
from sliceward.engine.engine import Engine
from sliceward.engine.workload.streams import create_training_stream
from sliceward.errors import InputError
from sliceward.scenario import Scenario
from sliceward.scenario.requests import Requests


def require_training_data(scenario: Scenario) -> None:
    if scenario.trace and not scenario.trace.training_count:
        raise InputError(
            "there is nothing to learn from, as trace.train leaves no request for training; raise it"
        )


def hide_scored_outages(scenario: Scenario) -> Scenario:
    """Return what training may know of `scenario`: no unplanned outage, unless in a trace's training part."""
    rows = scenario.training_trace
    known = tuple(
        spec
        for spec, outage in zip(scenario.spec.outages, scenario.outages, strict=True)
        if outage.is_planned or (rows and outage.start <= rows.arrival[-1])
    )
    return scenario.replace_outages(known)


def seed_failures(engine: Engine, rng: np.random.Generator) -> None:
    """Start `network.failures` on a child of `rng`. Create the request stream first, as it spawns one too."""
    if engine.scenario.failure_processes:
        engine.start_failures(rng.spawn(1)[0])


class TrainingEnvironment:
    """Generated demand never ends. A trace's training part repeats, each time from an empty network."""

    def __init__(self, scenario: Scenario, action_spec: ActionSpec, rng: np.random.Generator) -> None:
        require_training_data(scenario)
        self.engine, self._rng = Engine(scenario, action_spec), rng
        self._batches: Iterator[Requests] = iter(())

    def load_next_batch(self) -> bool:
        """Return True if the stream was exhausted, so that the network has been reset."""
        was_reset = (batch := next(self._batches, None)) is None
        if batch is None:
            self._batches = create_training_stream(self.engine.scenario, self._rng).iterate_batches()
            batch = next(self._batches)
            self.engine.reset_network(batch.arrival[0])
            seed_failures(self.engine, self._rng)
        self.engine.load_batch(batch)
        return was_reset

    def step(self, action: int = NO_ACTION) -> None:
        """Apply `action`, and advance to the next decision."""
        while not self.engine.step(action):
            self.load_next_batch()
            action = NO_ACTION
