"""The writer of decision processes for each file extension."""

from planner.formats.registry import writable
from planner.model.mdp import Model

WRITERS = {suffix: each.write for suffix, each in writable(Model).items()}
