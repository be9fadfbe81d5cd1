"""A policy from simulation and a proven bound, for finite models of any size."""
