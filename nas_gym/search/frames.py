"""Records as a data frame. Only `to_frame` imports this, since pandas is slow to load."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas

from nas_gym.goals import Status
from nas_gym.outcome import TEST_REPORT


def frame_of(arms: Mapping[str, Sequence[Any]]) -> pandas.DataFrame:
    """Return a row per entry of each record's history. `arms` has the records by their label."""
    every = [record for records in arms.values() for record in records]
    taken = {"agent", "seed", "fault", *every[0].history} - {"choices", "status"}
    taken |= {key for record in every for notes in record.trials.values() for key in notes}
    choices = {name for records in arms.values() for name in records[0].about.choices}
    users = taken | choices | {name for record in every for name in record.metrics}
    frames = []
    for label, records in arms.items():
        filled = [record for record in records if len(record.history["valid"])] or records[:1]
        keys = [key for key in filled[0].history if key not in ("choices", "status")]
        history = {key: np.concatenate([r.history[key] for r in filled]) for key in keys}
        seeds = [record.seed for record in filled for _ in record.history["valid"]]
        notes = [r.trials.get(k, {}) for r in filled for k in r.history["proposals"].tolist()]
        values = [r.values_of(row) for r in filled for row in r.history["choices"].tolist()]
        columns: dict[str, Any] = {
            f"choice_{name}" if name in taken else name: [row[name] for row in values]
            for name in filled[0].about.choices
        }
        for name in dict.fromkeys(name for record in filled for name in record.metrics):
            each = [r.metrics.get(name, r.history["cost"] * np.nan) for r in filled]
            columns[f"metric_{name}" if name in taken | choices else name] = np.concatenate(each)
        if "status" not in users:
            codes = np.concatenate([record.history["status"] for record in filled])
            columns["status"] = np.array([status.name.lower() for status in Status])[codes]
        parts = [
            pandas.DataFrame({"agent": label, "seed": seeds, **history}),
            pandas.DataFrame(notes).drop(columns=TEST_REPORT, errors="ignore"),
            pandas.DataFrame(columns),
        ]
        frames.append(pandas.concat(parts, axis=1))
    return pandas.concat(frames, ignore_index=True)
