"""The records of a study, fresh or loaded from folders."""

import html
import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from nas_benchmarks.fingerprints.fingerprint import differences
from nas_benchmarks.reporting.benchmarks import benchmarks_of, notes_of
from nas_benchmarks.reporting.estimates import Claim, Tables, naming_the_best, number
from nas_benchmarks.reporting.scores import Score
from nas_benchmarks.runs.naming import by_benchmark, comparable, numbered
from nas_benchmarks.runs.store import NAME, Run
from nas_gym import ArgumentError, DataError
from nas_gym.outcome import TEST_REPORT
from nas_gym.search.record import Record, best_record
from nas_gym.search.record_files import SUFFIX, load_records

if TYPE_CHECKING:
    import pandas

    from nas_benchmarks.reporting.tables import Table

Folder = str | os.PathLike[str]


@dataclass(repr=False)
class Results:
    """The searches of a study.

    Attributes:
        records: For each agent, a `Record` per seed. With several benchmarks, the labels are
            "AGENT on BENCHMARK".
        search_seconds: For each agent, wall time less start-up and compilation.
        claims: An experiment's verdicts.
        tables: An experiment's tables, as rows of text by title.
        page: The report's page, if one was written.
        overview: With several benchmarks and a page, the statistics across them.
        varied: The items of the protocol in which an experiment's arms differ on purpose.
        headline: The leaderboard's tables, which a command prints in place of the overview.
    """

    records: dict[str, list[Record]]
    search_seconds: dict[str, float] = field(default_factory=dict)
    claims: list[Claim] = field(default_factory=list)
    tables: Tables = field(default_factory=dict)
    page: Path | None = None
    overview: dict[str, Any] = field(default_factory=dict)
    varied: tuple[str, ...] = ()
    headline: "list[Table]" = field(default_factory=list)

    def __repr__(self) -> str:
        labels = list(self.records)
        count = sum(map(len, self.records.values()))
        searches = "search" if count == 1 else "searches"
        more = f" and {len(labels) - 4} more" if len(labels) > 4 else ""
        return f"<Results of {count:,} {searches}: {', '.join(labels[:4])}{more}>"

    def _repr_html_(self) -> str:
        """For a notebook: each agent's mean score, and its best search."""
        benchmarks = benchmarks_of(self)
        rows = ["<tr><th>Agent<th>Seeds<th>Mean<th>Of<th>Best search"]
        for benchmark in benchmarks:
            for key, records in benchmark.groups.items():
                mean = number(float(benchmark.finals["score"][key].mean()))
                texts = (benchmark.labels[key], f"{len(records):,}", mean, str(benchmark.score))
                best = best_record(records)
                cells = [*map(html.escape, texts), best._repr_html_() if best else "-"]
                rows.append(f"<tr><td>{'<td>'.join(cells)}")
        notes = (f"<p>{html.escape(note)}</p>" for note in notes_of(benchmarks))
        return f"<table>{''.join(rows)}</table>{''.join(notes)}"

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        agents = {
            label: _per_seed(records)
            | {
                "search_seconds": self.search_seconds.get(label),
                "settings": records[0].settings,
                "protocol": records[0].protocol,
                "score_is": str(Score.of(records[0])),
            }
            for label, records in self.records.items()
        }
        added = {
            "claims": [claim.to_dict() for claim in self.claims],
            "tables": {title: naming_the_best(rows) for title, rows in self.tables.items()},
            "overview": self.overview,
        }
        always = {"agents": agents, "notes": notes_of(benchmarks_of(self))}
        return always | {key: value for key, value in added.items() if value}

    def to_frame(self) -> "pandas.DataFrame":
        """Return a row per entry of each record's history, with its notes, choices and metrics.

        An inactive choice is empty. A choice or a metric that has the name of an earlier column
        is prefixed with "choice_" or "metric_". The last column is the `status`, unless the
        task has that name for something of its own.
        """
        from nas_gym.search.frames import frame_of

        return frame_of(self.records)


def metrics_at(record: Record, index: int) -> dict[str, float | None]:
    """Return the metrics of one entry of the history, with None for those that are missing."""
    values = {name: float(column[index]) for name, column in record.metrics.items()}
    return {name: value if np.isfinite(value) else None for name, value in values.items()}


def _result(record: Record, index: int) -> dict[str, Any]:
    choices = record.history["choices"][index].tolist()
    return {
        "choices": choices,
        "values": record.values_of(choices),
        "score": float(record.history["score"][index]),
        "metrics": metrics_at(record, index),
    }


