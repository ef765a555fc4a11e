"""The commands."""

import itertools
import json
import sys
from collections.abc import Iterator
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
    opt_option,
    ray_option,
    resource_options,
    same_scores_option,
    search_options,
    set_option,
    show,
    study_worker_options,
    traceback_option,
    users_code,
)
from nas_benchmarks.cli.values import environment_arguments, pairs, typed
from nas_benchmarks.experiments import EXPERIMENTS
from nas_gym import ENV_IDS, ArgumentError, __version__


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="nas-gym")
def cli() -> None:
    """Neural architecture search environments, baseline agents and benchmarks."""


def _compare(
    env: str, names: list[str], sets: list[str], opt: list[str], as_json: bool, **options: Any
) -> None:
    traceback = options.pop("traceback")
    with users_code(traceback):
        agents = agents_named(names, opt)
        options["env_kwargs"] = environment_arguments(sets, [env])
        results = nas_benchmarks.compare(env, agents, progress=True, **options)
    show(results, as_json, traceback)


@cli.command()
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


@cli.command()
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


@cli.command()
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


@cli.command(epilog="\b\n" + "\n".join(f"{name:<21}{title}" for name, title in EXPERIMENTS.items()))
@click.argument("name")
@click.option("--quick", is_flag=True, help="Only check that it runs: few seeds, a small budget.")
@click.option("--seeds", type=int, help="Default: as many as the paper used.")
@budget_options
@set_option
@opt_option
@study_worker_options
@click.option("--out", metavar="DIR", help="Default: a new folder under runs/.")
@json_option
def reproduce(name: str, sets: list[str], opt: list[str], as_json: bool, **options: Any) -> None:
    """Run one experiment, draw its figure, and judge its claims."""
    options = on_every_core(options) | {"env_kwargs": environment_arguments(sets, ENV_IDS)}
    options["settings"] = typed(pairs("--opt", opt), [])
    with users_code():
        results = nas_benchmarks.reproduce(name, progress=True, **options)
    show(results, as_json)


@cli.command()
@click.argument("folders", metavar="DIR...", nargs=-1, required=True)
@click.option("--out", metavar="DIR", help="Default: the one DIR given, or else runs/report.")
@traceback_option
@json_option
def report(folders: list[str], out: str | None, traceback: bool, as_json: bool) -> None:
    """Report on runs, finished or not, in a table and a page."""
    show(nas_benchmarks.report(*folders, out=out), as_json, traceback)


@cli.command()
@click.argument(
    "words", metavar="ENV [KEY=VALUE]... [ENV [KEY=VALUE]...]...", nargs=-1, required=True
)
@agents_and_seeds
@study_worker_options
@search_options
def suite(
    words: list[str], agents: str, sets: list[str], opt: list[str], as_json: bool, **options: Any
) -> None:
    """Compare agents on several benchmarks, in one run.

    Each ENV is followed by its own arguments, and --set is for them all. A family, such as
    NB201-v0, stands for all its data sets, unless dataset=A,B names some.
    """
    items: list[tuple[str, list[str]]] = []
    for word in words:
        if "=" not in word:
            items.append((word, []))
        elif items:
            items[-1][1].append(word)
        else:
            raise ArgumentError(f"{word} must follow the environment that it is for")
    traceback = options.pop("traceback")
    with users_code(traceback):
        entries = [(env, environment_arguments(own, [env])) for env, own in items]
        options["env_kwargs"] = environment_arguments(sets, [env for env, _ in items])
        named = agents_named(agents.split(","), opt)
        results = nas_benchmarks.suite(entries, named, progress=True, **on_every_core(options))
    show(results, as_json, traceback)


@cli.command()
@click.option(
    "--agents",
    metavar="A,B",
    help="Yours, as my_module:MyAgent. Default: show the baselines alone.",
)
@click.option("--track", default="standard", show_default=True, help="Or curves, or noisy.")
@click.option("--families", metavar="A,B", help="Such as NB201-v0,NBGraph-v0. Default: all.")
@click.option("--seeds", default=100, show_default=True, help="Runs seeds 0 to N - 1.")
@opt_option
@click.option("--data", metavar="FILE", help="A NAS-Bench-101 file, in the stand-in's place.")
@click.option("--downloads", metavar="DIR", help="A folder of the other families' files.")
@click.option("--workers", type=int, help="Processes. Default: one per core.")
@click.option("--out", metavar="DIR", help="Save the run and leaderboard.html in this folder.")
@same_scores_option
@json_option
def leaderboard(
    agents: str | None, families: str | None, opt: list[str], as_json: bool, **options: Any
) -> None:
    """Set your agents beside the stored results of the baselines."""
    options["families"] = None if families is None else families.split(",")
    with users_code():
        named = agents_named(agents.split(",") if agents else [], opt)
        board = nas_benchmarks.leaderboard(named, progress=True, **on_every_core(options))
    click.echo(json.dumps(board.to_dict()) if as_json else board)
    if board.page:
        click.echo(f"Leaderboard: {board.page}", err=True)


