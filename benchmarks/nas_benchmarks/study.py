"""Run searches, and hold their results."""

import itertools
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from nas_agents import Agent, make_agent
from nas_benchmarks.batches import Arm
from nas_benchmarks.workers import run_arms
from nas_gym import ENV_IDS, ArgumentError, checks
from nas_gym.record import SUFFIX, writable_folder
from nas_gym.wrappers import Record, load_records, save_records

MAX_SEEDS = 100_000
Folder = str | os.PathLike[str]


@dataclass
class Results:
    """For each agent, a record per seed."""

    records: dict[str, list[Record]]
    search_seconds: dict[str, float] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        columns = ("seed", "score", "test", "choices", "queries", "proposals", "cost", "stop")
        agents = {
            label: {column: [getattr(record, column) for record in records] for column in columns}
            | {
                "search_seconds": self.search_seconds.get(label),
                "settings": records[0].settings,
                "protocol": records[0].protocol,
            }
            for label, records in self.records.items()
        }
        return {"agents": agents}


def load_results(*paths: Folder) -> Results:
    """The records under the paths. Those of one name that differ in protocol or settings, or that
    come from different paths with the same seed, are kept apart under numbered names."""
    groups: dict[str, list[Record]] = {}
    for path in dict.fromkeys(Path(path).expanduser().resolve() for path in paths):
        earlier = {label: {record.seed for record in group} for label, group in groups.items()}
        for record in load_records(path):
            label, copy = record.agent, 1
            while label in groups and (
                (groups[label][0].protocol, groups[label][0].settings)
                != (record.protocol, record.settings)
                or record.seed in earlier.get(label, ())
            ):
                copy += 1
                label = f"{record.agent} ({copy})"
            groups.setdefault(label, []).append(record)
    return Results(groups)


def seed_list(seeds: int | Iterable[int]) -> list[int]:
    """A count stands for the seeds from 0."""
    if not isinstance(seeds, Iterable) or isinstance(seeds, str):
        return list(range(checks.integer("seeds", seeds, 1, MAX_SEEDS)))
    listed = list(itertools.islice(seeds, MAX_SEEDS + 1))
    if not 1 <= len(set(listed)) == len(listed) <= MAX_SEEDS:
        checks.refuse("seeds", f"from 1 to {MAX_SEEDS:,} distinct integers", seeds)
    return [checks.integer("seed", seed, 0, checks.MAX_SEED) for seed in listed]


def run_study(
    arms: Sequence[Arm],
    seeds: int | Iterable[int],
    workers: int,
    out: Folder | None,
    progress: bool,
) -> Results:
    """Run every arm on every seed. Each arm's records are saved as soon as it has finished."""
    seeds = seed_list(seeds)
    if out is not None and any(Path(out).expanduser().glob(f"*{SUFFIX}")):
        raise ArgumentError(f"out must be a folder without results, but {out} holds another run")
    for arm in arms:
        arm.searches_at_once()  # A mistake is refused before the folder is made.
    folder = None if out is None else writable_folder(out)
    results = Results({arm.label: [] for arm in arms})
    for label, records, seconds in run_arms(arms, seeds, workers, progress):
        results.records[label], results.search_seconds[label] = records, seconds
        if folder:
            save_records(records, folder)
    return results


def _labelled(agents: Sequence[str | Agent] | Mapping[str, str | Agent]) -> dict[str, Agent]:
    if isinstance(agents, str | Agent) or not agents:
        checks.refuse("agents", "a non-empty list, or a dictionary by label", agents)
    if isinstance(agents, Mapping):
        pairs = list(agents.items())
    else:
        pairs = [(a if isinstance(a, str) else a.name or type(a).__name__, a) for a in agents]
    labelled: dict[str, Agent] = {}
    for label, agent in pairs:
        if label in labelled:
            raise ArgumentError(f"agents lists {label} twice")
        labelled[label] = make_agent(agent) if isinstance(agent, str) else agent
    return labelled


def checked_env_id(env_id: str) -> str:
    return checks.one_of("the environment", str(env_id).removeprefix("nas_gym:"), ENV_IDS)


def compare(
    env_id: str,
    agents: Sequence[str | Agent] | Mapping[str, str | Agent],
    *,
    seeds: int | Iterable[int] = 20,
    env_kwargs: Mapping[str, Any] | None = None,
    queries: int | None = None,
    proposals: int | None = None,
    cost: float | None = None,
    minutes: float | None = None,
    patience: int = 2000,
    keep: str = "improvements",
    workers: int = 1,
    out: Folder | None = None,
    progress: bool = False,
) -> Results:
    """Run each agent on each seed under one budget. With `out`, save the records and a report."""
    rules = {"queries": queries, "proposals": proposals, "cost": cost, "minutes": minutes}
    rules |= {"patience": patience, "keep": keep}  # type: ignore[dict-item]
    arms = [
        Arm(label, agent, checked_env_id(env_id), dict(env_kwargs or {}), rules)
        for label, agent in _labelled(agents).items()
    ]
    results = run_study(arms, seeds, workers, out, progress)
    if out is not None:
        from nas_benchmarks.page import write_page

        write_page(results, out)
    return results


def search(env_id: str, agent: str | Agent, *, seed: int = 0, **options: Any) -> Record:
    """One search, with every evaluation recorded. Takes the options of `compare`."""
    results = compare(env_id, [agent], seeds=[seed], **{"keep": "evaluations", **options})
    ((record,),) = results.records.values()
    return record
