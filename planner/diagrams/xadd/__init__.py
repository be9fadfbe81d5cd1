"""Piecewise polynomials over finite and real variables, in exact arithmetic."""
