"""The nas-gym command. Heavy imports wait until a command needs them, to keep --help quick."""

import contextlib
import dataclasses
import json
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

import nas_gym
from nas_agents import AGENTS, Agent, agent_class
from nas_benchmarks import compare as run_comparison
from nas_benchmarks.experiments import EXPERIMENTS
from nas_benchmarks.study import Results
from nas_benchmarks.workers import usable_cores
from nas_gym import ArgumentError, NASGymError

Command = Callable[..., None]


def _value(text: str) -> Any:
    words = {"true": True, "false": False, "none": None}
    for parse in (int, float):
        with contextlib.suppress(ValueError):
            return parse(text)
    return words.get(text.lower(), text)


def _pairs(flag: str, items: Sequence[str]) -> dict[str, Any]:
    pairs = {}
    for item in items:
        key, equals, text = item.partition("=")
        if not key or not equals:
            raise ArgumentError(f"{flag} takes KEY=VALUE, not {item!r}")
        pairs[key] = text if key == "data" else _value(text)
    return pairs


def _agents(names: Sequence[str], options: Sequence[str]) -> dict[str, Agent]:
    """Each name is AGENT or LABEL=AGENT. An option with no label goes to all who take it."""
    sys.path.append(str(Path.cwd()))  # Where my_module is.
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
    for key, value in sorted(_pairs("--opt", options).items(), key=lambda item: "." in item[0]):
        label, _, setting = key.rpartition(".")
        if label and label not in classes:
            raise ArgumentError(f"--opt {key}: the agents in this run are {', '.join(classes)}")
        takers = [label] if label else [a for a in classes if setting in fields[a]] or list(classes)
        for taker in takers:
            settings[taker][setting] = value
    return {label: cls(**settings[label]) for label, cls in classes.items()}


