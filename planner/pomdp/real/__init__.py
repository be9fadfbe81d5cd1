"""Beliefs and values as XADDs, for real states and real observations."""
