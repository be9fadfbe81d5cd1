"""The Python interface, which the commands use too. The package `planner` exports its functions."""
