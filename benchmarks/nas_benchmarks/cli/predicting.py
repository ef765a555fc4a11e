"""The command predict."""

import json
import sys
from typing import Any

import click

import nas_benchmarks
from nas_benchmarks.cli.options import json_option


@click.command(short_help="Label new text with a saved model.")
@click.argument("folder", metavar="DIR")
@click.argument("file")
@click.option("--text-column", help="Default: the one that the model was trained on.")
@click.option("--encoding", default="utf-8", show_default=True)
@json_option
def predict(folder: str, file: str, as_json: bool, **options: Any) -> None:
    """Label the texts in FILE with the model that a text search saved in DIR.

    FILE is a table, or a .txt with a text per line. Prints CSV, with each class's probability.
    """
    from nas_benchmarks.reporting.spreadsheet import write_csv

    found = nas_benchmarks.predict(folder, file, **options)
    if as_json:
        click.echo(json.dumps(found))
        return
    labels = ("|".join(each) if isinstance(each, list) else each for each in found["labels"])
    rows = zip(found["texts"], labels, found["probabilities"], strict=True)
    header = ["text", "label", *(f"p({name})" for name in found["classes"])]
    write_csv(sys.stdout, header, ([text, label, *chances] for text, label, chances in rows))
