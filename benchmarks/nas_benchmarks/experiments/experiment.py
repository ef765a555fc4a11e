"""An experiment from a paper: frozen settings, a figure, and the claims that they test."""

import importlib
import itertools
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from nas_agents import make_agent
from nas_benchmarks.experiments import EXPERIMENTS
from nas_benchmarks.reporting.claims import Claim
from nas_benchmarks.reporting.page import Analysis, Tables, write_page
from nas_benchmarks.reporting.plots import Groups
from nas_benchmarks.runs.plan import Compute, Plan, seed_list
from nas_benchmarks.runs.results import Folder, Results, load_results
from nas_benchmarks.runs.store import NAME, Run
from nas_benchmarks.study.arms import Arm, environment
from nas_benchmarks.study.calls import start, stored_plan
from nas_gym import ArgumentError, checks
from nas_gym.search.record import Record
from nas_gym.search.rules import BUDGETS, checked_budget

QUICK_SEEDS = 4


@dataclass(frozen=True)
class Method:
    env_id: str
    agent: str
    settings: dict[str, Any] = field(default_factory=dict)
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    rules: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Experiment:
    """`methods` may be a function of the user's environment arguments, which it then applies."""

    methods: dict[str, Method] | Callable[[dict[str, Any]], dict[str, Method]]
    draw: Callable[[Groups], Figure]
    judge: Callable[[Groups], list[Claim]]
    caption: str
    seeds: int
    rules: dict[str, Any]  # For `wrap_search`.
    quick_rules: dict[str, Any]
    varied: tuple[str, ...] = ()  # Items of the protocol in which the methods differ on purpose.
    keep: str = "improvements"
    shorten: Callable[[Record], Record] | None = None
    tables: Callable[[Groups], Tables] | None = None
    quick_kwargs: dict[str, Any] = field(default_factory=dict)
    budgets: tuple[str, ...] = ()  # The limits that a user may set, if not just the usual one.


def by_dataset(groups: Groups) -> dict[str, Groups]:
    """Regroups the records of methods that are labelled "AGENT on DATASET"."""
    found: dict[str, dict[str, list[Record]]] = {}
    for label, records in groups.items():
        agent, _, dataset = label.partition(" on ")
        found.setdefault(dataset, {})[agent] = records
    return dict(found)


def _load(name: str) -> Experiment:
    module = checks.one_of("the experiment", name, EXPERIMENTS).replace("-", "_")
    experiment: Experiment = importlib.import_module(f"{__package__}.{module}").EXPERIMENT
    return experiment


def _methods(plan: Plan) -> dict[str, Method]:
    experiment, given = _load(plan.experiment or ""), plan.env_kwargs
    if callable(experiment.methods):
        return experiment.methods(given)
    if fixed := sorted(given.keys() & set(experiment.varied)):
        raise ArgumentError(f"{plan.experiment} varies {fixed[0]} itself, so it cannot be set")
    return {
        label: replace(method, env_kwargs=method.env_kwargs | given)
        for label, method in experiment.methods.items()
    }


def arms_of(plan: Plan) -> list[Arm]:
    specs, arms, experiment = {}, [], _load(plan.experiment or "")
    for label, method in _methods(plan).items():
        key = repr((method.env_id, method.env_kwargs))
        if key not in specs:
            specs[key] = environment(method.env_id, method.env_kwargs)
        agent, rules = make_agent(method.agent, **method.settings), plan.rules | method.rules
        if any(plan.rules.get(key) != experiment.rules.get(key) for key in BUDGETS):
            rules |= plan.rules  # A budget that the user set holds for every method.
        arms.append(Arm(label, agent, specs[key], rules, shorten=experiment.shorten))
    return arms


def reproduce(
    name: str,
    *,
    quick: bool = False,
    seeds: int | Iterable[int] | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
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
    """Run the experiment, and write its run, figure and report to `out`."""
    experiment = _load(name)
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
        (experiment.quick_kwargs if quick else {}) | dict(env_kwargs or {}),
        Compute(workers, parallel, ray, cpus, gpus),
        experiment=name,
        quick=quick,
    )
    return start(plan, partial(arms_of, plan), out, progress)


def write_report(results: Results, out: Folder, plan: Plan | None) -> Results:
    """An experiment's figure and claims join the page once every method has finished."""
    analysis = None
    if plan and plan.experiment:
        experiment, labels = _load(plan.experiment), _methods(plan)
        groups = {label: results.records.get(label, []) for label in labels}
        if all(sum(bool(r.stop) for r in rs) == len(plan.seeds) for rs in groups.values()):
            results.claims = experiment.judge(groups)
            smoke = " (a smoke run: its results mean nothing)" if plan.quick else ""
            analysis = Analysis(
                EXPERIMENTS[plan.experiment] + smoke,
                experiment.caption,
                experiment.draw(groups),
                results.claims,
                experiment.varied,
                experiment.tables(groups) if experiment.tables else {},
            )
            results.tables = analysis.tables
    results.page = write_page(results, out, analysis)
    return results


def report(*paths: Folder, out: Folder | None = None) -> Results:
    """Load the saved runs, finished or not, and write their `page`."""
    results, plan = load_results(*paths), None
    only = Path(paths[0]).expanduser() if len(paths) == 1 else None
    if only and (only / NAME).exists():
        with Run(only) as run:
            plan = stored_plan(run)
    if out is None:
        out = only if only and only.is_dir() else Path("runs", "report")
    return write_report(results, out, plan)


def run_as_script(path: str) -> None:
    """Makes `python -m` on an experiment's module the same as `nas-gym reproduce`."""
    from nas_benchmarks.cli import main

    main(["reproduce", Path(path).stem.replace("_", "-"), *sys.argv[1:]])
