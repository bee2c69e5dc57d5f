"""Training and evaluation over replications and grids, with results as plain data."""
