"""Value iteration, written once over the algebra of `planner.diagrams`."""
