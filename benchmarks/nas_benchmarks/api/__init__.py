"""The Python calls, a file for each kind. Users import them from `nas_benchmarks`."""
