"""The states that the first state can reach, which are those that get solved."""
