"""The policies that the policy-gradient agents train, as Numba kernels."""
