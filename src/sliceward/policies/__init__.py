"""Trained policies: plain arrays that the engine evaluates, one module per kind."""
