"""Q-learning, Double Q-learning, and the RMS variant of Ibrahim et al. (2023). `updates.py` has their equations."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from sliceward.algorithms.base import TrainingContext
from sliceward.algorithms.learner import Learner
from sliceward.algorithms.tabular.agent import TabularAgent
from sliceward.algorithms.tabular.updates import DOUBLE_Q, Q_LEARNING, RMS_DOUBLE_Q
from sliceward.engine.workload.streams import estimate_request_budget
from sliceward.errors import InputError
from sliceward.policies.state_table import MAX_BIN_COUNT
from sliceward.scenario import Scenario
from sliceward.scenario.spec import Amount, Count, Positive, Proportion


class QLearning(Learner):
    """Tabular Q-learning."""

    update_rule: ClassVar[int] = Q_LEARNING
    discount_horizon: ClassVar[float] = 2
    """The horizon of the default discount, in mean durations."""
    max_default_seconds: ClassVar[float] = 3
    """The limit on the estimated run time of the default number of steps."""

    state: Literal["counts", "shares", "bottleneck"] | None = None
    """The state encoding: active counts per class, binned shares, or the tightest resource of the placement.

    By default, counts on a pool with few states, and the bottleneck where the observation has a location.
    """
    levels: Annotated[Count, Field(ge=1, le=MAX_BIN_COUNT)] = 4
    """The number of bins per share, or per factor of 2 in the bottleneck's tightness."""
    discount: Annotated[Proportion, Field(lt=1)] | None = None
    """The discount factor per step; by default, derived from `discount_horizon`."""
    learning_rate: Annotated[Proportion, Field(gt=0)] = 0.6
    """The initial step size. After n updates of an action value, it is learning_rate / (1 + n / half_life)."""
    half_life: Amount = 60
    """The number of updates after which an action value's step size has halved; 0 for a constant step size."""
    centring: Proportion = 0.01
    """The step size of reward centering: the baseline that is subtracted from rewards moves by this x each update."""
    epsilon: Proportion = 1.0
    """The initial probability of a random action."""
    epsilon_end: Proportion = 0.1
    """The final probability of a random action, reached linearly after half of the steps."""
    initial_value: Amount = 1.0
    """The initial action value, as a multiple of the discounted return of accepting every request."""
    reward_unit: Positive | None = None
    """The profit that counts as a reward of 1. The default keeps action values within (0, 1]."""

    def validate_scenario(self, scenario: Scenario) -> None:
        super().validate_scenario(scenario)
        if self.state == "bottleneck" and (scenario.network.is_pool or scenario.admission.window):
            raise InputError('state = "bottleneck" needs a network of several nodes and admission.window = 0')

    def choose_default_steps(self, scenario: Scenario) -> int:
        window_steps, request_steps = (100_000, 3_000_000) if scenario.network.is_pool else (10_000, 200_000)
        requests_per_step = max(scenario.mean_rates.sum() * scenario.admission.window, 1)
        max_steps = int(estimate_request_budget(scenario, self.max_default_seconds) / requests_per_step) + 1
        return min(window_steps if scenario.admission.window else request_steps, max_steps)

    def create_agent(self, scenario: Scenario, training: TrainingContext, steps: int) -> TabularAgent:
        return TabularAgent(self, scenario, training, steps)


class DoubleQ(QLearning):
    """Double Q-learning."""

    update_rule = DOUBLE_Q


class RmsDoubleQ(QLearning):
    """Double Q-learning with step sizes scaled by the values' root mean square (Ibrahim et al., 2023).

    Only the table with the higher values is updated, so the two alternate only while values decrease. Hence the
    optimistic `initial_value`, which must be positive, since the step size is 0 where the values are.
    """

    update_rule = RMS_DOUBLE_Q
    discount_horizon = 0.75

    initial_value: Positive = 1.8
    centring: Proportion = 0.0
    learning_rate: Annotated[Proportion, Field(gt=0)] = 1.0
    half_life: Amount = 100
    epsilon_end: Proportion = 0.3
