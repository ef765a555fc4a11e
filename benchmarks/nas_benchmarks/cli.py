"""The nas-gym command. Heavy imports wait until a command needs them, to keep --help quick."""

import contextlib
import dataclasses
import json
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import click

import nas_benchmarks
import nas_gym
from nas_agents import AGENTS, Agent, agent_class
from nas_benchmarks.experiments import EXPERIMENTS
from nas_benchmarks.processes import usable_cores
from nas_gym import ArgumentError, NASGymError

Command = Callable[..., None]
# Environment arguments that are names, even when they look like numbers.
_NAMES = (
    "data",
    "tables",
    "dataset",
    "embeddings",
    "score",
    "test",
    "cost",
    "choices",
    "label_separator",
)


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
        pairs[key] = (
            text if flag == "--set" and (key in _NAMES or key.endswith("_column")) else _value(text)
        )
    return pairs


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
_budget = _options(
    click.option("--queries", type=float, metavar="N", help="Budget: distinct valid evaluations."),
    click.option("--proposals", type=float, metavar="N", help="Budget: all proposals."),
    click.option("--cost", type=float, metavar="S", help="Budget: the task's cost."),
    click.option("--minutes", type=float, metavar="M", help="Budget: wall clock, for each seed."),
)
_ray = click.option("--ray", metavar="ADDRESS", help="Run on this Ray cluster.")
_resources = _options(
    _ray,
    click.option("--cpus", type=float, metavar="N", help="CPUs for each worker."),
    click.option("--gpus", default=0.0, metavar="N", help="GPUs for each worker, with --ray."),
)
_study_workers = _options(
    click.option("--workers", type=int, help="Processes. Default: one per core."),
    click.option("--parallel", default=1, help="Trials at once in each search of a trained task."),
    _resources,
)
_search_options = _options(
    _budget,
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
    click.option(
        "--simulate",
        type=int,
        metavar="N",
        help="On a lookup task, simulate N workers. --minutes is then on their clock.",
    ),
    click.option(
        "--out", metavar="DIR", help="Save the run, to resume and report, in this folder."
    ),
    _json,
)


@contextlib.contextmanager
def _users_code() -> Iterator[None]:
    """my_module is in the current folder, and what it prints stays out of the results."""
    sys.path.append(str(Path.cwd()))
    with contextlib.redirect_stdout(sys.stderr):
        yield


def _show(results: "nas_benchmarks.Results", as_json: bool) -> None:
    from nas_benchmarks import summary

    judged = results.claims or results.tables
    if as_json:
        click.echo(json.dumps(results.to_dict()))
    else:
        click.echo(summary.findings(results) if judged else summary.as_table(results))
    for warning in summary.warnings(results, differences=not judged):
        click.echo(f"Warning: {warning}", err=True)
    if results.page:
        click.echo(f"Report: {results.page}", err=True)


def _compare(
    env: str, names: list[str], sets: list[str], opt: list[str], as_json: bool, **options: Any
) -> None:
    with _users_code():
        agents, options["env_kwargs"] = _agents(names, opt), _pairs("--set", sets)
        results = nas_benchmarks.compare(env, agents, progress=True, **options)
    _show(results, as_json)


def _on_every_core(options: dict[str, Any]) -> dict[str, Any]:
    if options["workers"] is None and not options["ray"]:
        return options | {"workers": min(256, max(1, int(usable_cores() / (options["cpus"] or 1))))}
    return options


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(nas_gym.__version__, prog_name="nas-gym")
def cli() -> None:
    """Neural architecture search environments, baseline agents and benchmarks."""


@cli.command()
@click.argument("env")
@click.option("--agent", required=True, help=f"{', '.join(AGENTS)} or my_module:MyAgent.")
@click.option("--seed", default=0, show_default=True)
@click.option("--workers", type=int, help="Trials at once. Default: 1, or all that --ray holds.")
@_resources
@_search_options
def search(env: str, agent: str, seed: int, **options: Any) -> None:
    """Run one search, and show the best architecture.

    ENV is an id from `nas-gym list`, or my_module:my_task. The search stops at the first budget
    limit reached. With none given, ENV's default applies.
    """
    _compare(env, [agent], seeds=[seed], keep="evaluations", parallel=None, **options)


