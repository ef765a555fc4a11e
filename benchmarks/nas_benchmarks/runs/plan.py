"""What a run was asked to do, as its folder remembers it."""

import itertools
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from nas_gym import ArgumentError, checks
from nas_gym.stored_values import stored_name

FORMAT = 4  # Of run folders.
MAX_SEEDS = 100_000
MAX_WORKERS = 4096


@dataclass(frozen=True)
class Compute:
    """Where a run's searches and trials go, and other things that change no result."""

    workers: int | None = None  # By default 1, or on a cluster as many as it has room for.
    parallel: int | None = 1  # Trials at once in each search; None for one per worker.
    ray: str | None = None
    cpus: float | None = None  # For each worker.
    gpus: float = 0
    verbose: bool = False  # Whether each trial prints a line.
    keep_folders: str = "all"  # Or only those of the "winners".

    def __post_init__(self) -> None:
        checks.flag("verbose", self.verbose)
        checks.one_of("keep_folders", self.keep_folders, ("all", "winners"))
        if self.workers is not None:
            most = MAX_WORKERS if self.ray else 256
            checks.integer("workers", self.workers, int(bool(self.ray)), most)
        if self.parallel is not None:
            checks.integer("parallel", self.parallel, 1, MAX_WORKERS)
        if self.ray is not None:
            checks.text("ray", self.ray)
        if self.cpus is not None:
            checks.positive("cpus", self.cpus)
        if checks.number("gpus", self.gpus) and self.workers == 0:
            raise ArgumentError("gpus is for workers; with workers=0, trials see every GPU")


@dataclass(frozen=True)
class Plan:
    """Tasks, agents and wrappers are held by the names that import them, or else as None."""

    seeds: list[int]
    rules: dict[str, Any]  # For `wrap_search`.
    env_kwargs: dict[str, Any]  # For every benchmark.
    compute: Compute
    simulate: int | None = None
    # By name: an environment, its own arguments and its own rules.
    benchmarks: dict[str, tuple[str | None, dict[str, Any], dict[str, Any]]] = field(
        default_factory=dict
    )
    agents: dict[str, tuple[str | None, dict[str, Any]]] = field(default_factory=dict)
    wrappers: list[str | None] = field(default_factory=list)
    start: list[dict[str, Any]] = field(default_factory=list)  # Values to evaluate first.
    past: list[str] = field(default_factory=list)  # The folders of the runs that it builds on.
    past_values: dict[str, Any] = field(default_factory=dict)  # Of choices that one space lacks.
    experiment: str | None = None  # It declares the benchmarks and agents itself.
    quick: bool = False
    settings: dict[str, Any] = field(default_factory=dict)  # For an experiment's agents.
    folds: int = 0  # Of a cross-validation, whose trained agents the plan does not hold.
    began_in_format: int = FORMAT
    folder: str = field(default_factory=lambda: str(Path.cwd()))  # For relative paths and imports.


def seed_list(seeds: int | Iterable[int]) -> list[int]:
    """A count stands for the seeds from 0."""
    if not isinstance(seeds, Iterable) or isinstance(seeds, str):
        return list(range(checks.integer("seeds", seeds, 1, MAX_SEEDS)))
    listed = list(itertools.islice(seeds, MAX_SEEDS + 1))
    if not 1 <= len(set(listed)) == len(listed) <= MAX_SEEDS:
        checks.refuse("seeds", f"from 1 to {MAX_SEEDS:,} distinct integers", seeds)
    return [checks.integer("seed", seed, 0, checks.MAX_SEED) for seed in listed]


def as_json(value: Any) -> Any:
    """Return the value as it would come back from a file."""

    def fallback(item: object) -> Any:
        return stored_name(item) if checks.plain(item) is item else checks.plain(item)

    return json.loads(json.dumps(value, default=fallback))
