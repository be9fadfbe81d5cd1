"""Beliefs as ADDs, and alpha functions as ADDs or AADDs."""
