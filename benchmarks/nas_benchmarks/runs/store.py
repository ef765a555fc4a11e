"""A run folder's database, `run.sqlite`. Its `user_version` is the format's number."""

import contextlib
import dataclasses
import json
import math
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np
from filelock import FileLock, Timeout

from nas_gym import DataError
from nas_gym.outcome import Outcome
from nas_gym.search.record import Evaluation, Record
from nas_gym.search.record_files import from_json, to_json
from nas_gym.task import task_class

NAME, FORMAT = "run.sqlite", 1
_SPARE_BYTES = 2**20  # Given back when the disk is full, so that the last result still fits.
_SCHEMA = (
    "CREATE TABLE plan (plan TEXT NOT NULL)",
    # For each arm, a record with no history: its protocol and settings.
    "CREATE TABLE arms (label TEXT PRIMARY KEY, record TEXT NOT NULL)",
    # Finished searches. Seeds are text, since SQLite's integers have only 63 bits and a sign.
    """CREATE TABLE records (label TEXT, seed TEXT, record TEXT NOT NULL, search_seconds REAL,
        PRIMARY KEY (label, seed))""",
    # Every finished evaluation of a journaled search. Only the best so far keeps its model.
    """CREATE TABLE outcomes (label TEXT, seed TEXT, choices TEXT, score REAL, cost REAL,
        test REAL, notes TEXT, PRIMARY KEY (label, seed, choices)) WITHOUT ROWID""",
    """CREATE TABLE models (label TEXT, seed TEXT, choices TEXT, score REAL, weights BLOB,
        PRIMARY KEY (label, seed, choices))""",
    # The order in which the search charged them, with its running totals.
    """CREATE TABLE evaluations (label TEXT, seed TEXT, queries INTEGER, proposals INTEGER,
        drawn INTEGER, spent REAL, seconds REAL, choices TEXT,
        PRIMARY KEY (label, seed, queries)) WITHOUT ROWID""",
)
_OF_SEARCH = "label = ? AND seed = ?"


