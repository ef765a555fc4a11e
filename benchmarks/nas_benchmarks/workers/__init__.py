"""Processes and Ray actors that run jobs."""
