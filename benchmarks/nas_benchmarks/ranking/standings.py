"""Agents' normalised regrets on the leaderboard's benchmarks, and the file that holds them."""

import json
import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nas_benchmarks.ranking.families import TASKS
from nas_benchmarks.ranking.tracks import STANDARD, TRACKS, Track, without_mark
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

FORMAT = 2  # Format 1 had only the standard track, with no mark at 10 queries.
_MARKS_OF_FORMAT_1 = (25, 50, 100)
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

    at_marks: Floats  # A row for each seed, and a column for each of the track's marks.
    curve: Floats  # The mean over seeds after each query, or else at each mark.
    trained: bool  # Whether the agent says that it was trained on this benchmark.
    empty: int = 0  # The searches that found nothing.

    @property
    def entrant(self) -> Entrant:
        seeds = len(self.at_marks)
        return Entrant(seeds, seeds, self.empty, trained=self.trained)

    def followed_by(self, later: "Regrets") -> "Regrets":
        """Return these with the marks of a run under a larger budget."""
        at_marks = np.hstack([self.at_marks, later.at_marks])
        return later._replace(at_marks=at_marks, curve=np.append(self.curve, later.curve))


@dataclass(frozen=True)
class Standings:
    """Every agent has regrets on every benchmark, and the same seeds on each."""

    benchmarks: dict[str, Entry]
    agents: dict[str, dict[str, Regrets]]
    track: Track = STANDARD

    @classmethod
    def of(cls, results: Results, track: Track = STANDARD) -> "Standings":
        """Return the standings of a finished run, whose searches reach the track's last mark."""
        benchmarks: dict[str, Entry] = {}
        agents: dict[str, dict[str, Regrets]] = {}
        for benchmark in benchmarks_of(results):
            scale = Scale.of(benchmark)
            name = without_mark(benchmark.first.benchmark or benchmark.name)
            benchmarks[name] = Entry(benchmark.first.protocol, scale.best, scale.typical)
            for agent, regrets in _regrets(benchmark, scale, track):
                own = agents.setdefault(agent, {})
                own[name] = own[name].followed_by(regrets) if name in own else regrets
        return cls(benchmarks, agents, track)

    def only(self, names: Iterable[str]) -> "Standings":
        """Return the standings on those benchmarks."""
        kept = {name: self.benchmarks[name] for name in names}
        agents = {agent: {name: own[name] for name in kept} for agent, own in self.agents.items()}
        return Standings(kept, agents, self.track)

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
                    "To compare on it, run the baselines too, with nas-gym suite."
                )
            else:
                alike.append(name)
        stored = baselines.only(alike)
        ours = {stored.new_label(agent): own for agent, own in self.only(alike).agents.items()}
        return Standings(stored.benchmarks, stored.agents | ours, self.track), reasons

    def new_label(self, agent: str) -> str:
        """Return the label that another agent gets beside these."""
        return f"{agent} (this run)" if agent in self.agents else agent

    def save(self, path: Path) -> None:
        """Write two arrays for each agent, and the rest as JSON."""
        facts = {
            "format": FORMAT,
            "track": self.track.name,
            "marks": self.track.marks,
            "benchmarks": {name: asdict(entry) for name, entry in self.benchmarks.items()},
            "empty": {
                agent: {name: regrets.empty for name, regrets in own.items() if regrets.empty}
                for agent, own in self.agents.items()
            },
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
    def stored(cls, track: Track = STANDARD) -> "Standings":
        """Return the results that come with the package."""
        return cls.load(file_of(track))

    @classmethod
    def load(cls, path: Path) -> "Standings":
        """Read what `save` wrote."""
        with np.load(path) as arrays:
            facts = json.loads(arrays["facts"].tobytes())
            if facts["format"] > FORMAT:
                raise DataError(
                    f"{path} is in format {facts['format']}, which needs a later nas-gym"
                )
            benchmarks = {name: Entry(**entry) for name, entry in facts["benchmarks"].items()}
            agents = {}
            for k, (agent, trained) in enumerate(facts["trained"].items()):
                parts = (arrays[f"{part}_{k}"].astype(float) for part in ("at_marks", "curves"))
                empty = facts.get("empty", {}).get(agent, {})
                agents[agent] = {
                    name: Regrets(at_marks, curve, name in trained, empty.get(name, 0))
                    for name, at_marks, curve in zip(benchmarks, *parts, strict=True)
                }
        marks = tuple(facts.get("marks", _MARKS_OF_FORMAT_1))
        track = replace(TRACKS[facts.get("track", STANDARD.name)], marks=marks)
        return cls(benchmarks, agents, track)


def file_of(track: Track) -> Path:
    """Return where the package keeps a track's results."""
    return Path(__file__).with_name(f"{track.name}.npz")


def reach_the_marks(results: Results) -> bool:
    """Say whether every search had a budget of queries as large as the last mark."""
    budgets = (record.protocol["budget"] for record in curves.every(results.records))
    return all(budget.get("queries", 0) >= STANDARD.marks[-1] for budget in budgets)


def _regrets(benchmark: Benchmark, scale: Scale, track: Track) -> Iterable[tuple[str, Regrets]]:
    if track.is_by_cost:
        cost = benchmark.first.protocol["budget"]["cost"]
        found = regrets_of(benchmark, scale, "cost", np.array([cost]))
        columns = [0]
    else:
        found = regrets_of(benchmark, scale, "queries", np.arange(1.0, track.marks[-1] + 1))
        columns = [mark - 1 for mark in track.marks]
    # A run that diverged counts as no worse than finding nothing, whoever else was run with it.
    worst = benchmark.first.about.worst
    ceiling = math.inf if worst is None else scale.regret(np.array(worst))
    for agent, entrant in benchmark.contest("regret").entrants.items():
        regrets = np.minimum(found[agent], ceiling)
        # In single precision, so that a search ties exactly with its stored twin.
        at_marks = regrets[:, columns].astype(np.float32).astype(float)
        yield agent, Regrets(at_marks, regrets.mean(0), entrant.trained, entrant.empty)
