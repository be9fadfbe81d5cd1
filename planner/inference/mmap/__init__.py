"""Marginal MAP: the values of some variables that are most likely once the rest are summed out."""
