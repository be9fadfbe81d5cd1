"""A solution, its policy and its value function, and the folder that stores them."""
