"""Compiles a model with wide integers to arrays, by evaluating its expressions over whole axes."""
