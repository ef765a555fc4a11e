"""Numba helpers and random streams, for tasks and agents that run many seeds at once."""

from nas_gym.kernels.jit import kernel
from nas_gym.kernels.streams import below, normal, seed_streams, uniform

__all__ = ["below", "kernel", "normal", "seed_streams", "uniform"]
