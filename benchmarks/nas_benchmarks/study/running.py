"""Running a plan, in a run folder or without one."""

import sys
from collections.abc import Callable
from pathlib import Path

from nas_benchmarks.runs.plan import Compute, Plan, as_json
from nas_benchmarks.runs.results import Folder, Results
from nas_benchmarks.runs.store import Run
from nas_benchmarks.study.arms import Arm
from nas_benchmarks.study.schedule import Schedule
from nas_gym import ArgumentError
from nas_gym.search.record_files import SUFFIX, writable_folder
from nas_gym.wrappers import Record

Report = Callable[[Results, Path, Plan], Results]


def blank_records(arms: list[Arm], compute: Compute) -> list[Record]:
    if (compute.parallel or 1) > 1 and not arms[0].trained:
        raise ArgumentError("parallel is for trained tasks; on a lookup task, use simulate")
    if compute.parallel is None and (compute.workers or 1) > 1 and not arms[0].trained:
        print("One search of a lookup task needs no workers; see --simulate.", file=sys.stderr)
    return [arm.blank_record for arm in arms]


def start(
    plan: Plan, build: Callable[[], list[Arm]], out: Folder | None, progress: bool, report: Report
) -> Results:
    """The plan is stored before the data loads, so that even an early kill can be resumed."""
    if out is None:
        arms = build()
        blank_records(arms, plan.compute)
        return Schedule(arms, plan.seeds, plan.compute, None).run(progress)
    existed = isinstance(out, str | Path) and Path(out).expanduser().exists()
    folder = writable_folder(out)
    with Run(folder, write=True, create=True) as run:
        if run.started:
            raise ArgumentError(f"{out} holds another run: resume it, or choose another folder")
        try:
            if any(folder.glob(f"*{SUFFIX}")) or (folder / "model").exists():
                raise ArgumentError(f"{out} holds another run's results: choose another folder")
            run.set_plan(plan, [])
            arms = build()
            run.set_plan(plan, blank_records(arms, plan.compute))
        except Exception:
            run.discard()
            if not existed:
                folder.rmdir()
            raise
        return report(Schedule(arms, plan.seeds, plan.compute, run).run(progress), folder, plan)


def extended(earlier: dict[str, Record], larger: dict[str, float]) -> dict[str, float]:
    """Limits may only rise: a lower or a new one could cut off finished evaluations."""
    budget: dict[str, float] = {}
    for blank in earlier.values():
        budget = blank.protocol["budget"]
        for name, limit in larger.items():
            if limit < budget.get(name, float("inf")):
                has = ", ".join(f"{key}={value:g}" for key, value in budget.items())
                raise ArgumentError(f"resume can only raise this run's budget, which is {has}")
    return budget | larger if larger else {}


def refuse_changes(folder: Path, plan: Plan, earlier: dict[str, Record], arms: list[Arm]) -> None:
    """Whatever would make the stored results mean something else."""
    if not earlier:
        return
    if list(earlier) != [arm.label for arm in arms]:
        raise ArgumentError(f"cannot resume {folder}: its agents are {', '.join(earlier)}")
    notices: dict[str, None] = {}
    for arm in arms:
        was, blank = earlier[arm.label], arm.blank_record
        name, given = plan.agents.get(arm.label, (arm.label, {}))
        defaults = was.settings.keys() - {*given, *arm.agent._given, "trained"} if name else set()
        before, now = was.protocol | was.settings, as_json(blank.protocol | blank.settings)
        if plan.began_in_format > 1:
            before = {"choices": was.about.choices, "limit": None, "objectives": None} | before
            now = {"choices": blank.about.choices} | now
        for key in {"wrappers": None} | before:
            if before.get(key) == now.get(key) or key == "budget":
                continue
            if key in ("version", "code"):
                notices["nas-gym's version" if key == "version" else "the objective's code"] = None
            elif key in defaults and not arm.agent.needs_training:
                notices[f"a default of {arm.label}"] = None
            else:
                raise ArgumentError(
                    f"cannot resume {folder}: {'the data' if key == 'checksum' else key} has "
                    f"changed, from {before.get(key)!s:.200} to {now.get(key)!s:.200}"
                )
    for what in notices:
        print(f"Warning: {what} has changed; earlier results are kept.", file=sys.stderr)
