"""Selects the best of several policies by successive halving, on simulations with common random numbers."""

from collections.abc import Sequence
from math import ceil, log2
from typing import NamedTuple

import numpy as np

from sliceward.algorithms.samplers import ReplaySampler, RequestSampler
from sliceward.arrays import FloatMatrix, FloatVector
from sliceward.policies.base import Policy

_MAX_SAMPLES = 30  # per round and fold
_SAMPLES_PER_ROUND = 2  # that the first round should have work for
_MIN_MARGIN = 0.0005  # in gain, which is about half the relative difference in profit


class Fold(NamedTuple):
    """Requests, and each candidate's policy to simulate on them."""

    sampler: RequestSampler | ReplaySampler
    policies: Sequence[Policy]


class Winner(NamedTuple):
    """A gain is (p - g) / (|p| + |g|), for the profit rates p of a policy and g of the baseline."""

    candidate: int
    gain: float  # the mean
    error: float  # the standard error of that mean: between the folds if there are several, else the samples


class Race(NamedTuple):
    """Work is measured as in `SimulationResult`."""

    baseline: Policy
    rng: np.random.Generator
    work_per_request: float  # about, for a candidate

    def select_winner(
        self, folds: Sequence[Fold], work: float, keeps_first: bool, min_samples: int
    ) -> Winner:
        """Drop the worse half of the candidates until one is left or `work` is spent.

        With `keeps_first`, another wins only if it is ahead of the first by the standard error of their difference.
        """
        remaining = np.arange(len(folds[0].policies))
        round_work = work / max(ceil(log2(len(remaining))), 1) / len(folds)
        sample_count = len(remaining) * max(min_samples, _SAMPLES_PER_ROUND)
        size = int(round_work / (sample_count * self.work_per_request))
        gains = [np.zeros((0, len(remaining))) for _ in folds]
        while True:
            for index, (sampler, policies) in enumerate(folds):
                fold = Fold(sampler, [policies[candidate] for candidate in remaining.tolist()])
                new_gains, spent = self._measure_gains(
                    fold, size, round_work, min_samples - len(gains[index])
                )
                gains[index], work = np.vstack([gains[index], new_gains]), work - spent
            rows = (
                gains[0] if len(folds) == 1 else np.array([fold_gains.mean(axis=0) for fold_gains in gains])
            )
            # A gain that varies between parts of a trace is less likely to last.
            scores = rows.mean(axis=0) - (len(folds) > 1) * _compute_error(rows)
            if keeps_first and remaining[0] == 0:
                scores[1:] -= np.maximum(_compute_error(rows[:, 1:] - rows[:, :1]), _MIN_MARGIN)
            order = np.argsort(-scores, kind="stable")
            if len(remaining) <= 2 or work <= 0:
                best = order[0]
                return Winner(
                    int(remaining[best]), float(rows[:, best].mean()), float(_compute_error(rows)[best])
                )
            kept = np.sort(order[: ceil(len(order) / 2)])
            remaining, gains = remaining[kept], [fold_gains[:, kept] for fold_gains in gains]

    def _measure_gains(
        self, fold: Fold, size: int, work: float, min_samples: int
    ) -> tuple[FloatMatrix, float]:
        """Return the gains, sample x policy, on samples of about `size` requests, and the work that they took."""
        gains, spent = [], 0.0
        while True:
            sample = fold.sampler.draw_sample(self.rng, size)
            (baseline, *rates), works = zip(
                *map(sample.simulate_policy, (self.baseline, *fold.policies)), strict=True
            )
            gains.append((np.array(rates) - baseline) / np.maximum(np.abs(rates) + abs(baseline), 1e-300))
            spent += sum(works)
            if len(gains) >= min_samples and (spent + sum(works) / 2 > work or len(gains) >= _MAX_SAMPLES):
                return np.array(gains), spent


def _compute_error(rows: FloatMatrix) -> FloatVector:
    """Return the standard error of each column's mean, or 0 for a single row."""
    return np.asarray(rows.std(axis=0) / np.sqrt(max(len(rows) - 1, 1)))