class Run:
    """One process at a time may open a run to write. Any number may read it, even meanwhile."""

    def __init__(self, folder: Path, *, write: bool = False, create: bool = False) -> None:
        self.folder, self._path = folder, folder / NAME
        self._spare, self._lock = folder / "run.spare", FileLock(folder / "run.lock")
        self._writing = False
        if not create and not self._path.exists():
            fault = f"holds no run ({NAME})" if folder.exists() else "does not exist"
            raise DataError(f"{folder} {fault}")
        with contextlib.ExitStack() as stack, self._explained():
            if write:
                try:
                    stack.enter_context(self._lock.acquire(blocking=False))
                except Timeout:
                    raise DataError(f"{folder} is in use by another nas-gym process") from None
            self._db = sqlite3.connect(self._path, timeout=60, isolation_level=None)
            stack.callback(self._db.close)
            (self._format,) = self._db.execute("PRAGMA user_version").fetchone()
            if self._format not in (0, FORMAT):
                raise DataError(
                    f"{self._path} has format {self._format}, and this nas-gym reads {FORMAT}"
                )
            if not write:
                self._db.execute("BEGIN")  # One snapshot for every read.
            self._closing = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.close()

    def _fold_in_log(self) -> None:
        """Leave one plain file, which opens from a read-only folder too."""
        with contextlib.suppress(sqlite3.Error):
            self._db.execute("PRAGMA busy_timeout = 0")
            self._db.execute("PRAGMA journal_mode = DELETE")

    def discard(self) -> None:
        """Close and delete a run that never started."""
        self._closing.close()
        for path in (self._path, Path(self._lock.lock_file)):
            path.unlink(missing_ok=True)

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.OperationalError, OSError) as error:
            raise DataError(
                f"cannot use {self._path}: {error}. If the disk is full, free some space and run "
                f"nas-gym resume {self.folder}"
            ) from None
        except (sqlite3.Error, ValueError, KeyError, TypeError) as error:
            raise DataError(f"{self._path} is damaged, or not a run: {error}") from None

    def _read(self, query: str, *values: object) -> list[Any]:
        return self._db.execute(query, values).fetchall()

    def _write(self, *statements: tuple[Any, ...]) -> None:
        def commit() -> None:
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                for statement, *values in statements:
                    self._db.execute(statement, values)

        with self._explained():
            try:
                commit()
            except sqlite3.OperationalError:
                self._spare.unlink(missing_ok=True)
                commit()
                raise

    def sync_every_write(self, wanted: bool) -> None:
        """Without it a write survives any kill, but a power cut may cost the last few."""
        self._db.execute(f"PRAGMA synchronous = {'FULL' if wanted else 'NORMAL'}")

    @property
    def started(self) -> bool:
        return bool(self._format)

    def plan(self) -> dict[str, Any]:
        if not self.started:
            raise DataError(f"the run in {self.folder} never started: give its command again")
        with self._explained():
            return dict(json.loads(self._read("SELECT plan FROM plan")[0][0]))

    def set_plan(self, plan: dict[str, Any], blanks: list[Record]) -> None:
        schema = () if self.started else (*_SCHEMA, f"PRAGMA user_version = {FORMAT}")
        if not self._writing:  # Until here, a run that is refused has not been touched.
            with self._explained():
                self._closing.callback(self._fold_in_log)
                self._closing.callback(self._spare.unlink, missing_ok=True)
                self._spare.write_bytes(b"\1" * _SPARE_BYTES)
                self._db.execute("PRAGMA journal_mode = WAL")
            self._writing = True
        self._write(
            *((statement,) for statement in (*schema, "DELETE FROM plan", "DELETE FROM arms")),
            ("INSERT INTO plan VALUES (?)", json.dumps(plan)),
            *(
                ("INSERT INTO arms VALUES (?, ?)", blank.agent, json.dumps(to_json(blank)))
                for blank in blanks
            ),
        )
        self._format = FORMAT

    def blanks(self) -> dict[str, Record]:
        with self._explained():
            rows = self._read("SELECT label, record FROM arms ORDER BY rowid")
            return {label: from_json(json.loads(line)) for label, line in rows}

    def add_records(self, records: list[Record], seconds: float) -> None:
        insert, each = "INSERT OR REPLACE INTO records VALUES (?, ?, ?, ?)", seconds / len(records)
        self._write(
            *((insert, r.agent, str(r.seed), json.dumps(to_json(r)), each) for r in records)
        )

    def finished(self, label: str) -> list[tuple[Record, float]]:
        """Each with its share of the time spent searching."""
        with self._explained():
            rows = self._read("SELECT record, search_seconds FROM records WHERE label = ?", label)
            return [(from_json(json.loads(line)), seconds) for line, seconds in rows]

    def search_seconds(self, label: str) -> float:
        with self._explained():
            query = "SELECT TOTAL(search_seconds) FROM records WHERE label = ?"
            return float(self._read(query, label)[0][0])

    def _outcome_statements(
        self, key: tuple[str, str, str], outcome: Outcome
    ) -> Iterator[tuple[Any, ...]]:
        numbers = (outcome.score, outcome.cost, outcome.test)
        notes = json.dumps(outcome.notes())
        yield "INSERT OR IGNORE INTO outcomes VALUES (?, ?, ?, ?, ?, ?, ?)", *key, *numbers, notes
        if outcome.model:
            yield (
                "INSERT OR IGNORE INTO models VALUES (?, ?, ?, ?, ?)",
                *key,
                outcome.score,
                outcome.model,
            )

    def add_outcome(self, label: str, seed: str, choices: list[int], outcome: Outcome) -> None:
        self._write(*self._outcome_statements((label, seed, json.dumps(choices)), outcome))

    def add_evaluation(self, label: str, seed: str, drawn: int, evaluation: Evaluation) -> None:
        proposals, queries, spent, seconds, choices, outcome = evaluation
        text = json.dumps(choices)
        totals = (queries, proposals, drawn, spent, seconds)
        statements = [
            *self._outcome_statements((label, seed, text), outcome),
            ("INSERT INTO evaluations VALUES (?, ?, ?, ?, ?, ?, ?, ?)", label, seed, *totals, text),
        ]
        if outcome.model:
            worse = f"DELETE FROM models WHERE {_OF_SEARCH} AND score < ?"
            statements.insert(0, (worse, label, seed, outcome.score))
        self._write(*statements)

    def outcomes(
        self, label: str, seed: str, models: bool = True
    ) -> dict[tuple[int, ...], Outcome]:
        found = {}
        with self._explained():
            query = f"SELECT choices, weights FROM models WHERE {_OF_SEARCH}"
            weights = dict(self._read(query, label, seed)) if models else {}
            query = f"SELECT choices, score, cost, test, notes FROM outcomes WHERE {_OF_SEARCH}"
            for choices, *numbers, text in self._read(query, label, seed):
                score, cost, test = (math.nan if x is None else x for x in numbers)
                notes = json.loads(text)
                outcome = Outcome(
                    score, cost, test, notes.pop("fault"), notes, weights.get(choices)
                )
                found[tuple(json.loads(choices))] = outcome
        return found

    def evaluations(
        self, label: str, seed: str, models: bool = True
    ) -> list[tuple[int, Evaluation]]:
        outcomes, found = self.outcomes(label, seed, models), []
        query = "SELECT drawn, proposals, queries, spent, seconds, choices FROM evaluations"
        with self._explained():
            rows = self._read(f"{query} WHERE {_OF_SEARCH} ORDER BY queries", label, seed)
            for drawn, proposals, queries, spent, seconds, text in rows:
                choices = json.loads(text)
                outcome = outcomes[tuple(choices)]
                found.append(
                    (drawn, Evaluation(proposals, queries, spent, seconds, choices, outcome))
                )
        return found

    def records(self, blank: Record) -> list[Record]:
        """An arm's finished searches, and those under way as far as they have come."""
        found = {record.seed: record for record, _ in self.finished(blank.agent)}
        query = "SELECT seed, MAX(queries) FROM evaluations WHERE label = ? GROUP BY seed"
        with self._explained():
            for seed, queries in self._read(query, blank.agent):
                if int(seed) not in found or found[int(seed)].queries < queries:
                    stored = [entry for _, entry in self.evaluations(blank.agent, seed, False)]
                    found[int(seed)] = _under_way(blank, int(seed), stored)
        return sorted(found.values(), key=lambda record: record.seed or 0)


def _under_way(blank: Record, seed: int, stored: list[Evaluation]) -> Record:
    totals = ("proposals", "queries", "cost", "seconds")
    history = {key: np.array([getattr(e, key) for e in stored]) for key in (*totals, "choices")}
    score, test = np.array([(e.outcome.score, e.outcome.test) for e in stored]).T
    floor = task_class(blank.protocol["task"]).floor
    history |= {"valid": ~np.isnan(score), "score": np.nan_to_num(score, nan=floor), "test": test}
    trials = {
        e.proposals: e.outcome.notes() for e in stored if e.outcome.details or e.outcome.fault
    }
    last = {key: getattr(stored[-1], key) for key in totals}
    return dataclasses.replace(blank, seed=seed, history=history, trials=trials, **last)
