"""Run searches and compare agents. The command line is a thin layer over these calls."""

import pkgutil
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nas_benchmarks.experiment import report, reproduce
    from nas_benchmarks.study import Results, compare, load_results, search

__all__ = ["Results", "compare", "load_results", "report", "reproduce", "search"]


def __getattr__(name: str) -> Any:
    """Imports on first use, so that workers and --help never wait for the plotting libraries."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = "experiment" if name in ("report", "reproduce") else "study"
    return pkgutil.resolve_name(f"{__name__}.{module}:{name}")
