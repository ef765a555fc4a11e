"""Agents compared across benchmarks, by their normalised regret."""

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from nas_benchmarks.reporting import curves, fairness, stats
from nas_benchmarks.reporting.benchmarks import Benchmark, conditions_of, score_notes
from nas_benchmarks.reporting.estimates import Estimate, number
from nas_benchmarks.reporting.fairness import Contest, trained_on_this
from nas_benchmarks.reporting.stats import Floats
from nas_benchmarks.reporting.tables import Table, cells
from nas_gym.ranks import mid_ranks

SHARES = np.linspace(0.02, 1, 50)  # Of the budget.


class Scale(NamedTuple):
    """Normalised regret is 0 at `best`, and 1 at `typical`."""

    best: float
    typical: float
    best_is: str
    typical_is: str

    @classmethod
    def of(cls, benchmark: Benchmark) -> "Scale":
        """Take it from the task if it can, so that it does not depend on who was compared."""
        record = benchmark.first
        sign = benchmark.sign(benchmark.sought)
        records = [r for r in curves.every(benchmark.groups) if r.score is not None]
        listed = record.about.median is not None and not record.objectives
        if not records and not listed:
            return cls(sign, 0, "(no search has a result)", "(no search has a result)")
        if record.objectives:
            box = curves.Box.around(benchmark.groups)
            best = box.volume(record.about.true_front) if record.about.true_front else None
            starts = [box.volume(r.vectors()[r.improving()[:1]]) for r in records]
        else:
            best = record.optimum
            starts = [r.history["score"][r.improving()[0]] for r in records]
        best_is = "best found" if best is None else "optimum"
        if best is None:
            ends = sign * np.concatenate(list(benchmark.finals[benchmark.sought].values()))
            best = sign * float(np.nanmax(ends))
        typicals = {"median architecture": record.about.median if listed else None}
        if starts:
            typicals["median first result"] = float(np.median(starts))
            typicals["worst first result"] = min(starts, key=lambda value: sign * value)
        for typical_is, typical in typicals.items():
            if typical is not None and sign * (best - typical) > 0:
                return cls(best, float(typical), best_is, typical_is)
        return cls(best, best - sign, best_is, "one unit from the best")

    def regret(self, values: Floats) -> Floats:
        with np.errstate(over="ignore"):  # A diverged loss stays finite, and so can be averaged.
            regrets = np.minimum((self.best - values) / (self.best - self.typical), 1e99)
            return regrets.round(12) + 0.0


def regrets_of(benchmark: Benchmark, scale: Scale, axis: str, grid: Floats) -> dict[str, Floats]:
    """Return each agent's normalised regrets, by seed and point of the grid.

    If nothing tells what the worst score is, a search with no result counts as typical.
    """
    ordered = {a: sorted(rs, key=lambda r: r.seed or 0) for a, rs in benchmark.groups.items()}
    of = "expected" if benchmark.sought == "score" else benchmark.sought
    found = fairness.counted(ordered, of, axis, grid)
    return {
        benchmark.agents[key]: np.nan_to_num(scale.regret(rows), nan=1)
        for key, rows in found.items()
    }


class Pair(NamedTuple):
    agent: str
    other: str
    probability: Estimate
    wins: int
    losses: int
    p_value: float
    lead: Estimate  # In mean regret, paired over benchmarks.


