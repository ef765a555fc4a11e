"""Every agent on every lookup benchmark, at equal numbers of distinct queries."""

from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from nas_benchmarks.experiments.experiment import Experiment
from nas_benchmarks.ranking.board import CAPTION, Leaderboard
from nas_benchmarks.ranking.families import FAMILIES, GRAPH, NB101, benchmarks_in
from nas_benchmarks.ranking.standings import Standings, reach_the_marks
from nas_benchmarks.ranking.tracks import STANDARD
from nas_benchmarks.reporting import fairness, stats
from nas_benchmarks.reporting.benchmarks import benchmarks_of
from nas_benchmarks.reporting.curves import Groups
from nas_benchmarks.reporting.estimates import Tables
from nas_benchmarks.reporting.tables import cells
from nas_benchmarks.rows import CONTROLS
from nas_benchmarks.runs.results import Results
from nas_benchmarks.study.arms import named_agents
from nas_benchmarks.study.methods import Benchmark, Method, each_on_each
from nas_gym import ArgumentError, checks
from nas_gym.errors import warn

AGENTS = ("random", "reinforce", "pqt", "evolution", "evo-nas", "ppo", "local", "bayes")
# A run that names no agents began without these.
ADDED = ("meta-rl", "bananas", "meta-editor", "climb", "ucb", *CONTROLS)
SLOW = ("ppo", "bananas")  # These run only `slow_seeds` seeds.


def settle(arguments: dict[str, Any]) -> dict[str, Any]:
    """Unless the user has named the families, takes those whose data can be had."""
    known = ("data", "tables", "agents", "families", "downloads", "slow_seeds")
    checks.known_keys("the leaderboard", arguments, known)
    agents = (*AGENTS, *ADDED, *(["tpe"] if find_spec("optuna") else []))
    arguments = {"agents": ",".join(agents), "slow_seeds": 20} | arguments
    if "families" in arguments:
        return arguments
    families, reasons = STANDARD.available(arguments, FAMILIES)
    for reason in reasons:
        warn(reason)
    return arguments | {"families": ",".join(families)}


def methods(arguments: dict[str, Any]) -> dict[str, Method]:
    """Each of `tables` has the columns validation, test and seconds; the others are its choices."""
    # A run that names no families began when there were only these two.
    named = str(arguments.get("families", f"{NB101},{GRAPH}")).split(",")
    families = [checks.one_of("each of families", name, FAMILIES) for name in named]
    found = benchmarks_in(NB101, arguments) if NB101 in families else {}
    for file in filter(None, str(arguments.get("tables", "")).split(",")):
        columns = {"score": "validation", "test": "test", "cost": "seconds"}
        if (name := Path(file).name.partition(".")[0]) in found:
            raise ArgumentError(f"two of the tables would both be called {name}")
        found[name] = Benchmark("NASTable-v0", {"data": file, **columns}, {})
    for family in families:
        found |= benchmarks_in(family, arguments)
    if not found:
        raise ArgumentError("with data=skip, these families leave no benchmark")
    agents = str(arguments.get("agents", ",".join(AGENTS))).split(",")
    most = checks.integer("slow_seeds", arguments.get("slow_seeds", 10**9), 1, 10**9)
    return {
        label: replace(method, most_seeds=most) if method.agent in SLOW else method
        for label, method in each_on_each(named_agents(agents), found, {}).items()
    }


def tables(groups: Groups) -> Tables:
    """In each benchmark's own terms: points of accuracy, or else units of its score."""
    found: Tables = {}
    for of in ("regret", "test"):
        for benchmark in benchmarks_of(Results(dict(groups))):
            record = benchmark.first
            score = benchmark.score
            what = f"{score.split.capitalize()} regret" if of == "regret" else "Test error"
            name = score.titled(record.benchmark or benchmark.name)
            top = 1 if (record.optimum or 0) <= 1 else 100  # Accuracies are shares or percentages.
            points = record.sign > 0 and 0 <= (record.optimum or 0) <= top
            if of == "test" and not (points and of in benchmark.finals):
                continue
            budget = record.protocol["budget"]["queries"]
            for queries in sorted({min(50, budget), min(100, budget), budget}):
                found_by_then = fairness.counted(benchmark.groups, of, "queries", [queries])
                each = {
                    agent: (rows if of == "regret" else top - rows)[:, 0] * (100 / top) ** points
                    for agent, rows in found_by_then.items()
                }
                best = benchmark.best(of, {agent: x[:, 0] for agent, x in found_by_then.items()})
                row = cells({agent: stats.mean(x) for agent, x in each.items()}, best, brief=True)
                title = f"{what} at {queries} queries, in {'points' if points else 'its own units'}"
                found.setdefault(title, []).append({"benchmark": name} | row)
    return found


def _board(groups: Groups) -> Leaderboard | None:
    """Return None if the budget was too small for it."""
    results = Results(dict(groups))
    return Leaderboard(Standings.of(results), results=results) if reach_the_marks(results) else None


LEADERBOARD = Experiment(
    methods,
    lambda groups: [board.figure()] if (board := _board(groups)) else [],
    lambda _: [],
    f"{CAPTION} Every agent is in the bandit reduction.",
    seeds=100,
    rules={"queries": STANDARD.marks[-1]},
    quick_rules={"queries": 10},
    tables=tables,
    headline=lambda groups: board.tables()[:2] if (board := _board(groups)) else [],
    settle=settle,
    takes_settings=True,
)
