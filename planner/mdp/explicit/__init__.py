"""The solvers for total reward, average reward and budgets, which mostly need an explicit graph."""
