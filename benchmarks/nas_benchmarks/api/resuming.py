"""Carrying on with a stored run."""

import contextlib
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from nas_agents import make_agent
from nas_benchmarks.fingerprints.fingerprint import noting_side_effects
from nas_benchmarks.reporting.folder import check_run_folder
from nas_benchmarks.runs.plan import Compute, Plan
from nas_benchmarks.runs.results import Folder, Results
from nas_benchmarks.runs.store import Run
from nas_benchmarks.study import changes, planning, running
from nas_benchmarks.study.arms import Agents, Arm, Wrapper, labelled
from nas_benchmarks.study.environments import AnyEnvironment
from nas_benchmarks.study.methods import Benchmark, Entries, each_on_each, listed
from nas_gym import ArgumentError, checks
from nas_gym.search.rules import checked_budget
from nas_gym.wrappers import Record


def resume(
    out: Folder,
    *,
    queries: int | None = None,
    proposals: int | None = None,
    cost: float | None = None,
    minutes: float | None = None,
    retry_failed: bool = False,
    same_scores: bool = False,
    workers: int | None = None,
    ray: str | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    task: AnyEnvironment | None = None,
    benchmarks: Entries | None = None,
    agents: Agents | None = None,
    wrappers: Sequence[Wrapper | str] | None = None,
    progress: bool = False,
) -> Results:
    """Carry on with the run in a folder, under its own budget or a larger one.

        resume("runs/mine", queries=100)

    Args:
        out: The run's folder.
        queries: A larger budget of queries.
        proposals: A larger budget of proposals.
        cost: A larger budget of cost.
        minutes: A larger budget of minutes.
        retry_failed: Whether to run the failed trials again, each in its old place.
        same_scores: Go on although your code or values have changed, since no score has.
        workers: Processes. By default, as many as before.
        ray: The address of a Ray cluster. By default as before, and "" leaves the cluster.
        env_kwargs: Where data has moved to.
        task: As it was given to `compare`. This and the next three are needed only if they cannot
            be imported by name.
        benchmarks: As they were given to `suite`.
        agents: As they were given.
        wrappers: As they were given.
        progress: Whether to show a progress bar.
    """
    folder = Path(out).expanduser().absolute()
    larger = checked_budget(queries=queries, proposals=proposals, cost=cost, minutes=minutes)
    retry_failed = checks.flag("retry_failed", retry_failed)
    same_scores = checks.flag("same_scores", same_scores)
    with Run(folder, write=True) as run:
        check_run_folder(folder)
        plan = _with_data_moved(run.plan(), env_kwargs or {})
        earlier = run.blanks()
        plan = replace(
            plan,
            rules=plan.rules | changes.extended(earlier, larger),
            compute=_on_other_workers(plan.compute, workers, ray),
        )
        with _where_it_began(plan), noting_side_effects():
            arms = _arms(plan, earlier, task, benchmarks, agents, wrappers, same_scores)
            arms = running.take_up(run, plan, arms, same_scores, retry_failed=retry_failed)
            return running.carry_on(run, plan, arms, progress, retry_failed)


def _on_other_workers(compute: Compute, workers: int | None, ray: str | None) -> Compute:
    if ray is not None:
        compute = replace(compute, ray=ray or None, gpus=compute.gpus if ray else 0)
    if workers is not None:
        compute = replace(compute, workers=workers, gpus=compute.gpus if workers else 0)
    return compute


def _with_data_moved(plan: Plan, given: Mapping[str, Any]) -> Plan:
    """An argument that differs between the benchmarks of a suite stays as each one has it."""
    moved = {key: _from_here(value) for key, value in given.items()}
    owns = [own for _, own, _ in plan.benchmarks.values()]
    common = {key for key in moved if len({repr(own[key]) for own in owns if key in own}) == 1}
    benchmarks = {
        title: (name, {key: value for key, value in own.items() if key not in common}, rules)
        for title, (name, own, rules) in plan.benchmarks.items()
    }
    return replace(plan, env_kwargs=plan.env_kwargs | moved, benchmarks=benchmarks)


def _from_here(value: Any) -> Any:
    is_path = isinstance(value, str | Path) and Path(value).exists()
    return str(Path(value).absolute()) if is_path else value


@contextlib.contextmanager
def _where_it_began(plan: Plan) -> Iterator[None]:
    """Relative paths start there, and the user's modules may be there or in the present folder."""
    added = [folder for folder in (str(Path.cwd()), plan.folder) if folder not in sys.path]
    sys.path += added
    try:
        with contextlib.chdir(plan.folder if Path(plan.folder).is_dir() else "."):
            yield
    finally:
        sys.path[:] = [folder for folder in sys.path if folder not in added]


def _arms(
    plan: Plan,
    earlier: dict[str, Record],
    task: AnyEnvironment | None,
    entries: Entries | None,
    agents: Agents | None,
    wrappers: Sequence[Wrapper | str] | None,
    same_scores: bool,
) -> list[Arm]:
    if plan.experiment:
        from nas_benchmarks.study import experiments  # It loads Matplotlib.

        return experiments.arms_of(plan)
    if plan.folds:
        raise ArgumentError(
            "this run's agents were trained for it: make the same call to cross_validate"
        )
    shared = plan.env_kwargs
    benchmarks = {title: Benchmark(*stored) for title, stored in plan.benchmarks.items()}
    if entries is not None:
        benchmarks = listed(entries, shared)
    elif task is not None and "" in benchmarks:
        held = getattr(task, "arguments", None) or {}  # A task that is built has had its arguments.
        shared = {k: v for k, v in (shared | benchmarks[""].arguments).items() if k not in held}
        benchmarks = {"": Benchmark(task, {}, {})}
    missing = []
    if any(benchmark.env is None for benchmark in benchmarks.values()):
        missing.append("task" if "" in benchmarks else "benchmarks")
    if agents is None and not all(name for name, _ in plan.agents.values()):
        missing.append("agents")
    if wrappers is None and not all(plan.wrappers):
        missing.append("wrappers")
    if missing:
        raise ArgumentError(
            f"this run's {' and '.join(missing)} cannot be imported by name: from Python, call "
            f"nas_benchmarks.resume(DIR, {', '.join(f'{what}=...' for what in missing)})"
        )
    if agents is None:
        agents = {k: make_agent(str(name), **given) for k, (name, given) in plan.agents.items()}
    if wrappers is None:
        wrappers = list(map(str, plan.wrappers))
    applied = planning.loaded_wrappers(wrappers)
    methods = each_on_each(labelled(agents), benchmarks, shared)
    return planning.arms_of(plan, methods, applied, earlier, same_scores)
