"""Heuristic search from the initial state, for any finite model."""
