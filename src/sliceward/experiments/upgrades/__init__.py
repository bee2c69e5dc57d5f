"""Which capacity increases pay: candidates from a linear program, confirmed by simulation."""
