"""Results in a few numbers per agent, and as text."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from tabulate import tabulate

from nas_benchmarks.reporting import stats
from nas_benchmarks.runs.results import Results
from nas_gym.search.record import Record
from nas_gym.task import task_class


@dataclass(frozen=True)
class Summary:
    agent: str
    seeds: int
    score: stats.Estimate
    test: stats.Estimate
    regret: stats.Estimate  # The best validation score there is, less the one found.
    queries: float
    proposals: float
    cost: float
    stuck: float
    best: Record | None  # The seed with the best validation score.


def summarise(results: Results, level: float = 0.95) -> list[Summary]:
    summaries = []
    for agent, records in results.records.items():
        scores, sign = stats.finals(records, "score"), records[0].sign
        found = not np.isnan(scores).all()
        summary = Summary(
            agent,
            len(records),
            score=stats.mean(scores, level),
            test=stats.mean(stats.finals(records, "test"), level),
            regret=stats.mean(sign * (stats.finals(records, "optimum") - scores) + 0.0, level),
            queries=float(stats.finals(records, "queries").mean()),
            proposals=float(stats.finals(records, "proposals").mean()),
            cost=float(stats.finals(records, "cost").mean()),
            stuck=float(np.mean([record.stop == "stuck" for record in records])),
            best=records[int(np.nanargmax(sign * scores))] if found else None,
        )
        summaries.append(summary)
    return summaries


def table(summaries: list[Summary]) -> list[dict[str, str]]:
    """The rows of the result table, without columns that are empty."""
    rows = [
        {
            "agent": s.agent,
            "seeds": f"{s.seeds:,}",
            "validation": s.score.text(),
            "test": s.test.text(),
            "regret": s.regret.text(),
            "queries": f"{s.queries:,.0f}",
            "proposals": f"{s.proposals:,.0f}",
            "stuck": f"{s.stuck:.0%}",
        }
        for s in summaries
    ]
    kept = [column for column in rows[0] if any(row[column] != "-" for row in rows)]
    return [{column: row[column] for column in kept} for row in rows]


def protocols(results: Results) -> dict[str, dict[str, str]]:
    """For each item of the protocol, its value under each agent."""
    each = {agent: records[0].protocol for agent, records in results.records.items()}
    keys = dict.fromkeys(key for protocol in each.values() for key in protocol)
    return {key: {a: as_text(p.get(key)) for a, p in each.items()} for key in keys}


def as_text(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key}={as_text(item)}" for key, item in value.items())
    if isinstance(value, list):
        return f"[{', '.join(map(as_text, value))}]"
    if isinstance(value, float) and math.isfinite(value):
        return f"{value:.12g}"
    return "none" if value is None else str(value)


def warnings(results: Results, varied: tuple[str, ...] = (), differences: bool = True) -> list[str]:
    """What a reader must know before comparing. `varied` names differences that are the point."""
    found = []
    for key, values in protocols(results).items():
        if differences and len(set(values.values())) > 1 and key not in varied:
            listed = "; ".join(f"{agent}: {value}" for agent, value in values.items())
            found.append(f"These runs follow different protocols. They differ in {key} ({listed}).")
    for agent, records in results.records.items():
        if empty := sum(record.score is None for record in records):
            found.append(
                f"{empty} of {len(records)} searches by {agent} found no valid architecture, "
                "and are left out of its means."
            )
        if early := sum(record.stop not in ("budget", "stuck") for record in records):
            found.append(f"{early} of {len(records)} searches by {agent} have budget left.")
        faults = [notes["fault"] for record in records for notes in record.trials.values()]
        if failed := list(filter(None, faults)):
            found.append(
                f"{len(failed)} of {len(faults)} trials by {agent} failed. The last: {failed[-1]}"
            )
    return found


def data_notes(results: Results) -> list[str]:
    """Which data file the results come from."""
    each = (records[0].protocol for records in results.records.values())
    kinds = {True: "an official file, ", False: "NOT an official file, ", None: ""}
    notes = (
        f"Data: {p['dataset'] + ', ' if 'dataset' in p else kinds[p.get('official')]}"
        f"SHA-256 {p['checksum']}"
        for p in each
        if "checksum" in p
    )
    return list(dict.fromkeys(notes))


def describe(record: Record) -> str:
    return task_class(record.protocol["task"]).describe(record.choices or [], record.protocol)


def findings(results: Results) -> str:
    """An experiment's tables and claims."""
    parts = [
        f"{title}\n{tabulate(rows, 'keys', 'github', disable_numparse=True)}"
        for title, rows in results.tables.items()
    ]
    if claims := results.to_dict().get("claims"):
        widths = [40, 34, None, None]
        parts.append(tabulate(claims, "keys", maxcolwidths=widths, disable_numparse=True))
    return "\n\n".join([*parts, "\n".join(data_notes(results))]).rstrip()


def as_table(results: Results) -> str:
    """The result table, and the best architecture found."""
    summaries = summarise(results)
    rows = [{k: v for k, v in row.items() if k != "regret"} for row in table(summaries)]
    align = ["left"] + ["right"] * (len(rows[0]) - 1)
    lines = [tabulate(rows, "keys", disable_numparse=True, colalign=align)]
    if any(summary.seeds > 1 for summary in summaries):
        lines.append("Means over seeds, with 95% bootstrap intervals.")
    budgets = dict.fromkeys(protocols(results).get("budget", {}).values())
    lines += [f"Budget: {' or '.join(budgets)}", *data_notes(results)]
    if found := [(s.best.score or 0.0, s.agent, s.best) for s in summaries if s.best]:
        score, agent, best = max(found, key=lambda entry: entry[2].sign * entry[0])
        test = "" if best.test is None else f", test {best.test:.4f}"
        title = f"Best architecture ({agent}, seed {best.seed}): validation {score:.4f}{test}"
        lines += ["", title, describe(best)]
    return "\n".join(lines)
