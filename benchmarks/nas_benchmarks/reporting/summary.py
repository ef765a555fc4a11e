"""Results in a few numbers per agent, and as text. One search needs no heavy import."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nas_benchmarks.reporting import classes, curves, stats, trials
from nas_benchmarks.reporting.benchmarks import (
    Benchmark,
    benchmarks_of,
    conditions_of,
    notes_of,
    score_notes,
)
from nas_benchmarks.reporting.estimates import Claim, Estimate, number
from nas_benchmarks.reporting.fairness import at_the_end, short_winners, trained_on_this
from nas_benchmarks.reporting.overview import Overview
from nas_benchmarks.reporting.scores import STAND_IN, Score
from nas_benchmarks.reporting.stats import Floats
from nas_benchmarks.reporting.tables import Table, annotated, cells
from nas_benchmarks.runs.naming import as_text, comparable, problem
from nas_benchmarks.runs.results import Results, metrics_at
from nas_gym.search.record import Record, best_record

_WIDEST = 6  # Columns of benchmarks that fit across a page.
_LONGEST = 12  # Benchmarks, beyond which a terminal shows only the summaries.


def estimates(benchmark: Benchmark, of: str) -> dict[str, Estimate]:
    """Return each agent's mean of a measure, which is NaN if the benchmark lacks it."""
    finals = benchmark.finals.get(of, dict.fromkeys(benchmark.groups, math.nan))
    lowest = -math.inf if of in ("score", "test") else 0
    return {a: stats.within(stats.mean(np.ravel(x)), lowest) for a, x in finals.items()}


def spent(records: list[Record]) -> dict[str, float]:
    means = {k: float(curves.finals(records, k).mean()) for k in ("queries", "proposals", "cost")}
    return means | {"stuck": float(np.mean([record.stop == "stuck" for record in records]))}


def table(benchmark: Benchmark, regret: bool = True) -> Table:
    score = benchmark.score
    contest = benchmark.contest("score")
    columns = {
        score.heading(of): cells(estimates(benchmark, of), benchmark.best(of))
        for of in benchmark.finals
        if regret or of != "regret"
    }
    rows = []
    for agent, records in benchmark.groups.items():
        used = spent(records)
        row = {"agent": agent, "seeds": f"{len(records):,}"}
        if any(entrant.empty for entrant in contest.entrants.values()):
            row["found"] = contest.entrants[benchmark.agents[agent]].found
        row |= {heading: column[agent] for heading, column in columns.items()}
        if records[0].about.fidelity:
            fidelity = stats.mean(curves.finals(records, "fidelity")).value
            row |= {"fidelity": number(fidelity, 4), "cost": number(used["cost"])}
        row |= {key: f"{used[key]:,.0f}" for key in ("queries", "proposals")}
        rows.append(row | {"stuck": f"{used['stuck']:.0%}"})
    notes = []
    if not benchmark.one_seed:
        notes.append("Means over seeds, with 95% t intervals.")
    if benchmark.first.objectives:
        notes.append(curves.Box.around(benchmark.groups).explained(benchmark.first))
    facts = [*score.definition(), *notes_of([benchmark])]
    if benchmark.is_noisy:
        facts.append("The score is the winner's luckiest draw. Regret is by the winner's mean.")
    title = f"Results on {benchmark.setting}"
    return Table.of(title, rows, " ".join(notes), "summary", facts=facts)


def setting(benchmarks: list[Benchmark]) -> str:
    """Return what was searched, under which budgets and limits."""
    if len(benchmarks) == 1:
        return benchmarks[0].setting
    return f"{len(benchmarks)} benchmarks, {conditions_of(benchmarks)}"


def paper_table(benchmarks: list[Benchmark]) -> Table:
    """Return agents by benchmarks, as mean ± standard deviation. A wide table is turned."""
    columns: dict[str, dict[str, str]] = {}
    for benchmark in benchmarks:
        kinds = ["hypervolume"] if benchmark.first.objectives else ["score", "test"]
        kinds = [of for of in kinds if of in benchmark.finals]
        if len(benchmarks) > 1:
            kinds = kinds[-1:]
        for of in kinds:
            name = benchmark.score.name(of)
            heading = name if len(benchmarks) == 1 else f"{benchmark.title}: {name}"
            values = benchmark.finals[of]
            if of == "score" and benchmark.is_noisy:  # The best of many draws is too good.
                heading += ", the winner's mean"
                values = at_the_end(benchmark.groups, "expected")
            columns[heading] = _paper_column(benchmark, of, values)
    agents = dict.fromkeys(agent for column in columns.values() for agent in column)
    rows = [{"agent": a} | {k: each.get(a, "-") for k, each in columns.items()} for a in agents]
    if len(columns) > max(_WIDEST, len(agents)):
        rows = [{"benchmark": name} | column for name, column in columns.items()]
    title = f"Mean ± standard deviation over seeds: {setting(benchmarks)}"
    return Table.of(
        title, rows, name="paper", folded=len(rows) > _LONGEST, facts=notes_of(benchmarks)
    )


