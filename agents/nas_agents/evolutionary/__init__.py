"""Populations and mutations, for the agents that breed architectures."""
