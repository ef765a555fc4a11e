"""Results sorted into benchmarks, with each search counted once."""

from dataclasses import dataclass, field, replace
from functools import cached_property

from nas_benchmarks.reporting import curves, wording
from nas_benchmarks.reporting.stats import Floats
from nas_benchmarks.runs.naming import by_benchmark
from nas_benchmarks.runs.results import Results
from nas_gym._core import checks
from nas_gym.search.record import Record


@dataclass(repr=False)
class Benchmark:
    name: str
    groups: dict[str, list[Record]] = field(default_factory=dict)  # By agent, as tables show it.
    labels: dict[str, str] = field(default_factory=dict)  # Each one's key in the results.
    repeats: dict[str, int] = field(default_factory=dict)  # Records that are not counted.
    agents: dict[str, str] = field(default_factory=dict)  # Each one's name, without any mark.

    @property
    def first(self) -> Record:
        return curves.first(self.groups)

    @property
    def setting(self) -> str:
        """Its name, its budget, and any limit and objectives."""
        return f"{self.name}, {conditions_of([self])}"

    @property
    def one_seed(self) -> bool:
        return all(len(records) == 1 for records in self.groups.values())

    @cached_property
    def finals(self) -> dict[str, dict[str, Floats]]:
        """For each measure there is, each agent's final values."""
        return {of: curves.at_the_end(self.groups, of) for of in curves.measures(self.groups)}

    def sign(self, of: str) -> int:
        """1 if more of the measure is better, and otherwise -1."""
        return {"regret": -1, "gap": -1, "hypervolume": 1}.get(of, self.first.sign)

    @property
    def sought(self) -> str:
        """The measure that the searches tried to improve."""
        return "hypervolume" if self.first.objectives else "score"


def trained_on_this(records: list[Record]) -> bool:
    """Say whether the agent had seen this benchmark's results before it searched."""
    return any(record.settings.get("trained_on_this") for record in records)


def shown(agent: str, records: list[Record]) -> str:
    """Return the agent's name in a table."""
    return f"{agent} (trained on this)" if trained_on_this(records) else agent


def counted(records: list[Record]) -> list[Record]:
    """Without those that repeat an earlier one's seed and evaluations."""
    seen: dict[object, Record] = {}
    for record in records:
        made = (record.history[key].tobytes() for key in ("proposals", "choices", "score"))
        search = (record.seed, record.proposals, record.queries, *made)
        seen.setdefault(id(record) if record.seed is None else search, record)
    return list(seen.values())


def benchmarks_of(results: Results) -> list[Benchmark]:
    if not isinstance(results, Results):
        checks.refuse("results", "what compare, report or load_results returns", results)
    labels = list(results.records)
    arms = [_named(records[0], label) for label, records in results.records.items()]
    found = []
    for name, agents in by_benchmark(arms).items():
        benchmark = Benchmark(name)
        for place, agent in agents.items():
            records = results.records[labels[place]]
            if agent in benchmark.agents.values():
                agent = labels[place]
            key = shown(agent, records)
            benchmark.agents[key] = agent
            benchmark.labels[key] = labels[place]
            benchmark.groups[key] = counted(records)
            benchmark.repeats[key] = len(records) - len(benchmark.groups[key])
        found.append(benchmark)
    return found


def _named(record: Record, label: str) -> Record:
    """A user may have put the results under other keys."""
    return record if record.label == label else replace(record, agent=label, benchmark="")


def conditions_of(benchmarks: list[Benchmark]) -> str:
    """Return the budgets on those benchmarks, with any limits and objectives."""
    firsts = (records[0] for each in benchmarks for records in each.groups.values())
    return wording.conditions(firsts)
