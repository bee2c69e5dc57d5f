"""The arrival and duration distributions of generated requests."""

import math
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from sliceward.arrays import FloatVector
from sliceward.scenario.spec import Amount, Positive, Spec


class ArrivalRate(Spec):
    """A periodic, piecewise-constant Poisson rate: each of `rates` applies for period / len(rates).

    A plain number parses as a constant rate.
    """

    period: Positive
    rates: tuple[Amount, ...] = Field(min_length=1)

    @model_validator(mode="before")
    @classmethod
    def _parse_number(cls, value: Any) -> Any:
        if isinstance(value, dict | ArrivalRate):
            return value
        if type(value) not in (int, float) or not 0 <= value < math.inf:
            raise ValueError(f"should be a number of at least 0, or {{ period, rates }}, not {value!r:.60}")
        return {"period": 1, "rates": [value]}

    @property
    def mean(self) -> float:
        return math.fsum(self.rates) / len(self.rates)

    @property
    def is_constant(self) -> bool:
        return len(set(self.rates)) == 1

    def scale_rates(self, factor: float) -> ArrivalRate:
        return self.model_copy(update={"rates": tuple(rate * factor for rate in self.rates)})


class DurationDistribution(Spec):
    """The distribution of a duration or a lead time. A plain number parses as the mean of an exponential."""

    distribution: Literal["exponential", "fixed", "lognormal"] = "exponential"
    mean: Positive
    cv: Positive | None = None  # coefficient of variation; lognormal only

    @model_validator(mode="before")
    @classmethod
    def _parse_number(cls, value: Any) -> Any:
        return value if isinstance(value, dict | DurationDistribution) else {"mean": value}

    @model_validator(mode="after")
    def _check_cv(self) -> Self:
        if self.distribution == "lognormal" and self.cv is None:
            raise ValueError("a lognormal distribution needs cv, its standard deviation divided by its mean")
        if self.distribution != "lognormal" and self.cv is not None:
            raise ValueError('cv applies only to distribution = "lognormal"')
        return self

    @property
    def sigma(self) -> float:
        """The lognormal's shape parameter, sqrt(ln(1 + cv^2))."""
        return math.sqrt(math.log1p((self.cv or 0) ** 2))

    @property
    def squared_cv(self) -> float:
        """The squared coefficient of variation, variance / mean^2."""
        return 1.0 if self.distribution == "exponential" else (self.cv or 0) ** 2

    def draw_samples(self, rng: np.random.Generator, count: int) -> FloatVector:
        match self.distribution:
            case "exponential":
                return rng.exponential(self.mean, count)
            case "fixed":
                return np.full(count, self.mean)
            case "lognormal":
                return self.mean * rng.lognormal(-(self.sigma**2) / 2, self.sigma, count)
