"""What the commands share: their options, and how results are printed."""

import contextlib
import itertools
import json
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import click

import nas_benchmarks
from nas_agents import Agent, agent_class
from nas_benchmarks.cli.values import pairs, typed
from nas_gym import ArgumentError, TrialError

Command = Callable[..., None]


def agents_named(names: Sequence[str], options: Sequence[str]) -> dict[str, Agent]:
    """Each name is AGENT or LABEL=AGENT. An option with no label goes to all who take it."""
    from nas_benchmarks.study.arms import named_agents, shared_out  # It loads Numba.

    classes = {label: agent_class(name) for label, name in named_agents(names).items()}
    texts = shared_out(pairs("--opt", options), classes)
    return {label: cls(**typed(texts[label], [cls.Settings])) for label, cls in classes.items()}


def _from_json(_: click.Context, option: click.Parameter, given: Sequence[str] | str | None) -> Any:
    if given is None:
        return None
    try:
        return json.loads(given) if isinstance(given, str) else list(map(json.loads, given))
    except ValueError as error:
        raise ArgumentError(f"{option.opts[0]} takes a JSON object: {error}") from None


def _options(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def apply(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


set_option = click.option(
    "--set", "sets", multiple=True, metavar="KEY=VALUE", help="An environment argument; repeatable."
)
opt_option = click.option(
    "--opt", multiple=True, metavar="[AGENT.]KEY=VALUE", help="An agent's setting; repeatable."
)
json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON object, not a table."
)
traceback_option = click.option(
    "--traceback", is_flag=True, help="Print the traceback of each failed trial."
)
same_scores_option = click.option(
    "--same-scores", is_flag=True, help="Keep old results after an edit that changes no score."
)
budget_options = _options(
    click.option(
        "--queries", type=float, metavar="N", help="Budget: valid architectures that are new."
    ),
    click.option(
        "--proposals",
        type=float,
        metavar="N",
        help="Budget: all architectures proposed, even repeated or invalid ones.",
    ),
    click.option(
        "--cost",
        type=float,
        metavar="S",
        help="Budget, in the task's unit, such as training seconds.",
    ),
    click.option("--minutes", type=float, metavar="M", help="Budget: wall clock, for each seed."),
)
ray_option = click.option("--ray", metavar="ADDRESS", help="Run on this Ray cluster.")
resource_options = _options(
    ray_option,
    click.option("--cpus", type=float, metavar="N", help="CPUs for each worker."),
    click.option("--gpus", default=0.0, metavar="N", help="GPUs for each worker."),
)
study_worker_options = _options(
    click.option("--workers", type=int, help="Processes. Default: one per core."),
    click.option(
        "--parallel", default=1, help="Trials at once in each search, on a task that trains."
    ),
    resource_options,
)
agents_and_seeds = _options(
    click.option(
        "--agents",
        required=True,
        metavar="A,B,C",
        help="Names from `nas-gym list`, or my_module:MyAgent. LABEL=AGENT renames one.",
    ),
    click.option("--seeds", default=20, show_default=True, help="Runs seeds 0 to N - 1."),
)
search_options = _options(
    budget_options,
    click.option(
        "--patience",
        default=2000,
        show_default=True,
        help="Stop after this many repeated or invalid proposals in a row.",
    ),
    set_option,
    opt_option,
    click.option(
        "--simulate",
        type=int,
        metavar="N",
        help="On a table of results, act as N parallel workers would. --minutes is then simulated.",
    ),
    click.option(
        "--out", metavar="DIR", help="Save the run, to resume and report, in this folder."
    ),
    json_option,
    click.option(
        "--start",
        multiple=True,
        callback=_from_json,
        metavar="JSON",
        help="""Values to evaluate first, such as '{"rate": 0.01}'; repeatable.""",
    ),
    click.option(
        "--past",
        multiple=True,
        metavar="DIR",
        help="An earlier run, whose trials to build on; repeatable.",
    ),
    click.option(
        "--past-values",
        callback=_from_json,
        metavar="JSON",
        help="""What its trials had for choices that are new, such as '{"dropout": 0}'.""",
    ),
    same_scores_option,
    click.option(
        "--keep-folders",
        type=click.Choice(["all", "winners"]),
        default="all",
        show_default=True,
        help="Which trials keep their trial.folder.",
    ),
    click.option("--verbose", "-v", is_flag=True, help="Print a line for each trial that trains."),
    click.option(
        "--wrapper",
        "wrappers",
        multiple=True,
        metavar="MODULE:NAME",
        help="A wrapper between the search and the agent; repeatable.",
    ),
    traceback_option,
)


@contextlib.contextmanager
def users_code(traceback: bool = False) -> Iterator[None]:
    """my_module is in the current folder, and what it prints stays out of the results."""
    sys.path.append(str(Path.cwd()))
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    except TrialError as error:
        if traceback:
            for note in getattr(error, "__notes__", ()):
                click.echo(note, err=True)
        raise


def show(results: "nas_benchmarks.Results", as_json: bool, traceback: bool = False) -> None:
    from nas_benchmarks.reporting import summary

    click.echo(json.dumps(results.to_dict()) if as_json else summary.as_table(results))
    if traceback:
        for record in itertools.chain(*results.records.values()):
            for number, notes in record.trials.items():
                if "traceback" in notes:
                    where = f"{record.agent}, seed {record.seed}, proposal {number}"
                    click.echo(f"{where}:\n{notes['traceback']}", err=True)
    for warning in summary.warnings(results):
        click.echo(f"Warning: {warning}", err=True)
    if results.page:
        click.echo(f"Report: {results.page}", err=True)


def on_every_core(options: dict[str, Any]) -> dict[str, Any]:
    from nas_benchmarks.workers.processes import usable_cores

    if options["workers"] is None and not options.get("ray"):
        workers = int(usable_cores() / (options.get("cpus") or 1))
        return options | {"workers": min(256, max(1, workers))}
    return options
