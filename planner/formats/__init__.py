"""Readers and writers of files. `registry` has the table of the formats that hold a model."""
