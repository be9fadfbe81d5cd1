"""Text, DOT and plots of models, diagrams, solutions and bounds."""
