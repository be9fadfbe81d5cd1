"""Solvers for Markov decision processes whose state is in view."""
