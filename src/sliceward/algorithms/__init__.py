"""Algorithms: each has settings, and trains a policy for a scenario."""
