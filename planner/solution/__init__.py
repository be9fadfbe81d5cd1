"""A finished solution: store it, query it and draw it."""
