"""The Bellman backup, with one implementation for each way to store a value function."""
