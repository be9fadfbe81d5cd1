"""A model with real variables as XADDs, checked throughout its box."""
