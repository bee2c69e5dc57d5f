"""DQN, Double DQN and the dueling architecture. `updates.py` has their equations."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field, StrictBool

from sliceward.algorithms.base import TrainingContext
from sliceward.algorithms.learner import Learner, LearningAgent
from sliceward.engine.state import MAX_LAYER_WIDTH
from sliceward.scenario import Scenario
from sliceward.scenario.spec import Amount, Count, Positive, Proportion
lazy from sliceward.algorithms.dqn.agent import DqnAgent  # which imports JAX

type HeadType = Literal["plain", "mean", "max"]
_Size = Annotated[Count, Field(ge=1)]
_LayerWidth = Annotated[_Size, Field(le=MAX_LAYER_WIDTH)]


class Dqn(Learner):
    """Deep Q-learning."""

    discount_horizon: ClassVar[float] = 2
    """The horizon of the default discount, in mean durations."""

    double: StrictBool = False
    """Whether the online network selects the next action that the target network evaluates (Double DQN)."""
    hidden: Annotated[tuple[_LayerWidth, ...], Field(min_length=1, max_length=8)] = (64, 64)
    """The widths of the hidden layers."""
    sees_running: StrictBool = True
    """Whether the observation's active counts per class are inputs of the network."""
    decomposed: StrictBool = True
    """Whether, where the observation has a location, each node resource and link has its own transitions."""
    discount: Annotated[Proportion, Field(lt=1)] | None = None
    """The discount factor per step; by default, derived from `discount_horizon`."""
    centred: StrictBool = True
    """Whether the minibatch's mean TD error is subtracted from each TD error in the loss."""
    optimizer: Literal["adam", "sgd"] = "adam"
    """AdamW, or stochastic gradient descent without momentum."""
    learning_rate: Positive = 1e-3
    """The initial learning rate."""
    final_rate: Proportion = 0.1
    """The ratio of the final to the initial learning rate. The schedule is linear."""
    weight_decay: Amount = 0.7
    """Decoupled weight decay: each update subtracts learning rate x weight_decay x the parameter."""
    batch: Annotated[_Size, Field(le=4096)] = 64
    """The minibatch size. There is one gradient update per step."""
    replay: Annotated[_Size, Field(le=10_000_000)] = 20_000
    """The capacity of the replay buffer, in transitions."""
    target_every: _Size = 100
    """The target update interval: the number of gradient updates between copies to the target network."""
    epsilon: Proportion = 1.0
    """The initial probability of a random action."""
    epsilon_end: Proportion = 0.2
    """The final probability of a random action."""
    exploring: Annotated[Proportion, Field(gt=0)] = 0.3
    """The exploration fraction: the share of the steps over which epsilon moves linearly to `epsilon_end`."""
    averaging: Proportion = 0.1
    """The policy is a moving average of the online network over about this share of the steps so far."""

    @property
    def head_type(self) -> HeadType:
        return "plain"

    def get_output_widths(self, action_count: int) -> list[int]:
        """Return the number of outputs of each stream of layers."""
        return [action_count]

    def create_agent(self, scenario: Scenario, training: TrainingContext, steps: int) -> LearningAgent:
        return DqnAgent(self, scenario, training, steps)


class DoubleDqn(Dqn):
    """Double deep Q-learning."""

    double: StrictBool = True


class Dueling(Dqn):
    """Deep dueling Q-learning (Van Huynh et al., 2019)."""

    head: Literal["mean", "max"] = "mean"
    """The statistic of the advantages that is subtracted from each of them."""
    streams: Literal["separate", "shared"] = "separate"
    """Whether the advantages and the state value have separate hidden layers."""

    @property
    def head_type(self) -> HeadType:
        return self.head

    def get_output_widths(self, action_count: int) -> list[int]:
        return [action_count, 1] if self.streams == "separate" else [action_count + 1]
