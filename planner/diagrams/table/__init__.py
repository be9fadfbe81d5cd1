"""Functions as dense tables, for models whose values have no structure to exploit."""
