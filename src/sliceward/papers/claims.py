"""A paper's claims, each tested by comparing a confidence interval with a range."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from sliceward.arrays import FloatVector
from sliceward.experiments.statistics import Estimate, estimate_mean
from sliceward.report.formatting import JsonMapping

VERDICT_CRITERION = (
    "A claim holds if its whole 95% interval over the seeds lies in the range beside it, fails if all of it lies "
    "outside, and is otherwise undecided. A gain or size that the paper states is allowed to be a tenth off. "
    "Policies meet the same requests under one seed, and are compared seed by seed."
)
RELATIVE_TOLERANCE = 0.1
GAIN_FORMAT, SHARE_FORMAT, RATIO_FORMAT, NUMBER_FORMAT = "{:+z.1%}", "{:.1%}", "{:,.4g}x", "{:.3g}"


@dataclass(frozen=True)
class Claim:
    """The statement `text`, which asserts that `measured` lies in (`lower_limit`, `upper_limit`]."""

    text: str
    measured: Estimate
    number_format: str
    lower_limit: float = -math.inf
    upper_limit: float = math.inf
    is_censored: bool = False  # `measured` is only a lower bound on the true value

    @property
    def verdict(self) -> Literal["holds", "fails", "undecided"]:
        """Whether the 95% interval lies inside the limits, outside them, or neither."""
        low, high = self.measured["low"], math.inf if self.is_censored else self.measured["high"]
        if low is None:
            return "undecided"
        if self.lower_limit < low and high <= self.upper_limit:
            return "holds"
        return "fails" if high <= self.lower_limit or low >= self.upper_limit else "undecided"

    def to_row(self) -> dict[str, str]:
        """Return the claim's row in the report's table."""
        mean, low, high = (self._format_value(self.measured[key]) for key in ("mean", "low", "high"))
        limits = (("over", self.lower_limit), ("under", self.upper_limit))
        conditions = [f"{side} {self._format_value(limit)}" for side, limit in limits if math.isfinite(limit)]
        return {
            "claim": self.text,
            "verdict": self.verdict,
            "measured": f"at least {mean}" if self.is_censored else mean,
            "95% interval": f"{low} to {high}",
            "holds if": ", ".join(conditions),
        }

    def to_dict(self) -> dict[str, Any]:
        """Return the claim's entry in results.json."""
        return {
            "claim": self.text,
            "verdict": self.verdict,
            "measured": self.measured,
            "understated": self.is_censored,
            "least": self.lower_limit if math.isfinite(self.lower_limit) else None,
            "most": self.upper_limit if math.isfinite(self.upper_limit) else None,
        }

    def _format_value(self, value: float | None) -> str:
        return "-" if value is None else self.number_format.format(value) if value else "0"


def build_gain_claim(text: str, values: FloatVector, baseline: FloatVector, stated_gain: float = 0) -> Claim:
    """Claim that (`values` - `baseline`) / mean(`baseline`) exceeds `stated_gain`, less the tolerance.

    The arrays are paired by seed. The divisor is the mean because one seed's baseline may be zero.
    """
    gain = estimate_mean((values - baseline) / baseline.mean())
    return Claim(text, gain, GAIN_FORMAT, (1 - RELATIVE_TOLERANCE) * stated_gain)


def build_value_claim(text: str, values: FloatVector, stated_value: float) -> Claim:
    """Claim that the mean of `values` is within `RELATIVE_TOLERANCE` of `stated_value`."""
    lower, upper = (1 - RELATIVE_TOLERANCE) * stated_value, (1 + RELATIVE_TOLERANCE) * stated_value
    return Claim(text, estimate_mean(values), NUMBER_FORMAT, lower, upper)


def estimate_geometric_mean(ratios: ArrayLike) -> Estimate:
    """Return exp(mean(log(`ratios`))), with the interval computed on the logarithms."""
    logarithms = estimate_mean(np.log(ratios))
    return {key: None if value is None else np.exp(value).tolist() for key, value in logarithms.items()}


def get_seed_values(estimate: JsonMapping) -> FloatVector:
    return np.array(estimate["values"], float)
