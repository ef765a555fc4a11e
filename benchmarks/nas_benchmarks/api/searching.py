"""The calls that begin a run: compare, search, suite and cross_validate."""

import inspect
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from nas_agents import Agent
from nas_benchmarks.runs.plan import Compute, Plan, seed_list
from nas_benchmarks.runs.results import Folder, Results
from nas_benchmarks.study import planning, running
from nas_benchmarks.study.arms import Agents, Arm, Wrapper, labelled
from nas_benchmarks.study.environments import AnyEnvironment
from nas_benchmarks.study.folds import Make, cross_validated
from nas_benchmarks.study.methods import Benchmark, Benchmarks, Entries, each_on_each, listed
from nas_gym import checks
from nas_gym.search.rules import BUDGETS, checked_budget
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
    past: Sequence[Folder] = (),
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
    same_scores: bool = False,
    keep_folders: str = "all",
    progress: bool = False,
    verbose: bool = False,
) -> Results:
    """Run each agent on each seed under one budget.

        compare("NBGraph-v0", ["random", "bayes"], seeds=10, queries=50)

    Args:
        env: A registered id, an `EnvSpec`, a `Task`, an `Objective`, or "my_module:name" of one.
        agents: Names or `Agent`s, in a list or in a dictionary by label.
        seeds: A list, or a count of seeds from 0.
        env_kwargs: The environment's arguments.
        wrappers: Functions from environment to environment, put between the search and the agent.
            The built-in agents hand them a vector environment.
        start: Architectures to evaluate first, each as its values by name.
        past: Folders of earlier runs with the same choices. Their trials cost nothing, the agent
            learns from them, and one of them may win.
        queries: A budget of valid architectures that are new. A search stops at the first of its
            budgets, and with none it has the task's.
        proposals: A budget of all architectures proposed, even repeated or invalid ones.
        cost: A budget in the task's unit, such as training seconds.
        minutes: A budget of wall time, for each search.
        patience: A search is stuck after this many repeated or invalid proposals in a row.
        keep: What a record's history holds: "improvements", "evaluations" or "proposals".
        workers: Processes, by default one. With 0, trials run in this process.
        parallel: Trials at once in each search of a trained task; None for one per worker.
        simulate: On a lookup task, play this many workers on a simulated clock.
        ray: The address of a Ray cluster.
        cpus: CPUs for each worker.
        gpus: GPUs for each worker.
        out: A folder for the run, and its report. The same call again carries on there.
        same_scores: Carry on in `out`, or build on `past`, although your code or values have
            changed. Give it only if no score has.
        keep_folders: With "winners", every other trial's `trial.folder` is deleted.
        progress: Whether to show a progress bar.
        verbose: Whether to print a line for each trial that is really trained.

    Returns:
        The results, with a record for each agent and seed.
    """
    return _run({"": Benchmark(env, {}, {})}, locals())


def search(
    env: AnyEnvironment,
    agent: str | Agent,
    *,
    seed: int = 0,
    env_kwargs: Mapping[str, Any] | None = None,
    wrappers: Sequence[Wrapper | str] = (),
    start: Values = (),
    past: Sequence[Folder] = (),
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
    same_scores: bool = False,
    keep_folders: str = "all",
    progress: bool = False,
    verbose: bool = False,
) -> Record:
    """Run one search, with a trial on each worker and every evaluation recorded.

        search(my_objective, "bayes", queries=40, workers=4).values

    The other arguments are those of `compare`.

    Args:
        agent: A name or an `Agent`.
        seed: The source of all the search's randomness.

    Returns:
        The search's record.
    """
    options = {k: v for k, v in locals().items() if k not in ("env", "agent", "seed")}
    ((record,),) = compare(env, [agent], seeds=[seed], **options).records.values()
    return record


