"""Solvers that need an MDP as an explicit graph: total reward, average reward and budgets."""
