"""Conformant planning: the best sequence of actions for an agent that sees nothing."""
