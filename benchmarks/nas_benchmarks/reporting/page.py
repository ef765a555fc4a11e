"""One self-contained HTML page, with its pictures as PNG and its numbers as CSV beside it."""

import base64
import io
import math
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure
from PIL import Image

from nas_benchmarks.reporting import plots, stats, summary
from nas_benchmarks.reporting.claims import Claim
from nas_benchmarks.reporting.spreadsheet import write_csv
from nas_benchmarks.runs.results import Folder, Results
from nas_gym.search.record import Record, writable_folder
from nas_gym.task import task_class

Tables = dict[str, list[dict[str, str]]]  # Rows, by the table's title.


@dataclass(frozen=True)
class Analysis:
    """What an experiment adds to the page."""

    title: str
    caption: str
    figure: Figure
    claims: list[Claim]
    varied: tuple[str, ...]
    tables: Tables


def write_page(results: Results, out: Folder, analysis: Analysis | None = None) -> Path:
    folder, groups = writable_folder(out), results.records
    summaries = summary.summarise(results)
    has_test = any(not math.isnan(s.test.value) for s in summaries)
    columns = ["score", "test"] if has_test else ["score"]
    # Scores on different data sets share no axis, so an experiment over several has only its own.
    apart = analysis is not None and "dataset" in analysis.varied
    # A text search tests only its chosen model, which gives a final test score but no curve.
    curved = columns[: 1 + all(r.tested_throughout for rs in groups.values() for r in rs)]
    _write_tables(folder, groups, summaries, curved)
    figures = {} if apart else _figures(groups, curved, columns)
    figures |= {"figure": analysis.figure} if analysis else {}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The page's own text shows such names in full.
        for name, figure in figures.items():
            figure.savefig(folder / f"{name}.png", dpi=110)
    if analysis:
        rows = ([c.text, c.measure, *c.estimate, c.verdict] for c in analysis.claims)
        header = ["claim", "measure", "value", "low", "high", "verdict"]
        _write_csv(folder / "claims.csv", header, rows)
        for number, table in enumerate(analysis.tables.values(), 1):
            values = (list(row.values()) for row in table)
            _write_csv(folder / f"table-{number}.csv", list(table[0]), values)

    finals = {
        a: rs[0].sign * stats.finals(rs, columns[-1]) for a, rs in groups.items() if not apart
    }
    beats = {
        a: [None if a == b else stats.probability_of_beating(finals[a], finals[b]) for b in finals]
        for a in finals
    }
    template = files(__package__).joinpath("page.html.jinja").read_text("utf-8")
    page = jinja2.Template(template, autoescape=True, undefined=jinja2.StrictUndefined).render(
        analysis=analysis,
        warnings=summary.warnings(results, analysis.varied if analysis else ()),
        data_notes=summary.data_notes(results),
        table=summary.table(summaries),
        pictures={name: _data_url((folder / f"{name}.png").read_bytes()) for name in figures},
        beats=beats,
        judged_on="test" if has_test else "validation",
        best=[(s.agent, s.best, _drawn(s.best)) for s in summaries if s.best],
        describe=summary.describe,
        protocols=summary.protocols(results),
        runs=[
            (agent, summary.as_text(records[0].settings), _seed_ranges(records))
            for agent, records in groups.items()
        ],
    )
    (folder / "report.html").write_text(page, "utf-8")
    return folder / "report.html"


def _figures(groups: plots.Groups, curved: list[str], columns: list[str]) -> dict[str, Figure]:
    curves, axes = plots.panels(len(curved), 2)
    pairs = [(column, axis) for column in curved for axis in ("cost", "queries")]
    for ax, (column, axis) in zip(axes, pairs, strict=True):
        plots.draw_best(ax, groups, column, axis, 0.95)
    known = all(records[0].optimum is not None for records in groups.values())
    final, axes = plots.panels(1, len(columns) + known)
    for ax, column in zip(axes, columns, strict=False):
        plots.draw_final(ax, groups, column)
    if known:
        plots.draw_best(axes[-1], groups, "regret", "queries", 0.95)
    return {"curves": curves, "final": final}


def _write_tables(
    folder: Path, groups: plots.Groups, summaries: list[summary.Summary], columns: list[str]
) -> None:
    estimates = [
        f"{name}{end}" for name in ("score", "test", "regret") for end in ("", "_low", "_high")
    ]
    _write_csv(
        folder / "summary.csv",
        ["agent", "seeds", *estimates, "queries", "proposals", "cost", "stuck"],
        (
            [
                s.agent,
                s.seeds,
                *s.score,
                *s.test,
                *s.regret,
                s.queries,
                s.proposals,
                s.cost,
                s.stuck,
            ]
            for s in summaries
        ),
    )
    fields = ["seed", "score", "test", "queries", "proposals", "cost", "stop", "choices"]
    _write_csv(
        folder / "seeds.csv",
        ["agent", *fields],
        ([agent, *(getattr(r, f) for f in fields)] for agent, rs in groups.items() for r in rs),
    )
    points = []
    for axis in ("cost", "queries"):
        grid = plots.grid_for(groups, axis)
        for column in columns:
            for agent, rows in plots.curves(groups, column, axis, grid).items():
                middle, half = stats.band(rows, 0.95)
                along = zip(grid, middle, middle - half, middle + half, strict=True)
                points += [[agent, column, axis, *point] for point in along]
    _write_csv(folder / "curves.csv", ["agent", "of", "axis", "x", "mean", "low", "high"], points)


def _write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        write_csv(file, header, rows)


def _data_url(png: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"


def _drawn(record: Record) -> str:
    png = io.BytesIO()
    task = task_class(record.protocol["task"])
    Image.fromarray(task.draw(record.choices or [], record.protocol)).save(png, "png")
    return _data_url(png.getvalue())


def _seed_ranges(records: list[Record]) -> str:
    spans: list[list[int]] = []
    for seed in sorted(record.seed for record in records if record.seed is not None):
        if spans and seed == spans[-1][1] + 1:
            spans[-1][1] = seed
        else:
            spans.append([seed, seed])
    return ", ".join(str(a) if a == b else f"{a} to {b}" for a, b in spans) or "unknown"
