"""Spread the unfinished searches of a study over its workers."""

import logging
import math
import os
import platform
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from nas_agents.base import search_of
from nas_benchmarks.runs.journal import Journal, Replaying
from nas_benchmarks.runs.plan import Compute
from nas_benchmarks.runs.results import Results, load_results
from nas_benchmarks.runs.store import Run
from nas_benchmarks.study.arms import Arm
from nas_benchmarks.study.ask_tell import ChargedSearcher, Simulated, ask_and_tell
from nas_benchmarks.study.batches import run_batch
from nas_benchmarks.study.extending import begins_with, continued
from nas_benchmarks.study.models import BestModels
from nas_benchmarks.study.watching import Watcher
from nas_benchmarks.workers.executor import Pooled
from nas_benchmarks.workers.pool import Job, Lost, Pool
from nas_benchmarks.workers.processes import local_pool
from nas_benchmarks.workers.worker import report_progress
from nas_gym import NASGymError
from nas_gym.data.progress import progress_bar
from nas_gym.kernels.jit import clock
from nas_gym.search.executors import Executor, Inline
from nas_gym.search.record_files import save_records
from nas_gym.search.search import Search
from nas_gym.task import TrainedTask
from nas_gym.trials.running import train, trial_error
from nas_gym.wrappers import Record

OnProgress = Callable[[float], None]
_log = logging.getLogger(__name__)


class _Batch(NamedTuple):
    records: list[Record]
    seconds: float
    worker: Hashable


def _look_up(arm: Arm, seeds: list[int], show: OnProgress, journal: Journal | None) -> Search:
    def watch(search: Search) -> None:
        search.on_progress = show

    return run_batch(arm, seeds, watch, journal)


def _simulate(arm: Arm, seed: int, workers: int) -> Record:
    searcher = ChargedSearcher(arm, seed, Journal(None, arm.label, seed))
    searcher.search.run_trials_on(Simulated(searcher.search, workers))
    return next(ask_and_tell(iter([searcher]), 1, workers)).search.record()


def _search_batch(arm: Arm, seeds: list[int], show: OnProgress = report_progress) -> _Batch:
    if arm.simulate:
        start = clock()
        records = [_simulate(arm, seed, arm.simulate) for seed in seeds]
        seconds = clock() - start
    else:
        records = _look_up(arm, seeds, show, None).records()
        seconds = max(record.seconds for record in records)
    return _Batch(arm.finish(records, seeds), seconds, (platform.node(), os.getpid()))


def _search_one(arm: Arm, seed: int) -> Record:
    return _search_batch(arm, [seed]).records[0]


