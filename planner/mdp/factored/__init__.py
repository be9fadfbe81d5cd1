"""Approximate value iteration in which the value is a sum of local terms."""
