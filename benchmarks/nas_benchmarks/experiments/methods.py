"""What an arm runs, and the arms of several agents on a list of benchmarks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import gymnasium

from nas_agents import Agent
from nas_benchmarks.runs.naming import ON, as_text
from nas_gym import ArgumentError, checks
from nas_gym.task import task_class

Entry = str | tuple[str, Mapping[str, Any]]  # An environment, or one with its arguments.
Benchmarks = dict[str, tuple[str, dict[str, Any], dict[str, Any]]]  # And its own rules, by name.


@dataclass(frozen=True)
class Method:
    env_id: str
    agent: str | Agent
    settings: dict[str, Any] = field(default_factory=dict)
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    rules: dict[str, Any] = field(default_factory=dict)


def _datasets(env: str) -> Sequence[str]:
    """Those of a family of benchmarks. Any other environment has none."""
    spec = gymnasium.registry.get(env.removeprefix("nas_gym:"))
    task = spec.kwargs.get("task") if spec else None
    return getattr(task_class(task) if isinstance(task, str) else task, "dataset_names", ())


def listed(entries: Sequence[Entry], shared: Mapping[str, Any]) -> Benchmarks:
    """A family stands for all its data sets, unless `dataset` names one, or some as "A,B"."""
    accepted = "a list of environments' names, each alone or paired with its arguments"
    if isinstance(entries, str) or not isinstance(entries, Sequence) or not entries:
        checks.refuse("benchmarks", accepted, entries)
    found: Benchmarks = {}
    for entry in entries:
        match (entry, {}) if isinstance(entry, str) else entry:
            case (str(env), Mapping() as own):
                given = {**shared, **own}.get("dataset")
            case _:
                checks.refuse("benchmarks", accepted, entry)
        datasets = _datasets(env) if given is None else str(given).split(",")
        words = [
            Path(value).name if key == "data" else f"{key}={as_text(value)}"
            for key, value in own.items()
            if key != "dataset" and not (key == "data" and (value is None or _datasets(env)))
        ]
        for dataset in datasets or [""]:
            name = " ".join(filter(None, (env.removesuffix("-v0"), Path(dataset).name, *words)))
            if name in found:
                raise ArgumentError(f"two of the benchmarks would both be called {name}")
            found[name] = env, {**own, "dataset": dataset} if dataset else dict(own), {}
    return found


def each_on_each(
    agents: Mapping[str, str | Agent], benchmarks: Benchmarks, shared: Mapping[str, Any]
) -> dict[str, Method]:
    """A benchmark's own arguments come before the shared ones."""
    for label in agents:
        if ON in label:
            raise ArgumentError(f"with several benchmarks, a label cannot have {ON!r}: {label}")
    return {
        f"{label}{ON}{name}": Method(env, agent, {}, {**shared, **arguments}, rules)
        for name, (env, arguments, rules) in benchmarks.items()
        for label, agent in agents.items()
    }
