"""Policies as rules in the planner's language: reading, following and finding them."""
