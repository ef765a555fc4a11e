"""Numba helpers and random streams."""
