"""An experiment from a paper: frozen settings, a figure, and the claims that they test."""

import importlib
import itertools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from nas_agents import Agent, make_agent
from nas_benchmarks.experiments import EXPERIMENTS
from nas_benchmarks.experiments.methods import Method, each_on_each
from nas_benchmarks.reporting.curves import Groups
from nas_benchmarks.reporting.estimates import Claim, Tables
from nas_benchmarks.reporting.page import Analysis, write_page
from nas_benchmarks.runs.naming import ON
from nas_benchmarks.runs.plan import Compute, Plan, seed_list
from nas_benchmarks.runs.results import Folder, Results, load_results
from nas_benchmarks.runs.store import NAME, Run
from nas_benchmarks.study.arms import Arm
from nas_benchmarks.study.environments import environment
from nas_benchmarks.study.running import start
from nas_gym import ArgumentError
from nas_gym._core import checks
from nas_gym.search.record import Record
from nas_gym.search.search import BUDGETS, checked_budget

QUICK_SEEDS = 4
READING_SEEDS = 100  # At most, for the methods of another reading.


class Reading(NamedTuple):
    """Methods to run as well, where we read the paper in the way that gives its result."""

    text: str  # What a claim that they change depends on.
    suffix: str  # Of their labels.
    methods: dict[str, Method]  # By the label of the method that each stands in for.


@dataclass(frozen=True)
class Experiment:
    """`methods` may be a function of the user's environment arguments, which it then applies."""

    methods: dict[str, Method] | Callable[[dict[str, Any]], dict[str, Method]]
    draw: Callable[[Groups], list[Figure]]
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
    reading: Reading | None = None
    settle: Callable[[dict[str, Any]], dict[str, Any]] = dict  # The arguments, as they are stored.


def by_dataset(groups: Groups) -> dict[str, Groups]:
    """Regroups the records of methods that are labelled "AGENT on DATASET"."""
    found: dict[str, dict[str, list[Record]]] = {}
    for label, records in groups.items():
        agent, _, dataset = label.partition(ON)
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
    # The plan names the methods of the other reading, which a run of an earlier version lacks.
    others = {k: method for k, method in _otherwise(experiment).items() if k in plan.agents}
    return {
        label: replace(method, env_kwargs=method.env_kwargs | given)
        for label, method in (experiment.methods | others).items()
    }


def _otherwise(experiment: Experiment) -> dict[str, Method]:
    _, suffix, methods = experiment.reading or ("", "", {})
    return {f"{label}, {suffix}": method for label, method in methods.items()}


def _suite_methods(plan: Plan, agents: Mapping[str, Agent] | None) -> dict[str, Method]:
    if agents is None and not all(name for name, _ in plan.agents.values()):
        raise ArgumentError(
            "this run's agents cannot be imported by name: from Python, call "
            "nas_benchmarks.resume(DIR, agents=...)"
        )
    agents = agents or {
        k: make_agent(name or "", **given) for k, (name, given) in plan.agents.items()
    }
    return each_on_each(agents, plan.benchmarks, plan.env_kwargs)


def arms_of(plan: Plan, agents: Mapping[str, Agent] | None = None) -> list[Arm]:
    """Those of an experiment, or of a suite, whose `agents` may be given if they have no name."""
    experiment, specs, arms = _load(plan.experiment) if plan.experiment else None, {}, []
    for label, method in (_methods(plan) if experiment else _suite_methods(plan, agents)).items():
        key = repr((method.env_id, method.env_kwargs))
        if key not in specs:
            specs[key] = environment(method.env_id, method.env_kwargs, plan.began_in_format == 1)
        agent, rules = method.agent, plan.rules | method.rules
        agent = make_agent(agent, **method.settings) if isinstance(agent, str) else agent
        if experiment and any(plan.rules.get(key) != experiment.rules.get(key) for key in BUDGETS):
            rules |= plan.rules  # A budget that the user set holds for every method.
        shorten = experiment.shorten if experiment else None
        most = READING_SEEDS if experiment and label in plan.agents else None
        arms.append(Arm(label, agent, specs[key], rules, plan.simulate, shorten, most_seeds=most))
    if len({arm.trained for arm in arms}) > 1:
        raise ArgumentError(
            "lookup tasks and trained ones cannot share a run: run each kind into a folder of its "
            "own, and report on both"
        )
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
    """Run one of the experiments in `nas-gym list`, and write its run and report to `out`.

    Args:
        quick: A smoke run, with few seeds and a small budget.
        seeds: A count or a list. By default, as many as the paper used.
        env_kwargs: Arguments of the environment, such as `data`.
        out: By default, a new folder under runs/. The other arguments are those of `compare`.

    Returns:
        Results with the experiment's `claims`, `tables` and `page`.
    """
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
        experiment.settle((experiment.quick_kwargs if quick else {}) | dict(env_kwargs or {})),
        Compute(workers, parallel, ray, cpus, gpus),
        agents={k: (str(m.agent), m.settings) for k, m in _otherwise(experiment).items()},
        experiment=name,
        quick=quick,
    )
    return start(plan, partial(arms_of, plan), out, progress, write_report)


def _analyse(results: Results, plan: Plan, experiment: Experiment) -> Analysis:
    """Gives the results their claims and tables, once every method has finished."""
    title = EXPERIMENTS[plan.experiment or ""]
    groups = {label: results.records.get(label, []) for label in _methods(plan)}
    for label, records in groups.items():
        wanted = len(plan.seeds[: READING_SEEDS if label in plan.agents else None])
        budgets = {repr(record.protocol["budget"]) for record in records}
        if sum(bool(record.stop) for record in records) < wanted or len(budgets) > 1:
            return Analysis(f"{title} (unfinished)", "It is judged once every search ends.", [])
    others = {label: groups.pop(label) for label in _otherwise(experiment) if label in groups}
    results.claims = experiment.judge(groups)
    if experiment.reading and others:
        swapped = groups | dict(zip(experiment.reading.methods, others.values(), strict=True))
        pairs = zip(results.claims, experiment.judge(swapped), strict=True)
        text = experiment.reading.text
        results.claims = [c if c.figure == o.figure else c.unless(text, o) for c, o in pairs]
    results.tables = experiment.tables(groups) if experiment.tables else {}
    smoke = " (a smoke run: its results mean nothing)" if plan.quick else ""
    return Analysis(title + smoke, experiment.caption, experiment.draw(groups))


def write_report(results: Results, out: Folder, plan: Plan | None) -> Results:
    analysis = None
    if plan and plan.experiment:
        experiment = _load(plan.experiment)
        results.varied, analysis = experiment.varied, _analyse(results, plan, experiment)
    results.page = write_page(results, out, analysis)
    return results


def report(*paths: Folder, out: Folder | None = None) -> Results:
    """Load saved runs, finished or not, and write their page, figures and tables.

    Args:
        paths: Run folders, and files or folders of records. They may be of several benchmarks.
        out: By default, the one folder given, or else runs/report.

    Returns:
        The results, whose `page` is the path of report.html.
    """
    results, plan = load_results(*paths), None
    only = Path(paths[0]).expanduser() if len(paths) == 1 else None
    if only and (only / NAME).exists():
        with Run(only) as run:
            plan = run.plan()
    if out is None:
        out = only if only and only.is_dir() else Path("runs", "report")
    return write_report(results, out, plan)
