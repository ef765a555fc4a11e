"""What an arm runs, and the arms of several agents on a list of benchmarks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import gymnasium

from nas_agents import Agent
from nas_benchmarks.runs.naming import ON, as_text
from nas_gym import ArgumentError
from nas_gym._core import checks
from nas_gym.task import find_task

Entry = str | tuple[str, Mapping[str, Any]]  # An environment, or one with its arguments.
Benchmarks = dict[str, tuple[str, dict[str, Any], dict[str, Any]]]  # And its own rules, by name.


@dataclass(frozen=True)
class Method:
    env_id: str
    agent: str | Agent
    settings: dict[str, Any] = field(default_factory=dict)
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    rules: dict[str, Any] = field(default_factory=dict)


def _datasets(env: str, arguments: Mapping[str, Any]) -> Sequence[str]:
    """Those of a family of benchmarks, or of a table's `dataset_column`. Others have none."""
    if (given := arguments.get("dataset")) is not None:
        return str(given).split(",")
    spec = gymnasium.registry.get(env.removeprefix("nas_gym:"))
    task = spec.kwargs.get("task") if spec else None
    task = find_task(task) if isinstance(task, str) else task
    return task.datasets(arguments) if task and hasattr(task, "datasets") else ()


def _pair(entry: Entry) -> tuple[str, Mapping[str, Any]]:
    match (entry, {}) if isinstance(entry, str) else entry:
        case (str(env), Mapping() as own):
            return env, own
    checks.refuse("each benchmark", "an environment's name, alone or with its arguments", entry)


def listed(entries: Sequence[Entry], shared: Mapping[str, Any]) -> Benchmarks:
    """A family stands for all its data sets, unless `dataset` names one, or some as "A,B"."""
    if isinstance(entries, str) or not isinstance(entries, Sequence) or not entries:
        checks.refuse("benchmarks", "a list of environments", entries)
    pairs, found = list(map(_pair, entries)), Benchmarks()
    for env, own in pairs:
        # A name has the data's file, and the arguments in which this entry differs from its like.
        like = [other for name, other in pairs if name == env]
        varied = [k for k in own if k != "dataset" and any(o.get(k) != own[k] for o in like)]
        file = Path(str(own.get("data")))
        words = [file.name] * (file.is_file() or "data" in varied)
        words += [f"{key}={as_text(own[key])}" for key in varied if key != "data"]
        for dataset in _datasets(env, {**shared, **own}) or [""]:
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