class Schedule:
    """Lookup tasks go to workers in batches of seeds. Trained tasks go a trial at a time, while
    their agents stay in this process, the only one that writes to the run folder."""

    def __init__(
        self,
        arms: Sequence[Arm],
        seeds: list[int],
        compute: Compute,
        run: Run | None,
        retry_failed: bool = False,
    ) -> None:
        self._arms = arms
        self._seeds = seeds
        self._compute = compute
        self._run = run
        self._retry_failed = retry_failed
        self._watcher: Watcher | None = None
        self._models = BestModels(arms, seeds)
        self._records: dict[str, dict[int | None, Record]] = {arm.label: {} for arm in arms}
        # The latest record of each search, even if it is to run on under a larger budget.
        self._latest: dict[tuple[str, int | None], Record] = {}
        self._earlier: dict[str, float] = defaultdict(float)
        self._seconds: dict[str, dict[Hashable, float]] = defaultdict(lambda: defaultdict(float))
        self._shares: dict[Hashable, float] = {}  # Of the searches under way, in seeds.
        self._total = sum(len(seeds[: arm.most_seeds]) for arm in arms)
        for arm in arms:
            budget = arm.blank_record.protocol["budget"]
            for record, seconds in run.finished(arm.label) if run else ():
                self._latest[arm.label, record.seed] = record
                retried = retry_failed and any(notes["fault"] for notes in record.trials.values())
                if record.protocol["budget"] == budget and not retried:
                    self._records[arm.label][record.seed] = record
                    self._earlier[arm.label] += seconds

    def run(self, progress: bool) -> Results:
        """Run every search that is not finished, and return them all."""
        layout = "{l_bar}{bar}| {elapsed}<{remaining}{postfix}"
        options = {"disable": not progress, "bar_format": layout, "miniters": 0}
        options["smoothing"] = 0  # Searches advance unevenly, so estimate from the whole run.
        with progress_bar("Searching", self._total, initial=self._done(), **options) as self._bar:
            if self._done() < self._total:
                self._search()
        records = {k: [got[s] for s in self._seeds if s in got] for k, got in self._records.items()}
        # An arm's time is that of the worker that spent longest on it.
        seconds = {k: self._earlier[k] + max(self._seconds[k].values(), default=0) for k in records}
        return Results(records, seconds)

    def _done(self) -> int:
        return sum(map(len, self._records.values()))

    def _unfinished(self, arm: Arm) -> list[int]:
        return [s for s in self._seeds[: arm.most_seeds] if s not in self._records[arm.label]]

    def _show(self, key: Hashable, seeds: int, share: float) -> None:
        self._shares[key] = seeds * share
        self._bar.n = min(self._done() + sum(self._shares.values()), self._total)
        self._bar.update(0)

    def _store(self, key: Hashable, batch: _Batch) -> None:
        label = batch.records[0].label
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
        return local_pool(compute.workers or 1, compute.cpus, compute.gpus)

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
                search = _look_up(arm, seeds, show, Journal(self._run, arm.label, seeds[0]))
                self._finish(key, arm, seeds[0], search)
            else:
                self._store(key, self._with_old_results(arm, _search_batch(arm, seeds, show)))

    def _with_old_results(self, arm: Arm, batch: _Batch) -> _Batch:
        """Under a larger budget, a search that did not repeat itself goes on from its record."""
        records = []
        for record in batch.records:
            old = self._latest.get((arm.label, record.seed))
            if old is None or begins_with(record, old):
                records.append(record)
            else:
                records.append(continued(arm, old, _search_one))
        return batch._replace(records=records)

    def _look_up_in_workers(self) -> None:
        with self._pool() as pool:
            batches = dict(enumerate(self._batches(pool.size)))
            functions = {arm.label: partial(_search_batch, arm) for arm in self._arms}
            # One batch of each agent goes first, so that workers compile different kernels.
            leaders = set({arm.name: key for key, (arm, _) in reversed(batches.items())}.values())
            for key in sorted(batches, key=lambda key: key not in leaders):
                arm, seeds = batches[key]
                pool.submit(Job(key, functions[arm.label], seeds))
            while batches:
                for key, result in pool.wait():
                    arm, _ = batches.pop(key)
                    if isinstance(result, Lost):
                        raise NASGymError(f"a search by {arm.label} failed twice: {result.reason}")
                    self._store(key, self._with_old_results(arm, result))
                for key in batches.keys() & pool.progress.keys():
                    self._show(key, len(batches[key][1]), pool.progress.pop(key))

    def _train(self) -> None:
        self._watcher = Watcher(self._bar, self._compute, self._total, self._run)
        if self._run:
            self._run.sync_every_write(True)
            self._arms[0].folders.root = self._run.folder
        try:
            self._run_trials(self._watcher)
        except BaseException as error:
            if not self._run:
                self._rescue_models(self._watcher)
                if isinstance(error, KeyboardInterrupt):
                    self._rescue(self._watcher, error)
            raise
        finally:
            self._models.announce()

    def _rescue_models(self, watcher: Watcher) -> None:
        """With no run folder, nothing else holds the weights of the searches under way."""
        for (label, seed), (arm, search) in watcher.under_way.items():
            if search.has_model:
                (self._latest[label, seed],) = arm.finish(search.records(), [seed])
                self._models.keep(arm, seed, search, self._latest)

    def _rescue(self, watcher: Watcher, interrupt: KeyboardInterrupt) -> None:
        """With no run folder, write the finished trials to files, and attach them as `results`."""
        records = [record for each in self._records.values() for record in each.values()]
        for (_, seed), (arm, search) in watcher.under_way.items():
            (record,) = arm.finish(search.records(), [seed])
            records += [replace(record, stop="")] * bool(record.trials)
        if records:
            folder = self._arms[0].folders.made_root()
            save_records(records, folder)
            interrupt.results = load_results(folder)  # type: ignore[attr-defined]
            _log.warning(
                f"The finished trials are in {folder}: load_results and nas-gym report read them, "
                "and past builds on them."
            )

    def _run_trials(self, watcher: Watcher) -> None:
        todo = [(arm, seed) for arm in self._arms for seed in self._unfinished(arm)]
        with ExitStack() as stack:
            pool = None if self._compute.workers == 0 else stack.enter_context(self._pool())
            held: list[Job] = []

            def executor(arm: Arm) -> Executor:
                assert isinstance(arm.task, TrainedTask)
                stack.callback(arm.task.release)
                if pool is None:
                    return Inline(partial(train, arm.task))
                return Pooled(pool, held, arm.task, remote=bool(self._compute.ray))

            def journal_of(arm: Arm, seed: int) -> Journal:
                journal = Journal(self._run, arm.label, seed)
                if self._retry_failed:
                    journal.retry(search_of(arm.open([seed])), executor(arm))
                return journal

            def searcher(arm: Arm, seed: int) -> ChargedSearcher:
                journal = journal_of(arm, seed)
                made = ChargedSearcher.resumed(
                    arm, seed, journal, partial(watcher.watch, arm, seed)
                )
                by_epoch = made.search.by_epoch
                made.search.run_trials_on(Replaying(journal, executor(arm), keeps=by_epoch))
                return made

            def prepare(arm: Arm, seed: int, journal: Journal, search: Search) -> None:
                watcher.watch(arm, seed, search)
                search.on_progress = partial(self._show, (arm.label, seed), 1)
                search.run_trials_on(Replaying(journal, executor(arm), keeps=True))

            size = pool.size if pool else 1
            parallel = self._compute.parallel or size
            protocol = {"parallel": parallel} if parallel > 1 else {}
            searchers = (searcher(arm, seed) for arm, seed in todo if arm.asks_and_tells)
            for done in ask_and_tell(
                searchers, max(1, size // parallel), parallel, self._show_trials
            ):
                key = (done.arm.label, done.seed)
                self._finish(key, done.arm, done.seed, done.search, **protocol)
            for arm, seed in todo:
                if not arm.asks_and_tells:
                    journal = journal_of(arm, seed)
                    search = run_batch(arm, [seed], partial(prepare, arm, seed, journal), journal)
                    self._finish((arm.label, seed), arm, seed, search)

    def _show_trials(self, searcher: ChargedSearcher) -> None:
        self._show((searcher.arm.label, searcher.seed), 1, searcher.search.progress())

    def _finish(self, key: Hashable, arm: Arm, seed: int, search: Search, **protocol: Any) -> None:
        (record,) = arm.finish(search.records(), [seed], **protocol)
        if record.trials and not record.history["valid"].any():
            lead = f"all {len(record.trials)} trials failed. The last: "
            raise trial_error(lead, list(record.trials.values())[-1])
        # The model is saved first: a search counts as finished only once all of it is on disk.
        self._latest[arm.label, seed] = record
        self._models.keep(arm, seed, search, self._latest)
        self._store(key, _Batch([record], record.seconds, None))
        if self._watcher:
            self._watcher.finish(arm, seed, record)
