"""The dynamic Bayesian network that every reader yields. It knows no format and no diagram."""
