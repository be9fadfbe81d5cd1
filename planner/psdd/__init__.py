"""Probabilistic sentential decision diagrams: distributions over what a constraint allows."""
