"""From what a run is given, to the plan that its folder keeps, and from a plan to its arms."""

import inspect
import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from gymnasium.envs.registration import EnvSpec

import nas_agents
from nas_agents import Agent, make_agent
from nas_benchmarks.fingerprints.contents import is_own_class, parts_of
from nas_benchmarks.fingerprints.fingerprint import Fingerprint, checksum, fingerprint_of
from nas_benchmarks.runs.plan import Plan
from nas_benchmarks.runs.results import load_results
from nas_benchmarks.study import edits
from nas_benchmarks.study.arms import Arm, Wrapper
from nas_benchmarks.study.environments import environment, import_name, objective_of
from nas_benchmarks.study.methods import Benchmarks, Method
from nas_benchmarks.study.past import OldTrials, Past, PastTrial, as_stored, of_benchmark
from nas_gym import ArgumentError, Objective, checks, names
from nas_gym.search.record import Record
from nas_gym.space import Space
from nas_gym.trial_folders import TrialFolders
from nas_gym.trials import settings

_log = logging.getLogger(__name__)


def loaded_wrappers(given: Sequence[Wrapper | str]) -> list[Wrapper]:
    """Return the wrappers, with those that are given by name imported."""
    if isinstance(given, str) or not isinstance(given, Sequence):
        checks.refuse("wrappers", "a list", given)
    found = [names.load("wrapper", each) if isinstance(each, str) else each for each in given]
    if not all(map(callable, found)):
        checks.refuse("each wrapper", "a function from environment to environment", given)
    return found


def with_parts(
    plan: Plan, benchmarks: Benchmarks, agents: Mapping[str, Agent], wrappers: Sequence[Wrapper]
) -> Plan:
    """Return the plan with the names by which `resume` can import those parts again."""
    stored = {}
    for title, (env, own, rules) in benchmarks.items():
        name, built_in = import_name(env)
        not_set = {key: value for key, value in built_in.items() if key not in plan.env_kwargs}
        stored[title] = (name, _by_name(not_set | own), rules)
    return replace(
        plan,
        env_kwargs=_by_name(plan.env_kwargs),
        benchmarks=stored,
        agents={label: nas_agents.import_name(agent) for label, agent in agents.items()},
        wrappers=[names.name_in(getattr(each, "__module__", ""), each) for each in wrappers],
    )


def _by_name(arguments: dict[str, Any]) -> dict[str, Any]:
    reduction = arguments.get("reduction")
    if not isinstance(reduction, type):
        return arguments
    return arguments | {"reduction": names.name_in(reduction.__module__, reduction) or reduction}


def arms_of(
    plan: Plan,
    methods: Mapping[str, Method],
    wrappers: Sequence[Wrapper] = (),
    earlier: Mapping[str, Record] | None = None,
    same_scores: bool = False,
) -> list[Arm]:
    """Load the data of each method.

    For a run that is resumed, `earlier` has each arm's blank record. That holds what `start` and
    `past` came to, so the past runs need not be there any more.
    """
    loaded = load_results(*plan.past).records.values() if plan.past and not earlier else ()
    past_records = [record for records in loaded for record in records]
    beginnings: dict[object, _Beginning] = {}
    fingerprints: dict[tuple[int, type], Fingerprint] = {}  # By the agent's id, and the reduction.
    folders = TrialFolders()
    arms = []
    for label, method in methods.items():
        key = (
            method.env if isinstance(method.env, str) else id(method.env),
            repr(method.env_kwargs),
            method.benchmark if plan.past else None,
        )
        if key not in beginnings:
            blank = (earlier or {}).get(label)
            beginnings[key] = _beginning(plan, method, blank, past_records, same_scores)
        beginning = beginnings[key]
        agent = method.agent
        reduction = beginning.spec.kwargs["reduction"]
        if (id(agent), reduction) not in fingerprints:
            parts = edits.parts_of_agent(agent, reduction, wrappers)
            fingerprints[id(agent), reduction] = fingerprint_of(parts)
        of_agent = fingerprints[id(agent), reduction]
        arm = Arm(
            name=method.name or label,
            benchmark=method.benchmark,
            agent=make_agent(agent, **method.settings) if isinstance(agent, str) else agent,
            spec=beginning.spec,
            rules=plan.rules | method.rules,
            simulate=plan.simulate,
            wrappers=wrappers,
            first=beginning.first,
            most_seeds=method.most_seeds,
            past=beginning.past,
            past_runs=[Path(folder).name for folder in plan.past],
            folders=folders,
            fingerprint={"task": beginning.fingerprint, "agent": of_agent},
            code=beginning.code,
            edits=beginning.edits,
        )
        arms.append(arm)
    if len({arm.trained for arm in arms}) > 1:
        raise ArgumentError(
            "lookup tasks and trained ones cannot share a run: run each kind into a folder of its "
            "own, and report on both"
        )
    return arms


