"""Batch runs: suites, the processes that do them, and reports."""
