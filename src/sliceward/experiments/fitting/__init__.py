"""Fit a scenario with generated demand to a trace. docs/traces.md describes the method."""

from sliceward.experiments.fitting.fit import Fit, fit_trace

__all__ = ["Fit", "fit_trace"]
