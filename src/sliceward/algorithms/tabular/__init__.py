"""Tabular Q-learning and its variants."""
