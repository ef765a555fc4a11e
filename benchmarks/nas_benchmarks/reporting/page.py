"""One self-contained HTML page, with its figures, tables and numbers in files beside it."""

import base64
import io
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np
from matplotlib.figure import Figure
from PIL import Image, ImageChops

from nas_benchmarks.reporting import classes, curves, figures, frames, plots, stats, summary, trials
from nas_benchmarks.reporting.benchmarks import Benchmark, benchmarks_of, notes_of, score_notes
from nas_benchmarks.reporting.estimates import Best, naming_the_best
from nas_benchmarks.reporting.folder import has_figures_for_print, report_files, summary_files
from nas_benchmarks.reporting.overview import Overview
from nas_benchmarks.reporting.tables import Table
from nas_benchmarks.runs.naming import as_text, numbered
from nas_benchmarks.runs.results import Folder, Results
from nas_gym.files import writable_folder
from nas_gym.search.record import Record

_MOST_OPEN = 6  # With more benchmarks, each one's section is folded.
_MOST_CAUSES = 20
_MARGIN = 8  # Pixels under a winner's picture.


@dataclass(frozen=True)
class Analysis:
    """What an experiment adds to the page, besides the claims and tables of its results."""

    title: str
    caption: str
    figures: Sequence[Figure]


class Block(NamedTuple):
    kind: str  # The template has a macro of this name.
    content: Any
    title: str = ""


class Picture(NamedTuple):
    url: str
    caption: str
    width: float  # In panels.


