"""Spread the unfinished searches of a study over its workers."""

import math
import os
import platform
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, NamedTuple

from nas_benchmarks.runs.journal import Journal
from nas_benchmarks.runs.plan import Compute
from nas_benchmarks.runs.results import Results
from nas_benchmarks.runs.store import Run
from nas_benchmarks.study.arms import Arm
from nas_benchmarks.study.batches import OnProgress, run_batch, run_journaled
from nas_benchmarks.study.parallel import ChargedSearcher, drive, pooled_runner, simulate
from nas_benchmarks.workers.pool import Lost, Pool
from nas_benchmarks.workers.processes import local_pool
from nas_benchmarks.workers.worker import report_progress
from nas_gym import NASGymError, TrialError
from nas_gym.data.progress import progress_bar
from nas_gym.kernels.jit import clock
from nas_gym.search.rules import Search
from nas_gym.wrappers import Record


class _Batch(NamedTuple):
    records: list[Record]
    seconds: float
    worker: Hashable


def _search_batch(arm: Arm, seeds: list[int], show: OnProgress = report_progress) -> _Batch:
    if arm.simulate:
        start, records = clock(), [simulate(arm, seed).record() for seed in seeds]
        seconds = clock() - start
    else:
        records = run_batch(arm, seeds, show).records()
        seconds = max(record.seconds for record in records)
    return _Batch(arm.finish(records, seeds), seconds, (platform.node(), os.getpid()))


