"""A run folder's database, `run.sqlite`. Its `user_version` is the format's number."""

import contextlib
import json
import math
import os
import sqlite3
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from nas_benchmarks.runs import old_formats
from nas_benchmarks.runs.evaluations import unfinished_record
from nas_benchmarks.runs.plan import FORMAT, Compute, Plan, as_json
from nas_gym import DataError
from nas_gym.data.arrays import digest
from nas_gym.outcome import Outcome
from nas_gym.protocol import SAME_SCORES
from nas_gym.search.accounts import Evaluation
from nas_gym.search.record import Record
from nas_gym.search.record_files import from_json, to_json
from nas_gym.trial_folders import FOLDER

NAME = "run.sqlite"
_SPARE_BYTES = 2**20  # Given back when the disk is full, so that the last result still fits.
_SCHEMA = (
    "CREATE TABLE plan (plan TEXT NOT NULL)",
    # For each arm, a record with no history: its protocol and settings.
    "CREATE TABLE arms (label TEXT PRIMARY KEY, record TEXT NOT NULL)",
    # Finished searches. Seeds are text, since SQLite's integers have only 63 bits and a sign.
    """CREATE TABLE records (label TEXT, seed TEXT, record TEXT NOT NULL, search_seconds REAL,
        PRIMARY KEY (label, seed))""",
    # What many records have in common, by its digest: a protocol, a fingerprint, a task's facts.
    "CREATE TABLE shared (digest TEXT PRIMARY KEY, value TEXT NOT NULL)",
    # Every finished trial or epoch of a journaled search.
    """CREATE TABLE outcomes (label TEXT, seed TEXT, choices TEXT, score REAL, cost REAL,
        test REAL, notes TEXT, metrics TEXT, fidelity REAL,
        PRIMARY KEY (label, seed, choices)) WITHOUT ROWID""",
    # The weights of the winner so far, and of trials that are not charged yet.
    """CREATE TABLE models (label TEXT, seed TEXT, choices TEXT, score REAL, weights BLOB,
        PRIMARY KEY (label, seed, choices))""",
    # The order in which the search charged them, with its running totals.
    """CREATE TABLE evaluations (label TEXT, seed TEXT, number INTEGER, drawn INTEGER,
        proposals INTEGER, queries INTEGER, seconds REAL, choices TEXT,
        PRIMARY KEY (label, seed, number)) WITHOUT ROWID""",
)
_SHARED = {"protocol": 2, "about": 2, "fingerprint": 4}  # With the first format that shares each.
# What lies outside the run folder is stored by its absolute path, and under these keys by the way
# to it from the run folder. So it is found whether the run moves alone, or together with it.
_WAY_TO_FOLDER = "way_to_folder"
_WAYS_TO_PAST = "ways_to_past"
_OF_SEARCH = "label = ? AND seed = ?"
_CHARGED = f"SELECT choices FROM evaluations WHERE {_OF_SEARCH}"


