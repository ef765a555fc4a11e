"""Label the texts of a file with a saved model."""

from typing import Any

from nas_benchmarks.runs.results import Folder
from nas_gym.data.tabular import existing_file, read_table, read_text
from nas_gym.text.examples import clean, text_cells


def predict(
    model: Folder, file: Folder, *, text_column: str | None = None, encoding: str = "utf-8"
) -> dict[str, Any]:
    """The model's `classes`, and its `labels` and `probabilities` for each of the file's `texts`.

    The file is a table, by default with training's text column, or a .txt with a text per line.
    """
    from nas_gym.text import Classifier

    path, classifier = existing_file("FILE", file), Classifier(model)
    if path.suffix.lower() == ".txt" and text_column is None:
        lines = read_text(path, encoding).replace("\r\n", "\n").replace("\r", "\n").split("\n")
        texts = [clean(line) for line in lines if line.strip()]
    else:
        wanted = text_column or classifier.text_column
        texts = list(map(clean, text_cells(read_table(path, [wanted], encoding), wanted)))
    probabilities = classifier.probabilities(texts)
    return {
        "classes": classifier.classes,
        "texts": texts,
        "labels": classifier.labels(probabilities),
        "probabilities": probabilities.tolist(),
    }
