"""The leaderboard's tables and its picture. Its means weigh each family of real data equally."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from nas_benchmarks.ranking.standings import Standings
from nas_benchmarks.ranking.tracks import TUNED_ON, Track
from nas_benchmarks.reporting import curves, stats
from nas_benchmarks.reporting.fairness import Contest, Entrant, short_winners
from nas_benchmarks.reporting.scores import STAND_IN, edit_notes
from nas_benchmarks.reporting.stats import Floats
from nas_benchmarks.reporting.tables import TUNED, Table, annotated, cells
from nas_benchmarks.rows import CONTROLS
from nas_benchmarks.runs.results import Results
from nas_gym import checks
from nas_gym.ranks import mid_ranks
from nas_gym.search.record import Record

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FIRST_DRAWN = 5  # Before that many queries, every agent is guessing.
_OWN_LINE = {"linewidth": 2.6, "linestyle": "-", "zorder": 3}
CAPTION = "Mean normalised regret against the budget, with each family weighted equally."
_SCALE = (
    "0 is the best architecture there is, and 1 the median one. ± is a 95% interval over seeds."
)
_COLUMNS = (
    "The rank is a mean over the budgets too. "
    "The last column counts the benchmarks that an agent was tuned or trained on."
)


def _unfinished(records: Sequence[Record]) -> list[str]:
    """Return a warning for each agent that has winners which it did not train in full."""
    warnings = []
    for agent in dict.fromkeys(record.agent for record in records):
        warnings += short_winners(agent, [record for record in records if record.agent == agent])
    return [*warnings, "An agent's last choice is how long to train."] if warnings else []


@dataclass(repr=False)
class Leaderboard:
    """Agents side by side on the standard benchmarks. Printing it shows its main tables.

    Attributes:
        standings: Each agent's normalised regrets on each benchmark.
        left_out: A sentence for each benchmark or family that could not be compared.
        results: The searches of your own agents, if any were run.
        page: The page that was written, if one was.
        names: The name of each of your own agents, by its label in the standings.
    """

    standings: Standings
    left_out: list[str] = field(default_factory=list)
    results: Results | None = None
    page: Path | None = None
    names: dict[str, str] = field(default_factory=dict)

    def __repr__(self) -> str:
        tables = [self._headline()]
        if len(self.families(list(self.standings.benchmarks))) > 1:
            tables.append(self._by_family(-1))
        return "\n\n".join(table.text() for table in tables)

    @property
    def track(self) -> Track:
        """Its `marks` are the budgets, in its `unit`."""
        return self.standings.track

    @property
    def counted(self) -> list[str]:
        """The benchmarks in the headline's means. A stand-in is there only if nothing else is."""
        stand_ins = self._stand_ins()
        return [name for name in self.standings.benchmarks if name not in stand_ins] or stand_ins

    @property
    def held_out(self) -> list[str]:
        """The `counted` benchmarks with validation scores, in families that no agent was tuned on.

        A family's benchmarks share their space, so tuning on one flatters an agent on them all.
        """
        counted = {name: self.standings.benchmarks[name] for name in self.counted}
        tuned = {name for agent in self.standings.agents for name in self._tuned_on(agent)}
        seen = {entry.family for name, entry in counted.items() if name in tuned}
        return [
            name
            for name, entry in counted.items()
            if entry.family not in seen and entry.score.split == "validation"
        ]

    @property
    def size(self) -> str:
        """The number of `counted` benchmarks, in words."""
        return "1 benchmark" if len(self.counted) == 1 else f"{len(self.counted)} benchmarks"

    def regrets(self, queries: int | None = None) -> dict[str, float]:
        """Return each agent's mean normalised regret, the best first. It counts no stand-in.

        Args:
            queries: 10, 25, 50 or 100; with curves, 5, 10 or 20 trainings. By default the most.
        """
        marks = self.track.marks
        if queries is not None and queries not in marks:
            checks.refuse("queries", f"one of {', '.join(map(str, marks))}", queries)
        mark = -1 if queries is None else marks.index(queries)
        means = {
            a: float(self._by_seed(a, self.counted, mark).mean()) for a in self.standings.agents
        }
        return dict(sorted(means.items(), key=lambda item: item[1]))

    def mean_ranks(self) -> dict[str, float]:
        """Return each agent's rank by mean regret, averaged over budgets, benchmarks and families.

        The best has 1, and agents that tie share their ranks.
        """
        agents = self.standings.agents

        def ranks_on(name: str) -> Floats:
            means = np.array([own[name].at_marks.mean(0) for own in agents.values()])
            ranks: Floats = np.mean([mid_ranks(column) + 0.5 for column in means.T], 0)
            return ranks

        families = self.families(self.counted).values()
        means = np.mean([np.mean(list(map(ranks_on, names)), 0) for names in families], 0)
        return dict(zip(agents, means.tolist(), strict=True))

    def tables(self) -> list[Table]:
        """Return the headline, then a table by family for each budget, and one by benchmark."""
        marks = reversed(range(len(self.track.marks)))
        return [self._headline(), *map(self._by_family, marks), self._by_benchmark()]

    def figure(self) -> "Figure":
        """Return the picture of regret against the budget, as a Matplotlib figure."""
        from nas_benchmarks.reporting import plots

        families = self.families(self.counted).values()
        track = self.track
        first = 0 if track.is_by_cost else _FIRST_DRAWN - 1
        grid = track.marks if track.is_by_cost else range(1, track.marks[-1] + 1)
        means = {}
        for agent in self.regrets():
            if agent in CONTROLS:  # The tables have them, and the picture has no room.
                continue
            own = self.standings.agents[agent]
            each = [np.mean([own[name].curve for name in names], 0) for names in families]
            means[agent] = np.mean(each, 0, keepdims=True)[:, first:]
        figure, ax = plots.panel(height=2.8)
        styles = plots.styles_of(means)
        for agent in self.names.keys() & means.keys():
            styles[agent].update(_OWN_LINE)
        budgets = np.array(grid[first:], float)
        plots.draw_bands(ax, budgets, means, None, styles, steps=not track.is_by_cost)
        plots.log_y(ax, np.array(list(means.values())))
        ax.set(xlabel=track.unit, ylabel="normalised regret (0 is the best)")
        if self.counted == self._stand_ins():
            plots.mark_stand_in(figure)
        return figure

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints, which has every seed's regrets on every benchmark."""
        means = {str(queries): self.regrets(queries) for queries in self.track.marks}
        ranks = self.mean_ranks()
        agents = {
            agent: {
                "mean": {queries: each[agent] for queries, each in means.items()},
                "mean_rank": ranks[agent],
                "tuned_on": self._tuned_on(agent),
                "normalised_regret": {name: each.at_marks.tolist() for name, each in own.items()},
            }
            for agent, own in self.standings.agents.items()
        }
        return {
            "track": self.track.name,
            self.track.unit: list(self.track.marks),
            "agents": agents,
            "left_out": self.left_out,
            "stand_ins": self._stand_ins(),
            "counted": self.counted,
            "score_is": {name: str(each.score) for name, each in self.standings.benchmarks.items()},
            "notes": self._facts(),
        }

    def families(self, names: Sequence[str]) -> dict[str, list[str]]:
        """Return those benchmarks by the title of their family.

        Args:
            names: Benchmarks of the standings.
        """
        found: dict[str, list[str]] = {}
        for name in names:
            entry = self.standings.benchmarks[name]
            found.setdefault(entry.score.titled(entry.family), []).append(name)
        return found

    def _stand_ins(self) -> list[str]:
        return [name for name, entry in self.standings.benchmarks.items() if entry.score.stand_in]

    def _contest(self, names: Sequence[str]) -> Contest:
        agents = self.standings.agents.items()
        return Contest({a: Entrant.together([own[k].entrant for k in names]) for a, own in agents})

    def _facts(self) -> list[str]:
        """Return what every table must say."""
        benchmarks = self.standings.benchmarks
        scores = [note for name, entry in benchmarks.items() for note in entry.score.notes(name)]
        records = curves.every(self.results.records) if self.results else []
        edits = edit_notes(record.protocol for record in records)
        rule = [self.track.note] if self.track.note else []
        contest = self._contest(list(benchmarks)).notes()
        return [*rule, *scores, *edits, *contest, *_unfinished(records)]

    def _by_seed(self, agent: str, names: Sequence[str], mark: int) -> Floats:
        """Return each seed's mean over the families of its mean on those of their benchmarks."""
        own = self.standings.agents[agent]
        families = self.families(names).values()
        each = [np.mean([own[name].at_marks[:, mark] for name in ours], 0) for ours in families]
        means: Floats = np.mean(each, 0)
        return means

    def _tuned_on(self, agent: str) -> list[str]:
        known = TUNED_ON.get(self.names.get(agent, agent), ())
        own = self.standings.agents[agent].items()
        return [name for name, regrets in own if regrets.trained or name in known]

    def _column(self, names: Sequence[str], mark: int, marked: bool = False) -> dict[str, str]:
        """With `marked`, a cell says if its agent was tuned on any of those benchmarks."""
        each = {agent: self._by_seed(agent, names, mark) for agent in self.standings.agents}
        best = self._contest(names).best({agent: -values for agent, values in each.items()})
        texts = cells({agent: stats.mean(values) for agent, values in each.items()}, best, True, 3)
        for agent, text in texts.items():
            if marked and set(names) & set(self._tuned_on(agent)):
                texts[agent] = annotated(text, TUNED)
        return texts

    def _headline(self) -> Table:
        benchmarks = self.standings.benchmarks
        counted = self.counted
        marks = self.track.marks
        columns = {f"{q} {self.track.unit}": self._column(counted, k) for k, q in enumerate(marks)}
        ranks = self.mean_ranks()
        columns["mean rank"] = {agent: f"{rank:.1f}" for agent, rank in ranks.items()}
        tuned = {agent: set(counted) & set(self._tuned_on(agent)) for agent in self.regrets()}
        held_out = self.held_out
        notes = [_SCALE, _COLUMNS]
        if any(tuned.values()) and held_out:
            columns[f"{marks[-1]}, held out"] = self._column(held_out, -1)
            notes.append(
                "Held out are the families with validation scores and a space that no agent was "
                f"tuned on: {', '.join(self.families(held_out))}."
            )
        if apart := [name for name in benchmarks if name not in counted]:
            columns[f"{marks[-1]}, {STAND_IN}"] = self._column(apart, -1, marked=True)
            notes.append(f"The {STAND_IN} counts in no other column.")
        entrants = self._contest(counted).entrants
        some_empty = any(entrant.empty for entrant in entrants.values())
        rows = [
            {"agent": agent, "seeds": str(entrants[agent].seeds)}
            | {"found": entrants[agent].found if some_empty else "-"}
            | {heading: column[agent] for heading, column in columns.items()}
            | {"tuned on": str(len(own))}
            for agent, own in tuned.items()
        ]
        family, *others = self.families(counted)
        which = ", with each family weighted equally" if others else f" of {family}"
        title = f"Normalised regret on {self.size}{which}"
        return Table.of(title, rows, " ".join(notes), "leaderboard", facts=self._facts())

    def _by_family(self, mark: int) -> Table:
        families = self.families(list(self.standings.benchmarks))
        columns = {
            f"{title} ({len(names)})": self._column(names, mark, marked=True)
            for title, names in families.items()
        }
        rows = [
            {"agent": agent} | {heading: column[agent] for heading, column in columns.items()}
            for agent in self.regrets()
        ]
        title = f"Normalised regret by family, {self.track.marks[mark]} {self.track.unit}"
        note = "In brackets is each family's number of benchmarks."
        name = f"families-{self.track.marks[mark]}"
        return Table.of(title, rows, note, name, facts=self._facts())

    def _by_benchmark(self) -> Table:
        agents = list(self.regrets())
        rows = []
        for name, entry in self.standings.benchmarks.items():
            column = self._column([name], -1, marked=True)
            row = {"benchmark": entry.score.titled(name), "score": entry.score.name()}
            rows.append(row | {agent: column[agent] for agent in agents})
        title = f"Normalised regret by benchmark, {self.track.marks[-1]} {self.track.unit}"
        return Table.of(title, rows, name="by-benchmark", folded=True, facts=self._facts())
