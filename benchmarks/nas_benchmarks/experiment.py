"""An experiment from a paper: frozen settings, a figure, and the claims that they test."""

import importlib
import itertools
import json
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from nas_agents import make_agent
from nas_benchmarks.batches import Arm
from nas_benchmarks.claims import Claim
from nas_benchmarks.experiments import EXPERIMENTS
from nas_benchmarks.page import Analysis, write_page
from nas_benchmarks.plots import Groups
from nas_benchmarks.study import Folder, Results, load_results, run_study
from nas_gym import ArgumentError, DataError, checks
from nas_gym.record import Record

MARKER, FORMAT = "experiment.json", 1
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
    methods: dict[str, Method]
    draw: Callable[[Groups], Figure]
    judge: Callable[[Groups], list[Claim]]
    caption: str
    seeds: int
    rules: dict[str, Any]  # For `wrap_search`.
    quick_rules: dict[str, Any]
    varied: tuple[str, ...] = ()  # Items of the protocol in which the methods differ on purpose.
    keep: str = "improvements"
    shorten: Callable[[Record], Record] | None = None


class Reproduction(NamedTuple):
    results: Results
    claims: list[Claim]
    page: Path


def _load(name: str) -> Experiment:
    module = checks.one_of("the experiment", name, EXPERIMENTS).replace("-", "_")
    experiment: Experiment = importlib.import_module(
        f"nas_benchmarks.experiments.{module}"
    ).EXPERIMENT
    return experiment


def reproduce(
    name: str,
    *,
    quick: bool = False,
    seeds: int | Iterable[int] | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    workers: int = 1,
    out: Folder | None = None,
    progress: bool = False,
) -> Reproduction:
    """Run the experiment, and write its records, figure and report to `out`."""
    experiment, env_kwargs = _load(name), dict(env_kwargs or {})
    if fixed := sorted(env_kwargs.keys() & set(experiment.varied)):
        raise ArgumentError(f"{name} varies {fixed[0]} itself, so it cannot be set")
    if out is None:
        stem = f"{name}-quick" if quick else name
        folders = (Path("runs", f"{stem}-{k}" if k > 1 else stem) for k in itertools.count(1))
        out = next(folder for folder in folders if not folder.exists())
    if seeds is None:
        seeds = QUICK_SEEDS if quick else experiment.seeds
    rules = experiment.rules | (experiment.quick_rules if quick else {}) | {"keep": experiment.keep}
    arms = [
        Arm(
            label,
            make_agent(method.agent, **method.settings),
            method.env_id,
            method.env_kwargs | env_kwargs,
            rules | method.rules,
            experiment.shorten,
        )
        for label, method in experiment.methods.items()
    ]
    results = run_study(arms, seeds, workers, out, progress)
    marker = {"format": FORMAT, "name": name, "quick": quick}
    Path(out, MARKER).expanduser().write_text(json.dumps(marker))
    analysis = _analyse(name, quick, results)
    return Reproduction(results, analysis.claims, write_page(results, out, analysis))


def _analyse(name: str, quick: bool, results: Results) -> Analysis:
    experiment = _load(name)
    if missing := [label for label in experiment.methods if label not in results.records]:
        raise DataError(f"this run of {name} lacks the records of {missing[0]}")
    groups = {label: results.records[label] for label in experiment.methods}
    results.records = groups | results.records
    title = EXPERIMENTS[name] + (" (a smoke run: its verdicts mean nothing)" if quick else "")
    figure, claims = experiment.draw(groups), experiment.judge(groups)
    return Analysis(title, experiment.caption, figure, claims, experiment.varied)


def report(*paths: Folder, out: Folder | None = None) -> Path:
    """Write a page on the saved runs, and return its path."""
    results, analysis = load_results(*paths), None
    only = Path(paths[0]).expanduser() if len(paths) == 1 else None
    if only and (only / MARKER).exists():
        try:
            marker = json.loads((only / MARKER).read_bytes())
            name, quick = marker["name"], marker["quick"]
            if marker["format"] != FORMAT:
                raise ValueError(
                    f"it has format {marker['format']}, and this nas-gym reads {FORMAT}"
                )
        except (ValueError, KeyError, TypeError) as error:
            raise DataError(f"cannot read {only / MARKER}: {error}") from None
        analysis = _analyse(name, quick, results)
    if out is None:
        out = only if only and only.is_dir() else Path("runs", "report")
    return write_page(results, out, analysis)


def run_as_script(path: str) -> None:
    """Makes `python -m` on an experiment's module the same as `nas-gym reproduce`."""
    from nas_benchmarks.cli import main

    main(["reproduce", Path(path).stem.replace("_", "-"), *sys.argv[1:]])
