"""Merge the states that behave alike, one group of variables at a time."""
