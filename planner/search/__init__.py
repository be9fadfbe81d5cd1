"""Anytime searches for the best fixed choices: plans, marginal MAP and stochastic SAT."""
