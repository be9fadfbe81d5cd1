"""The states that the initial state can reach, which are those that get solved."""
