"""Find and prove the symmetries of a model, and make its quotient by interchangeable objects."""
