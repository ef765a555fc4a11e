"""Run searches and compare agents. The command line is a thin layer over these calls."""

import pkgutil
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nas_benchmarks.api.prediction import predict
    from nas_benchmarks.api.ranking import leaderboard
    from nas_benchmarks.api.reporting import report, reproduce
    from nas_benchmarks.api.resuming import resume
    from nas_benchmarks.api.searching import compare, cross_validate, search, suite
    from nas_benchmarks.api.training import train
    from nas_benchmarks.ranking.board import Leaderboard
    from nas_benchmarks.reporting.figures import plot
    from nas_benchmarks.reporting.frames import curve_frame, seed_frame
    from nas_benchmarks.runs.results import Results, load_results

__all__ = [
    "Leaderboard",
    "Results",
    "compare",
    "cross_validate",
    "curve_frame",
    "leaderboard",
    "load_results",
    "plot",
    "predict",
    "report",
    "reproduce",
    "resume",
    "search",
    "seed_frame",
    "suite",
    "train",
]
_MODULES = {
    **dict.fromkeys(("report", "reproduce"), "api.reporting"),
    **dict.fromkeys(("Results", "load_results"), "runs.results"),
    **dict.fromkeys(("compare", "cross_validate", "search", "suite"), "api.searching"),
    **dict.fromkeys(("curve_frame", "seed_frame"), "reporting.frames"),
    "leaderboard": "api.ranking",
    "Leaderboard": "ranking.board",
    "plot": "reporting.figures",
    "resume": "api.resuming",
    "predict": "api.prediction",
    "train": "api.training",
}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that workers and --help never wait for the plotting libraries."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return pkgutil.resolve_name(f"{__name__}.{_MODULES[name]}:{name}")
