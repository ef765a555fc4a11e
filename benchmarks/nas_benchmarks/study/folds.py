"""The held-out protocol: an agent searches only benchmarks that it was not trained on."""

from collections.abc import Callable, Mapping
from typing import Any

from nas_agents import Agent
from nas_benchmarks.study.arms import labelled
from nas_benchmarks.study.methods import Benchmarks, Method, each_on_each
from nas_gym import ArgumentError, checks

# Takes the training benchmarks, each as an environment and its arguments.
Make = Callable[[list[tuple[Any, dict[str, Any]]]], Agent | Mapping[str, Agent]]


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
    for place, (name, benchmark) in enumerate(benchmarks.items()):
        methods |= each_on_each({**others, **trained[place % folds]}, {name: benchmark}, shared)
    return methods


def _agents_of(made: object) -> dict[str, Agent]:
    if not isinstance(made, Agent | Mapping):
        checks.refuse("what make returns", "an Agent, or a dictionary of them by label", made)
    return labelled([made] if isinstance(made, Agent) else made)
