"""The Q-network and its gradient update, in JAX. Equation numbers refer to Van Huynh et al. (2019)."""

from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from sliceward.algorithms.dqn.replay import Transitions
from sliceward.algorithms.dqn.settings import HeadType
from sliceward.arrays import Float32Vector

_OUTPUT_GAIN = 0.01  # on the last layer's initial weights, so that all actions start with about equal values

type Layers = list[tuple[Any, Any]]  # weights and biases
type QNetwork = list[Layers]  # streams: MLPs on the same input, whose outputs are concatenated


class StaticConfig(NamedTuple):
    """The settings for which `update_parameters` is compiled."""

    is_double: bool
    head: HeadType
    optimizer: str
    is_centered: bool
    batch_size: int


class Hyperparameters(NamedTuple):
    """The settings that are traced, so that other values need no compilation."""

    learning_rate: float
    final_learning_rate: float
    weight_decay: float


class Normalization(NamedTuple):
    """The network's input is (observation - mean) * gain, and its reward is profit / reward_scale."""

    mean: Float32Vector
    gain: Float32Vector
    reward_scale: float


def initialize_layers(widths: list[int], rng: np.random.Generator) -> Layers:
    """Return an MLP with He initialization. `widths` runs from its input to its output."""
    matrices = [rng.normal(0, np.sqrt(2 / shape[0]), shape) for shape in pairwise(widths)]
    matrices[-1] *= _OUTPUT_GAIN
    return [(weights.astype(np.float32), np.zeros(weights.shape[1], np.float32)) for weights in matrices]


@jax.jit  # Optax's schedules run in JAX, whose uncompiled operations are slow
def evaluate_schedule(start: float, end: float, progress: float) -> Any:
    """Return the value at `progress` of a schedule that is linear from `start` at 0 to `end` at 1, then constant."""
    return optax.linear_schedule(start, end, transition_steps=1)(progress)


def create_optimizer(name: str, learning_rate: float, weight_decay: float) -> Any:
    """Return an Optax optimizer. The structure of its state depends only on `name`."""
    if name == "adam":
        return optax.adamw(learning_rate, weight_decay=weight_decay)
    return optax.chain(optax.add_decayed_weights(weight_decay), optax.sgd(learning_rate))


def apply_layers(layers: Layers, inputs: Array) -> Array:
    for weights, biases in layers[:-1]:
        inputs = jax.nn.relu(inputs @ weights + biases)
    return jnp.asarray(inputs @ layers[-1][0] + layers[-1][1])


def compute_q_values(network: QNetwork, head: HeadType, inputs: Array) -> Array:
    """Return Q(s, .) for each row of `inputs`.

    With a dueling `head`, the last output is V(s), the others are A(s, .), and
    Q(s, a) = V(s) + A(s, a) - (mean or max) A(s, .). Eq. 19 and 20.
    """
    outputs = jnp.concatenate([apply_layers(layers, inputs) for layers in network], axis=1)
    if head == "plain":
        return outputs
    advantage, value = outputs[:, :-1], outputs[:, -1:]
    return value + advantage - (jnp.mean if head == "mean" else jnp.max)(advantage, axis=1, keepdims=True)


def compute_double_q_target(reward: Array, discount: Array, q: Array, selector: Array, mask: Array) -> Array:
    """Return r + discount * q(s', argmax selector(s', .)), over the actions that `mask` allows in s'.

    `q` holds the target network's values. `selector` holds the online network's for Double DQN, and is `q` for DQN.
    """
    best = jnp.argmax(jnp.where(mask, selector, -jnp.inf), axis=1, keepdims=True)
    return reward + discount * jnp.take_along_axis(q, best, axis=1)[:, 0]


def compute_td_loss(network: QNetwork, config: StaticConfig, inputs: Array, one_hot: Array, y: Array) -> Any:
    """Return the mean of (Q(s, a) - y)^2 / 2, for the actions a that `one_hot` encodes and their TD targets `y`.

    Centering removes the offset that all action values share, the mean reward / (1 - discount). It affects no
    decision, but would dominate the loss and converge most slowly.
    """
    td_error = (compute_q_values(network, config.head, inputs) * one_hot).sum(axis=1) - y
    return optax.l2_loss(td_error - td_error.mean() if config.is_centered else td_error).mean()


# Multithreading slows down operations on arrays this small, and other replications use the other cores.
@partial(jax.jit, static_argnums=0, compiler_options={"xla_cpu_multi_thread_eigen": False})
def update_parameters(
    config: StaticConfig,
    online: QNetwork,
    target: QNetwork,
    optimizer_state: Any,
    transitions: Transitions,
    normalization: Normalization,
    hyper: Hyperparameters,
    progress: float,
) -> tuple[QNetwork, Any]:
    """Take one gradient step per minibatch of `transitions`, and return the new `online` and `optimizer_state`.

    `progress`, from 0 to 1, is the position in the learning-rate schedule.
    """
    learning_rate = evaluate_schedule(hyper.learning_rate, hyper.final_learning_rate, progress)
    optimizer = create_optimizer(config.optimizer, learning_rate, hyper.weight_decay)

    def apply_minibatch(carry: tuple[QNetwork, Any], minibatch: Any) -> tuple[tuple[QNetwork, Any], None]:
        (network, state), (inputs, one_hot, reward, discount, next_inputs, next_q, next_mask) = (
            carry,
            minibatch,
        )
        selector = compute_q_values(network, config.head, next_inputs) if config.is_double else next_q
        td_target = compute_double_q_target(reward, discount, next_q, selector, next_mask)
        gradients = jax.grad(compute_td_loss)(network, config, inputs, one_hot, td_target)
        changes, state = optimizer.update(gradients, state, network)
        return (optax.apply_updates(network, changes), state), None

    observation, action, reward, discount, next_observation, mask = transitions
    mean, gain, scale = normalization
    inputs, next_inputs = (jnp.asarray((rows - mean) * gain) for rows in (observation, next_observation))
    # `target` is constant during this call, so one forward pass covers all minibatches.
    next_q = compute_q_values(target, config.head, next_inputs)
    one_hot = jnp.arange(mask.shape[1]) == action[:, None]
    columns = (inputs, one_hot, reward / scale, discount, next_inputs, next_q, mask)
    minibatches = tuple(column.reshape(-1, config.batch_size, *column.shape[1:]) for column in columns)
    return jax.lax.scan(apply_minibatch, (online, optimizer_state), minibatches)[0]


def export_parameters(network: QNetwork, normalization: Normalization, action_count: int) -> Float32Vector:
    """Return `network` as the parameters of an `Mlp` with the same greedy actions on unnormalized observations.

    The normalization is folded into the first layer. V(s) is dropped, since it does not affect the argmax.
    """
    layers = [(np.asarray(weights), np.asarray(biases)) for weights, biases in network[0]]
    weights = layers[0][0] * normalization.gain[:, None]
    layers[0] = (weights, layers[0][1] - normalization.mean @ weights)
    layers[-1] = (layers[-1][0][:, :action_count], layers[-1][1][:action_count])
    return np.concatenate([array.ravel() for layer in layers for array in layer])