def suite(
    benchmarks: Entries,
    agents: Agents,
    *,
    seeds: int | Iterable[int] = 20,
    env_kwargs: Mapping[str, Any] | None = None,
    wrappers: Sequence[Wrapper | str] = (),
    start: Values = (),
    past: Sequence[Folder] = (),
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
    same_scores: bool = False,
    keep_folders: str = "all",
    progress: bool = False,
    verbose: bool = False,
) -> Results:
    """Run each agent on each of several benchmarks, as one run.

        suite(["NB201-v0", ("CountSeq-v0", {"n": 10})], ["random", "bayes"], queries=100)

    Args:
        benchmarks: A list, or a dictionary by name. Each is whatever `compare` takes as `env`,
            alone or in a pair with its arguments. A family's id stands for all its data sets,
            unless `dataset` names some.
        env_kwargs: Arguments for every benchmark. The other arguments are those of `compare`.
    """
    return _run(listed(benchmarks, env_kwargs or {}), locals())


def cross_validate(
    make: Make, benchmarks: Entries, agents: Agents = (), folds: int = 5, **options: Any
) -> Results:
    """Judge a trainable agent on benchmarks that it was not trained on, beside other agents.

        cross_validate(train_my_policy, ["LCBench-v0"], ["random", "meta-rl"], queries=50)

    Args:
        make: Called once for each fold, with a list of the training benchmarks, each as an id and
            its arguments. That list suits the `tasks` of LearnToSearch-v1. It returns an `Agent`,
            or a dictionary of them by label.
        benchmarks: As for `suite`. Fold k holds out every `folds`-th one from the k-th.
        agents: Others, which are the same in every fold.
        folds: With fewer benchmarks than this, each is a fold.
        options: Those of `suite`.
    """
    given = _arguments_of_suite(benchmarks, agents, options)
    return _run(listed(benchmarks, options.get("env_kwargs") or {}), given, make, folds)


def run_suite(benchmarks: Benchmarks, agents: Agents, **options: Any) -> Results:
    """Do as `suite` does, with benchmarks that have their names, and may have their own rules."""
    return _run(benchmarks, _arguments_of_suite(benchmarks, agents, options))


def _arguments_of_suite(benchmarks: Any, agents: Agents, options: Any) -> Mapping[str, Any]:
    call = inspect.signature(suite).bind(benchmarks, agents, **options)
    call.apply_defaults()
    return call.arguments


def _past_folders(given: Any) -> list[str]:
    folders = [given] if isinstance(given, str | os.PathLike) else given
    if not isinstance(folders, Sequence) or not all(
        isinstance(f, str | os.PathLike) for f in folders
    ):
        checks.refuse("past", "a list of run folders", given)
    return [str(Path(folder).expanduser().resolve()) for folder in folders]


def _run(
    benchmarks: Benchmarks, given: Mapping[str, Any], make: Make | None = None, folds: int = 0
) -> Results:
    """`given` has the arguments of `compare`, by name."""
    agents = labelled(given["agents"]) if given["agents"] or not make else {}
    wrappers = planning.loaded_wrappers(given["wrappers"])
    start = given["start"]
    if not isinstance(start, Sequence) or not all(isinstance(each, Mapping) for each in start):
        checks.refuse("start", "a list of dictionaries", start)
    budget = checked_budget(**{name: given[name] for name in BUDGETS})
    plan = Plan(
        seeds=seed_list(given["seeds"]),
        rules=budget | {"patience": given["patience"], "keep": given["keep"]},
        env_kwargs=dict(given["env_kwargs"] or {}),
        compute=Compute.of(given),
        simulate=given["simulate"],
        start=list(map(dict, start)),
        past=_past_folders(given["past"]),
        folds=folds,
    )
    same_scores = checks.flag("same_scores", given["same_scores"])
    shared = plan.env_kwargs
    plan = planning.with_parts(plan, benchmarks, agents, wrappers)

    def build(plan: Plan, earlier: dict[str, Record]) -> list[Arm]:
        if make:
            methods = cross_validated(make, benchmarks, agents, shared, folds)
        else:
            methods = each_on_each(agents, benchmarks, shared)
        return planning.arms_of(plan, methods, wrappers, earlier, same_scores)

    return running.start(plan, build, given["out"], given["progress"], same_scores)
