"""The searches of a trained task. Trials go to the workers one at a time, while the agents stay in
this process, the only one that writes to the run folder."""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import replace
from functools import partial

from nas_agents.base import search_of
from nas_benchmarks.runs.journal import AnyDriver, Journal, Replaying
from nas_benchmarks.runs.results import load_results
from nas_benchmarks.study.arms import Arm
from nas_benchmarks.study.ask_tell import ChargedSearcher, ask_and_tell
from nas_benchmarks.study.batches import Batch
from nas_benchmarks.study.models import BestModels
from nas_benchmarks.study.tally import Tally
from nas_benchmarks.study.watching import Watcher
from nas_benchmarks.workers.executor import Pooled
from nas_benchmarks.workers.pool import Job, Pool
from nas_gym import NASGymError
from nas_gym.search.executors import Executor, Inline
from nas_gym.search.record_files import save_records
from nas_gym.search.search import Search
from nas_gym.task import TrainedTask
from nas_gym.trials.running import train, trial_error

_log = logging.getLogger(__name__)


class TrainedSearches:
    """The searches of one study share its pool, its watcher and its best models."""

    def __init__(self, tally: Tally) -> None:
        self._tally = tally
        self._compute = tally.plan.compute
        self._watcher = Watcher(tally)
        self._models = BestModels(tally)
        self._stack = ExitStack()
        self._pool: Pool | None = None
        self._held: list[Job] = []  # See `Pooled`.

    def run(self, pool: AbstractContextManager[Pool] | None) -> None:
        """Run those that are unfinished. If that is cut short, keep what they have found."""
        run = self._tally.run
        if run:
            run.sync_every_write(True)
        try:
            with self._stack:
                if pool:
                    self._pool = self._stack.enter_context(pool)
                self._search()
        except BaseException as error:
            if run:
                with suppress(OSError, NASGymError):  # A full disk must not hide the first error.
                    for (label, seed), (arm, _) in self._watcher.under_way.items():
                        arm.folders.leave(label, seed)
            if isinstance(error, KeyboardInterrupt) or not run:
                self._rescue_models()
            if isinstance(error, KeyboardInterrupt) and not run:
                self._rescue_records(error)
            raise
        finally:
            self._models.announce()

    def _search(self) -> None:
        tally = self._tally
        todo = [(arm, seed) for arm in tally.arms for seed in tally.unfinished(arm)]
        workers = self._pool.size if self._pool else 1
        parallel = self._compute.parallel or workers
        protocol = {"parallel": parallel} if parallel > 1 else {}

        def show(searcher: ChargedSearcher) -> None:
            tally.show(searcher.arm, [searcher.seed], searcher.search.accounts.ledger.progress())

        searchers = (self._searcher(arm, seed) for arm, seed in todo if arm.asks_and_tells)
        for done in ask_and_tell(searchers, max(1, workers // parallel), parallel, show):
            self._finish(done.arm, done.seed, done.search, **protocol)
        for arm, seed in todo:
            if not arm.asks_and_tells:
                self._finish(arm, seed, self._batch(arm, seed).search)

    def _searcher(self, arm: Arm, seed: int) -> ChargedSearcher:
        return self._replay(arm, seed, partial(ChargedSearcher, arm, seed))

    def _batch(self, arm: Arm, seed: int) -> Batch:
        show = partial(self._tally.show, arm, [seed])
        return self._replay(arm, seed, lambda _: Batch(arm, [seed], show))

    def _replay(self, arm: Arm, seed: int, make: Callable[[Journal], AnyDriver]) -> AnyDriver:
        journal = Journal(self._tally.run, arm.label, seed)
        if self._tally.run:
            arm.folders.take_up(arm.label, seed, (arm.label, seed) in self._tally.latest)
        if self._tally.retry_failed:
            journal.retry(search_of(arm.open([seed])).runner, self._executor(arm))

        def new_driver() -> AnyDriver:
            driver = make(journal)
            self._watcher.watch(arm, seed, driver.search)
            runner = driver.search.runner
            # By ask and tell, a whole trial is charged as soon as it ends, and is stored then.
            keeps = runner.by_epoch or not arm.asks_and_tells
            runner.use(Replaying(journal, self._executor(arm), keeps))
            return driver

        return journal.replay(new_driver)

    def _executor(self, arm: Arm) -> Executor:
        assert isinstance(arm.task, TrainedTask)
        self._stack.callback(arm.task.release)
        if self._pool is None:
            return Inline(partial(train, arm.task))
        return Pooled(self._pool, self._held, arm.task, remote=bool(self._compute.ray))

    def _finish(self, arm: Arm, seed: int, search: Search, **protocol: int) -> None:
        (record,) = arm.finish(search.records(), [seed], **protocol)
        if record.trials and not record.history["valid"].any():
            lead = f"all {len(record.trials)} trials failed. The last: "
            raise trial_error(lead, list(record.trials.values())[-1])
        # The model is saved first: a search counts as finished only once all of it is on disk.
        self._models.keep(arm, seed, search, record)
        self._tally.add(arm, [seed], [record], record.seconds, None)
        self._watcher.finish(arm, seed, record)
        if self._tally.run:
            arm.folders.leave(arm.label, seed)

    def _rescue_models(self) -> None:
        for (_, seed), (arm, search) in self._watcher.under_way.items():
            if search.saver.has_model:
                self._models.keep(arm, seed, search, *arm.finish(search.records(), [seed]))

    def _rescue_records(self, interrupt: KeyboardInterrupt) -> None:
        """With no run folder, write the finished trials to files, and attach them as `results`."""
        records = [record for each in self._tally.records.values() for record in each.values()]
        for (_, seed), (arm, search) in self._watcher.under_way.items():
            (record,) = arm.finish(search.records(), [seed])
            if record.trials:
                records.append(replace(record, stop=""))
        if records:
            folder = self._tally.arms[0].folders.made_root()
            save_records(records, folder)
            interrupt.results = load_results(folder)  # type: ignore[attr-defined]
            _log.warning(
                f"The finished trials are in {folder}: load_results and nas-gym report read them, "
                "and past builds on them."
            )