@cli.command()
@click.argument("source", metavar="[NAME|FILE]", required=False)
@json_option
def data(source: str | None, as_json: bool) -> None:
    """Download the data set NAME, or convert a NAS-Bench-101 FILE. Alone, list the data sets.

    Once an official NAS-Bench-101 file is converted, environments find it without data=.
    """
    from nas_benchmarks.cli.catalogue import data_sets, prepare

    facts = data_sets() if source is None else prepare(source)
    if facts.get("official") is False:
        click.echo("This is not an official file: name it with --set data=FILE.", err=True)
    click.echo(json.dumps(facts) if as_json else "\n".join(f"{k:<17}{v}" for k, v in facts.items()))


@cli.command("list", short_help="List environments and agents.")
@click.option("--experiments", is_flag=True, help="Also list what `reproduce` can run.")
@json_option
def list_all(experiments: bool, as_json: bool) -> None:
    """List the environments, and the agents with their settings. The JSON has the experiments."""
    from nas_benchmarks.cli.catalogue import as_text, catalogue

    click.echo(json.dumps(catalogue()) if as_json else as_text(experiments))


@cli.command(short_help="Label new text with a saved model.")
@click.argument("folder", metavar="DIR")
@click.argument("file")
@click.option("--text-column", help="Default: the one that the model was trained on.")
@click.option("--encoding", default="utf-8", show_default=True)
@click.option(
    "--keep-input",
    is_flag=True,
    help="Print every row and column of FILE, even blank ones, with the predictions beside them.",
)
@json_option
def predict(folder: str, file: str, as_json: bool, **options: Any) -> None:
    """Label the texts in FILE with the model that a text search saved in DIR.

    FILE is a table, or a .txt with a text per line. Prints CSV, with each class's probability.
    """
    from nas_benchmarks.api.prediction import predictions
    from nas_benchmarks.reporting.tables import write_csv

    if as_json:
        click.echo(json.dumps(nas_benchmarks.predict(folder, file, **options)))
        return
    parts = predictions(folder, file, **options)
    first = next(parts)
    rows = (row for part in itertools.chain([first], parts) for row in _csv_rows(part))
    write_csv(sys.stdout, _csv_header(first), rows)


def _csv_header(part: dict[str, Any]) -> list[str]:
    from nas_gym.data.columns import UNNAMED

    probabilities = [f"p({name})" for name in part["classes"]]
    if "columns" not in part:
        return ["text", "label", *probabilities]
    added = ["predicted_label", *probabilities]
    while not part["columns"].keys().isdisjoint(added):
        added = [f"new_{name}" for name in added]
    return ["" if name.startswith(UNNAMED) else name for name in part["columns"]] + added


def _csv_rows(part: dict[str, Any]) -> Iterator[list[Any]]:
    columns = part["columns"].values() if "columns" in part else [part["texts"]]
    for label, probabilities, *cells in zip(
        part["labels"], part["probabilities"], *columns, strict=True
    ):
        yield [
            *(json.dumps(c, ensure_ascii=False) if isinstance(c, list) else c for c in cells),
            "|".join(label) if isinstance(label, list) else label,
            *(probabilities or [None] * len(part["classes"])),
        ]


@cli.command()
@click.argument("env")
@click.option(
    "--agent",
    default="learned",
    show_default=True,
    metavar="NAME",
    help="portfolio, bayes, learned (which serves all three), meta-rl or meta-editor.",
)
@click.option("--datasets", metavar="A,B,C", help="Those to learn from. Default: all that ENV has.")
@set_option
@click.option("--queries", type=int, metavar="N", help="Trials in a practice search. Default: 50.")
@click.option(
    "--steps",
    type=int,
    metavar="N",
    help="Trials in all the practice searches together. Default: 200000.",
)
@click.option("--minutes", type=float, metavar="M", help="Stop by then, even with steps left.")
@click.option("--seed", type=int, metavar="N", help="Default: 0.")
@click.option("--out", metavar="DIR", required=True, help="A new folder, for the agent's --opt.")
@json_option
def train(env: str, sets: list[str], out: str, as_json: bool, **options: Any) -> None:
    """Learn from past data sets how to search a new one."""
    given = {key: value for key, value in options.items() if value is not None}
    try:
        with users_code():
            trained = nas_benchmarks.train(
                env, out=out, env_kwargs=environment_arguments(sets, [env]), progress=True, **given
            )
    except KeyboardInterrupt:
        kept = any(Path(out).expanduser().glob("*.json"))
        outcome = f"{out} holds the best policy so far" if kept else "Nothing was trained yet"
        click.echo(f"Interrupted. {outcome}.", err=True)
        sys.exit(130)
    facts = trained.training
    if as_json:
        click.echo(json.dumps({"folder": out, "datasets": trained.datasets, **facts}))
        return
    if not trained.datasets:
        click.echo(f"Trained for {facts['steps']:,} steps. To use it: --opt weights={out}")
        return
    click.echo(f"Learnt from {len(trained.datasets)} data sets: {', '.join(trained.datasets)}")
    if facts.get("policy_from_step"):
        click.echo(
            f"In {facts['steps']:,} steps, the mean return on those data sets rose from "
            f"{facts['untrained_return']:.6f} to {facts['return']:.6f}."
        )
    elif "steps" in facts:
        click.echo(
            f"In {facts['steps']:,} steps no policy beat the untrained one, so that is kept."
        )
    click.echo(f"To use it on another: --agents {facts['agent']} --opt trained={out}")
