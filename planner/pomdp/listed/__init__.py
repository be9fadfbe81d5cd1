"""Beliefs and values as vectors over a list of states."""