@dataclass(repr=False)
class Overview:
    benchmarks: list[Benchmark]
    agents: list[str]
    left_out: list[str]

    @classmethod
    def of(cls, benchmarks: list[Benchmark]) -> "Overview | None":
        """Take the benchmarks that have every agent, or else the agents that are on them all.

        Scores with shared weights are never counted together with those of networks trained alone.
        """
        benchmarks = [b for b in benchmarks if not b.score.caveat] or benchmarks
        each = [list(b.agents.values()) for b in benchmarks]
        agents = list(dict.fromkeys(itertools.chain(*each)))
        full = [b for b in benchmarks if len(b.groups) == len(agents)]
        if len(full) > 1:
            return cls(full, agents, [b.name for b in benchmarks if len(b.groups) < len(agents)])
        common = [agent for agent in agents if all(agent in names for names in each)]
        others = [agent for agent in agents if agent not in common]
        return cls(benchmarks, common, others) if common and len(benchmarks) > 1 else None

    @cached_property
    def _names(self) -> dict[str, str]:
        """The agents' names, as tables show them."""
        groups = ((b.agents[key], b.groups[key]) for b in self.benchmarks for key in b.groups)
        trained = Counter(agent for agent, records in groups if trained_on_this(records))
        return {
            a: f"{a} (trained on {trained[a]} of these)" if trained[a] else a for a in self.agents
        }

    @cached_property
    def _conditions(self) -> str:
        return conditions_of(self.benchmarks)

    @cached_property
    def _contests(self) -> list[Contest]:
        return [benchmark.contest("regret", self.agents) for benchmark in self.benchmarks]

    @cached_property
    def _contest(self) -> Contest:
        return Contest.across(self._contests)

    @cached_property
    def _facts(self) -> list[str]:
        return [*score_notes(self.benchmarks), *self._contest.notes()]

    @property
    def ranked(self) -> bool:
        """Whether there are several agents, on terms that let them be put in an order."""
        return len(self.agents) > 1 and not self._contest.unequal

    @cached_property
    def scales(self) -> list[Scale]:
        return list(map(Scale.of, self.benchmarks))

    @cached_property
    def _budgets(self) -> list[tuple[str, float]]:
        axes = [(b, curves.budget_axis(b.groups)) for b in self.benchmarks]
        return [(axis, max(getattr(r, axis) for r in curves.every(b.groups))) for b, axis in axes]

    @property
    def axis(self) -> tuple[str, Floats]:
        """The name and the points of the curves' axis."""
        (axis, end), *others = set(self._budgets)
        return ("share of the budget", SHARES) if others else (axis, SHARES * end)

    @property
    def begun(self) -> slice:
        """The points of the axis by which every benchmark has a result."""
        pairs = zip(self.benchmarks, self._budgets, strict=True)
        start = max(curves.grid_for(b.groups, axis)[0] / (end or 1) for b, (axis, end) in pairs)
        return slice(min(int(np.searchsorted(SHARES, start - 1e-9)), len(SHARES) // 2), None)

    @cached_property
    def regrets(self) -> dict[str, Floats]:
        """Each agent's regrets, by seed, benchmark and share of the budget."""
        columns: dict[str, list[Floats]] = {agent: [] for agent in self.agents}
        for b, scale, (axis, end) in zip(self.benchmarks, self.scales, self._budgets, strict=True):
            found = regrets_of(b, scale, axis, SHARES * end * (1 + 1e-12))
            for agent, column in columns.items():
                column.append(found[agent])
        return {
            self._names[agent]: np.stack([rows[: min(map(len, each))] for rows in each], 1)
            for agent, each in columns.items()
        }

    @cached_property
    def finals(self) -> dict[str, Floats]:
        return {agent: rows[..., -1] for agent, rows in self.regrets.items()}

    @cached_property
    def ranks(self) -> dict[str, Floats]:
        """Each agent's rank by mean regret, averaged over benchmarks, along the budget."""
        means = np.round([rows.mean(0) for rows in self.regrets.values()], 12)
        ranks = np.apply_along_axis(mid_ranks, 0, means) + 0.5
        return dict(zip(self.regrets, ranks.mean(1), strict=True))

    @cached_property
    def interquartile_means(self) -> dict[str, Estimate]:
        return {a: stats.within(stats.interquartile_mean(x), 0) for a, x in self.finals.items()}

    @cached_property
    def pairs(self) -> list[Pair]:
        """The better ranked agent comes first."""
        if not self.ranked:
            return []
        finals = self.finals
        means = {agent: rows.mean(0).round(12) for agent, rows in finals.items()}
        pairs = list(itertools.combinations(sorted(finals, key=lambda a: self.ranks[a][-1]), 2))
        p_values = stats.holm([stats.signed_rank_test(means[a], means[b]) for a, b in pairs])
        return [
            Pair(
                a,
                b,
                stats.probability_of_improvement(-finals[a], -finals[b]),
                int((means[a] < means[b]).sum()),
                int((means[a] > means[b]).sum()),
                float(p_value),
                stats.mean(means[b] - means[a]),
            )
            for (a, b), p_value in zip(pairs, p_values, strict=True)
        ]

    def _means(self, columns: Sequence[int], brief: bool = False) -> dict[str, str]:
        """Of several benchmarks, each one's mean over seeds is one sample. More seeds make that
        more exact, and say nothing more about other benchmarks. Of one, each seed is a sample."""
        chosen = {agent: rows[:, columns] for agent, rows in self.finals.items()}
        several = next(iter(chosen.values())).shape[1] > 1
        each = {a: rows.mean(0 if several else 1).round(12) for a, rows in chosen.items()}
        contest = Contest.across([self._contests[k] for k in columns])
        gains = {agent: -each[name] for agent, name in self._names.items()}
        best = {self._names[agent] for agent in contest.best(gains, several)}
        means = {agent: stats.within(stats.mean(values), 0) for agent, values in each.items()}
        return cells(means, best, brief, fewest=3)

    def _family(self, indices: list[int]) -> str:
        """Name it by the word that its benchmarks' titles start with, or else by its task."""
        word, *others = {self.benchmarks[k].first.about.name.partition(" ")[0] for k in indices}
        task = self.benchmarks[indices[0]].first.protocol["task"]
        name = task if others else word or task
        return f"{self.benchmarks[indices[0]].score.titled(name)} ({len(indices)})"

    def summaries(self) -> list[Table]:
        """Return a table over all benchmarks, and one over each family if there are several."""
        means = self._means(range(len(self.benchmarks)))
        middles = cells(self.interquartile_means, set(), fewest=3)
        entrants = {self._names[a]: entrant for a, entrant in self._contest.entrants.items()}
        some_empty = any(entrant.empty for entrant in entrants.values())
        rows = [
            {
                "agent": agent,
                "seeds": f"{len(values):,}",
                "found": entrants[agent].found if some_empty else "-",
                "mean rank": f"{self.ranks[agent][-1]:.2f}" if self.ranked else "-",
                "mean": means[agent],
                "interquartile mean": middles[agent],
            }
            for agent, values in self.finals.items()
        ]
        note = (
            "0 is the best there is or was found, and 1 a typical architecture. The mean's 95% "
            "interval is over benchmarks, and its test is paired over them. Each benchmark counts "
            "once here, while the leaderboard counts each family once."
        )
        if self.left_out:
            note += f" Left out, since not every agent ran everywhere: {', '.join(self.left_out)}."
        sizes = {(a, len(records)) for b in self.benchmarks for a, records in b.groups.items()}
        if len(sizes) > len(dict(sizes)):
            note += " Where an agent has more seeds than shown, only its first count here."
        title = f"Normalised regret on {len(self.benchmarks)} benchmarks, {self._conditions}"
        tables = [Table.of(title, rows, note, "overview", facts=self._facts)]
        families: dict[tuple[str, bool], list[int]] = {}
        for index, benchmark in enumerate(self.benchmarks):
            family = (benchmark.first.protocol["task"], benchmark.score.stand_in)
            families.setdefault(family, []).append(index)
        if 1 < len(families) < len(self.benchmarks):
            each = [self._means(indices, brief=True) for indices in families.values()]
            header = ["agent", *map(self._family, families.values())]
            body = [[agent, *(column[agent] for column in each)] for agent in self.finals]
            title = f"Mean normalised regret by family, {self._conditions}"
            note = (
                "In brackets, the number of benchmarks. The 95% intervals are over those, or over "
                "seeds where there is only one."
            )
            tables.append(Table(title, header, body, note, "families", facts=self._facts))
        return tables

    def details(self) -> list[Table]:
        many = len(self.benchmarks) > 12
        each = [[b.title, *self._means([k], True).values()] for k, b in enumerate(self.benchmarks)]
        pairs = [
            [a, b, lead.text(3), chance.text(3), f"{wins} to {losses}", number(p_value, 2)]
            for a, b, chance, wins, losses, p_value, lead in self.pairs
        ]
        scales = [
            [
                b.title,
                b.score.name(b.sought),
                number(s.best),
                s.best_is,
                number(s.typical),
                s.typical_is,
            ]
            for b, s in zip(self.benchmarks, self.scales, strict=True)
        ]
        tables = [
            Table(
                f"Mean normalised regret by benchmark, {self._conditions}",
                ["benchmark", *self.finals],
                each,
                "95% intervals.",
                "benchmarks",
                many,
            ),
            Table(
                f"Pairs of agents on {len(self.benchmarks)} benchmarks, {self._conditions}",
                ["agent", "against", "lead", "probability of improvement", "benchmarks won", "p"],
                pairs,
                "The lead is in mean normalised regret, with a 95% interval that is paired over "
                "benchmarks. The probability is that a run of the agent ends better than a run of "
                "the other, averaged over benchmarks. p is from Wilcoxon's signed-rank test over "
                "benchmarks, with Holm's correction for all pairs. It takes the benchmarks to be "
                "independent, and cannot fall below 0.05 with fewer than six.",
                "pairs",
                len(pairs) > 12,
            ),
            Table(
                "The scale of normalised regret",
                ["benchmark", "of", "0 at", "which is the", "1 at", "which is the"],
                scales,
                name="scales",
                folded=True,
            ),
        ]
        return [replace(table, facts=self._facts) for table in tables if table.rows]

    def to_dict(self) -> dict[str, Any]:
        def plain(estimate: Estimate) -> dict[str, Any]:
            return {k: None if v != v else v for k, v in asdict(estimate).items()}

        agents = {
            agent: {
                "normalised_regret": rows.tolist(),
                "mean_rank": None if self._contest.unequal else float(self.ranks[agent][-1]),
                "interquartile_mean": plain(self.interquartile_means[agent]),
            }
            for agent, rows in self.finals.items()
        }
        pairs = [
            pair._asdict() | {"probability": plain(pair.probability), "lead": plain(pair.lead)}
            for pair in self.pairs
        ]
        return {
            "benchmarks": [b.name for b in self.benchmarks],
            "score_is": [str(b.score) for b in self.benchmarks],
            "agents": agents,
            "pairs": pairs,
        }
