"""What the commands share: their options, and how results are printed."""

import contextlib
import json
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import click

import nas_benchmarks
from nas_benchmarks.workers.processes import usable_cores
from nas_gym import ArgumentError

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


def pairs(flag: str, items: Sequence[str]) -> dict[str, Any]:
    found = {}
    for item in items:
        key, equals, text = item.partition("=")
        if not key or not equals:
            raise ArgumentError(f"{flag} takes KEY=VALUE, not {item!r}")
        found[key] = (
            text if flag == "--set" and (key in _NAMES or key.endswith("_column")) else _value(text)
        )
    return found


def _options(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def apply(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


set_option = click.option(
    "--set", "sets", multiple=True, metavar="KEY=VALUE", help="An environment argument; repeatable."
)
json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON object, not a table."
)
budget_options = _options(
    click.option("--queries", type=float, metavar="N", help="Budget: distinct valid evaluations."),
    click.option("--proposals", type=float, metavar="N", help="Budget: all proposals."),
    click.option("--cost", type=float, metavar="S", help="Budget: the task's cost."),
    click.option("--minutes", type=float, metavar="M", help="Budget: wall clock, for each seed."),
)
ray_option = click.option("--ray", metavar="ADDRESS", help="Run on this Ray cluster.")
resource_options = _options(
    ray_option,
    click.option("--cpus", type=float, metavar="N", help="CPUs for each worker."),
    click.option("--gpus", default=0.0, metavar="N", help="GPUs for each worker, with --ray."),
)
study_worker_options = _options(
    click.option("--workers", type=int, help="Processes. Default: one per core."),
    click.option("--parallel", default=1, help="Trials at once in each search of a trained task."),
    resource_options,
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
    json_option,
)


@contextlib.contextmanager
def users_code() -> Iterator[None]:
    """my_module is in the current folder, and what it prints stays out of the results."""
    sys.path.append(str(Path.cwd()))
    with contextlib.redirect_stdout(sys.stderr):
        yield


def show(results: "nas_benchmarks.Results", as_json: bool) -> None:
    from nas_benchmarks.reporting import summary

    judged = results.claims or results.tables
    if as_json:
        click.echo(json.dumps(results.to_dict()))
    else:
        click.echo(summary.findings(results) if judged else summary.as_table(results))
    for warning in summary.warnings(results, differences=not judged):
        click.echo(f"Warning: {warning}", err=True)
    if results.page:
        click.echo(f"Report: {results.page}", err=True)


def on_every_core(options: dict[str, Any]) -> dict[str, Any]:
    if options["workers"] is None and not options["ray"]:
        return options | {"workers": min(256, max(1, int(usable_cores() / (options["cpus"] or 1))))}
    return options