def _options(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def apply(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


_set = click.option(
    "--set", "sets", multiple=True, metavar="KEY=VALUE", help="An environment argument; repeatable."
)
_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object, not a table.")
_workers = click.option(
    "--workers", type=int, default=usable_cores, help="Processes. Default: one per core."
)
_search_options = _options(
    click.option("--queries", type=float, metavar="N", help="Budget: distinct valid evaluations."),
    click.option("--proposals", type=float, metavar="N", help="Budget: all proposals."),
    click.option("--cost", type=float, metavar="S", help="Budget: the task's cost."),
    click.option("--minutes", type=float, metavar="M", help="Budget: wall clock, for each seed."),
    click.option(
        "--patience",
        default=2000,
        show_default=True,
        help="Stop after this many repeated or invalid proposals in a row.",
    ),
    _set,
    click.option(
        "--opt", multiple=True, metavar="[AGENT.]KEY=VALUE", help="An agent's setting; repeatable."
    ),
    click.option("--out", metavar="DIR", help="Save the records and a report in this folder."),
    _json,
)


def _show(results: Results, as_json: bool) -> None:
    from nas_benchmarks import summary

    click.echo(json.dumps(results.to_dict()) if as_json else summary.as_table(results))
    for warning in summary.warnings(results):
        click.echo(f"Warning: {warning}", err=True)


def _point_to(page: Path) -> None:
    click.echo(f"Report: {page}", err=True)


def _compare(
    env: str, names: list[str], sets: list[str], opt: list[str], as_json: bool, **options: Any
) -> None:
    with contextlib.redirect_stdout(sys.stderr):  # A user's agent may print.
        agents, env_kwargs = _agents(names, opt), _pairs("--set", sets)
        results = run_comparison(env, agents, env_kwargs=env_kwargs, progress=True, **options)
    _show(results, as_json)
    if options["out"] is not None:
        _point_to(Path(options["out"], "report.html"))


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(nas_gym.__version__, prog_name="nas-gym")
def cli() -> None:
    """Neural architecture search environments, baseline agents and benchmarks."""


@cli.command()
@click.argument("env")
@click.option("--agent", required=True, help=f"{', '.join(AGENTS)} or my_module:MyAgent.")
@click.option("--seed", default=0, show_default=True)
@click.option("--workers", type=click.IntRange(1, 1), default=1, help="A search uses one process.")
@_search_options
def search(env: str, agent: str, seed: int, **options: Any) -> None:
    """Run one search, and show the best architecture.

    It stops at the first budget limit reached. With none given, ENV's default applies.
    """
    _compare(env, [agent], seeds=[seed], keep="evaluations", **options)


@cli.command()
@click.argument("env")
@click.option("--agents", required=True, metavar="A,B,C", help="Each is AGENT or LABEL=AGENT.")
@click.option("--seeds", default=20, show_default=True, help="Runs seeds 0 to N - 1.")
@_workers
@_search_options
def compare(env: str, agents: str, **options: Any) -> None:
    """Compare agents over many seeds, under one budget.

    Each search stops at the first budget limit reached. With none given, ENV's default applies.
    """
    _compare(env, agents.split(","), **options)


@cli.command(epilog=f"\b\nNAME is one of:\n  {(chr(10) + '  ').join(EXPERIMENTS)}")
@click.argument("name")
@click.option("--quick", is_flag=True, help="A smoke run, with few seeds and a small budget.")
@click.option("--seeds", type=int, help="Default: as many as the paper used.")
@_set
@_workers
@click.option("--out", metavar="DIR", help="Default: a new folder under runs/.")
@_json
def reproduce(name: str, sets: list[str], as_json: bool, **options: Any) -> None:
    """Run one experiment from the papers, draw its figure, and judge its claims."""
    from tabulate import tabulate

    from nas_benchmarks import summary
    from nas_benchmarks.experiment import reproduce

    done = reproduce(name, env_kwargs=_pairs("--set", sets), progress=True, **options)
    claims = [
        {"claim": c.text, "measure": c.measure, "value": c.figure, "verdict": c.verdict}
        for c in done.claims
    ]
    if as_json:
        click.echo(json.dumps(done.results.to_dict() | {"claims": claims}))
    else:
        click.echo(
            tabulate(claims, "keys", maxcolwidths=[40, 34, None, None], disable_numparse=True)
        )
        click.echo("\n".join(summary.data_notes(done.results)))
    _point_to(done.page)


@cli.command()
@click.argument("folders", metavar="DIR...", nargs=-1, required=True)
@click.option("--out", metavar="DIR", help="Default: the one DIR given, or else runs/report.")
@_json
def report(folders: list[str], out: str | None, as_json: bool) -> None:
    """Put saved runs side by side, in a table and an HTML page."""
    from nas_benchmarks import load_results, report

    page = report(*folders, out=out)
    _show(load_results(*folders), as_json)
    _point_to(page)


@cli.command()
@click.argument("source", metavar="[NAME|FILE]", required=False)
@_json
def data(source: str | None, as_json: bool) -> None:
    """Download and convert the data set NAME, or convert a local FILE. Alone, list data sets.

    Once an official file is converted, environments find it without data=.
    """
    from nas_gym.nb101 import NASBench101
    from nas_gym.nb101.files import OFFICIAL, converted

    facts: dict[str, Any]
    if source is None:
        facts = {
            name: f"{'ready' if converted(file.sha256) else 'not ready'}: {file.url} ({file.size})"
            for name, file in OFFICIAL.items()
        }
    elif source not in OFFICIAL and not Path(source).expanduser().exists():
        raise ArgumentError(f"{source} does not exist, and is not one of {', '.join(OFFICIAL)}")
    else:
        table = NASBench101(None if source in OFFICIAL else source, full=source == "nb101-full")
        facts = {"cells": len(table), "epochs": list(table.epochs), "checksum": table.checksum}
        facts |= {"official": table.official, "folder": str(table.arrays.folder)}
        if not table.official:
            click.echo("This is not an official file: name it with --set data=FILE.", err=True)
    click.echo(json.dumps(facts) if as_json else "\n".join(f"{k:<11}{v}" for k, v in facts.items()))


@cli.command("list")
@_json
def list_all(as_json: bool) -> None:
    """List the environments, the agents with their settings, and the experiments."""
    from nas_benchmarks.catalogue import as_text, catalogue

    click.echo(json.dumps(catalogue()) if as_json else as_text())


def main(arguments: Sequence[str] | None = None) -> None:
    try:
        cli.main(arguments, "nas-gym", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
    except click.ClickException as error:
        click.echo(f"Error: {error.format_message()}", err=True)
        sys.exit(2)
    except click.Abort:
        click.echo("Interrupted.", err=True)
        sys.exit(130)
    except (NASGymError, OSError, MemoryError) as error:
        click.echo(f"Error: {str(error) or 'out of memory'}", err=True)
        sys.exit(1)