def _paper_column(benchmark: Benchmark, of: str, values: dict[str, Floats]) -> dict[str, str]:
    spreads = {key: stats.spread(each) for key, each in values.items()}
    entrants = benchmark.contest(of).entrants
    column = {}
    for key, cell in cells(spreads, benchmark.best(of, values), brief=True).items():
        agent = benchmark.agents[key]
        if entrants[agent].empty:
            cell = annotated(cell, f" ({entrants[agent].found} found)")
        if entrants[agent].trained:
            cell = annotated(cell, " (trained on this)")
        column[agent] = cell
    return column


def own_tables(results: Results, benchmarks: list[Benchmark]) -> list[Table]:
    """Return the tables of an experiment."""
    facts = notes_of(benchmarks) if results.tables else []
    return [
        Table.of(title, rows, name=f"table-{k}", folded=len(rows) > _LONGEST, facts=facts)
        for k, (title, rows) in enumerate(results.tables.items(), 1)
    ]


def claims_table(claims: list[Claim], benchmarks: list[Benchmark]) -> Table:
    rows = [
        {
            "claim": claim.text,
            "measure": claim.measure,
            "effect": claim.figure,
            "margin": number(claim.margin),
            "claimed": claim.says,
            "found": claim.difference,
            "verdict": claim.verdict,
            "depends on": claim.depends_on or "-",
        }
        for claim in claims
    ]
    note = (
        "An effect is better if its whole 95% interval is above the margin, worse if it is below "
        "minus the margin, and equal if it is between. A claim holds if all of the interval is "
        "where it says, and does not hold if none of it is."
    )
    title = f"Claims: {setting(benchmarks)}"
    return Table.of(title, rows, note, "claims", facts=notes_of(benchmarks))


def protocols(benchmark: Benchmark) -> dict[str, dict[str, str]]:
    """Return, for each item of the protocol, its value under each agent."""
    each = {agent: comparable(records[0].protocol) for agent, records in benchmark.groups.items()}
    keys = dict.fromkeys(key for protocol in each.values() for key in protocol)
    return {key: {a: as_text(p.get(key)) for a, p in each.items()} for key in keys}


def _different(key: str, values: dict[str, str]) -> str:
    listed = "; ".join(f"{name}: {value:.200}" for name, value in values.items())
    return f"These runs follow different protocols. They differ in {key} ({listed})."


def _nearest_miss(records: list[Record]) -> str:
    misses = [(r, index) for r in records if (index := r.nearest_miss()) is not None]
    if not misses:
        return ""
    record, index = min(misses, key=lambda miss: miss[0].excess()[miss[1]])
    values = record.values_of(record.history["choices"][index].tolist())
    figures = {name: record.metrics[name][index] for name in record.goal.names}
    figures[Score.of(record).heading()] = record.history["score"][index]
    return (
        f" The nearest miss has {', '.join(f'{k} {number(v)}' for k, v in figures.items())}: "
        f"{', '.join(f'{k}={trials.value_text(v)}' for k, v in values.items() if v is not None)}."
    )


def _about_an_agent(label: str, records: list[Record], repeats: int) -> Iterator[str]:
    def some(count: int) -> str:
        return f"{count} of {len(records)} searches by {label}"

    if repeats:
        yield (
            f"{repeats} of {len(records) + repeats} records of {label} repeat another's seed and "
            "evaluations. Each search counts once in the statistics."
        )
    if empty := [record for record in records if record.score is None]:
        limit = records[0].protocol.get("limit")
        what = f"nothing within the limit {limit}" if limit else "no valid architecture"
        yield f"{some(len(empty))} found {what}.{_nearest_miss(empty) if limit else ''}"
    if early := sum(record.stop not in ("budget", "stuck") for record in records):
        yield f"{some(early)} have budget left."
    budgets = dict.fromkeys(as_text(record.protocol.get("budget")) for record in records)
    if len(budgets) > 1:
        yield f"The searches by {label} differ in budget ({'; '.join(budgets)}): resume the run."
    yield from short_winners(label, records)
    if again := sum(record.recomputed for record in records if record.trials):
        yield (
            f"Trials of {label} that were taken up later trained {again:,} epochs again, which "
            "were not charged. They had no checkpoint: trial.epochs keeps those of the best trials."
        )
    faults = [notes["fault"] for record in records for notes in record.trials.values()]
    if failed := list(filter(None, faults)):
        yield f"{len(failed)} of {len(faults)} trials by {label} failed. The last: {failed[-1]}"


def warnings_of(benchmark: Benchmark, varied: tuple[str, ...]) -> list[str]:
    found = [
        _different(key, {benchmark.labels[agent]: value for agent, value in values.items()})
        for key, values in protocols(benchmark).items()
        if len(set(values.values())) > 1 and key not in varied
    ]
    for agent, records in benchmark.groups.items():
        label = benchmark.labels[agent]
        found += _about_an_agent(label, records, benchmark.repeats[agent])
        if trained_on_this(records):
            found.append(f"{label} was trained on this data set, so it is never marked best.")
    return found


