"""The evaluation of a policy: simulation, metrics and the decision log."""
