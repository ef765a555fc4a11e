"""Agents' normalised regrets on the leaderboard's benchmarks, and the file that holds them."""

import json
import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nas_benchmarks.ranking.families import QUERIES, TASKS
from nas_benchmarks.reporting import curves
from nas_benchmarks.reporting.benchmarks import Benchmark, benchmarks_of
from nas_benchmarks.reporting.fairness import Entrant
from nas_benchmarks.reporting.overview import Scale, regrets_of
from nas_benchmarks.reporting.scores import Score
from nas_benchmarks.reporting.stats import Floats
from nas_benchmarks.runs.naming import comparable
from nas_benchmarks.runs.results import Results
from nas_gym import DataError
from nas_gym.files import staged
from nas_gym.task_info import TaskInfo

FORMAT = 1
BASELINES = Path(__file__).with_name("baselines.npz")
MARKS = (25, 50, QUERIES)  # The numbers of queries after which each seed's regret is kept.
THIS_RUN = " (this run)"  # Follows the name of an agent that is also among the baselines.
# These keys of a protocol change with a release, and the checksum tells whether the data did.
_VERSIONS = ("version", "package")


@dataclass(frozen=True)
class Entry:
    """A benchmark of the leaderboard. Normalised regret is 0 at `best`, and 1 at `typical`."""

    protocol: dict[str, Any]
    best: float
    typical: float

    @property
    def family(self) -> str:
        return TASKS[self.protocol["task"]][0]

    @cached_property
    def score(self) -> Score:
        return Score.of_task(TaskInfo(drawn_by=TASKS[self.protocol["task"]][1]), self.protocol)

    def differences(self, other: "Entry") -> list[str]:
        """Return the keys of the protocol that make results on the two incomparable."""
        ours = comparable(self.protocol)
        theirs = comparable(other.protocol)
        keys = ours | theirs
        return [k for k in keys if k not in _VERSIONS and ours.get(k) != theirs.get(k)]


class Regrets(NamedTuple):
    """One agent's normalised regrets on one benchmark."""

    at_marks: Floats  # A row for each seed, and a column for each of the MARKS.
    curve: Floats  # The mean over seeds after each query.
    trained: bool  # Whether the agent says that it was trained on this benchmark.
    empty: int = 0  # The searches that found nothing. No stored agent has any.

    @property
    def entrant(self) -> Entrant:
        seeds = len(self.at_marks)
        return Entrant(seeds, seeds, self.empty, trained=self.trained)


@dataclass(frozen=True)
class Standings:
    """Every agent has regrets on every benchmark, and the same seeds on each."""

    benchmarks: dict[str, Entry]
    agents: dict[str, dict[str, Regrets]]

    @classmethod
    def of(cls, results: Results) -> "Standings":
        """Return the standings of a finished run, whose searches have QUERIES queries or more."""
        benchmarks: dict[str, Entry] = {}
        agents: dict[str, dict[str, Regrets]] = {}
        for benchmark in benchmarks_of(results):
            scale = Scale.of(benchmark)
            name = benchmark.first.benchmark or benchmark.name
            benchmarks[name] = Entry(benchmark.first.protocol, scale.best, scale.typical)
            for agent, regrets in _regrets(benchmark, scale):
                agents.setdefault(agent, {})[name] = regrets
        return cls(benchmarks, agents)

    def only(self, names: Iterable[str]) -> "Standings":
        """Return the standings on those benchmarks."""
        kept = {name: self.benchmarks[name] for name in names}
        agents = {agent: {name: own[name] for name in kept} for agent, own in self.agents.items()}
        return Standings(kept, agents)

    def beside(self, baselines: "Standings") -> tuple["Standings", list[str]]:
        """Return both sets of agents on the benchmarks that are alike, and why others are not."""
        alike = []
        reasons = []
        for name, entry in self.benchmarks.items():
            if name not in baselines.benchmarks:
                reasons.append(f"{name} is left out: the stored results lack it.")
            elif keys := entry.differences(baselines.benchmarks[name]):
                reasons.append(
                    f"{name} is left out: it differs from the stored results in {', '.join(keys)}. "
                    "To compare on it, run every agent afresh with nas-gym reproduce leaderboard."
                )
            else:
                alike.append(name)
        stored = baselines.only(alike)
        ours = {
            agent + THIS_RUN if agent in stored.agents else agent: regrets
            for agent, regrets in self.only(alike).agents.items()
        }
        return Standings(stored.benchmarks, stored.agents | ours), reasons

    def save(self, path: Path) -> None:
        """Write two arrays for each agent, and the rest as JSON."""
        facts = {
            "format": FORMAT,
            "benchmarks": {name: asdict(entry) for name, entry in self.benchmarks.items()},
            "trained": {
                agent: [name for name, regrets in own.items() if regrets.trained]
                for agent, own in self.agents.items()
            },
        }
        arrays: dict[str, Any] = {"facts": np.frombuffer(json.dumps(facts).encode(), np.uint8)}
        for k, own in enumerate(self.agents.values()):
            each = [own[name] for name in self.benchmarks]
            arrays[f"at_marks_{k}"] = np.array([regrets.at_marks for regrets in each], np.float32)
            # A first result that diverged may be past the range of half precision.
            means = np.minimum([regrets.curve for regrets in each], np.finfo(np.float16).max)
            arrays[f"curves_{k}"] = means.astype(np.float16)
        with staged(path) as scratch, scratch.open("wb") as file:
            np.savez_compressed(file, **arrays)

    @classmethod
    def load(cls, path: Path = BASELINES) -> "Standings":
        """Read what `save` wrote. By default, the results that come with the package."""
        with np.load(path) as arrays:
            facts = json.loads(arrays["facts"].tobytes())
            if facts["format"] != FORMAT:
                raise DataError(
                    f"{path} is in format {facts['format']}, which needs a later nas-gym"
                )
            benchmarks = {name: Entry(**entry) for name, entry in facts["benchmarks"].items()}
            agents = {}
            for k, (agent, trained) in enumerate(facts["trained"].items()):
                parts = (arrays[f"{part}_{k}"].astype(float) for part in ("at_marks", "curves"))
                agents[agent] = {
                    name: Regrets(at_marks, curve, name in trained)
                    for name, at_marks, curve in zip(benchmarks, *parts, strict=True)
                }
        return cls(benchmarks, agents)


def reach_the_marks(results: Results) -> bool:
    """Say whether every search had a budget of queries as large as the last mark."""
    budgets = (record.protocol["budget"] for record in curves.every(results.records))
    return all(budget.get("queries", 0) >= QUERIES for budget in budgets)


def _regrets(benchmark: Benchmark, scale: Scale) -> Iterable[tuple[str, Regrets]]:
    found = regrets_of(benchmark, scale, "queries", np.arange(1.0, QUERIES + 1))
    # A run that diverged counts as no worse than finding nothing, whoever else was run with it.
    worst = benchmark.first.about.worst
    ceiling = math.inf if worst is None else scale.regret(np.array(worst))
    for agent, entrant in benchmark.contest("regret").entrants.items():
        regrets = np.minimum(found[agent], ceiling)
        # In single precision, so that a search ties exactly with its stored twin.
        at_marks = regrets[:, np.subtract(MARKS, 1)].astype(np.float32).astype(float)
        yield agent, Regrets(at_marks, regrets.mean(0), entrant.trained, entrant.empty)