def warnings_across(benchmarks: list[Benchmark], varied: tuple[str, ...]) -> list[str]:
    """Runs that share a task but no agent were probably meant to be compared."""
    problems = {", ".join(b.labels.values()): problem(b.first) for b in benchmarks}
    if len({each["task"] for each in problems.values()}) > 1 or Overview.of(benchmarks):
        return []
    keys = dict.fromkeys(key for each in problems.values() for key in each if key not in varied)
    texts = {key: {name: as_text(p.get(key)) for name, p in problems.items()} for key in keys}
    return [
        f"{_different(key, values)} So they are shown as separate benchmarks."
        for key, values in texts.items()
        if len(set(values.values())) > 1
    ]


def warnings(results: Results) -> list[str]:
    """Return what a reader must know before comparing."""
    benchmarks = benchmarks_of(results)
    each = [warning for b in benchmarks for warning in warnings_of(b, results.varied)]
    return warnings_across(benchmarks, results.varied) + each


def data_notes(benchmarks: list[Benchmark]) -> list[str]:
    """Say which data files the results come from."""
    # Other checksums are made from several files, or from a file's own, and so match no file's.
    kinds = {
        True: "an official file, SHA-256",
        False: f"a {STAND_IN}, SHA-256",
        None: "nas-gym's checksum",
    }
    notes = []
    for benchmark in benchmarks:
        protocol = benchmark.first.protocol
        if "checksum" in protocol:
            dataset = f"{protocol['dataset']}, " if protocol.get("dataset") else ""
            notes.append(f"Data: {dataset}{kinds[protocol.get('official')]} {protocol['checksum']}")
    return list(dict.fromkeys(notes))


def winners(benchmark: Benchmark) -> dict[str, Record]:
    """Return each agent's search with the best score, at the highest fidelity reached."""
    found = {agent: best_record(records) for agent, records in benchmark.groups.items()}
    return {agent: record for agent, record in found.items() if record}


def overall_winner(benchmark: Benchmark) -> tuple[str, Record] | None:
    """Return the search whose winner is the best of all, after its agent."""
    found = winners(benchmark)
    best = best_record(list(found.values()))
    return next((item for item in found.items() if item[1] is best), None)


def scores_of(record: Record) -> str:
    """Return the winner's scores, and the metrics that were sought or else the first few."""
    heading = Score.of(record).heading
    figures = [(heading(), record.score), (heading("test"), record.test)]
    figures.append(("fidelity", record.fidelity))
    metrics = metrics_at(record, record.ranking()[0])
    figures += [(name, metrics.get(name)) for name in record.goal.names or list(metrics)[:4]]
    return ", ".join(f"{name} {number(value)}" for name, value in figures if value is not None)


def _directions(record: Record) -> str:
    words = ("lowest" if sign > 0 else "highest" for sign in record.goal.signs)
    return ", ".join(map(" ".join, zip(words, record.goal.sought, strict=True)))


def front_table(record: Record) -> Table:
    note = f"The results that no other beats on all of {_directions(record)}."
    return trials.results_table("The front", record, record.front(), note, brief=True)


def _one_benchmark(benchmark: Benchmark) -> str:
    lines = [table(benchmark, regret=False).text()]
    if benchmark.first.objectives:
        lines.append(f"Objectives: {_directions(benchmark.first)}")
    lines += data_notes([benchmark])
    if found := overall_winner(benchmark):
        agent, best = found
        lines += ["", f"Best architecture ({agent}, seed {best.seed}): {scores_of(best)}"]
        described = best.describe()
        others = (best.notation, classes.headline(best))
        lines += [described, *(text for text in others if text and text not in described)]
        if best.folder:
            lines.append(f"Its files are in {best.folder}")
        if best.objectives and benchmark.one_search:
            lines += ["", replace(front_table(best), facts=score_notes([benchmark])).text()]
    return "\n".join(lines)


def as_table(results: Results) -> str:
    """Return what a command prints: an experiment's findings, an overview, or each result."""
    benchmarks = benchmarks_of(results)
    if len(benchmarks) == 1 and not (results.claims or results.tables or results.headline):
        return _one_benchmark(benchmarks[0])
    overview = Overview.of(benchmarks)
    few = len(benchmarks) <= _LONGEST
    tables = overview.summaries() if overview and not results.claims else []
    if few or not overview:
        tables += own_tables(results, benchmarks)
    parts = [each.text() for each in results.headline or tables]
    if results.claims:
        claims = claims_table(results.claims, benchmarks)
        widths = [26 if k in ("claim", "measure", "depends on") else None for k in claims.header]
        parts.append(claims.text(maxcolwidths=widths))
    elif not results.tables and (few or not overview):
        parts += [table(each, regret=False).text() for each in benchmarks]
    listed = [each for each in benchmarks if few or each.score.stand_in]
    return "\n\n".join([*parts, "\n".join(data_notes(listed))]).rstrip()
