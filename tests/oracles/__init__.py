"""Random models, and slow solvers for them that share no code with the engine."""
