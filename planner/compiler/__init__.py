"""A model's probabilities, rewards and constraints as diagrams, checked in every state."""
