"""Planning from a model of demand, which is given (`planner`) or estimated (`adaptive`)."""
