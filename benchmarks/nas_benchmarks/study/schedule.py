"""Spread the unfinished searches of a study over its workers."""

import math
import os
import platform
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import NamedTuple

from nas_benchmarks.runs.journal import Journal
from nas_benchmarks.runs.plan import Compute, Plan
from nas_benchmarks.runs.results import Results
from nas_benchmarks.runs.store import Run
from nas_benchmarks.study.arms import Arm
from nas_benchmarks.study.ask_tell import simulate
from nas_benchmarks.study.batches import Batch
from nas_benchmarks.study.extending import begins_with, continued
from nas_benchmarks.study.tally import Tally
from nas_benchmarks.study.trained import TrainedSearches
from nas_benchmarks.workers.pool import Job, Lost, Pool
from nas_benchmarks.workers.processes import local_pool
from nas_benchmarks.workers.worker import report_progress
from nas_gym import NASGymError
from nas_gym.kernels.jit import clock
from nas_gym.search.record import Record


class _Finished(NamedTuple):
    records: list[Record]
    seconds: float
    worker: Hashable


def _search_batch(
    arm: Arm,
    seeds: list[int],
    show: Callable[[float], None] = report_progress,
    journal: Journal | None = None,
) -> _Finished:
    """This is the job that a worker is given for a lookup task."""
    if arm.simulate:
        start = clock()
        records = [simulate(arm, seed, arm.simulate) for seed in seeds]
        seconds = clock() - start
    else:
        if journal:
            batch = journal.replay(partial(Batch, arm, seeds, show))
        else:
            batch = Batch(arm, seeds, show)
            batch.run()
        records = batch.search.records()
        seconds = max(record.seconds for record in records)
    return _Finished(arm.finish(records, seeds), seconds, (platform.node(), os.getpid()))


def _search_one(arm: Arm, seed: int) -> Record:
    return _search_batch(arm, [seed]).records[0]


def run_searches(
    arms: Sequence[Arm], plan: Plan, run: Run | None, progress: bool, retry_failed: bool = False
) -> Results:
    """Run every search that is not finished, and return them all.

    Lookup tasks go to workers in batches of seeds, and trained tasks a trial at a time.
    """
    if run:
        arms[0].folders.root = run.folder
    if arms[0].trained and plan.past:
        arms = [arm.with_own_past() for arm in arms]
        if run:
            run.set_plan(plan, [arm.blank_record for arm in arms])
    tally = Tally(arms, plan, run, retry_failed)
    compute = plan.compute
    with tally.showing(progress):
        if tally.done == tally.total:
            return tally.results()
        if arms[0].trained:
            TrainedSearches(tally).run(None if compute.workers == 0 else _pool(compute))
        elif compute.ray or (tally.total > 1 and (compute.workers or 1) > 1):
            _look_up_in_workers(tally)
        else:
            _look_up_here(tally)
    return tally.results()


def _pool(compute: Compute) -> AbstractContextManager[Pool]:
    if compute.ray:
        from nas_benchmarks.workers.cluster import cluster_pool

        return cluster_pool(compute.ray, compute.workers, compute.cpus or 1, compute.gpus)
    return local_pool(compute.workers or 1, compute.cpus, compute.gpus)


def _batches(tally: Tally, workers: int) -> Iterator[tuple[Arm, list[int]]]:
    """Yield batches of equal size, and for each arm a whole number per worker."""
    for arm in tally.arms:
        seeds = tally.unfinished(arm)
        rounds = math.ceil(len(seeds) / (arm.searches_at_once() * workers))
        count = min(len(seeds), rounds * workers)
        for k in range(count):
            yield arm, seeds[k * len(seeds) // count : (k + 1) * len(seeds) // count]


def _look_up_here(tally: Tally) -> None:
    """A lone search that keeps its whole history is journaled, so it can resume midway."""
    for arm, seeds in list(_batches(tally, 1)):
        show = partial(tally.show, arm, seeds)
        whole = arm.rules["keep"] != "improvements" and not (arm.simulate or arm.shorten)
        if tally.run and tally.total == 1 and whole:
            tally.run.sync_every_write(False)  # A lookup is far quicker than the disk.
            journal = Journal(tally.run, arm.label, seeds[0])
            tally.add(arm, seeds, *_search_batch(arm, seeds, show, journal))
        else:
            _add(tally, arm, seeds, _search_batch(arm, seeds, show))


def _for_compiling(batches: dict[int, tuple[Arm, list[int]]]) -> list[int]:
    """Return the keys with one batch of each agent first, so workers compile different kernels.

    Those go backwards. A list tends to end with its most elaborate agent, and the other workers
    would have nothing left to do while that one's kernels were compiled.
    """
    leaders = list({arm.name: key for key, (arm, _) in reversed(batches.items())}.values())
    return leaders + [key for key in batches if key not in leaders]


def _look_up_in_workers(tally: Tally) -> None:
    with _pool(tally.plan.compute) as pool:
        batches = dict(enumerate(_batches(tally, pool.size)))
        functions = {arm.label: partial(_search_batch, arm) for arm in tally.arms}
        for key in _for_compiling(batches):
            arm, seeds = batches[key]
            pool.submit(Job(key, functions[arm.label], seeds))
        while batches:
            for key, result in pool.wait():
                arm, seeds = batches.pop(key)
                if isinstance(result, Lost):
                    raise NASGymError(f"a search by {arm.label} failed twice: {result.reason}")
                _add(tally, arm, seeds, result)
            for key in batches.keys() & pool.progress.keys():
                tally.show(*batches[key], pool.progress.pop(key))


def _add(tally: Tally, arm: Arm, seeds: list[int], finished: _Finished) -> None:
    """Under a larger budget, a search that did not repeat itself goes on from its record."""
    for index, record in enumerate(finished.records):
        old = tally.latest.get((arm.label, record.seed))
        if old is not None and not begins_with(record, old):
            finished.records[index] = continued(arm, old, _search_one)
    tally.add(arm, seeds, *finished)
