"""Start searches, and resume them."""

import contextlib
import dataclasses
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from nas_agents import Agent, import_name, make_agent
from nas_benchmarks.runs.plan import Compute, Plan, seed_list
from nas_benchmarks.runs.results import Folder, Results
from nas_benchmarks.runs.store import Run
from nas_benchmarks.study.arms import Arm, as_json, environment
from nas_benchmarks.study.schedule import Schedule
from nas_gym import ArgumentError, DataError, Objective, checks
from nas_gym.search.record_files import SUFFIX, writable_folder
from nas_gym.search.rules import checked_budget
from nas_gym.wrappers import Record

Agents = Sequence[str | Agent] | Mapping[str, str | Agent]


def _labelled(agents: Agents) -> dict[str, Agent]:
    listed = list(agents.values() if isinstance(agents, Mapping) else agents or ())
    if isinstance(agents, str) or not listed or not all(isinstance(a, str | Agent) for a in listed):
        checks.refuse("agents", "names or Agents, in a list or in a dictionary by label", agents)
    names = (a if isinstance(a, str) else a.name or type(a).__name__ for a in listed)
    labelled: dict[str, Agent] = {}
    for label, agent in zip(agents if isinstance(agents, Mapping) else names, listed, strict=True):
        if checks.text("each label", label) in labelled:
            raise ArgumentError(f"agents lists {label} twice")
        labelled[label] = make_agent(agent) if isinstance(agent, str) else agent
    return labelled


def _arms(plan: Plan, env: str | Objective, agents: dict[str, Agent]) -> list[Arm]:
    spec = environment(env, plan.env_kwargs)
    return [Arm(label, agent, spec, plan.rules, plan.simulate) for label, agent in agents.items()]


def _blank_records(arms: list[Arm], compute: Compute) -> list[Record]:
    if (compute.parallel or 1) > 1 and not arms[0].trained:
        raise ArgumentError("parallel is for trained tasks; on a lookup task, use simulate")
    if compute.parallel is None and (compute.workers or 1) > 1 and not arms[0].trained:
        print("One search of a lookup task needs no workers; see --simulate.", file=sys.stderr)
    return [arm.blank_record for arm in arms]


def _reported(results: Results, plan: Plan, folder: Path) -> Results:
    from nas_benchmarks.experiments.experiment import write_report

    return write_report(results, folder, plan)


def start(
    plan: Plan, build: Callable[[], list[Arm]], out: Folder | None, progress: bool
) -> Results:
    """The plan is stored before the data loads, so that even an early kill can be resumed."""
    if out is None:
        arms = build()
        _blank_records(arms, plan.compute)
        return Schedule(arms, plan.seeds, plan.compute, None).run(progress)
    existed = isinstance(out, str | Path) and Path(out).expanduser().exists()
    folder, stored = writable_folder(out), as_json(dataclasses.asdict(plan))
    with Run(folder, write=True, create=True) as run:
        if run.started:
            raise ArgumentError(f"{out} holds another run: resume it, or choose another folder")
        try:
            if any(folder.glob(f"*{SUFFIX}")) or (folder / "model").exists():
                raise ArgumentError(f"{out} holds another run's results: choose another folder")
            run.set_plan(stored, [])
            arms = build()
            run.set_plan(stored, _blank_records(arms, plan.compute))
        except Exception:
            run.discard()
            if not existed:
                folder.rmdir()
            raise
        return _reported(Schedule(arms, plan.seeds, plan.compute, run).run(progress), plan, folder)


def compare(
    env: str | Objective,
    agents: Agents,
    *,
    seeds: int | Iterable[int] = 20,
    env_kwargs: Mapping[str, Any] | None = None,
    queries: int | None = None,
    proposals: int | None = None,
    cost: float | None = None,
    minutes: float | None = None,
    patience: int = 2000,
    keep: str = "improvements",
    workers: int | None = None,
    parallel: int | None = 1,
    simulate: int | None = None,
    ray: str | None = None,
    cpus: float | None = None,
    gpus: float = 0,
    out: Folder | None = None,
    progress: bool = False,
) -> Results:
    """Run each agent on each seed under one budget. With `out`, save the run and a report."""
    labelled = _labelled(agents)
    budget = checked_budget(queries=queries, proposals=proposals, cost=cost, minutes=minutes)
    plan = Plan(
        seed_list(seeds),
        {**budget, "patience": patience, "keep": keep},
        dict(env_kwargs or {}),
        Compute(workers, parallel, ray, cpus, gpus),
        simulate,
        env.import_name() if isinstance(env, Objective) else env,
        {label: import_name(agent) for label, agent in labelled.items()},
    )
    return start(plan, lambda: _arms(plan, env, labelled), out, progress)


