"""Run searches and compare agents. The command line is a thin layer over these calls."""

import pkgutil
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nas_benchmarks.experiments.experiment import report, reproduce
    from nas_benchmarks.prediction import predict
    from nas_benchmarks.runs.results import Results, load_results
    from nas_benchmarks.study.calls import compare, resume, search

__all__ = [
    "Results",
    "compare",
    "load_results",
    "predict",
    "report",
    "reproduce",
    "resume",
    "search",
]
_MODULES = {
    **dict.fromkeys(("report", "reproduce"), "experiments.experiment"),
    **dict.fromkeys(("Results", "load_results"), "runs.results"),
    **dict.fromkeys(("compare", "resume", "search"), "study.calls"),
    "predict": "prediction",
}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that workers and --help never wait for the plotting libraries."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return pkgutil.resolve_name(f"{__name__}.{_MODULES[name]}:{name}")
