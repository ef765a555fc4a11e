"""PyTorch networks for the benchmarks' architectures."""
