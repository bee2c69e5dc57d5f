"""Online estimators of each class's arrival rate, mean duration and sites. They discard outdated observations."""

import numpy as np
from scipy.special import chdtri, xlogy

from sliceward.arrays import BoolMatrix, FloatMatrix, FloatVector, IntVector
from sliceward.scenario.trace import NO_SITE

_CHANGE_SIGNIFICANCE = 1e-5  # of the likelihood-ratio test, per candidate change point
_MAX_BLOCK_COUNT = 400  # beyond this, the older half are merged in pairs
_DURATION_WINDOW = 2000  # the number of a class's ended slices over which a weight decays by 1 / e
_SITE_WINDOW = 10_000  # the same, for its arrivals


class ArrivalRateEstimator:
    """Poisson rates since the last change point: `counts` / `elapsed`."""

    def __init__(self, class_count: int) -> None:
        self.blocks: FloatMatrix = np.zeros((0, class_count + 1))  # arrivals by class, then elapsed time
        self._critical_value = chdtri(class_count, _CHANGE_SIGNIFICANCE) / 2

    def add_block(self, arrivals: FloatVector, elapsed: float) -> None:
        """Append a block, and drop those before the most likely change point if it is significant."""
        blocks = np.vstack([self.blocks, np.append(arrivals, elapsed)])
        prefix_sums = np.cumsum(blocks, axis=0)
        before, total = prefix_sums[:-1], prefix_sums[-1]
        log_ratios = _fit_poisson(before) + _fit_poisson(total - before) - _fit_poisson(total)
        if len(log_ratios) and log_ratios.max() > self._critical_value:
            blocks = blocks[log_ratios.argmax() + 1 :]
        if len(blocks) > _MAX_BLOCK_COUNT:
            half = _MAX_BLOCK_COUNT // 2
            blocks = np.vstack([blocks[:half:2] + blocks[1:half:2], blocks[half:]])
        self.blocks = blocks

    @property
    def counts(self) -> FloatVector:
        return np.asarray(self.blocks[:, :-1].sum(axis=0))

    @property
    def elapsed(self) -> float:
        return float(self.blocks[:, -1].sum())


def _fit_poisson(blocks: FloatMatrix) -> FloatVector:
    """Return each block's maximum log-likelihood, sum n * log(n / t), without the terms that cancel in a ratio."""
    counts = blocks[..., :-1]
    return np.asarray(xlogy(counts, counts / np.maximum(blocks[..., -1:], 1e-100)).sum(axis=-1))


class DurationEstimator:
    """The exponential mean under right censoring: running time / ended slices. An active slice adds only time."""

    def __init__(self, class_count: int) -> None:
        self.totals: FloatMatrix = np.zeros((2, class_count))  # running times, then ended counts

    def add_block(self, running_times: FloatVector, ended_counts: FloatVector) -> None:
        self.totals = self.totals * np.exp(-ended_counts / _DURATION_WINDOW) + [running_times, ended_counts]

    @property
    def ended_counts(self) -> FloatVector:
        return np.asarray(self.totals[1])

    @property
    def means(self) -> FloatVector:
        """By class, with a prior of one slice of the pooled mean, so that it is defined before any slice ends."""
        times, counts = self.totals
        return np.asarray((times + (times.sum() / max(counts.sum(), 1) or 1.0)) / (counts + 1))


class SiteEstimator:
    """Each class's distribution of sites, from counts that decay as more of its requests arrive."""

    def __init__(self, is_eligible: BoolMatrix) -> None:
        """`is_eligible` is class x node. It has the prior's nodes, and none for a class without a site."""
        self.counts: FloatMatrix = np.zeros(is_eligible.shape)
        self._prior = is_eligible / np.maximum(is_eligible.sum(axis=1, keepdims=True), 1)
        self._classes = is_eligible.any(axis=1)

    def add_block(self, classes: IntVector, sites: IntVector) -> None:
        has_site = self._classes[classes] & (sites != NO_SITE)
        if has_site.any():
            arrivals = np.bincount(classes[has_site], minlength=len(self.counts))
            self.counts *= np.exp(-arrivals / _SITE_WINDOW)[:, None]
            np.add.at(self.counts, (classes[has_site], sites[has_site]), 1)

    @property
    def shares(self) -> FloatMatrix:
        """Class x node. The prior counts as one request, and one more for each site seen only once (Good-Turing)."""
        prior_counts = 1 + ((self.counts > 0.5) & (self.counts <= 1)).sum(axis=1, keepdims=True)
        weights = self.counts + prior_counts * self._prior
        return np.asarray(weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-100))
