"""Put a solution to use in its model: roll it out, weigh each action, or evaluate a policy."""
