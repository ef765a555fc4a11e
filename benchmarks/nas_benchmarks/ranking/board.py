"""The leaderboard's tables and its picture. Each family counts equally in them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from nas_benchmarks.ranking.families import QUERIES, TITLES
from nas_benchmarks.ranking.standings import MARKS, THIS_RUN, Standings
from nas_benchmarks.ranking.tuning import TUNED_ON
from nas_benchmarks.reporting import stats
from nas_benchmarks.reporting.estimates import Best
from nas_benchmarks.reporting.stats import Floats
from nas_benchmarks.reporting.tables import TUNED, Table, cells
from nas_benchmarks.runs.results import Results
from nas_gym._core import checks

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FIRST_DRAWN = 5  # Before that many queries, every agent is guessing.
CAPTION = "Mean normalised regret after each query, with each family weighted equally."
_SCALE = (
    "0 is the best architecture there is, and 1 the median one. ± is a 95% interval over seeds."
)


@dataclass(repr=False)
class Leaderboard:
    """Agents side by side on the standard benchmarks. Printing it shows its main tables.

    Attributes:
        standings: Each agent's normalised regrets on each benchmark.
        left_out: A sentence for each benchmark or family that could not be compared.
        results: The searches of your own agents, if any were run.
        page: The page that was written, if one was.
    """

    standings: Standings
    left_out: list[str] = field(default_factory=list)
    results: Results | None = None
    page: Path | None = None

    def __repr__(self) -> str:
        tables = [self._headline()]
        if len(self._families(list(self.standings.benchmarks))) > 1:
            tables.append(self._by_family(-1))
        return "\n\n".join(table.text() for table in tables)

    def regrets(self, queries: int = QUERIES) -> dict[str, float]:
        """Return each agent's mean normalised regret, the best first.

        Args:
            queries: 25, 50 or 100.
        """
        if queries not in MARKS:
            checks.refuse("queries", "25, 50 or 100", queries)
        mark = MARKS.index(queries)
        every = list(self.standings.benchmarks)
        means = {a: float(self._by_seed(a, every, mark).mean()) for a in self.standings.agents}
        return dict(sorted(means.items(), key=lambda item: item[1]))

    def tables(self) -> list[Table]:
        """Return the headline, then a table by family for each budget, and one by benchmark."""
        marks = reversed(range(len(MARKS)))
        return [self._headline(), *map(self._by_family, marks), self._by_benchmark()]

    def figure(self) -> "Figure":
        """Return the picture of regret against queries, as a Matplotlib figure."""
        from nas_benchmarks.reporting import plots

        families = self._families(list(self.standings.benchmarks)).values()
        means = {}
        for agent in self.regrets():
            own = self.standings.agents[agent]
            each = [np.mean([own[name].curve for name in names], 0) for names in families]
            means[agent] = np.mean(each, 0, keepdims=True)[:, _FIRST_DRAWN - 1 :]
        figure, ax = plots.panel(height=2.8)
        plots.draw_bands(ax, np.arange(_FIRST_DRAWN, QUERIES + 1.0), means, None)
        plots.log_y(ax, np.array(list(means.values())))
        ax.set(xlabel="queries", ylabel="normalised regret (0 is the best)")
        return figure

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints, which has every seed's regrets on every benchmark."""
        means = {str(queries): self.regrets(queries) for queries in MARKS}
        agents = {
            agent: {
                "mean": {queries: each[agent] for queries, each in means.items()},
                "tuned_on": self._tuned_on(agent),
                "normalised_regret": {name: each.at_marks.tolist() for name, each in own.items()},
            }
            for agent, own in self.standings.agents.items()
        }
        return {
            "queries": list(MARKS),
            "agents": agents,
            "left_out": self.left_out,
            "stand_ins": self._stand_ins(),
        }

    def _families(self, names: Sequence[str]) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name in names:
            entry = self.standings.benchmarks[name]
            title = TITLES.get(entry.protocol["task"], entry.protocol["task"])
            found.setdefault(f"{title} stand-in" if entry.stands_in else title, []).append(name)
        return found

    def _stand_ins(self) -> list[str]:
        return [name for name, entry in self.standings.benchmarks.items() if entry.stands_in]

    def _stand_in_notes(self) -> list[str]:
        return [f"{name} is a stand-in, and not the official file." for name in self._stand_ins()]

    def _by_seed(self, agent: str, names: Sequence[str], mark: int) -> Floats:
        """Return each seed's mean over the families of its mean on those of their benchmarks."""
        own = self.standings.agents[agent]
        families = self._families(names).values()
        each = [np.mean([own[name].at_marks[:, mark] for name in ours], 0) for ours in families]
        means: Floats = np.mean(each, 0)
        return means

    def _tuned_on(self, agent: str) -> list[str]:
        known = TUNED_ON.get(agent.removesuffix(THIS_RUN), ())
        own = self.standings.agents[agent].items()
        return [name for name, regrets in own if regrets.trained or name in known]

    def _column(self, names: Sequence[str], mark: int, marked: bool = False) -> dict[str, str]:
        """With `marked`, a cell says if its agent was tuned on any of those benchmarks."""
        each = {agent: self._by_seed(agent, names, mark) for agent in self.standings.agents}
        best = stats.as_good_as_best({agent: -values for agent, values in each.items()})
        texts = cells({agent: stats.mean(values) for agent, values in each.items()}, best, True, 3)
        for agent, text in texts.items():
            if marked and set(names) & set(self._tuned_on(agent)):
                texts[agent] = (Best if agent in best else str)(f"{text}{TUNED}")
        return texts

    def _headline(self) -> Table:
        every = list(self.standings.benchmarks)
        columns = {f"{q} queries": self._column(every, k) for k, q in enumerate(MARKS)}
        tuned = {name for agent in self.standings.agents for name in self._tuned_on(agent)}
        held_out = [name for name in every if name not in tuned]
        note = " ".join([_SCALE, *self._stand_in_notes()])
        if tuned and held_out:
            columns[f"{QUERIES}, held out"] = self._column(held_out, -1)
            note += f" Held out are the {len(held_out)} benchmarks that no agent was tuned on."
        rows = [
            {"agent": agent, "seeds": str(len(self._by_seed(agent, every, 0)))}
            | {heading: column[agent] for heading, column in columns.items()}
            | {"tuned on": str(len(self._tuned_on(agent)))}
            for agent in self.regrets()
        ]
        family, *others = self._families(every)
        which = ", with each family weighted equally" if others else f" of {family}"
        title = f"Normalised regret on {len(every)} benchmark{'s' * (len(every) > 1)}{which}"
        return Table.of(title, rows, note, "leaderboard")

    def _by_family(self, mark: int) -> Table:
        families = self._families(list(self.standings.benchmarks))
        columns = {
            f"{title} ({len(names)})": self._column(names, mark, marked=True)
            for title, names in families.items()
        }
        rows = [
            {"agent": agent} | {heading: column[agent] for heading, column in columns.items()}
            for agent in self.regrets()
        ]
        title = f"Normalised regret by family, {MARKS[mark]} queries"
        note = "In brackets is each family's number of benchmarks."
        return Table.of(title, rows, note, f"families-{MARKS[mark]}")

    def _by_benchmark(self) -> Table:
        agents = list(self.regrets())
        rows = []
        for name in self.standings.benchmarks:
            column = self._column([name], -1, marked=True)
            rows.append({"benchmark": name} | {agent: column[agent] for agent in agents})
        title = f"Normalised regret by benchmark, {QUERIES} queries"
        note = " ".join(self._stand_in_notes())
        return Table.of(title, rows, note, "by-benchmark", folded=True)
