"""The planner's own language."""
