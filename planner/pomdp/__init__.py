"""Partially observable processes: point-based value iteration, and the use of its result."""
