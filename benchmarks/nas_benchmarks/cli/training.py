"""The command train."""

import json
import sys
from pathlib import Path
from typing import Any

import click

import nas_benchmarks
from nas_benchmarks.cli.options import json_option, set_option, users_code
from nas_benchmarks.cli.values import environment_arguments


@click.command()
@click.argument("env")
@click.option(
    "--agent",
    default="learned",
    show_default=True,
    metavar="NAME",
    help="portfolio, bayes, learned or meta-rl. A folder for learned serves the first three.",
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
@click.option("--out", metavar="DIR", required=True, help="A new folder, for --opt trained=DIR.")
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
    if facts["agent"] == "meta-rl":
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