def _winner(record: Record) -> dict[str, Any]:
    found: dict[str, Any] = dict.fromkeys(("values", "metrics", TEST_REPORT))
    if len(ranking := record.ranking()):
        found["values"] = record.values_of(record.history["choices"][ranking[0]].tolist())
        if record.about.fidelity:
            del found["values"]["fidelity"]
        found["metrics"] = metrics_at(record, ranking[0])
        found[TEST_REPORT] = record.note_of_winner(TEST_REPORT)
    miss = record.nearest_miss() if record.goal.limits else None
    found["nearest_miss"] = None if miss is None else _result(record, miss)
    found["folder"] = record.folder and str(record.folder)
    return found | {"notation": record.notation, "fidelity": record.fidelity}


def _per_seed(records: list[Record]) -> dict[str, list[Any]]:
    keys = ("seed", "score", "test", "choices", "queries", "proposals", "cost", "stop")
    columns = {key: [getattr(record, key) for record in records] for key in keys}
    winners = list(map(_winner, records))
    for key in winners[0]:
        if key == "values" or any(winner[key] for winner in winners):
            columns[key] = [winner[key] for winner in winners]
    if records[0].objectives:
        fronts = [[_result(record, index) for index in record.front()] for record in records]
        columns["front"] = [[result["choices"] for result in front] for front in fronts]
        columns["front_results"] = fronts
    return columns


@dataclass
class _Arm:
    records: list[Record]
    seconds: float | None = None

    def like(self, record: Record) -> bool:
        first = self.records[0]
        same_agent = (first.label, first.settings) == (record.label, record.settings)
        for part, fingerprint in first.fingerprint.items():
            if differences(fingerprint, record.fingerprint.get(part, {})):
                return False
        return same_agent and comparable(first.protocol) == comparable(record.protocol)


def _arms_under(path: Path) -> list[_Arm]:
    """An arm of a run stays whole, even if a later version resumed it with other defaults."""
    folder = path.parent if path.name == NAME else path
    arms = []
    if (folder / NAME).exists():
        with Run(folder) as run:
            blanks = run.blanks() if run.started else {}
            for label, blank in blanks.items():
                if records := run.records(blank):
                    arms.append(_Arm(records, run.search_seconds(label)))
        loose = load_records(folder) if any(folder.glob(f"*{SUFFIX}")) else []
        if not arms and not loose:
            raise DataError(f"the run in {folder} has no results yet")
    else:
        loose = load_records(path)
    for record in loose:
        if arm := next((arm for arm in arms if arm.like(record)), None):
            arm.records.append(record)
        else:
            arms.append(_Arm([record]))
    return arms


def load_results(*paths: Folder) -> Results:
    """Return the records of saved runs, finished or not.

    Records of one name that differ in protocol or settings, or that come from different paths with
    the same seed, are kept apart under numbered names. Where a name occurs on several benchmarks,
    every label becomes "AGENT on BENCHMARK".

    Args:
        *paths: Run folders, and files or folders of records.
    """
    if not paths:
        raise ArgumentError("give at least one folder or file of results")
    arms: list[_Arm] = []
    for path in dict.fromkeys(Path(path).expanduser().resolve() for path in paths):
        earlier = list(arms)
        for arm in _arms_under(path):
            seeds = {record.seed for record in arm.records}
            for other in earlier:
                if other.like(arm.records[0]) and seeds.isdisjoint(r.seed for r in other.records):
                    other.records += arm.records
                    break
            else:
                arms.append(arm)
    if len({arm.records[0].label for arm in arms}) < len(arms):
        _rename(arms)
    return Results(
        {arm.records[0].label: arm.records for arm in arms},
        {arm.records[0].label: arm.seconds for arm in arms if arm.seconds is not None},
    )


def _rename(arms: list[_Arm]) -> None:
    """Give every arm a label of its own."""
    benchmarks = by_benchmark([arm.records[0] for arm in arms])
    for title, agents in benchmarks.items():
        benchmark = title if len(benchmarks) > 1 else ""
        taken: set[str] = set()
        for k, agent in agents.items():
            name = next(name for name in numbered(agent) if name not in taken)
            taken.add(name)
            arms[k].records = [replace(r, agent=name, benchmark=benchmark) for r in arms[k].records]