class _Beginning(NamedTuple):
    spec: EnvSpec
    first: list[list[int]]
    past: list[PastTrial]
    fingerprint: Fingerprint  # The task's.
    code: str | None
    edits: list[str]  # Since the past's trials.


def _beginning(
    plan: Plan, method: Method, blank: Record | None, past_records: list[Record], same_scores: bool
) -> _Beginning:
    # Building the space calls the objective's functions, which may fill a cache.
    objective = objective_of(method.env)
    fingerprint = fingerprint_of(parts_of(objective)) if objective else {}
    code = checksum(fingerprint) if objective else None
    spec = environment(method.env, method.env_kwargs, plan.began_in_format)
    task = spec.kwargs["task"]
    if is_own_class(type(task)):
        fingerprint = fingerprint_of({"the task": task})
    if fingerprint:
        fingerprint = fingerprint | fingerprint_of(settings.behind_scores())
    past = Past(task, [], [])
    edited: list[str] = []
    if plan.past and blank:
        past = as_stored(spec.kwargs, blank, plan.began_in_format)
    elif plan.past:
        records = of_benchmark(past_records, method.benchmark)
        new_edits = edits.since_past(records, fingerprint, task)
        advice = "" if same_scores else edits.further_advice(new_edits)
        old = OldTrials(task, records, plan.past_values, _defaults_of(objective), advice)
        edited = edits.vouched_for(records, new_edits + old.edits, same_scores)
        past = old.built_on(spec.kwargs)
    spec.kwargs["task"] = past.task
    space = past.task.space
    first = (blank.protocol.get("first") if blank else None) or _indices(space, plan.start)
    if plan.past:
        first = _new_among(space, first + past.first, past.trials)
    return _Beginning(spec, first, past.trials, fingerprint, code, edited)


def _defaults_of(objective: Objective | None) -> dict[str, Any]:
    parameters = inspect.signature(objective.function).parameters if objective else {}
    return {k: each.default for k, each in parameters.items() if each.default is not each.empty}


def _new_among(space: Space, rows: list[list[int]], past: list[PastTrial]) -> list[list[int]]:
    """Return each of those architectures once, unless the past has its result."""
    seen = {space.keys(np.array([choices])).item() for choices, _ in past}
    found = []
    for choices in rows:
        key = space.keys(np.array([choices])).item()
        if key not in seen:
            seen.add(key)
            found.append(choices)
    return found


def _indices(space: Space, start: Sequence[Mapping[str, Any]]) -> list[list[int]]:
    """Return each architecture of `start` once, as its indices."""
    found: list[list[int]] = []
    for given in start:
        indices = space.indices_of(given)
        values = space.values_of(indices).items()
        for (name, value), is_range in zip(values, space.is_range, strict=True):
            if is_range and value is not None and value != given[name]:
                _log.warning(f"start: {name}={given[name]} becomes {value}, on its grid.")
        if indices not in found:
            found.append(indices)
    return found
