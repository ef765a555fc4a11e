"""The layout of a converted table: a folder of arrays, with a row per cell in hash order.

| Array | Shape | Content |
|---|---|---|
| shapes | 2**21 | the shape of each edge mask, or -1 |
| cells | shapes, 3**5 | the row of each shape under each set of operations, or -1 |
| hashes | cells | the official hash |
| encodings | cells, 26 | the choices of the cell as the file stores it |
| parameters | cells | trainable parameters |
| records-E | cells, runs | for the epoch budget E, rows of metrics.bin |
| runs-E | cells, runs, 2 | final validation accuracy and training time |
| mean-E | cells, 1, 2 | their means over the runs |
| test-E | cells | mean final test accuracy |

`metrics.bin` holds a row of METRICS per record, as float64, in the order of the source file.
"""

from pathlib import Path

from nas_gym.data.downloads import home

FORMAT = 1
METRICS = (
    *(
        f"{moment}_{metric}"
        for moment in ("start", "halfway", "final")
        for metric in (
            "epoch",
            "training_time",
            "train_accuracy",
            "validation_accuracy",
            "test_accuracy",
        )
    ),
    "total_time",
)


def tables_folder() -> Path:
    """Holds a table per source file, named by that file's SHA-256."""
    return home() / f"nb101-format-{FORMAT}"
