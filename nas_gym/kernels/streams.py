"""One random stream per row of a batch, so that a seed's draws never depend on its neighbours.

A stream is the 64-bit state of a SplitMix64 generator. Kernels advance it in place.
"""

import math
import zlib
from collections.abc import Sequence

import numpy as np

from nas_gym.kernels.jit import Array, inner


def seed_streams(seeds: Sequence[int], purpose: str) -> Array:
    """Return a random stream for each seed, as an array of states.

    Args:
        seeds: The seeds of the searches.
        purpose: Any word. The streams of one seed for different purposes are independent.
    """
    key = (zlib.crc32(purpose.encode()),)
    states = [np.random.SeedSequence(s, spawn_key=key).generate_state(1, np.uint64) for s in seeds]
    return np.concatenate(states)


@inner
def mix(x: np.uint64) -> np.uint64:
    """SplitMix64's finaliser: a bijection in which every output bit depends on every input bit."""
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


@inner
def uniform(streams: Array, row: int) -> float:
    """Return a draw from 0 up to, but not including, 1.

    Args:
        streams: What `seed_streams` returned.
        row: The stream to draw from.
    """
    streams[row] += np.uint64(0x9E3779B97F4A7C15)
    return float(np.int64(mix(streams[row]) >> np.uint64(11))) * 2.0**-53


@inner
def below(streams: Array, row: int, count: int) -> int:
    """Return an integer from 0 to count - 1.

    Args:
        streams: What `seed_streams` returned.
        row: The stream to draw from.
        count: The number of possible values.
    """
    return int(uniform(streams, row) * count)


@inner
def normal(streams: Array, row: int) -> float:
    """Return a standard normal draw, by the Box-Muller transform.

    Args:
        streams: What `seed_streams` returned.
        row: The stream to draw from.
    """
    radius = math.sqrt(-2.0 * math.log(1.0 - uniform(streams, row)))
    return radius * math.cos(2.0 * math.pi * uniform(streams, row))
