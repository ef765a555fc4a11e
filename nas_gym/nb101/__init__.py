"""NAS-Bench-101 (Ying et al., 2019), read without TensorFlow."""

from nas_gym.nb101.cell import cell_hash, decode, encode
from nas_gym.nb101.table import Cell, NASBench101

__all__ = ["Cell", "NASBench101", "cell_hash", "decode", "encode"]