class Schedule:
    """Lookup tasks go to workers in batches of seeds. Trained tasks go a trial at a time, while
    their agents stay in this process, the only one that writes to the run folder."""

    def __init__(
        self, arms: Sequence[Arm], seeds: list[int], compute: Compute, run: Run | None
    ) -> None:
        self._arms, self._seeds, self._compute, self._run = arms, seeds, compute, run
        self._records: dict[str, dict[int | None, Record]] = {arm.label: {} for arm in arms}
        self._earlier: dict[str, float] = defaultdict(float)
        self._seconds: dict[str, dict[Hashable, float]] = defaultdict(lambda: defaultdict(float))
        self._shares: dict[Hashable, float] = {}  # Of the searches under way, in seeds.
        self._total = len(arms) * len(seeds)
        self._best_saved = -math.inf  # Under this budget or an earlier one.
        for arm in arms:
            budget = arm.blank_record.protocol["budget"]
            for record, seconds in run.finished(arm.label) if run else ():
                self._best_saved = max(self._best_saved, record.score or -math.inf)
                if record.protocol["budget"] == budget:
                    self._records[arm.label][record.seed] = record
                    self._earlier[arm.label] += seconds

    def run(self, progress: bool) -> Results:
        layout = "{l_bar}{bar}| {elapsed}<{remaining}{postfix}"
        options = {"disable": not progress, "bar_format": layout, "miniters": 0}
        options["smoothing"] = 0  # Searches advance unevenly, so estimate from the whole run.
        with progress_bar("Searching", self._total, initial=self._done(), **options) as self._bar:
            if self._done() < self._total:
                self._search()
        records = {k: [found[seed] for seed in self._seeds] for k, found in self._records.items()}
        # An arm's time is that of the worker that spent longest on it.
        seconds = {k: self._earlier[k] + max(self._seconds[k].values(), default=0) for k in records}
        return Results(records, seconds)

    def _done(self) -> int:
        return sum(map(len, self._records.values()))

    def _unfinished(self, arm: Arm) -> list[int]:
        return [seed for seed in self._seeds if seed not in self._records[arm.label]]

    def _show(self, key: Hashable, seeds: int, share: float) -> None:
        self._shares[key] = seeds * share
        self._bar.n = min(self._done() + sum(self._shares.values()), self._total)
        self._bar.update(0)

    def _store(self, key: Hashable, batch: _Batch) -> None:
        label = batch.records[0].agent
        if self._run:
            self._run.add_records(batch.records, batch.seconds)
        self._records[label] |= {record.seed: record for record in batch.records}
        self._seconds[label][batch.worker] += batch.seconds
        self._show(key, 0, 0)
        del self._shares[key]

    def _pool(self) -> AbstractContextManager[Pool]:
        compute = self._compute
        if compute.ray:
            from nas_benchmarks.workers.cluster import cluster_pool

            return cluster_pool(compute.ray, compute.workers, compute.cpus or 1, compute.gpus)
        workers = 1 if compute.workers is None else compute.workers
        return local_pool(workers, compute.cpus)

    def _batches(self, workers: int) -> Iterator[tuple[Arm, list[int]]]:
        """Of equal size, and for each arm a whole number per worker."""
        for arm in self._arms:
            seeds = self._unfinished(arm)
            rounds = math.ceil(len(seeds) / (arm.searches_at_once() * workers))
            count = min(len(seeds), rounds * workers)
            for k in range(count):
                yield arm, seeds[k * len(seeds) // count : (k + 1) * len(seeds) // count]

    def _search(self) -> None:
        if self._arms[0].trained:
            self._train()
        elif self._compute.ray or (self._total > 1 and (self._compute.workers or 1) > 1):
            self._look_up_in_workers()
        else:
            self._look_up_here()

    def _look_up_here(self) -> None:
        """A lone search that keeps its whole history is journaled, so it can resume midway."""
        for key, (arm, seeds) in enumerate(list(self._batches(1))):
            show = partial(self._show, key, len(seeds))
            whole = arm.rules["keep"] != "improvements" and not (arm.simulate or arm.shorten)
            if self._run and self._total == 1 and whole:
                self._run.sync_every_write(False)  # A lookup is far quicker than the disk.
                search = run_journaled(arm, seeds[0], show, Journal(self._run, arm, seeds[0]), None)
                self._finish(key, arm, seeds[0], search)
            else:
                self._store(key, _search_batch(arm, seeds, show))

    def _look_up_in_workers(self) -> None:
        with self._pool() as pool:
            batches = dict(enumerate(self._batches(pool.size)))
            functions = {arm.label: partial(_search_batch, arm) for arm in self._arms}
            for key, (arm, seeds) in batches.items():
                pool.submit(key, functions[arm.label], seeds)
            while batches:
                for key, result in pool.wait():
                    arm, _ = batches.pop(key)
                    if isinstance(result, Lost):
                        raise NASGymError(f"a search by {arm.label} failed twice: {result.reason}")
                    self._store(key, result)
                for key in batches.keys() & pool.progress.keys():
                    self._show(key, len(batches[key][1]), pool.progress.pop(key))

    def _train(self) -> None:
        if self._run:
            self._run.sync_every_write(True)
        todo = [(arm, seed) for arm in self._arms for seed in self._unfinished(arm)]

        def searchers() -> Iterator[tuple[ChargedSearcher, OnProgress]]:
            for arm, seed in todo:
                if arm.proposes:
                    searcher = ChargedSearcher(arm, seed, Journal(self._run, arm, seed))
                    yield searcher, partial(self._show_trials, (arm.label, seed), searcher.search)

        with self._pool() as pool:
            parallel = self._compute.parallel or pool.size
            protocol = {"parallel": parallel} if parallel > 1 else {}
            for done in drive(searchers(), pool, parallel):
                self._finish(
                    (done.arm.label, done.seed), done.arm, done.seed, done.search, **protocol
                )
            for arm, seed in todo:
                if not arm.proposes:
                    journal, key = Journal(self._run, arm, seed), (arm.label, seed)
                    runner = partial(pooled_runner, pool, arm.task, journal)
                    search = run_journaled(arm, seed, partial(self._show, key, 1), journal, runner)
                    self._finish(key, arm, seed, search)

    def _show_trials(self, key: Hashable, search: Search, share: float) -> None:
        if self._total == 1:
            best = "" if search.best is None else f", best {search.best:.4f}"
            self._bar.set_postfix_str(f"{search.queries} trials{best}", refresh=False)
        self._show(key, 1, share)

    def _finish(self, key: Hashable, arm: Arm, seed: int, search: Search, **protocol: Any) -> None:
        (record,) = arm.finish(search.records(), [seed], **protocol)
        if record.score is None and record.trials:
            fault = list(record.trials.values())[-1]["fault"]
            raise TrialError(f"all {len(record.trials)} trials failed. The last: {fault}")
        # The model is saved first: a search counts as finished only once all of it is on disk.
        one_task = all(other.task is arm.task for other in self._arms)
        if self._run and one_task and search.has_model and (record.score or 0) >= self._best_saved:
            search.save_model(self._run.folder / "model")
            self._best_saved = record.score or 0
        self._store(key, _Batch([record], record.seconds, None))
