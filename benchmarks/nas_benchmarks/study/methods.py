"""What an arm runs, and the arms of several agents on a list of benchmarks."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from nas_agents import Agent
from nas_benchmarks.runs.naming import as_text
from nas_benchmarks.study.arms import labelled
from nas_benchmarks.study.environments import AnyEnvironment, datasets_of, is_environment, title_of
from nas_gym import ArgumentError, checks
from nas_gym.meta.families import listed_datasets
from nas_gym.search.record import label_of

Entry = AnyEnvironment | tuple[AnyEnvironment, Mapping[str, Any]]  # Alone, or with its arguments.
Entries = Sequence[Entry] | Mapping[str, Entry]
# Takes the training benchmarks, each as an environment and its arguments.
Make = Callable[[list[tuple[Any, dict[str, Any]]]], Agent | Mapping[str, Agent]]


class Benchmark(NamedTuple):
    """An environment, with the arguments and the rules that it does not share with the others."""

    env: Any
    arguments: dict[str, Any]
    rules: dict[str, Any]


Benchmarks = dict[str, Benchmark]  # By name. The only benchmark of `compare` has the empty name.


@dataclass(frozen=True)
class Method:
    """An arm as it is declared, with no data loaded. `name` is needed only beside `benchmark`."""

    env: AnyEnvironment
    agent: str | Agent
    settings: dict[str, Any] = field(default_factory=dict)
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    rules: dict[str, Any] = field(default_factory=dict)
    name: str = ""
    benchmark: str = ""
    most_seeds: int | None = None  # If it runs only the first of the study's.


def by_label(methods: Iterable[Method]) -> dict[str, Method]:
    """Return methods that have names under the keys that their results will have."""
    found: dict[str, Method] = {}
    for method in methods:
        if (label := label_of(method.name, method.benchmark)) in found:
            raise ArgumentError(f"two of the arms would both be called {label}")
        found[label] = method
    return found


def each_on_each(
    agents: Mapping[str, str | Agent], benchmarks: Benchmarks, shared: Mapping[str, Any]
) -> dict[str, Method]:
    """Return every agent on every benchmark, whose own arguments come before the shared ones."""
    return by_label(
        Method(env, agent, {}, {**shared, **arguments}, rules, name, benchmark)
        for benchmark, (env, arguments, rules) in benchmarks.items()
        for name, agent in agents.items()
    )


def listed(entries: Entries, shared: Mapping[str, Any]) -> Benchmarks:
    """Name the benchmarks of a suite.

    A family stands for all its data sets, unless `dataset` names one, or some as "A,B".
    """
    if isinstance(entries, str) or not isinstance(entries, Sequence | Mapping) or not entries:
        checks.refuse("benchmarks", "a list of environments, or a dictionary by name", entries)
    given = list(entries) if isinstance(entries, Mapping) else [""] * len(entries)
    pairs = list(map(_pair, entries.values() if isinstance(entries, Mapping) else entries))
    found = Benchmarks()
    for title, (env, own) in zip(given, pairs, strict=True):
        arguments = {**shared, **own}
        datasets = listed_datasets(arguments.get("dataset"), partial(datasets_of, env, arguments))
        details = [] if title else _details(own, [other for each, other in pairs if each == env])
        for dataset in datasets or [""]:
            shown = "" if title and len(datasets) < 2 else dataset_title(dataset)
            name = " ".join(filter(None, (title or title_of(env), shown, *details)))
            if name in found:
                raise ArgumentError(
                    f"two of the benchmarks would both be called {name}. In Python, a dictionary "
                    "gives each a name"
                )
            found[name] = Benchmark(env, {**own, "dataset": dataset} if datasets else dict(own), {})
    return found


def dataset_title(dataset: object) -> str:
    """Return a data set's name, or the last part of its path if it is a file."""
    path = Path(str(dataset))
    return path.name if path.is_file() else str(dataset)


def _pair(entry: object) -> tuple[Any, Mapping[str, Any]]:
    match entry:
        case (env, Mapping() as own) if is_environment(env):
            return env, own
        case env if is_environment(env):
            return env, {}
    checks.refuse("each benchmark", "an environment, alone or with its arguments", entry)


def _details(own: Mapping[str, Any], alike: list[Mapping[str, Any]]) -> list[str]:
    """Return the data's file, and the arguments that tell an entry from others of its kind."""
    varied = [k for k in own if k != "dataset" and any(each.get(k) != own[k] for each in alike)]
    file = Path(str(own.get("data")))
    words = [file.name] if file.is_file() or "data" in varied else []
    return words + [f"{key}={as_text(own[key])}" for key in varied if key != "data"]


def cross_validated(
    make: Make,
    benchmarks: Benchmarks,
    others: Mapping[str, str | Agent],
    shared: Mapping[str, Any],
    folds: int,
) -> dict[str, Method]:
    """Return the others, and what `make` gives without its fold, on each benchmark.

    Fold k holds out every `folds`-th benchmark from the k-th. With fewer benchmarks than folds,
    each is a fold.
    """
    if len(benchmarks) < 2:
        raise ArgumentError("cross-validation needs two benchmarks or more")
    folds = min(checks.integer("folds", folds, 2, 10**6), len(benchmarks))
    entries = [(env, {**shared, **own}) for env, own, _ in benchmarks.values()]
    trained = [
        _agents_of(make([entry for k, entry in enumerate(entries) if k % folds != fold]))
        for fold in range(folds)
    ]
    if clash := sorted(others.keys() & trained[0].keys()):
        raise ArgumentError(f"agents has {clash[0]} too: have make return {{LABEL: agent}}")
    methods: dict[str, Method] = {}
    for index, (name, benchmark) in enumerate(benchmarks.items()):
        methods |= each_on_each({**others, **trained[index % folds]}, {name: benchmark}, shared)
    return methods


def _agents_of(made: object) -> dict[str, Agent]:
    if not isinstance(made, Agent | Mapping):
        checks.refuse("what make returns", "an Agent, or a dictionary of them by label", made)
    return labelled([made] if isinstance(made, Agent) else made)
