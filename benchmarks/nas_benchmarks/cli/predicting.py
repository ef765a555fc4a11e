"""The command predict."""

import itertools
import json
import sys
from collections.abc import Iterator
from typing import Any

import click

import nas_benchmarks
from nas_benchmarks.cli.options import json_option


@click.command(short_help="Label new text with a saved model.")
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
    rows = (row for part in itertools.chain([first], parts) for row in _rows(part))
    write_csv(sys.stdout, _header(first), rows)


def _header(part: dict[str, Any]) -> list[str]:
    from nas_gym.data.columns import UNNAMED

    probabilities = [f"p({name})" for name in part["classes"]]
    if "columns" not in part:
        return ["text", "label", *probabilities]
    added = ["predicted_label", *probabilities]
    while not part["columns"].keys().isdisjoint(added):
        added = [f"new_{name}" for name in added]
    return ["" if name.startswith(UNNAMED) else name for name in part["columns"]] + added


def _rows(part: dict[str, Any]) -> Iterator[list[Any]]:
    columns = part["columns"].values() if "columns" in part else [part["texts"]]
    for label, probabilities, *cells in zip(
        part["labels"], part["probabilities"], *columns, strict=True
    ):
        yield [
            *(json.dumps(c, ensure_ascii=False) if isinstance(c, list) else c for c in cells),
            "|".join(label) if isinstance(label, list) else label,
            *(probabilities or [None] * len(part["classes"])),
        ]
