"""Results as data frames, and as the CSV files beside a report."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from nas_benchmarks.reporting import curves, fairness, stats, summary
from nas_benchmarks.reporting.benchmarks import Benchmark, benchmarks_of, notes_of
from nas_benchmarks.reporting.fairness import trained_on_this
from nas_benchmarks.reporting.tables import write_csv
from nas_benchmarks.runs.results import Results, metrics_at
from nas_gym import checks

if TYPE_CHECKING:
    import pandas

Row = dict[str, Any]
_FIELDS = ("seed", "score", "test", "queries", "proposals", "cost", "stop", "choices")
# These follow all others in a file, so that a reader who counts columns finds those of old.
_LAST = ("found", "budget", "score_is", "notes")
_COLUMNS = {*_LAST, *_FIELDS, *curves.MEASURES, "agent", "benchmark", "trained_on_this", "fidelity"}


def _where(benchmark: Benchmark, agent: str) -> Row:
    return {
        "benchmark": benchmark.name,
        "trained_on_this": trained_on_this(benchmark.groups[agent]),
        "score_is": str(benchmark.score),
    }


def _seeds(benchmark: Benchmark, agent: str) -> Iterator[Row]:
    """A metric that has the name of one of our columns is prefixed, wherever that column is."""
    further = [of for of in benchmark.finals if of not in _FIELDS]
    for k, record in enumerate(benchmark.groups[agent]):
        row = {field: getattr(record, field) for field in _FIELDS} | _where(benchmark, agent)
        row |= {of: float(benchmark.finals[of][agent][k]) for of in further}
        row |= {"found": record.score is not None, "budget": fairness.budgets([record])}
        if record.about.fidelity:
            row["fidelity"] = record.fidelity
        if record.metrics and len(ranking := record.ranking()):
            for name, value in metrics_at(record, ranking[0]).items():
                row[f"metric_{name}" if name in _COLUMNS else name] = value
        yield row


def seed_frame(results: Results) -> "pandas.DataFrame":
    """Return a row per search: its benchmark, agent and seed, what it found, and what it spent.

    A search that was recorded twice has one row. One that found nothing has no score, and the
    regret of the worst score.

    Args:
        results: What `compare`, `suite`, `report` or `load_results` returns.
    """
    import pandas

    rows = (
        {"benchmark": benchmark.name, "agent": benchmark.agents[agent]} | row
        for benchmark in benchmarks_of(results)
        for agent in benchmark.groups
        for row in _seeds(benchmark, agent)
    )
    return pandas.DataFrame(rows).astype({"score": float, "test": float})


def curve_frame(
    results: Results, axis: str | None = None, grid: Sequence[float] | None = None
) -> "pandas.DataFrame":
    """Return the best-so-far curves on a common grid: a row per search and point.

    The columns are `benchmark`, `agent`, `seed`, the axis, `score`, and where they exist `test`,
    `regret`, `hypervolume` and `gap`. Until a search has a result, its score is NaN, and its
    regret is that of the worst score.

    Args:
        results: What `compare`, `suite`, `report` or `load_results` returns.
        axis: "queries", "cost", "proposals" or "seconds". By default, that of the budget.
        grid: The points. By default 100 even steps to the end of each benchmark's longest search.
    """
    import pandas

    benchmarks = benchmarks_of(results)
    axis = checks.one_of("axis", axis or curves.budget_axis(benchmarks[0].groups), curves.AXES)
    if grid is not None and (np.ndim(grid) != 1 or np.asarray(grid).dtype.kind not in "iuf"):
        checks.refuse("grid", "a list of numbers", grid)
    frames = []
    for benchmark in benchmarks:
        end = max(getattr(record, axis) for record in curves.every(benchmark.groups))
        steps = np.linspace(end / 100, end, 100)
        if axis in ("queries", "proposals"):
            steps = np.unique(np.ceil(steps.round(6))).astype(int)
        points = steps if grid is None else np.asarray(grid)
        each = {of: curves.curves(benchmark.groups, of, axis, points) for of in benchmark.finals}
        if "regret" in each:
            each["regret"] = fairness.counted(benchmark.groups, "regret", axis, points)
        for agent, records in benchmark.groups.items():
            columns = {
                "agent": benchmark.agents[agent],
                "seed": [record.seed for record in records for _ in points],
                axis: np.tile(points, len(records)),
                **{of: found[agent].ravel() for of, found in each.items()},
            }
            frames.append(pandas.DataFrame({"benchmark": 0} | columns | _where(benchmark, agent)))
    return pandas.concat(frames, ignore_index=True)


def _summaries(benchmark: Benchmark) -> Iterator[Row]:
    def ends(measures: Sequence[str]) -> dict[str, Row]:
        each = {of: summary.estimates(benchmark, of) for of in measures}
        return {
            agent: {
                f"{of}{end}": value
                for of in measures
                for end, value in zip(("", "_low", "_high"), each[of][agent], strict=True)
            }
            for agent in benchmark.groups
        }

    usual = ends(("score", "test", "regret"))
    cautions = summary.estimates(benchmark, benchmark.sought)
    further = ends([of for of in ("hypervolume", "gap") if of in benchmark.finals])
    notes = " ".join(notes_of([benchmark]))
    for agent, records in benchmark.groups.items():
        row = {"agent": benchmark.labels[agent], "seeds": len(records)} | usual[agent]
        row |= summary.spent(records) | _where(benchmark, agent) | further[agent]
        yield row | {
            "caution": cautions[agent].caution,
            "found": sum(record.score is not None for record in records),
            "budget": fairness.budgets(records),
            "notes": notes,
        }


def _points(benchmark: Benchmark, count: int) -> Iterator[Sequence[Any]]:
    groups = benchmark.groups
    tested = all(record.tested_throughout for record in curves.every(groups))
    wanted = ("score", "hypervolume", "test") if tested else ("score", "hypervolume")
    for axis in ("cost", "queries"):
        grid = curves.grid_for(groups, axis, count)
        for of in (of for of in benchmark.finals if of in wanted):
            for agent, rows in fairness.to_show(groups, of, axis, grid).items():
                middle, half = stats.band(rows, stats.LEVEL)
                where = _where(benchmark, agent).values()
                for point in np.array([grid, middle, middle - half, middle + half]).T.tolist():
                    yield benchmark.labels[agent], of, axis, *point, *where


def write_rows(path: Path, rows: Sequence[Row]) -> None:
    keys = dict.fromkeys(key for row in rows for key in row)
    header = sorted(keys, key=_LAST.__contains__)
    with path.open("w", newline="", encoding="utf-8") as file:
        write_csv(file, header, ([row.get(key, math.nan) for key in header] for row in rows))


def write_csv_files(benchmarks: list[Benchmark], folder: Path) -> None:
    write_rows(folder / "summary.csv", [row for b in benchmarks for row in _summaries(b)])
    each = ((b, agent, label) for b in benchmarks for agent, label in b.labels.items())
    seeds = [{"agent": label} | row for b, agent, label in each for row in _seeds(b, agent)]
    write_rows(folder / "seeds.csv", seeds)
    header = ["agent", "of", "axis", "x", "mean", "low", "high"]
    header += ["benchmark", "trained_on_this", "score_is"]
    with (folder / "curves.csv").open("w", newline="", encoding="utf-8") as file:
        count = 120 if len(benchmarks) <= 12 else 30
        write_csv(file, header, (point for b in benchmarks for point in _points(b, count)))