class Run:
    """One process at a time may open a run to write. Any number may read it, even meanwhile."""

    def __init__(self, folder: Path, *, write: bool = False, create: bool = False) -> None:
        from filelock import FileLock, Timeout  # A search with no folder need not wait for it.

        self.folder = folder
        self._path = folder / NAME
        self._spare = folder / "run.spare"
        self._lock = FileLock(folder / "run.lock")
        self._plan: Plan | None = None
        self._blanks: dict[str, Record] | None = None
        self._writing = False
        self._shared: dict[str, Any] = {}
        if not create and not self._path.exists():
            fault = f"holds no run ({NAME})" if folder.exists() else "does not exist"
            raise DataError(f"{folder} {fault}")
        if create and not self._path.exists():
            self._refuse_files_in_the_way()
        with contextlib.ExitStack() as stack, self._explained():
            if write:
                try:
                    stack.enter_context(self._lock.acquire(blocking=False))
                except Timeout:
                    raise DataError(f"{folder} is in use by another nas-gym process") from None
            self._db = sqlite3.connect(self._path, timeout=60, isolation_level=None)
            stack.callback(self._db.close)
            (self._format,) = self._db.execute("PRAGMA user_version").fetchone()
            if not 0 <= self._format <= FORMAT:
                raise DataError(
                    f"{self._path} has format {self._format}, and this nas-gym reads 1 to {FORMAT}"
                )
            if not self._format and self._read("SELECT name FROM sqlite_master"):
                raise DataError(f"{self._path} is a database of your own: choose another folder")
            self._file = self._db
            if 0 < self._format < FORMAT:  # The file is migrated only once it is written to.
                self._db = sqlite3.connect(":memory:", isolation_level=None)
                stack.callback(self._db.close)
                self._file.backup(self._db)
                self._db.executescript(";".join(old_formats.migration(self._format)))
            elif not write:
                self._db.execute("BEGIN")  # One snapshot for every read.
            self._closing = stack.pop_all()

    def _refuse_files_in_the_way(self) -> None:
        for path in (self._spare, Path(self._lock.lock_file)):
            if path.exists() and path.stat().st_size:
                raise DataError(f"a run would replace {path}: move it, or choose another folder")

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

    def plan(self) -> Plan:
        if not self.started:
            raise DataError(f"the run in {self.folder} never started: give its command again")
        if self._plan is None:
            with self._explained():
                ((text,),) = self._read("SELECT plan FROM plan")
                stored = old_formats.upgraded_plan(json.loads(text))
                stored["compute"] = Compute(**stored["compute"])
                if ways := stored.pop(_WAYS_TO_PAST, None):
                    stored["past"] = list(map(self._found, ways, stored["past"]))
                self._plan = Plan(**stored)
        return self._plan

    def set_plan(self, plan: Plan, blanks: list[Record]) -> None:
        """Store the plan and its arms, in a database that is created or migrated if need be."""
        schema = old_formats.migration(self._format) if self.started else list(_SCHEMA)
        schema.append(f"PRAGMA user_version = {FORMAT}")
        self._db = self._file
        self._plan = None
        self._blanks = None
        if not self._writing:  # Until here, a run that is refused has not been touched.
            with self._explained():
                self._closing.callback(self._fold_in_log)
                self._closing.callback(self._spare.unlink, missing_ok=True)
                self._spare.write_bytes(b"\1" * _SPARE_BYTES)
                self._db.execute("PRAGMA journal_mode = WAL")
            self._writing = True
        statements: list[tuple[Any, ...]] = [(each,) for each in schema]
        statements += [("DELETE FROM plan",), ("DELETE FROM arms",)]
        stored = as_json(vars(plan) | {"compute": vars(plan.compute)})
        if plan.past:
            stored[_WAYS_TO_PAST] = list(map(self._way_to, plan.past))
        statements.append(("INSERT INTO plan VALUES (?)", json.dumps(stored)))
        sharing, lines = self._lines(blanks)
        for blank, line in zip(blanks, lines, strict=True):
            statements.append(("INSERT INTO arms VALUES (?, ?)", blank.label, line))
        self._write(*statements, *sharing)
        self._format = FORMAT

    def _way_to(self, path: str) -> str:
        try:
            return Path(os.path.relpath(path, self.folder.resolve())).as_posix()
        except ValueError:  # It is on another drive.
            return path

    def _found(self, way: str, path: str) -> str:
        beside = (self.folder / way).resolve()
        return str(beside) if beside.exists() else path

    def _portable(self, notes: dict[str, Any]) -> dict[str, Any]:
        """A trial's folder is stored by its place in the run folder, which may be moved."""
        if FOLDER not in notes:
            return notes
        home = self.folder.absolute()
        if (folder := Path(notes[FOLDER])).is_relative_to(home):
            return notes | {FOLDER: folder.relative_to(home).as_posix()}
        return notes | {_WAY_TO_FOLDER: self._way_to(notes[FOLDER])}

    def _located(self, notes: dict[str, Any]) -> dict[str, Any]:
        if FOLDER not in notes:
            return notes
        located = notes | {FOLDER: str(self.folder.absolute() / notes[FOLDER])}
        if way := located.pop(_WAY_TO_FOLDER, None):
            located[FOLDER] = self._found(way, notes[FOLDER])
        return located

    def _lines(self, records: list[Record]) -> tuple[list[tuple[Any, ...]], list[str]]:
        """Return the records as JSON, after the statements that store what they share."""
        digests: dict[int, str] = {}
        statements = []
        lines = []
        for record in records:
            stored = to_json(record)
            stored["trials"] = {k: self._portable(notes) for k, notes in record.trials.items()}
            for name in _SHARED:
                if (known := id(getattr(record, name))) not in digests:
                    text = json.dumps(stored[name])
                    digests[known] = digest(text)[:16]
                    insert = "INSERT OR IGNORE INTO shared VALUES (?, ?)"
                    statements.append((insert, digests[known], text))
                stored[name] = digests[known]
            lines.append(json.dumps(stored))
        return statements, lines

    def _record(self, line: str) -> Record:
        stored = json.loads(line)
        for name in (name for name, since in _SHARED.items() if stored["format"] >= since):
            if (key := stored[name]) not in self._shared:
                ((text,),) = self._read("SELECT value FROM shared WHERE digest = ?", key)
                self._shared[key] = json.loads(text)
            stored[name] = self._shared[key]
        stored["trials"] = {k: self._located(notes) for k, notes in stored["trials"].items()}
        return from_json(old_formats.with_benchmark(stored, self.plan()))

    def blanks(self) -> dict[str, Record]:
        with self._explained():
            rows = self._read("SELECT label, record FROM arms ORDER BY rowid")
            return {label: self._record(line) for label, line in rows}

    def add_records(self, records: list[Record], seconds: float) -> None:
        insert = "INSERT OR REPLACE INTO records VALUES (?, ?, ?, ?)"
        each = seconds / len(records)
        sharing, lines = self._lines(records)
        pairs = zip(records, lines, strict=True)
        self._write(*sharing, *((insert, r.label, str(r.seed), line, each) for r, line in pairs))

    def finished(self, label: str) -> list[tuple[Record, float]]:
        """Return an arm's records, each with its share of the time spent searching."""
        with self._explained():
            rows = self._read("SELECT record, search_seconds FROM records WHERE label = ?", label)
            return [(self._vouched_for(self._record(line)), seconds) for line, seconds in rows]

    def _vouched_for(self, record: Record) -> Record:
        """An edit that the user vouches for holds for the searches that had finished too."""
        if self._blanks is None:
            self._blanks = self.blanks()
        blank = self._blanks[record.label]
        vouched = {key: value for key, value in blank.protocol.items() if key == SAME_SCORES}
        protocol = record.protocol | vouched if vouched else record.protocol
        return replace(record, protocol=protocol, fingerprint=blank.fingerprint)

    def has_results(self, label: str, failures: bool) -> bool:
        """Say whether an arm has stored any. A failed trial counts only with `failures`."""
        with self._explained():
            query = "SELECT COUNT(*), COUNT(score) FROM outcomes WHERE label = ?"
            ((trials, scored),) = self._read(query, label)
            if trials:
                return bool(scored or failures)
            return bool(self._read("SELECT 1 FROM records WHERE label = ? LIMIT 1", label))

    def search_seconds(self, label: str) -> float:
        with self._explained():
            query = "SELECT TOTAL(search_seconds) FROM records WHERE label = ?"
            return float(self._read(query, label)[0][0])

    def _outcome_statements(
        self, key: tuple[str, str, str], outcome: Outcome
    ) -> Iterator[tuple[Any, ...]]:
        numbers = (outcome.score, outcome.cost, outcome.test)
        notes = json.dumps(self._portable(outcome.notes()))
        rest = (notes, json.dumps(outcome.metrics), outcome.fidelity)
        yield f"INSERT OR REPLACE INTO outcomes VALUES (?{', ?' * 8})", *key, *numbers, *rest
        if outcome.model:
            insert = "INSERT OR IGNORE INTO models VALUES (?, ?, ?, ?, ?)"
            yield insert, *key, outcome.score, outcome.model

    def add_outcome(self, label: str, seed: str, choices: list[int], outcome: Outcome) -> None:
        self._write(*self._outcome_statements((label, seed, json.dumps(choices)), outcome))

    def forget_failures(self, label: str, seed: str) -> None:
        """Drop a search's record, and its failed epochs. A charged failure waits to be replaced."""
        failed = f"{_OF_SEARCH} AND score IS NULL AND choices NOT IN ({_CHARGED})"
        self._write(
            (f"DELETE FROM records WHERE {_OF_SEARCH}", label, seed),
            (f"DELETE FROM outcomes WHERE {failed}", label, seed, label, seed),
        )

    def add_evaluation(
        self, label: str, seed: str, number: int, drawn: int, evaluation: Evaluation
    ) -> None:
        """Store a charged trial. It has its model only if it has become the winner."""
        choices = json.dumps(evaluation.choices)
        drop = f"DELETE FROM models WHERE {_OF_SEARCH} AND choices"
        outdone: tuple[str, ...]
        if evaluation.outcome.model:
            outdone = (f"{drop} IN ({_CHARGED})", label, seed, label, seed)
        else:
            outdone = (f"{drop} = ?", label, seed, choices)
        totals = (number, drawn, evaluation.proposals, evaluation.queries, evaluation.seconds)
        self._write(
            outdone,
            *self._outcome_statements((label, seed, choices), evaluation.outcome),
            (f"INSERT INTO evaluations VALUES (?{', ?' * 7})", label, seed, *totals, choices),
        )

    def outcomes(
        self, label: str, seed: str, models: bool = True
    ) -> dict[tuple[int, ...], Outcome]:
        found = {}
        with self._explained():
            query = f"SELECT choices, weights FROM models WHERE {_OF_SEARCH}"
            weights = dict(self._read(query, label, seed)) if models else {}
            query = "SELECT choices, score, cost, test, notes, metrics, fidelity FROM outcomes"
            rows = self._read(f"{query} WHERE {_OF_SEARCH}", label, seed)
            for choices, *numbers, notes, metrics, fidelity in rows:
                score, cost, test = (math.nan if x is None else x for x in numbers)
                details = self._located(json.loads(notes))
                fault = details.pop("fault")
                model = weights.get(choices)
                found[tuple(json.loads(choices))] = Outcome(
                    score, cost, test, fault, details, model, json.loads(metrics), fidelity
                )
        return found

    def evaluations(
        self, label: str, seed: str, models: bool = True
    ) -> list[tuple[int, Evaluation]]:
        """Return each charged trial, after the number of proposals that were drawn by then."""
        outcomes = self.outcomes(label, seed, models)
        query = "SELECT drawn, proposals, queries, seconds, choices FROM evaluations"
        found = []
        with self._explained():
            for row in self._read(f"{query} WHERE {_OF_SEARCH} ORDER BY number", label, seed):
                drawn, proposals, queries, seconds, text = row
                choices = json.loads(text)
                outcome = outcomes[tuple(choices)]
                found.append((drawn, Evaluation(proposals, queries, seconds, choices, outcome)))
        return found

    def records(self, blank: Record) -> list[Record]:
        """Return an arm's finished searches, and those under way as far as they have come."""
        label = blank.label
        found = {record.seed: record for record, _ in self.finished(label)}
        with self._explained():
            query = "SELECT seed, MAX(queries) FROM evaluations WHERE label = ? GROUP BY seed"
            queries = dict(self._read(query, label))
            for (seed,) in self._read("SELECT DISTINCT seed FROM outcomes WHERE label = ?", label):
                if int(seed) in found and found[int(seed)].queries >= queries.get(seed, 0):
                    continue
                charged = [each for _, each in self.evaluations(label, seed, models=False)]
                outcomes = self.outcomes(label, seed, models=False)
                if record := unfinished_record(blank, int(seed), charged, outcomes):
                    found[int(seed)] = record
        return sorted(found.values(), key=lambda record: record.seed or 0)
