"""Agents on a list of benchmarks, as one run."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from nas_agents import import_name
from nas_benchmarks.experiments.experiment import arms_of, write_report
from nas_benchmarks.experiments.methods import Entry, listed
from nas_benchmarks.runs.plan import Compute, Plan, seed_list
from nas_benchmarks.runs.results import Folder, Results
from nas_benchmarks.study.arms import Agents, labelled
from nas_benchmarks.study.running import start
from nas_gym.search.search import checked_budget


def suite(
    benchmarks: Sequence[Entry],
    agents: Agents,
    *,
    seeds: int | Iterable[int] = 20,
    env_kwargs: Mapping[str, Any] | None = None,
    queries: int | None = None,
    proposals: int | None = None,
    cost: float | None = None,
    minutes: float | None = None,
    patience: int = 2000,
    workers: int | None = None,
    parallel: int = 1,
    simulate: int | None = None,
    ray: str | None = None,
    cpus: float | None = None,
    gpus: float = 0,
    out: Folder | None = None,
    progress: bool = False,
) -> Results:
    """Run each agent on each benchmark. With `out`, save the run, to `resume`, and a report.

    Args:
        benchmarks: Each is an environment's id, or "my_module:my_task", alone or in a pair with
            its arguments. A family's id stands for all its data sets, unless `dataset` names some.
        agents: Names or `Agent`s, in a list or in a dictionary by label.
        env_kwargs: Arguments for every benchmark. The other arguments are those of `compare`.

    Example:
        suite(["NB201-v0", ("CountSeq-v0", {"n": 10})], ["random", "bayes"], queries=100)
    """
    named, shared = labelled(agents), dict(env_kwargs or {})
    budget = checked_budget(queries=queries, proposals=proposals, cost=cost, minutes=minutes)
    plan = Plan(
        seed_list(seeds),
        {**budget, "patience": patience, "keep": "improvements"},
        shared,
        Compute(workers, parallel, ray, cpus, gpus),
        simulate,
        agents={label: import_name(agent) for label, agent in named.items()},
        benchmarks=listed(benchmarks, shared),
    )
    return start(plan, partial(arms_of, plan, named), out, progress, write_report)
