"""Running and judging the experiments that `nas_benchmarks.experiments` declares."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from nas_agents import agent_class
from nas_benchmarks.experiments import EXPERIMENTS, module_of
from nas_benchmarks.experiments.experiment import Experiment
from nas_benchmarks.reporting.page import Analysis, write_page
from nas_benchmarks.runs.plan import Plan
from nas_benchmarks.runs.results import Folder, Results
from nas_benchmarks.runs.store import Run
from nas_benchmarks.study import planning
from nas_benchmarks.study.arms import Arm, shared_out
from nas_benchmarks.study.methods import Method
from nas_gym import ArgumentError, checks, names
from nas_gym.search.rules import BUDGETS

READING_SEEDS = 100  # At most, for the methods of another reading.


def load(name: str | None) -> Experiment:
    name = checks.one_of("the experiment", name, EXPERIMENTS)
    path = f"nas_benchmarks.experiments.{module_of(name)}:{name.replace('-', '_').upper()}"
    found: Experiment = names.load("experiment", path)
    return found


def other_reading(experiment: Experiment) -> dict[str, Method]:
    """Return the methods that run as well, where the paper can be read in another way."""
    if not (reading := experiment.reading):
        return {}
    return {
        f"{label}, {reading.suffix}": replace(method, most_seeds=READING_SEEDS)
        for label, method in reading.methods.items()
    }


def _methods(plan: Plan) -> dict[str, Method]:
    experiment = load(plan.experiment)
    given = plan.env_kwargs
    if callable(experiment.methods):
        return experiment.methods(given)
    if fixed := sorted(given.keys() & set(experiment.varied)):
        raise ArgumentError(f"{plan.experiment} varies {fixed[0]} itself, so it cannot be set")
    # The plan names the methods of the other reading, which a run of an earlier version lacks.
    others = {k: method for k, method in other_reading(experiment).items() if k in plan.agents}
    return {
        label: replace(method, env_kwargs=method.env_kwargs | given)
        for label, method in (experiment.methods | others).items()
    }


def _with_settings(methods: dict[str, Method], given: Mapping[str, Any]) -> dict[str, Method]:
    """Return the methods with the settings of --opt."""
    if not given:
        return methods
    classes = {m.name: agent_class(str(m.agent)) for m in methods.values()}
    settings = shared_out(given, classes)
    return {k: replace(m, settings=m.settings | settings[m.name]) for k, m in methods.items()}


def arms_of(plan: Plan) -> list[Arm]:
    """Return the arms of the plan's experiment. A budget that the user set holds for them all."""
    experiment = load(plan.experiment)
    budget_is_set = any(plan.rules.get(key) != experiment.rules.get(key) for key in BUDGETS)
    methods = _with_settings(_methods(plan), plan.settings)
    return [
        replace(
            arm,
            rules=arm.rules | plan.rules if budget_is_set else arm.rules,
            shorten=experiment.shorten,
        )
        for arm in planning.arms_of(plan, methods)
    ]


def _analyse(
    results: Results, plan: Plan, experiment: Experiment, labels: Iterable[str]
) -> Analysis:
    """Give the results their claims and tables, once every method has finished."""
    title = EXPERIMENTS[plan.experiment or ""]
    groups = {label: results.records.get(label, []) for label in labels}
    most_seeds = {label: method.most_seeds for label, method in _methods(plan).items()}
    for label, records in groups.items():
        wanted = len(plan.seeds[: most_seeds.get(label)])
        budgets = {repr(record.protocol["budget"]) for record in records}
        if sum(bool(record.stop) for record in records) < wanted or len(budgets) > 1:
            return Analysis(f"{title} (unfinished)", "It is judged once every search ends.", [])
    others = {label: groups.pop(label) for label in other_reading(experiment) if label in groups}
    results.claims = experiment.judge(groups)
    if experiment.reading and others:
        swapped = groups | dict(zip(experiment.reading.methods, others.values(), strict=True))
        pairs = zip(results.claims, experiment.judge(swapped), strict=True)
        text = experiment.reading.text
        results.claims = [c if c.figure == o.figure else c.unless(text, o) for c, o in pairs]
    results.tables = experiment.tables(groups) if experiment.tables else {}
    results.headline = experiment.headline(groups) if experiment.headline else []
    if experiment.tables_from_data:
        results.tables |= experiment.tables_from_data(groups, plan.env_kwargs)
    smoke = " (a smoke run: its results mean nothing)" if plan.quick else ""
    return Analysis(title + smoke, experiment.caption, experiment.draw(groups))


def write_report(
    results: Results, out: Folder, run: Run | None, for_print: bool = False
) -> Results:
    """Write the page of any run, with the analysis of its experiment if it has one.

    An experiment is run for its figures, so those are always written `for_print`.
    """
    analysis = None
    if run and (plan := run.plan()).experiment:
        experiment = load(plan.experiment)
        results.varied = experiment.varied
        analysis = _analyse(results, plan, experiment, run.blanks())
    results.page = write_page(results, out, analysis, for_print or analysis is not None)
    return results
