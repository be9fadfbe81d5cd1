"""Stochastic SAT: the chance of satisfying clauses, under max, min and mean quantifiers."""
