"""Label the texts of a file with a saved model."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nas_benchmarks.runs.results import Folder
from nas_gym import checks
from nas_gym.data.tabular import existing_file, read_chunks, read_lines
from nas_gym.text.examples import clean, text_cells

_ROWS = 2000  # At a time.


def predict(
    model: Folder,
    file: Folder,
    *,
    text_column: str | None = None,
    encoding: str = "utf-8",
    keep_input: bool = False,
) -> dict[str, Any]:
    """Label the texts of a file.

    Args:
        model: The folder of a saved text model, or of the search that saved it.
        file: A table, or a .txt file with a text on each line.
        text_column: By default, the one that the model was trained on.
        encoding: That of the file.
        keep_input: Whether to give an entry for every row of the file, with None where it has no
            text, and the file's own cells as `columns`.

    Returns:
        The model's `classes`, and the `labels` and `probabilities` of each of the file's `texts`.
    """
    whole, *rest = predictions(model, file, text_column, encoding, keep_input)
    for part in rest:
        for key in ("texts", "labels", "probabilities"):
            whole[key] += part[key]
        for name, cells in part.get("columns", {}).items():
            whole["columns"][name] += cells
    return whole


def predictions(
    model: Folder, file: Folder, text_column: str | None, encoding: str, keep_input: bool
) -> Iterator[dict[str, Any]]:
    """Return what `predict` returns, in one or more parts, so that the file can be of any size."""
    from nas_gym.text import Classifier

    keep = checks.flag("keep_input", keep_input)
    path = existing_file("FILE", file)
    classifier = Classifier(model)
    if path.suffix.lower() == ".txt" and text_column is None:
        parts = _lines(path, encoding, keep)
    else:
        parts = _rows(path, text_column or classifier.text_column, encoding, keep)
    for cells, columns in parts:
        texts = list(map(clean, cells))
        probabilities = classifier.probabilities(texts)
        found = {
            "labels": classifier.labels(probabilities),
            "probabilities": probabilities.tolist(),
        }
        if keep:
            for values in found.values():
                values[:] = (v if text else None for v, text in zip(values, texts, strict=True))
        kept = {"columns": columns} if keep else {}
        yield {"classes": classifier.classes, "texts": texts, **found, **kept}


_Parts = Iterator[tuple[list[str], dict[str, list[Any]]]]  # Texts, and the columns around them.


def _lines(path: Path, encoding: str, keep: bool) -> _Parts:
    lines = (line.rstrip("\r\n") for line in read_lines(path, encoding) if keep or line.strip())
    for number in itertools.count():
        if not (part := list(itertools.islice(lines, _ROWS))) and number:
            return
        yield part, {"text": part}


def _rows(path: Path, wanted: str, encoding: str, keep: bool) -> _Parts:
    for table in read_chunks(path, [wanted], encoding, _ROWS, keep_blank=keep):
        columns = {name: list(cells) for name, cells in table.columns.items() if keep}
        yield list(text_cells(table, wanted)), columns
