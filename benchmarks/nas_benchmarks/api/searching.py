"""The calls that begin a run: compare, search, suite and cross_validate."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from nas_agents import Agent
from nas_benchmarks.api.options import Options, StudyOptions, budget_of, compute_of, takes_options
from nas_benchmarks.runs.plan import Plan, seed_list
from nas_benchmarks.runs.results import Folder, Results
from nas_benchmarks.study import planning, running
from nas_benchmarks.study.arms import Agents, Arm, labelled
from nas_benchmarks.study.environments import AnyEnvironment
from nas_benchmarks.study.methods import (
    Benchmark,
    Benchmarks,
    Entries,
    Make,
    cross_validated,
    each_on_each,
    listed,
)
from nas_gym import ArgumentError, checks
from nas_gym.wrappers import Record


@takes_options()
def compare(env: AnyEnvironment, agents: Agents, **options: Unpack[StudyOptions]) -> Results:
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
        past: Folders of earlier runs. Their trials cost nothing, the agent learns from them, and
            one of them may win.
        past_values: For each choice that only one of `past` and this search has, the value at
            which the other had it fixed. A choice needs none where it is inactive.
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
    return _run({"": Benchmark(env, {}, {})}, agents, options)


@takes_options(keep="evaluations", parallel=None)
def search(
    env: AnyEnvironment, agent: str | Agent, *, seed: int = 0, **options: Unpack[Options]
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
    ((record,),) = compare(env, [agent], seeds=[seed], **options).records.values()
    return record


@takes_options()
def suite(benchmarks: Entries, agents: Agents, **options: Unpack[StudyOptions]) -> Results:
    """Run each agent on each of several benchmarks, as one run.

        suite(["NB201-v0", ("CountSeq-v0", {"n": 10})], ["random", "bayes"], queries=100)

    Args:
        benchmarks: A list, or a dictionary by name. Each is whatever `compare` takes as `env`,
            alone or in a pair with its arguments. A family's id stands for all its data sets,
            unless `dataset` names some.
        env_kwargs: Arguments for every benchmark. The other arguments are those of `compare`.
    """
    return _run(listed(benchmarks, options["env_kwargs"] or {}), agents, options)


@takes_options()
def cross_validate(
    make: Make,
    benchmarks: Entries,
    agents: Agents = (),
    folds: int = 5,
    **options: Unpack[StudyOptions],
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
        env_kwargs: Arguments for every benchmark. The other arguments are those of `compare`.
    """
    return _run(listed(benchmarks, options["env_kwargs"] or {}), agents, options, make, folds)


@takes_options()
def run_suite(benchmarks: Benchmarks, agents: Agents, **options: Unpack[StudyOptions]) -> Results:
    """Do as `suite` does, with benchmarks that have their names, and may have their own rules."""
    return _run(benchmarks, agents, options)


def _past_folders(given: Sequence[Folder]) -> list[str]:
    folders = [given] if isinstance(given, str | os.PathLike) else given
    is_list = isinstance(folders, Sequence)
    if not is_list or not all(isinstance(folder, str | os.PathLike) for folder in folders):
        checks.refuse("past", "a list of run folders", given)
    return [str(Path(folder).expanduser().resolve()) for folder in folders]


def _past_values(options: StudyOptions) -> dict[str, Any]:
    given = options["past_values"]
    if given is None:
        return {}
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        checks.refuse("past_values", 'values by name, such as {"dropout": 0}', given)
    if given and not options["past"]:
        raise ArgumentError("past_values needs past, the runs whose trials had those values")
    return {name: checks.plain(value) for name, value in given.items()}


def _run(
    benchmarks: Benchmarks,
    given_agents: Agents,
    options: StudyOptions,
    make: Make | None = None,
    folds: int = 0,
) -> Results:
    agents = labelled(given_agents) if given_agents or not make else {}
    wrappers = planning.loaded_wrappers(options["wrappers"])
    start = options["start"]
    if not isinstance(start, Sequence) or not all(isinstance(each, Mapping) for each in start):
        checks.refuse("start", "a list of dictionaries", start)
    shared = dict(options["env_kwargs"] or {})
    compute = compute_of(options)
    plan = Plan(
        seeds=seed_list(options["seeds"]),
        rules=budget_of(options) | {"patience": options["patience"], "keep": options["keep"]},
        env_kwargs=shared,
        compute=replace(compute, verbose=options["verbose"], keep_folders=options["keep_folders"]),
        simulate=options["simulate"],
        start=list(map(dict, start)),
        past=_past_folders(options["past"]),
        past_values=_past_values(options),
        folds=folds,
    )
    same_scores = checks.flag("same_scores", options["same_scores"])
    plan = planning.with_parts(plan, benchmarks, agents, wrappers)

    def build(plan: Plan, earlier: dict[str, Record]) -> list[Arm]:
        if make:
            methods = cross_validated(make, benchmarks, agents, shared, folds)
        else:
            methods = each_on_each(agents, benchmarks, shared)
        return planning.arms_of(plan, methods, wrappers, earlier, same_scores)

    return running.start(plan, build, options["out"], options["progress"], same_scores)
