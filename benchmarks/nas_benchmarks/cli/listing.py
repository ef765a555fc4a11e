"""The commands data and list."""

import json

import click

from nas_benchmarks.cli.options import json_option


@click.command()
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


@click.command("list", short_help="List environments and agents.")
@click.option("--experiments", is_flag=True, help="Also list what `reproduce` can run.")
@json_option
def list_all(experiments: bool, as_json: bool) -> None:
    """List the environments, and the agents with their settings. The JSON has the experiments."""
    from nas_benchmarks.cli.catalogue import as_text, catalogue

    click.echo(json.dumps(catalogue()) if as_json else as_text(experiments))
