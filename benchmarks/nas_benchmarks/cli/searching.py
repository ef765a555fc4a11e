"""The commands search, compare and resume."""

from pathlib import Path
from typing import Any

import click

import nas_benchmarks
from nas_agents import AGENTS
from nas_benchmarks.cli.options import (
    agents_and_seeds,
    agents_named,
    budget_options,
    json_option,
    on_every_core,
    ray_option,
    resource_options,
    same_scores_option,
    search_options,
    show,
    study_worker_options,
    traceback_option,
    users_code,
)
from nas_benchmarks.cli.values import environment_arguments, pairs, typed


def _compare(
    env: str, names: list[str], sets: list[str], opt: list[str], as_json: bool, **options: Any
) -> None:
    traceback = options.pop("traceback")
    with users_code(traceback):
        agents = agents_named(names, opt)
        options["env_kwargs"] = environment_arguments(sets, [env])
        results = nas_benchmarks.compare(env, agents, progress=True, **options)
    show(results, as_json, traceback)


@click.command()
@click.argument("env")
@click.option("--agent", required=True, help=f"{', '.join(AGENTS)} or my_module:MyAgent.")
@click.option("--seed", default=0, show_default=True)
@click.option("--workers", type=int, help="Trials at once. Default: 1, or all that --ray holds.")
@resource_options
@search_options
def search(env: str, agent: str, seed: int, **options: Any) -> None:
    """Run one search, and show the best architecture.

    ENV is an id from `nas-gym list`, my_module:MyId-v0 or my_module:my_task. The search stops at
    the first budget limit reached. With none given, ENV's default applies.
    """
    _compare(env, [agent], seeds=[seed], keep="evaluations", parallel=None, **options)


@click.command()
@click.argument("env")
@agents_and_seeds
@study_worker_options
@search_options
def compare(env: str, agents: str, **options: Any) -> None:
    """Compare agents over many seeds, under one budget.

    ENV is an id from `nas-gym list`, my_module:MyId-v0 or my_module:my_task. Each search stops at
    the first budget limit reached. With none given, ENV's default applies.
    """
    _compare(env, agents.split(","), **on_every_core(options))


@click.command()
@click.argument("folder", metavar="DIR")
@budget_options
@click.option("--workers", type=int, help="Default: as before.")
@ray_option
@click.option("--set", "sets", multiple=True, metavar="KEY=VALUE", help="Where data has moved to.")
@click.option("--retry-failed", is_flag=True, help="Run the failed trials again.")
@same_scores_option
@traceback_option
@json_option
def resume(folder: str, sets: list[str], as_json: bool, traceback: bool, **options: Any) -> None:
    """Carry on with an interrupted run, or extend its budget."""
    with users_code(traceback):
        texts = pairs("--set", sets)
        moved = typed(texts, []) | {key: text for key, text in texts.items() if Path(text).exists()}
        results = nas_benchmarks.resume(folder, env_kwargs=moved, progress=True, **options)
    show(results, as_json, traceback)