def search(env: str | Objective, agent: str | Agent, *, seed: int = 0, **options: Any) -> Record:
    """One search, with a trial on each worker and every evaluation recorded.

    Takes the options of `compare`.
    """
    options = {"keep": "evaluations", "parallel": None, **options}
    ((record,),) = compare(env, [agent], seeds=[seed], **options).records.values()
    return record


def resume(
    out: Folder,
    *,
    queries: int | None = None,
    proposals: int | None = None,
    cost: float | None = None,
    minutes: float | None = None,
    workers: int | None = None,
    ray: str | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    task: Objective | None = None,
    agents: Agents | None = None,
    progress: bool = False,
) -> Results:
    """Carry on with the run in a folder, under its own budget or a larger one.

    `ray=""` leaves the cluster. `env_kwargs` says where data has moved. `task` and `agents` are
    for objects that cannot be imported by name.
    """
    folder = Path(out).expanduser().absolute()
    larger = checked_budget(queries=queries, proposals=proposals, cost=cost, minutes=minutes)
    moved = {key: _from_here(value) for key, value in (env_kwargs or {}).items()}
    with Run(folder, write=True) as run, contextlib.ExitStack() as stack:
        plan, earlier = stored_plan(run), run.blanks()
        compute = plan.compute
        if ray is not None:
            compute = dataclasses.replace(compute, ray=ray or None, gpus=compute.gpus * bool(ray))
        if workers is not None:
            compute = dataclasses.replace(compute, workers=workers)
        rules = plan.rules | _extended(earlier, larger)
        plan = dataclasses.replace(
            plan, rules=rules, env_kwargs=plan.env_kwargs | moved, compute=compute
        )
        for place in (Path.cwd(), Path(plan.folder)):  # Where my_module may be.
            sys.path.append(str(place))
            stack.callback(sys.path.remove, str(place))
        if Path(plan.folder).is_dir():
            stack.enter_context(contextlib.chdir(plan.folder))
        arms = _rebuilt(plan, task, agents)
        blanks = _blank_records(arms, compute)
        _refuse_changes(folder, earlier, blanks)
        run.set_plan(as_json(dataclasses.asdict(plan)), blanks)
        return _reported(Schedule(arms, plan.seeds, compute, run).run(progress), plan, folder)


def stored_plan(run: Run) -> Plan:
    stored = run.plan()
    try:
        stored["compute"] = Compute(**stored["compute"])
        return Plan(**stored)
    except (TypeError, KeyError) as error:
        raise DataError(f"the plan of the run in {run.folder} is damaged: {error}") from None


def _from_here(value: Any) -> Any:
    is_path = isinstance(value, str | Path) and Path(value).exists()
    return str(Path(value).absolute()) if is_path else value


def _extended(earlier: dict[str, Record], larger: dict[str, float]) -> dict[str, float]:
    """Limits may only rise: a lower or a new one could cut off finished evaluations."""
    budget: dict[str, float] = {}
    for blank in earlier.values():
        budget = blank.protocol["budget"]
        for name, limit in larger.items():
            if limit < budget.get(name, float("inf")):
                has = ", ".join(f"{key}={value:g}" for key, value in budget.items())
                raise ArgumentError(f"resume can only raise this run's budget, which is {has}")
    return budget | larger if larger else {}


def _rebuilt(plan: Plan, task: Objective | None, agents: Agents | None) -> list[Arm]:
    if plan.experiment:
        from nas_benchmarks.experiments.experiment import arms_of

        return arms_of(plan)
    env = task or plan.env
    if env is None or (agents is None and not all(name for name, _ in plan.agents.values())):
        missing = "task" if env is None else "agents"
        raise ArgumentError(
            f"this run's {missing} cannot be imported by name: from Python, call "
            f"nas_benchmarks.resume(DIR, {missing}=...)"
        )
    if agents is None:
        agents = {k: make_agent(name or "", **given) for k, (name, given) in plan.agents.items()}
    return _arms(plan, env, _labelled(agents))


def _refuse_changes(folder: Path, earlier: dict[str, Record], blanks: list[Record]) -> None:
    if not earlier:
        return
    if list(earlier) != [blank.agent for blank in blanks]:
        raise ArgumentError(f"cannot resume {folder}: its agents are {', '.join(earlier)}")
    notices = {}
    for blank in blanks:
        was = earlier[blank.agent]
        before, now = was.protocol | was.settings, as_json(blank.protocol | blank.settings)
        for key in before:
            if before[key] == now.get(key) or key == "budget":
                continue
            if key not in ("version", "code"):
                what = "the data" if key == "checksum" else key
                raise ArgumentError(
                    f"cannot resume {folder}: {what} has changed, from {before[key]!s:.200} to "
                    f"{now.get(key)!s:.200}"
                )
            notices[key] = "nas-gym's version" if key == "version" else "the objective's code"
    for what in notices.values():
        print(f"Warning: {what} has changed; earlier results are kept.", file=sys.stderr)
