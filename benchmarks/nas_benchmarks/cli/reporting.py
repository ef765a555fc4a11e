"""The commands reproduce and report."""

from typing import Any

import click

import nas_benchmarks
from nas_benchmarks.cli.options import (
    budget_options,
    json_option,
    on_every_core,
    pairs,
    set_option,
    show,
    study_worker_options,
    users_code,
)
from nas_benchmarks.experiments import EXPERIMENTS


@click.command(
    epilog="\b\n" + "\n".join(f"{name:<21}{title}" for name, title in EXPERIMENTS.items())
)
@click.argument("name")
@click.option("--quick", is_flag=True, help="A smoke run, with few seeds and a small budget.")
@click.option("--seeds", type=int, help="Default: as many as the paper used.")
@budget_options
@set_option
@study_worker_options
@click.option("--out", metavar="DIR", help="Default: a new folder under runs/.")
@json_option
def reproduce(name: str, sets: list[str], as_json: bool, **options: Any) -> None:
    """Run one experiment, draw its figure, and judge its claims."""
    options = on_every_core(options) | {"env_kwargs": pairs("--set", sets)}
    with users_code():
        results = nas_benchmarks.reproduce(name, progress=True, **options)
    show(results, as_json)


@click.command()
@click.argument("folders", metavar="DIR...", nargs=-1, required=True)
@click.option("--out", metavar="DIR", help="Default: the one DIR given, or else runs/report.")
@click.option(
    "--tracebacks", is_flag=True, help="Also print a traceback for each cause of failure."
)
@json_option
def report(folders: list[str], out: str | None, tracebacks: bool, as_json: bool) -> None:
    """Report on runs, finished or not, in a table and a page."""
    show(results := nas_benchmarks.report(*folders, out=out), as_json)
    if tracebacks:
        from nas_benchmarks.reporting import summary

        click.echo(f"\n{summary.tracebacks(results)}", err=as_json)
