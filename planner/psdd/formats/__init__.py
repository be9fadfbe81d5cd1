"""The files of constraints, circuits and data."""
