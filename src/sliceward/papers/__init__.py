"""Reproductions of two papers: their experiments, figures and claims."""
