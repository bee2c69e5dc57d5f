"""The distribution of the durations that a class may be admitted with."""

from dataclasses import dataclass
from functools import cached_property
from math import inf

import numpy as np
from scipy.special import ndtr

from sliceward.arrays import FloatVector
from sliceward.scenario.distributions import DurationDistribution

_MIN_SHARE = 1e-6  # conditioning on a rarer event would lose too many digits


@dataclass(frozen=True)
class AdmissibleDuration:
    """`distribution`, conditional on being at most `maximum`."""

    distribution: DurationDistribution
    maximum: float = inf

    @property
    def is_fixed(self) -> bool:
        return self.distribution.distribution == "fixed"

    @property
    def is_memoryless(self) -> bool:
        return self.distribution.distribution == "exponential" and self.maximum == inf

    @cached_property
    def mean(self) -> float:
        return float(self.compute_tail(np.zeros(1))[1][0])

    def compute_tail(self, time: FloatVector) -> tuple[FloatVector, FloatVector]:
        """Return P(duration > time) and E[max(duration - time, 0)]."""
        survival, excess = compute_tail(self.distribution, time := np.minimum(time, self.maximum))
        if self.maximum == inf:
            return survival, excess
        rejected, rejected_excess = compute_tail(self.distribution, np.array([self.maximum]))
        excess = excess - rejected_excess - (self.maximum - time) * rejected
        return (survival - rejected) / (1 - rejected), np.maximum(excess, 0) / (1 - rejected)


def limit_duration(distribution: DurationDistribution, maximum: float) -> tuple[AdmissibleDuration, float]:
    """Return the durations of at most `maximum`, and their probability."""
    share = 1.0 if maximum == inf else 1 - float(compute_tail(distribution, np.array([maximum]))[0][0])
    return AdmissibleDuration(distribution, maximum if _MIN_SHARE < share < 1 else inf), share


def compute_tail(duration: DurationDistribution, time: FloatVector) -> tuple[FloatVector, FloatVector]:
    """Return P(duration > time) and E[max(duration - time, 0)]."""
    if duration.distribution == "fixed":
        return (time < duration.mean).astype(float), np.maximum(duration.mean - time, 0)
    if duration.distribution == "exponential":
        survival = np.exp(-time / duration.mean)
        return survival, duration.mean * survival
    with np.errstate(divide="ignore"):
        z_score = np.log(time / duration.mean) / duration.sigma + duration.sigma / 2
    survival = ndtr(-z_score)
    return survival, duration.mean * ndtr(duration.sigma - z_score) - time * survival
