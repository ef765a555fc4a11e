"""The calls that end in a page: reproduce and report."""

import itertools
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Unpack

from nas_benchmarks.api.options import RunOptions, budget_of, compute_of, takes_options
from nas_benchmarks.runs.plan import Plan, seed_list
from nas_benchmarks.runs.results import Folder, Results, load_results
from nas_benchmarks.runs.store import NAME, Run
from nas_benchmarks.study import experiments, running
from nas_gym import ArgumentError, checks
from nas_gym.search.rules import BUDGETS

QUICK_SEEDS = 4


@takes_options()
def reproduce(
    name: str,
    *,
    quick: bool = False,
    seeds: int | Iterable[int] | None = None,
    settings: Mapping[str, Any] | None = None,
    **options: Unpack[RunOptions],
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
    budget = budget_of(options)
    usual = [key for key in BUDGETS if key in experiment.rules]
    checks.known_keys(f"the budget of {name}", budget, experiment.budgets or usual)
    rules = experiment.rules | {"keep": experiment.keep}
    if quick:
        rules = _with_budget(rules, experiment.quick_rules)
    rules = _with_budget(rules, budget)
    out = options["out"]
    if out is None:
        stem = f"{name}-quick" if quick else name
        folders = (Path("runs", f"{stem}-{k}" if k > 1 else stem) for k in itertools.count(1))
        out = next(folder for folder in folders if not folder.exists())
    if seeds is None:
        seeds = QUICK_SEEDS if quick else experiment.seeds
    env_kwargs = dict(options["env_kwargs"] or {})
    if quick:
        env_kwargs = experiment.quick_kwargs | env_kwargs
    others = experiments.other_reading(experiment)
    plan = Plan(
        seeds=seed_list(seeds),
        rules=rules,
        env_kwargs=experiment.settle(env_kwargs),
        compute=compute_of(options),
        agents={label: (str(method.agent), method.settings) for label, method in others.items()},
        experiment=name,
        quick=quick,
        settings=dict(settings or {}),
    )
    return running.start(plan, lambda plan, _: experiments.arms_of(plan), out, options["progress"])


def _with_budget(rules: dict[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """A budget replaces the one before it, whole."""
    kept = {key: value for key, value in rules.items() if key not in BUDGETS}
    return {**kept, **changes} if changes else rules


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
        return experiments.write_report(results, out, run, for_print=True)
