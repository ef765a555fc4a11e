"""Results sorted into benchmarks, with each search counted once."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol, runtime_checkable

from nas_benchmarks.reporting import curves, fairness
from nas_benchmarks.reporting.fairness import Contest, trained_on_this
from nas_benchmarks.reporting.scores import Score, conditions, edit_notes
from nas_benchmarks.reporting.stats import Floats
from nas_benchmarks.runs.naming import by_benchmark
from nas_gym import checks
from nas_gym.search.record import Record


@runtime_checkable
class Study(Protocol):
    """What this module reads of `Results`, which itself uses this module."""

    records: dict[str, list[Record]]
    varied: tuple[str, ...]


@dataclass(repr=False)
class Benchmark:
    name: str
    groups: dict[str, list[Record]] = field(default_factory=dict)  # By agent, as tables show it.
    labels: dict[str, str] = field(default_factory=dict)  # Each one's key in the results.
    repeats: dict[str, int] = field(default_factory=dict)  # Records that are not counted.
    agents: dict[str, str] = field(default_factory=dict)  # Each one's name, without any mark.
    varied: tuple[str, ...] = ()  # As in `Results`.
    _contests: dict[tuple[str, tuple[str, ...]], Contest] = field(default_factory=dict)

    @property
    def first(self) -> Record:
        return curves.first(self.groups)

    @cached_property
    def score(self) -> Score:
        return Score.of(self.first)

    @property
    def title(self) -> str:
        """Its name, as tables show it."""
        return self.score.titled(self.name)

    @property
    def setting(self) -> str:
        """Its title, its budget, and any limit and objectives."""
        return f"{self.title}, {conditions_of([self])}"

    @property
    def one_seed(self) -> bool:
        return all(len(records) == 1 for records in self.groups.values())

    @property
    def one_search(self) -> bool:
        return self.one_seed and len(self.groups) == 1

    @cached_property
    def is_noisy(self) -> bool:
        """Whether a score is one draw, from a table that knows each architecture's mean."""
        if not any(record.expected for record in curves.every(self.groups)):
            return False
        has_noise = self.first.protocol.get("noise") not in (None, "mean", 0)
        return has_noise or not self.first.about.fidelity

    @cached_property
    def finals(self) -> dict[str, dict[str, Floats]]:
        """For each measure there is, each agent's final values."""
        finals = {}
        for of in curves.measures(self.groups):
            ends = fairness.to_show(self.groups, of, "queries", [math.inf])
            finals[of] = {agent: rows[:, 0] for agent, rows in ends.items()}
        return finals

    def contest(self, of: str, agents: Sequence[str] = ()) -> Contest:
        """Return the contest in one measure, of those agents or of all, by their names."""
        named = {self.agents[key]: records for key, records in self.groups.items()}
        chosen = tuple(agents or named)
        if (of, chosen) not in self._contests:
            groups = {agent: named[agent] for agent in chosen}
            self._contests[of, chosen] = Contest.of(groups, of, self.varied)
        return self._contests[of, chosen]

    def best(self, of: str, values: Mapping[str, Floats] | None = None) -> set[str]:
        """Return the keys of the groups to mark in one measure, by default for their `finals`."""
        values = values or self.finals[of]
        gains = {self.agents[key]: self.sign(of) * x for key, x in values.items()}
        best = self.contest(of).best(gains)
        return {key for key, agent in self.agents.items() if agent in best}

    def sign(self, of: str) -> int:
        """Return 1 if more of the measure is better, and otherwise -1."""
        return {"regret": -1, "gap": -1, "hypervolume": 1}.get(of, self.first.sign)

    @property
    def sought(self) -> str:
        """The measure that the searches tried to improve."""
        return "hypervolume" if self.first.objectives else "score"


def distinct(records: list[Record]) -> list[Record]:
    """Return the records, without those that repeat an earlier one's seed and evaluations."""
    seen: dict[object, Record] = {}
    for record in records:
        made = (record.history[key].tobytes() for key in ("proposals", "choices", "score"))
        search = (record.seed, record.proposals, record.queries, *made)
        seen.setdefault(id(record) if record.seed is None else search, record)
    return list(seen.values())


def benchmarks_of(results: Study) -> list[Benchmark]:
    if not isinstance(results, Study):
        checks.refuse("results", "what compare, report or load_results returns", results)
    labels = list(results.records)
    arms = [_named(records[0], label) for label, records in results.records.items()]
    found = []
    for name, agents in by_benchmark(arms).items():
        benchmark = Benchmark(name, varied=results.varied)
        for index, agent in agents.items():
            records = results.records[labels[index]]
            if agent in benchmark.agents.values():
                agent = labels[index]
            key = f"{agent} (trained on this)" if trained_on_this(records) else agent
            benchmark.agents[key] = agent
            benchmark.labels[key] = labels[index]
            benchmark.groups[key] = distinct(records)
            benchmark.repeats[key] = len(records) - len(benchmark.groups[key])
        found.append(benchmark)
    return found


def _named(record: Record, label: str) -> Record:
    """A user may have put the results under other keys."""
    return record if record.label == label else replace(record, agent=label, benchmark="")


def score_notes(benchmarks: Sequence[Benchmark]) -> list[str]:
    """Return what every table of those benchmarks must say about their scores."""
    notes = dict.fromkeys(note for each in benchmarks for note in each.score.notes(each.name))
    records = (record for each in benchmarks for record in curves.every(each.groups))
    return [*notes, *edit_notes(record.protocol for record in records)]


def notes_of(benchmarks: Sequence[Benchmark]) -> list[str]:
    """Return what every table must say that compares agents on those benchmarks."""
    contest = Contest.across([benchmark.contest("score") for benchmark in benchmarks])
    return [*score_notes(benchmarks), *contest.notes()]


def conditions_of(benchmarks: list[Benchmark]) -> str:
    """Return the budgets on those benchmarks, with any limits and objectives."""
    return conditions([records[0] for each in benchmarks for records in each.groups.values()])
