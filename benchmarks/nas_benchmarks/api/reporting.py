"""The calls that end in a page: reproduce and report."""

import itertools
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from nas_benchmarks.runs.plan import Compute, Plan, seed_list
from nas_benchmarks.runs.results import Folder, Results, load_results
from nas_benchmarks.runs.store import NAME, Run
from nas_benchmarks.study import experiments, running
from nas_gym import ArgumentError, checks
from nas_gym.search.rules import BUDGETS, checked_budget

QUICK_SEEDS = 4


def reproduce(
    name: str,
    *,
    quick: bool = False,
    seeds: int | Iterable[int] | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    settings: Mapping[str, Any] | None = None,
    queries: int | None = None,
    proposals: int | None = None,
    cost: float | None = None,
    minutes: float | None = None,
    workers: int | None = None,
    parallel: int = 1,
    ray: str | None = None,
    cpus: float | None = None,
    gpus: float = 0,
    out: Folder | None = None,
    progress: bool = False,
) -> Results:
    """Run one of the experiments, and write its run and report to `out`.

    Args:
        name: One that `nas-gym list --experiments` shows.
        quick: A smoke run, with few seeds and a small budget.
        seeds: A count or a list. By default, as many as the paper used.
        env_kwargs: Arguments of the environment, such as `data`.
        settings: On the leaderboard, agents' settings, by "KEY" or by "AGENT.KEY".
        out: By default, a new folder under runs/. The other arguments are those of `compare`.

    Returns:
        Results with the experiment's `claims`, `tables` and `page`.
    """
    experiment = experiments.load(name)
    if settings and not experiment.takes_settings:
        raise ArgumentError(f"{name} fixes its agents' settings. Only the leaderboard takes others")
    budget = checked_budget(queries=queries, proposals=proposals, cost=cost, minutes=minutes)
    usual = [key for key in BUDGETS if key in experiment.rules]
    checks.known_keys(f"the budget of {name}", budget, experiment.budgets or usual)
    rules = experiment.rules | {"keep": experiment.keep}
    for changes in (experiment.quick_rules if quick else {}, budget):
        if changes:  # A budget replaces the one before it, whole.
            rules = {key: value for key, value in rules.items() if key not in BUDGETS} | changes
    if out is None:
        stem = f"{name}-quick" if quick else name
        folders = (Path("runs", f"{stem}-{k}" if k > 1 else stem) for k in itertools.count(1))
        out = next(folder for folder in folders if not folder.exists())
    plan = Plan(
        seed_list((QUICK_SEEDS if quick else experiment.seeds) if seeds is None else seeds),
        rules,
        experiment.settle((experiment.quick_kwargs if quick else {}) | dict(env_kwargs or {})),
        Compute(workers, parallel, ray, cpus, gpus),
        agents={
            k: (str(m.agent), m.settings) for k, m in experiments.other_reading(experiment).items()
        },
        experiment=name,
        quick=quick,
        settings=dict(settings or {}),
    )
    return running.start(plan, lambda plan, _: experiments.arms_of(plan), out, progress)


def report(*paths: Folder, out: Folder | None = None) -> Results:
    """Load saved runs, finished or not, and write their page, figures and tables.

    Args:
        paths: Run folders, and files or folders of records. They may be of several benchmarks.
        out: By default, the one folder given, or else runs/report.

    Returns:
        The results, whose `page` is the path of report.html.
    """
    results = load_results(*paths)
    only = Path(paths[0]).expanduser() if len(paths) == 1 else None
    if out is None:
        out = only if only and only.is_dir() else Path("runs", "report")
    with Run(only) if only and (only / NAME).exists() else nullcontext() as run:
        return experiments.write_report(results, out, run)
