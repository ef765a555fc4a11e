"""What the experiments import."""

from collections.abc import Callable

from nas_benchmarks.calls import _report
from nas_benchmarks.runs.plan import Plan
from nas_benchmarks.runs.results import Folder, Results
from nas_benchmarks.runs.store import Run
from nas_benchmarks.study import running
from nas_benchmarks.study.arms import Arm

stored_plan = Run.plan


def start(
    plan: Plan, build: Callable[[], list[Arm]], out: Folder | None, progress: bool
) -> Results:
    return running.start(plan, build, out, progress, _report)
