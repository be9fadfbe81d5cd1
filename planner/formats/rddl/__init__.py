"""RDDL, the language of the probabilistic planning competitions."""
