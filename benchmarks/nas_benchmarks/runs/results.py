"""The records of a study, fresh or loaded from folders."""

import itertools
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from nas_benchmarks.runs.store import NAME, Run
from nas_gym import DataError
from nas_gym.search.record import SUFFIX
from nas_gym.task import task_class
from nas_gym.wrappers import Record, load_records

if TYPE_CHECKING:
    import pandas

    from nas_benchmarks.reporting.claims import Claim

Folder = str | os.PathLike[str]


@dataclass
class Results:
    """For each agent, a record per seed. An experiment adds `claims` and `tables`."""

    records: dict[str, list[Record]]
    search_seconds: dict[str, float] = field(default_factory=dict)
    claims: "list[Claim]" = field(default_factory=list)
    tables: dict[str, list[dict[str, str]]] = field(default_factory=dict)
    page: Path | None = None

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        columns = ("seed", "score", "test", "choices", "queries", "proposals", "cost", "stop")
        agents = {
            label: {column: [getattr(record, column) for record in records] for column in columns}
            | {
                "search_seconds": self.search_seconds.get(label),
                "settings": records[0].settings,
                "protocol": records[0].protocol,
            }
            for label, records in self.records.items()
        }
        claims = [
            {"claim": c.text, "measure": c.measure, "value": c.figure, "verdict": c.verdict}
            for c in self.claims
        ]
        added = {"claims": claims, "tables": self.tables}
        return {"agents": agents} | {key: value for key, value in added.items() if value}

    def to_frame(self) -> "pandas.DataFrame":
        """A row per entry of each record's history, with its trial's notes and each choice's value.

        A choice that has the name of another column is prefixed with "choice_".
        """
        import pandas

        frames = []
        for label, records in self.records.items():
            named = task_class(records[0].protocol["task"]).choices_of(records[0].protocol)
            filled = [r.history for r in records if len(r.history["valid"])] or [records[0].history]
            history = {key: np.concatenate([each[key] for each in filled]) for key in filled[0]}
            choices = history.pop("choices").reshape(-1, len(named))
            seeds = [record.seed for record in records for _ in record.history["valid"]]
            notes = [r.trials.get(k, {}) for r in records for k in r.history["proposals"].tolist()]
            frame = pandas.DataFrame({"agent": label, "seed": seeds, **history})
            columns = {
                f"choice_{name}"
                if name in (*frame, "fault", *itertools.chain(*notes[:1]))
                else name: [values[k] for k in places]
                for (name, values), places in zip(named.items(), choices.T, strict=True)
            }
            parts = [frame, pandas.DataFrame(notes), pandas.DataFrame(columns)]
            frames.append(pandas.concat(parts, axis=1))
        return pandas.concat(frames, ignore_index=True)


def _records_under(path: Path) -> tuple[list[Record], dict[str, float]]:
    folder = path.parent if path.name == NAME else path
    if not (folder / NAME).exists():
        return load_records(path), {}
    with Run(folder) as run:
        blanks = run.blanks() if run.started else {}
        records = [record for blank in blanks.values() for record in run.records(blank)]
        seconds = {label: run.search_seconds(label) for label in blanks}
    records += load_records(folder) if any(folder.glob(f"*{SUFFIX}")) else []
    if not records:
        raise DataError(f"the run in {folder} has no results yet")
    return records, seconds


def load_results(*paths: Folder) -> Results:
    """The records under the paths, even of a run under way.

    Those of one name that differ in protocol or settings, or that come from different paths with
    the same seed, are kept apart under numbered names.
    """
    results = Results({})
    groups = results.records
    for path in dict.fromkeys(Path(path).expanduser().resolve() for path in paths):
        earlier = {label: {record.seed for record in group} for label, group in groups.items()}
        records, seconds = _records_under(path)
        for record in records:
            label, copy = record.agent, 1
            while label in groups and (
                (groups[label][0].protocol, groups[label][0].settings)
                != (record.protocol, record.settings)
                or record.seed in earlier.get(label, ())
            ):
                copy += 1
                label = f"{record.agent} ({copy})"
            groups.setdefault(label, []).append(record)
            if record.agent in seconds and label not in earlier:
                results.search_seconds[label] = seconds[record.agent]
    return results
