"""What the agents that use past data sets have in common."""
