"""Every agent on every lookup benchmark, at equal numbers of distinct queries."""

from pathlib import Path
from typing import Any

from nas_benchmarks.experiments.experiment import Experiment, by_dataset
from nas_benchmarks.experiments.script import run_as_script
from nas_benchmarks.reporting import curves, stats
from nas_benchmarks.reporting.benchmarks import shown
from nas_benchmarks.reporting.curves import Groups
from nas_benchmarks.reporting.estimates import Tables
from nas_benchmarks.reporting.tables import cells
from nas_benchmarks.study.arms import named_agents
from nas_benchmarks.study.environments import environment
from nas_benchmarks.study.methods import Benchmark, Benchmarks, Method, each_on_each, listed
from nas_gym import ArgumentError, NASGymError
from nas_gym._core import checks
from nas_gym.errors import warn

AGENTS = ("random", "reinforce", "pqt", "evolution", "evo-nas", "ppo", "local", "bayes")
ADDED = ("meta-rl",)  # A run that names no agents began without these.
NB101, GRAPH, TRANSNAS = "NB101Bandit-v0", "NBGraph-v0", "TransNAS-v0"
FAMILIES = (NB101, "NB201-v0", "NBMacro-v0", "HPOLib-v0", "LCBench-v0", GRAPH, TRANSNAS)


def _family(env: str, arguments: dict[str, Any]) -> Benchmarks:
    data, folder = arguments.get("data"), arguments.get("downloads")
    if data not in (None, "skip") and Path(data).is_dir():
        data, folder = None, folder or data
    if env == NB101:
        return (
            {}
            if data == "skip"
            else {"NAS-Bench-101": Benchmark(env, {"data": data}, {"queries": 150})}
        )
    if env == GRAPH:  # It comes with its package.
        return {each.arguments["dataset"]: each for each in listed([env], {}).values()}
    own = {"data": folder} if folder else {}
    if env == TRANSNAS:
        return listed({f"TransNAS {k}": (env, own | {"space": k}) for k in ("micro", "macro")}, {})
    return listed([(env, own)], {})


def settle(arguments: dict[str, Any]) -> dict[str, Any]:
    """Unless the user has named the families, takes those whose data can be had."""
    known = ("data", "tables", "agents", "families", "downloads")
    checks.known_keys("the leaderboard", arguments, known)
    arguments = {"agents": ",".join(AGENTS + ADDED)} | arguments
    if "families" in arguments:
        return arguments
    families = []
    for family in FAMILIES:
        try:
            each = _family(family, arguments).values()
            if family != GRAPH and not (family == NB101 and any(own["data"] for _, own, _ in each)):
                for env, own, _ in each:
                    environment(env, own)
            families.append(family)
        except (NASGymError, ImportError) as error:
            warn(f"{family} is left out: {error}")
    return arguments | {"families": ",".join(families)}


def methods(arguments: dict[str, Any]) -> dict[str, Method]:
    """Each of `tables` has the columns validation, test and seconds; the others are its choices."""
    # A run that names no families began when there were only these two.
    named = str(arguments.get("families", f"{NB101},{GRAPH}")).split(",")
    families = [checks.one_of("each of families", name, FAMILIES) for name in named]
    found = _family(NB101, arguments) if NB101 in families else {}
    for file in filter(None, str(arguments.get("tables", "")).split(",")):
        columns = {"score": "validation", "test": "test", "cost": "seconds"}
        if (name := Path(file).name.partition(".")[0]) in found:
            raise ArgumentError(f"two of the tables would both be called {name}")
        found[name] = Benchmark("NASTable-v0", {"data": file, **columns}, {})
    for family in families:
        found |= _family(family, arguments)
    if not found:
        raise ArgumentError("with data=skip, these families leave no benchmark")
    agents = str(arguments.get("agents", ",".join(AGENTS))).split(",")
    return each_on_each(named_agents(agents), found, {})


def tables(groups: Groups) -> Tables:
    """In each benchmark's own terms: points of accuracy, or else units of its score."""
    found: Tables = {}
    for what, of in (("Validation regret", "regret"), ("Test error", "test")):
        for name, own in by_dataset(groups).items():
            runs = {shown(agent, records): records for agent, records in own.items()}
            record = curves.first(runs)
            top = 1 if (record.optimum or 0) <= 1 else 100  # Accuracies are shares or percentages.
            points = record.sign > 0 and 0 <= (record.optimum or 0) <= top
            if of == "test" and not (points and record.test is not None):
                continue
            budget = record.protocol["budget"]["queries"]
            for queries in sorted({min(50, budget), min(100, budget), budget}):
                each = {
                    agent: (rows if of == "regret" else top - rows)[:, 0] * (100 / top) ** points
                    for agent, rows in curves.curves(runs, of, "queries", [queries]).items()
                }
                best = stats.as_good_as_best({agent: -x for agent, x in each.items()})
                row = cells({agent: stats.mean(x) for agent, x in each.items()}, best, brief=True)
                title = f"{what} at {queries} queries, in {'points' if points else 'its own units'}"
                found.setdefault(title, []).append({"benchmark": name} | row)
    return found


EXPERIMENT = Experiment(
    methods,
    lambda _: [],
    lambda _: [],
    "Every agent has its defaults, in the bandit reduction.",
    seeds=200,
    rules={"queries": 100},
    quick_rules={"queries": 10},
    tables=tables,
    settle=settle,
    takes_settings=True,
)


if __name__ == "__main__":
    run_as_script(__file__)