@cli.command()
@click.argument("env")
@click.option("--agents", required=True, metavar="A,B,C", help="Each is AGENT or LABEL=AGENT.")
@click.option("--seeds", default=20, show_default=True, help="Runs seeds 0 to N - 1.")
@_study_workers
@_search_options
def compare(env: str, agents: str, **options: Any) -> None:
    """Compare agents over many seeds, under one budget.

    ENV is an id from `nas-gym list`, or my_module:my_task. Each search stops at the first budget
    limit reached. With none given, ENV's default applies.
    """
    _compare(env, agents.split(","), **_on_every_core(options))


@cli.command()
@click.argument("folder", metavar="DIR")
@_budget
@click.option("--workers", type=int, help="Default: as before.")
@_ray
@click.option("--set", "sets", multiple=True, metavar="KEY=VALUE", help="Where data has moved to.")
@_json
def resume(folder: str, sets: list[str], as_json: bool, **options: Any) -> None:
    """Carry on with an interrupted run, or extend its budget."""
    with _users_code():
        moved = _pairs("--set", sets)
        results = nas_benchmarks.resume(folder, env_kwargs=moved, progress=True, **options)
    _show(results, as_json)


@cli.command(epilog="\b\n" + "\n".join(f"{name:<21}{title}" for name, title in EXPERIMENTS.items()))
@click.argument("name")
@click.option("--quick", is_flag=True, help="A smoke run, with few seeds and a small budget.")
@click.option("--seeds", type=int, help="Default: as many as the paper used.")
@_budget
@_set
@_study_workers
@click.option("--out", metavar="DIR", help="Default: a new folder under runs/.")
@_json
def reproduce(name: str, sets: list[str], as_json: bool, **options: Any) -> None:
    """Run one experiment, draw its figure, and judge its claims."""
    options = _on_every_core(options) | {"env_kwargs": _pairs("--set", sets)}
    with _users_code():
        results = nas_benchmarks.reproduce(name, progress=True, **options)
    _show(results, as_json)


@cli.command()
@click.argument("folders", metavar="DIR...", nargs=-1, required=True)
@click.option("--out", metavar="DIR", help="Default: the one DIR given, or else runs/report.")
@_json
def report(folders: list[str], out: str | None, as_json: bool) -> None:
    """Report on runs, finished or not, in a table and a page."""
    _show(nas_benchmarks.report(*folders, out=out), as_json)


@cli.command(short_help="Label new text with a saved model.")
@click.argument("folder", metavar="DIR")
@click.argument("file")
@click.option("--text-column", help="Default: the one that the model was trained on.")
@click.option("--encoding", default="utf-8", show_default=True)
@_json
def predict(folder: str, file: str, as_json: bool, **options: Any) -> None:
    """Label the texts in FILE with the model that a text search saved in DIR.

    FILE is a table, or a .txt with a text per line. Prints CSV, with each class's probability.
    """
    from nas_benchmarks.spreadsheet import write_csv

    found = nas_benchmarks.predict(folder, file, **options)
    if as_json:
        click.echo(json.dumps(found))
        return
    labels = ("|".join(each) if isinstance(each, list) else each for each in found["labels"])
    rows = zip(found["texts"], labels, found["probabilities"], strict=True)
    header = ["text", "label", *(f"p({name})" for name in found["classes"])]
    write_csv(sys.stdout, header, ([text, label, *chances] for text, label, chances in rows))


@cli.command()
@click.argument("source", metavar="[NAME|FILE]", required=False)
@_json
def data(source: str | None, as_json: bool) -> None:
    """Download the data set NAME, or convert a NAS-Bench-101 FILE. Alone, list the data sets.

    Once an official NAS-Bench-101 file is converted, environments find it without data=.
    """
    from nas_benchmarks.catalogue import data_sets, prepare

    facts = data_sets() if source is None else prepare(source)
    if facts.get("official") is False:
        click.echo("This is not an official file: name it with --set data=FILE.", err=True)
    click.echo(json.dumps(facts) if as_json else "\n".join(f"{k:<17}{v}" for k, v in facts.items()))


@cli.command("list", short_help="List environments, agents and experiments.")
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
        click.echo("Interrupted. If the run has a folder, nas-gym resume carries on.", err=True)
        sys.exit(130)
    except (NASGymError, OSError, MemoryError) as error:
        click.echo(f"Error: {str(error) or 'out of memory'}", err=True)
        sys.exit(1)
