"""The commands search, compare and resume."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import click

import nas_benchmarks
from nas_agents import AGENTS, Agent, agent_class
from nas_benchmarks.cli.options import (
    budget_options,
    json_option,
    on_every_core,
    pairs,
    ray_option,
    resource_options,
    search_options,
    show,
    study_worker_options,
    users_code,
)
from nas_gym import ArgumentError


def _agents(names: Sequence[str], options: Sequence[str]) -> dict[str, Agent]:
    """Each name is AGENT or LABEL=AGENT. An option with no label goes to all who take it."""
    classes: dict[str, type[Agent]] = {}
    for entry in names:
        label, _, name = entry.strip().rpartition("=")
        if (label or name) in classes:
            raise ArgumentError(
                f"--agents lists {label or name} twice; tell them apart as LABEL={name}"
            )
        classes[label or name] = agent_class(name)
    fields = {
        label: [f.name for f in dataclasses.fields(c.Settings)] for label, c in classes.items()
    }
    settings: dict[str, dict[str, Any]] = {label: {} for label in classes}
    for key, value in sorted(pairs("--opt", options).items(), key=lambda item: "." in item[0]):
        label, _, setting = key.rpartition(".")
        if label and label not in classes:
            raise ArgumentError(f"--opt {key}: the agents in this run are {', '.join(classes)}")
        takers = [label] if label else [a for a in classes if setting in fields[a]] or list(classes)
        for taker in takers:
            settings[taker][setting] = value
    return {label: cls(**settings[label]) for label, cls in classes.items()}


def _compare(
    env: str, names: list[str], sets: list[str], opt: list[str], as_json: bool, **options: Any
) -> None:
    with users_code():
        agents, options["env_kwargs"] = _agents(names, opt), pairs("--set", sets)
        results = nas_benchmarks.compare(env, agents, progress=True, **options)
    show(results, as_json)


@click.command()
@click.argument("env")
@click.option("--agent", required=True, help=f"{', '.join(AGENTS)} or my_module:MyAgent.")
@click.option("--seed", default=0, show_default=True)
@click.option("--workers", type=int, help="Trials at once. Default: 1, or all that --ray holds.")
@resource_options
@search_options
def search(env: str, agent: str, seed: int, **options: Any) -> None:
    """Run one search, and show the best architecture.

    ENV is an id from `nas-gym list`, or my_module:my_task. The search stops at the first budget
    limit reached. With none given, ENV's default applies.
    """
    _compare(env, [agent], seeds=[seed], keep="evaluations", parallel=None, **options)


@click.command()
@click.argument("env")
@click.option("--agents", required=True, metavar="A,B,C", help="Each is AGENT or LABEL=AGENT.")
@click.option("--seeds", default=20, show_default=True, help="Runs seeds 0 to N - 1.")
@study_worker_options
@search_options
def compare(env: str, agents: str, **options: Any) -> None:
    """Compare agents over many seeds, under one budget.

    ENV is an id from `nas-gym list`, or my_module:my_task. Each search stops at the first budget
    limit reached. With none given, ENV's default applies.
    """
    _compare(env, agents.split(","), **on_every_core(options))


@click.command()
@click.argument("folder", metavar="DIR")
@budget_options
@click.option("--workers", type=int, help="Default: as before.")
@ray_option
@click.option("--set", "sets", multiple=True, metavar="KEY=VALUE", help="Where data has moved to.")
@json_option
def resume(folder: str, sets: list[str], as_json: bool, **options: Any) -> None:
    """Carry on with an interrupted run, or extend its budget."""
    with users_code():
        moved = pairs("--set", sets)
        results = nas_benchmarks.resume(folder, env_kwargs=moved, progress=True, **options)
    show(results, as_json)
