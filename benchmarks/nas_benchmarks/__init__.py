"""Run searches and compare agents. The command line is a thin layer over these calls."""

from nas_benchmarks.study import Results, compare, load_results, search

__all__ = ["Results", "compare", "load_results", "search"]
