"""compare, search and resume."""

import contextlib
import dataclasses
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import nas_agents
from nas_agents import Agent
from nas_benchmarks.runs.plan import Compute, Plan, seed_list
from nas_benchmarks.runs.results import Folder, Results
from nas_benchmarks.runs.store import Run
from nas_benchmarks.study import running
from nas_benchmarks.study.arms import Agents, Arm, Wrapper, labelled
from nas_benchmarks.study.environments import AnyEnvironment, environment, import_name
from nas_benchmarks.study.schedule import Schedule
from nas_gym import ArgumentError
from nas_gym._core import checks
from nas_gym._core.names import load, name_in
from nas_gym.search.search import checked_budget
from nas_gym.space import Space
from nas_gym.wrappers import Record

Values = Sequence[Mapping[str, Any]]


def compare(
    env: AnyEnvironment,
    agents: Agents,
    *,
    seeds: int | Iterable[int] = 20,
    env_kwargs: Mapping[str, Any] | None = None,
    wrappers: Sequence[Wrapper | str] = (),
    start: Values = (),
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
    """Run each agent on each seed under one budget.

    >>> compare("NBGraph-v0", ["random", "bayes"], seeds=10, queries=50)

    Args:
        env: A registered id, an `EnvSpec`, a `Task`, an `Objective`, or "my_module:name" of one.
        agents: Names or `Agent`s, in a list or in a dictionary by label.
        seeds: A list, or a count of seeds from 0.
        env_kwargs: The environment's arguments.
        wrappers: Functions from environment to environment, put between the search and the agent.
            The built-in agents hand them a vector environment.
        start: Architectures to evaluate first, each as its values by name.
        queries, proposals, cost, minutes: The budget of each search. By default, the task's.
        patience: A search is stuck after this many repeated or invalid proposals in a row.
        keep: What a record's history holds: "improvements", "evaluations" or "proposals".
        workers: Processes, by default one. With 0, trials run in this process.
        parallel: Trials at once in each search of a trained task; None for one per worker.
        simulate: On a lookup task, play this many workers on a simulated clock.
        ray: The address of a Ray cluster.
        cpus, gpus: For each worker.
        out: A folder for the run, which can then be resumed, and its report.
        progress: Whether to show a progress bar.
    """
    named, applied = labelled(agents), _wrappers(wrappers)
    if not isinstance(start, Sequence) or not all(isinstance(each, Mapping) for each in start):
        checks.refuse("start", "a list of dictionaries", start)
    budget = checked_budget(queries=queries, proposals=proposals, cost=cost, minutes=minutes)
    name, arguments = import_name(env)
    given = arguments | dict(env_kwargs or {})
    if isinstance(reduction := given.get("reduction"), type):
        given["reduction"] = name_in(reduction.__module__, reduction) or reduction
    plan = Plan(
        seed_list(seeds),
        {**budget, "patience": patience, "keep": keep},
        given,
        Compute(workers, parallel, ray, cpus, gpus),
        simulate,
        name,
        {label: nas_agents.import_name(agent) for label, agent in named.items()},
        wrappers=[name_in(getattr(w, "__module__", ""), w) for w in applied],
        start=list(map(dict, start)),
    )

    def build() -> list[Arm]:
        return _arms(plan, environment(env, env_kwargs or {}), named, applied)

    return running.start(plan, build, out, progress, _report)


def search(
    env: AnyEnvironment,
    agent: str | Agent,
    *,
    seed: int = 0,
    env_kwargs: Mapping[str, Any] | None = None,
    wrappers: Sequence[Wrapper | str] = (),
    start: Values = (),
    queries: int | None = None,
    proposals: int | None = None,
    cost: float | None = None,
    minutes: float | None = None,
    patience: int = 2000,
    keep: str = "evaluations",
    workers: int | None = None,
    parallel: int | None = None,
    simulate: int | None = None,
    ray: str | None = None,
    cpus: float | None = None,
    gpus: float = 0,
    out: Folder | None = None,
    progress: bool = False,
) -> Record:
    """One search, with a trial on each worker and every evaluation recorded.

    >>> search(my_objective, "bayes", queries=40, workers=4).values

    The arguments are those of `compare`.
    """
    options = {k: v for k, v in locals().items() if k not in ("env", "agent", "seed")}
    ((record,),) = compare(env, [agent], seeds=[seed], **options).records.values()
    return record


def resume(
    out: Folder,
    *,
    queries: int | None = None,
    proposals: int | None = None,
    cost: float | None = None,
    minutes: float | None = None,
    retry_failed: bool = False,
    workers: int | None = None,
    ray: str | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    task: AnyEnvironment | None = None,
    agents: Agents | None = None,
    wrappers: Sequence[Wrapper | str] | None = None,
    progress: bool = False,
) -> Results:
    """Carry on with the run in a folder, under its own budget or a larger one.

    >>> resume("runs/mine", queries=100)

    `retry_failed` runs the failed trials again, each in its old place. `ray=""` leaves the cluster.
    `env_kwargs` says where data has moved. `task`, `agents` and `wrappers` are for objects that
    cannot be imported by name.
    """
    folder = Path(out).expanduser().absolute()
    larger = checked_budget(queries=queries, proposals=proposals, cost=cost, minutes=minutes)
    moved = {key: _from_here(value) for key, value in (env_kwargs or {}).items()}
    with Run(folder, write=True) as run, contextlib.ExitStack() as stack:
        plan, earlier = run.plan(), run.blanks()
        compute = plan.compute
        if ray is not None:
            compute = dataclasses.replace(compute, ray=ray or None, gpus=compute.gpus * bool(ray))
        if workers is not None:
            compute = dataclasses.replace(
                compute, workers=workers, gpus=compute.gpus * (workers != 0)
            )
        rules = plan.rules | running.extended(earlier, larger)
        plan = dataclasses.replace(
            plan, rules=rules, env_kwargs=plan.env_kwargs | moved, compute=compute
        )
        for place in (Path.cwd(), Path(plan.folder)):  # Where my_module may be.
            sys.path.append(str(place))
            stack.callback(sys.path.remove, str(place))
        if Path(plan.folder).is_dir():
            stack.enter_context(contextlib.chdir(plan.folder))
        arms = _rebuilt(plan, earlier, task, agents, wrappers)
        blanks = running.blank_records(arms, compute)
        running.refuse_changes(folder, plan, earlier, arms)
        run.set_plan(plan, blanks)
        schedule = Schedule(arms, plan.seeds, compute, run)
        return _report(
            schedule.run(progress, checks.flag("retry_failed", retry_failed)), folder, plan
        )


def _report(results: Results, folder: Path, plan: Plan) -> Results:
    from nas_benchmarks.experiments.experiment import write_report  # It loads Matplotlib.

    return write_report(results, folder, plan)


def _wrappers(given: Sequence[Wrapper | str]) -> list[Wrapper]:
    if isinstance(given, str) or not isinstance(given, Sequence):
        checks.refuse("wrappers", "a list", given)
    found = [load("wrapper", each) if isinstance(each, str) else each for each in given]
    if not all(map(callable, found)):
        checks.refuse("each wrapper", "a function from environment to environment", given)
    return found


def _arms(
    plan: Plan,
    spec: Any,
    agents: dict[str, Agent],
    wrappers: list[Wrapper],
    first: list[list[int]] | None = None,
) -> list[Arm]:
    first = first or [_places(spec.kwargs["task"].space, values) for values in plan.start]
    return [
        Arm(label, agent, spec, plan.rules, plan.simulate, wrappers=wrappers, first=first)
        for label, agent in agents.items()
    ]


def _places(space: Space, values: Mapping[str, Any]) -> list[int]:
    places = space.places_of(values)
    for (name, value), ranged in zip(space.values_of(places).items(), space.positions, strict=True):
        if ranged is not None and value is not None and value != values[name]:
            print(f"start: {name}={values[name]} becomes {value}, on its grid.", file=sys.stderr)
    return places


def _from_here(value: Any) -> Any:
    is_path = isinstance(value, str | Path) and Path(value).exists()
    return str(Path(value).absolute()) if is_path else value


def _rebuilt(
    plan: Plan,
    earlier: dict[str, Record],
    task: AnyEnvironment | None,
    agents: Agents | None,
    wrappers: Sequence[Wrapper | str] | None,
) -> list[Arm]:
    if plan.experiment or plan.benchmarks:
        from nas_benchmarks.experiments.experiment import arms_of

        return arms_of(plan, labelled(agents) if agents else None)
    nameless = {
        "task": task is None and plan.env is None,
        "agents": agents is None and not all(name for name, _ in plan.agents.values()),
        "wrappers": wrappers is None and not all(plan.wrappers),
    }
    if missing := [what for what, lacking in nameless.items() if lacking]:
        raise ArgumentError(
            f"this run's {' and '.join(missing)} cannot be imported by name: from Python, call "
            f"nas_benchmarks.resume(DIR, {', '.join(f'{what}=...' for what in missing)})"
        )
    if agents is None:
        agents = {
            k: nas_agents.make_agent(n or "", **given) for k, (n, given) in plan.agents.items()
        }
    held = getattr(task, "arguments", None) or {}  # A task that is built has had its arguments.
    arguments = {key: value for key, value in plan.env_kwargs.items() if key not in held}
    spec = environment(task or plan.env or "", arguments, plan.began_in_format == 1)
    applied = _wrappers([name or "" for name in plan.wrappers] if wrappers is None else wrappers)
    first = next((blank.protocol.get("first") for blank in earlier.values()), None)
    return _arms(plan, spec, labelled(agents), applied, first)
