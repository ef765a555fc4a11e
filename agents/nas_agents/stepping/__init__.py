"""Helpers for agents that step an environment themselves."""