def _data_url(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


class _Files:
    """Writes each figure and table as it joins the page, under a name of its own."""

    def __init__(self, folder: Path, for_print: bool) -> None:
        folder.mkdir(exist_ok=True, parents=True)
        self.folder = folder
        self.for_print = for_print
        self._taken: set[str] = set()

    def path(self, name: str, kind: str) -> Path:
        stems = (re.sub(r"\W+", "-", each).strip("-") for each in numbered(name.lower()[:60]))
        stem = next(stem for stem in stems if stem and stem + kind not in self._taken)
        self._taken.add(stem + kind)
        return self.folder / stem

    def table(self, table: Table) -> Block:
        if table.rows:
            path = self.path(table.name or table.title, "table").with_suffix(".tex")
            path.write_text(table.latex(), "utf-8")
        return Block("table", table)

    def picture(self, name: str, figure: Figure, caption: str) -> Picture:
        stem = self.path(name, "figure")
        plots.save(figure, stem, self.for_print)
        url = _data_url("svg+xml", stem.with_suffix(".svg").read_bytes())
        return Picture(url, caption, figure.get_figwidth() / plots.WIDTH)

    def pictures(self, named: Mapping[str, plots.Plot]) -> Block:
        return Block("pictures", [self.picture(k, p.figure(), p.caption) for k, p in named.items()])


def _with_facts(rows: Sequence[dict[str, Any]], table: Table) -> list[dict[str, Any]]:
    """Return the rows of a table's CSV file, which has no other place for the table's facts."""
    notes = {"notes": " ".join(table.facts)} if table.facts else {}
    return [row | notes for row in rows]


def _experiment(
    results: Results, analysis: Analysis, benchmarks: list[Benchmark], out: _Files
) -> Iterator[Block]:
    if all(benchmark.score.stand_in for benchmark in benchmarks):
        for figure in analysis.figures:
            plots.mark_stand_in(figure)
    yield from map(out.table, results.headline)
    if analysis.figures:
        yield Block("pictures", [out.picture("figure", figure, "") for figure in analysis.figures])
    yield Block("note", analysis.caption)
    if results.claims:
        claims = summary.claims_table(results.claims, benchmarks)
        yield out.table(claims)
        columns = ("claim", "measure", "value", "low", "high", "verdict")
        rows = [dict.fromkeys(columns) | claim.to_dict() for claim in results.claims]
        for row in rows:
            row["value"] = row.pop("effect")
        frames.write_rows(out.folder / "claims.csv", _with_facts(rows, claims))


def _own_tables(results: Results, benchmarks: list[Benchmark], out: _Files) -> Iterator[Block]:
    tables = summary.own_tables(results, benchmarks)
    for table, rows in zip(tables, results.tables.values(), strict=True):
        rows = _with_facts(naming_the_best(rows), table)
        frames.write_rows(out.folder / f"{table.name}.csv", rows)
        yield out.table(table)


def _beats(benchmark: Benchmark) -> Table:
    of = "test" if "test" in benchmark.finals and benchmark.sought == "score" else benchmark.sought
    # A search that found nothing has NaN, and so loses even to the worst score.
    ends = curves.curves(benchmark.groups, of, "queries", [math.inf])
    finals = {agent: benchmark.sign(of) * rows[:, 0] for agent, rows in ends.items()}

    def chance(a: str, b: str) -> str:
        return "" if a == b else f"{stats.probability_of_beating(finals[a], finals[b]):.2f}"

    rows = [[a, *(chance(a, b) for b in finals)] for a in finals]
    measure = benchmark.score.name(of)
    note = (
        f"The chance that a run of the row's agent ends with a better {measure} than a run "
        "of the column's. Ties count half."
    )
    title = f"Probability of beating: {benchmark.setting}"
    return Table(title, ["", *finals], rows, note, "beats", facts=notes_of([benchmark]))


def _winners(benchmark: Benchmark, brief: bool) -> Block:
    def drawn(record: Record) -> str:
        png = io.BytesIO()
        image = Image.fromarray(record.draw())
        if inked := ImageChops.invert(image).getbbox():  # A short list leaves most of it white.
            image = image.crop((0, 0, image.width, min(image.height, inked[3] + _MARGIN)))
        image.save(png, "png")
        return _data_url("png", png.getvalue())

    best = summary.overall_winner(benchmark)
    shown = [best] if brief and best else list(summary.winners(benchmark).items())
    cards = [(a, r, summary.scores_of(r), "" if brief else drawn(r)) for a, r in shown]
    kind = "winner" if benchmark.one_search and not brief else "winners"
    return Block(kind, cards, "Best architectures" if len(cards) > 1 else "Best architecture")


def _seed_ranges(records: list[Record]) -> str:
    spans: list[list[int]] = []
    for seed in sorted(record.seed for record in records if record.seed is not None):
        if spans and seed == spans[-1][1] + 1:
            spans[-1][1] = seed
        else:
            spans.append([seed, seed])
    return ", ".join(str(a) if a == b else f"{a} to {b}" for a, b in spans) or "unknown"


def _how_it_ran(benchmark: Benchmark) -> Iterator[Block]:
    def shown(values: dict[str, str]) -> str:
        same = len(set(values.values())) == 1
        texts = [text if same else f"{agent}: {text}" for agent, text in values.items()]
        return "\n".join(t if len(t) <= 2000 else f"{t[:2000]}…" for t in dict.fromkeys(texts))

    protocol = [(key, shown(values)) for key, values in summary.protocols(benchmark).items()]
    yield Block("facts", protocol, "Protocol")
    agents = []
    for agent, records in benchmark.groups.items():
        each: dict[str, list[Record]] = {}
        for record in records:
            each.setdefault(as_text(record.settings), []).append(record)
        agents += [(agent, f"Seeds {_seed_ranges(rs)}. {text}") for text, rs in each.items()]
    yield Block("facts", agents, "Agents")


def _benchmark(
    benchmark: Benchmark, styles: plots.Styles, out: _Files, brief: bool
) -> Iterator[Block]:
    """A brief section, one of several, has only the figures that say most."""
    yield out.table(summary.table(benchmark))
    winner = summary.overall_winner(benchmark)
    winner_first = benchmark.one_search and not brief
    if winner and winner_first:
        yield _winners(benchmark, brief)
    named = figures.of_benchmark(benchmark, styles)
    if brief:
        named = {k: plot for k, plot in named.items() if k in (next(iter(named)), "front")}
    lone = len(benchmark.groups) == 1
    searches = {} if brief else figures.of_searches(benchmark, styles)
    if not (lone and searches):
        yield out.pictures(named)
    facts = [*benchmark.score.definition(), *score_notes([benchmark])]
    for agent, pictures in searches.items():
        (record,) = benchmark.groups[agent]
        whose = "" if lone else f": {agent}"
        values = pictures.pop("values", None)
        yield out.pictures(pictures | (named if lone else {}))._replace(title=f"Trials{whose}")
        if values:
            yield out.pictures({"values": values})._replace(title="The score by each choice")
        if "choices" not in " ".join(pictures):
            needs = (
                f"{trials.FEWEST_TRIALS} architectures or more with different scores, all recorded"
            )
            equal = " and trained equally long" if record.about.fidelity else ""
            yield Block("note", f"To tell which choices mattered takes {needs}{equal}.")
        tables = [trials.best_ten(record)]
        if record.objectives:
            tables.append(summary.front_table(record))
        for table in tables:
            title = f"{table.title}{whose}, {benchmark.setting}"
            if table.rows:
                yield out.table(replace(table, title=title, name=table.title, facts=facts))
    for agent, records in benchmark.groups.items():
        if failures := trials.failures(records):
            content = failures[:_MOST_CAUSES], sum(f.trials for f in failures[_MOST_CAUSES:])
            yield Block("failures", content, "Failures" if lone else f"Failures: {agent}")
    if not (lone or benchmark.one_seed or brief or benchmark.contest("score").unequal):
        yield out.table(_beats(benchmark))
    if not (benchmark.one_seed or brief):
        yield out.table(summary.paper_table([benchmark]))
    if winner:
        if not winner_first:
            yield _winners(benchmark, brief)
        yield from map(out.table, classes.sections(winner[1]))
    yield from _how_it_ran(benchmark)


def write_page(results: Results, out: Folder, analysis: Analysis | None, for_print: bool) -> Path:
    """Write the report, and give the results their `overview`.

    With `for_print`, each figure is also a PDF and a PNG, which take most of the time. A report
    that has those keeps them.
    """
    folder = writable_folder(out)
    for_print = for_print or has_figures_for_print(folder)
    with report_files(folder).writing() as scratch:
        _write_report(results, _Files(scratch, for_print), analysis)
    return folder / "report.html"


@np.errstate(over="ignore", invalid="ignore")  # A diverged loss may be too large to square.
def _write_report(results: Results, top: _Files, analysis: Analysis | None) -> None:
    benchmarks = benchmarks_of(results)
    styles = figures.palette(benchmarks, analysis.figures if analysis else ())
    overview = Overview.of(benchmarks)
    setting = summary.setting(benchmarks)
    frames.write_csv_files(benchmarks, top.folder)
    blocks = list(_experiment(results, analysis, benchmarks, top)) if analysis else []
    if overview:
        results.overview = overview.to_dict()
        blocks += map(top.table, overview.summaries())
        blocks.append(top.pictures(figures.of_overview(overview, styles)))
        blocks += map(top.table, overview.details())
    blocks += _own_tables(results, benchmarks, top)
    seeded = not all(each.one_seed for each in benchmarks)
    if seeded and len(benchmarks) > 1:
        blocks.append(top.table(summary.paper_table(benchmarks)))
    sections = []
    if len(benchmarks) == 1:
        blocks += _benchmark(benchmarks[0], styles, top, brief=False)
    else:
        folders = _Files(top.folder / "benchmarks", top.for_print)
        for benchmark in benchmarks:
            own = _Files(folders.path(benchmark.name, "folder"), top.for_print)
            notes = [Block("note", note) for note in summary.data_notes([benchmark])]
            sections.append((benchmark.title, [*_benchmark(benchmark, styles, own, True), *notes]))
    lone = len(benchmarks) == 1 and benchmarks[0].one_search
    title = f"{next(iter(benchmarks[0].groups))} on {setting}" if lone else setting
    facts = score_notes(benchmarks)
    _write(
        top.folder / "report.html",
        title=analysis.title if analysis else title,
        notes=[f"{setting}.", *facts] if analysis else facts,
        warnings=summary.warnings(results),
        blocks=blocks,
        sections=sections,
        sources=[] if sections else summary.data_notes(benchmarks),
    )


def write_summary(
    path: Path, analysis: Analysis, tables: Sequence[Table], warnings: Sequence[str]
) -> Path:
    """Write a page of tables and figures alone, with their files in a folder of its name."""
    with summary_files(path).writing() as scratch:
        out = _Files(scratch / path.stem, for_print=True)
        pictures = [out.picture("figure", figure, analysis.caption) for figure in analysis.figures]
        first, *others = map(out.table, tables)
        blocks = [first, Block("pictures", pictures), *others]
        _write(scratch / path.name, title=analysis.title, warnings=warnings, blocks=blocks)
    return path


def _write(path: Path, **parts: Any) -> None:
    parts = {"notes": [], "sections": [], "sources": []} | parts
    template = files(__package__).joinpath("page.html.jinja").read_text("utf-8")
    page = jinja2.Template(template, autoescape=True, undefined=jinja2.StrictUndefined).render(
        opened=len(parts["sections"]) <= _MOST_OPEN,
        is_best=lambda cell: isinstance(cell, Best),
        **parts,
    )
    path.write_text(page, "utf-8")
