"""Spread the seeds of a study's arms over worker processes."""

import math
import multiprocessing
import os
import signal
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from typing import Any

import numpy as np

from nas_benchmarks.batches import Arm, run_batch
from nas_gym import NASGymError, checks
from nas_gym.progress import progress_bar
from nas_gym.wrappers import Record

MAX_WORKERS = 256
Batch = tuple[Arm, list[int]]
Finished = tuple[int, int, list[Record]]  # The batch's number, its process and its records.

_shares: Any = None  # In a worker: how far along each batch is, in memory shared with the parent.


def usable_cores() -> int:
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(count or 1, MAX_WORKERS)


def run_arms(
    arms: Sequence[Arm], seeds: Sequence[int], workers: int, progress: bool
) -> Iterator[tuple[str, list[Record], float]]:
    """As each arm finishes: its label, its records in seed order, and its seconds of searching.

    The seconds are those of the worker that spent longest on the arm.
    """
    workers = checks.integer("workers", workers, 1, MAX_WORKERS)
    batches: list[Batch] = []
    for arm in arms:
        rounds = math.ceil(len(seeds) / (arm.searches_at_once() * workers))
        parts = np.array_split(np.array(seeds, np.uint64), min(len(seeds), rounds * workers))
        batches += [(arm, part.tolist()) for part in parts]
    sizes = np.array([len(part) for _, part in batches])

    layout = "{l_bar}{bar}| {elapsed}<{remaining}"
    with progress_bar("Searching", sizes.sum(), disable=not progress, bar_format=layout) as bar:

        def show(shares: Any) -> None:
            bar.update(max(0, float(sizes @ shares) - bar.n - 1e-9))

        parallel = min(workers, len(batches))
        finished = _in_workers(batches, parallel, show) if parallel > 1 else _here(batches, show)
        found: dict[str, dict[int | None, Record]] = defaultdict(dict)
        seconds: dict[str, dict[int, float]] = defaultdict(lambda: defaultdict(float))
        for number, process, records in finished:
            label = batches[number][0].label
            found[label] |= {record.seed: record for record in records}
            seconds[label][process] += max(record.seconds for record in records)
            if len(found[label]) == len(seeds):
                yield label, [found[label][seed] for seed in seeds], max(seconds[label].values())


def _run(number: int, batch: Batch, shares: Any, show: Callable[[Any], None] | None) -> Finished:
    def report(share: float) -> None:
        shares[number] = share
        if show:
            show(shares)

    records = run_batch(*batch, report)
    report(1.0)
    return number, os.getpid(), records


def _here(batches: list[Batch], show: Callable[[Any], None]) -> Iterator[Finished]:
    shares = np.zeros(len(batches))
    return (_run(number, batch, shares, show) for number, batch in enumerate(batches))


def _start_worker(shares: Any, parent_done: Any) -> None:
    global _shares
    _shares = shares
    sys.stdout = sys.stderr  # What an agent prints must not mix with the parent's results.
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent reports Ctrl-C, once.

    def leave_with_parent() -> None:
        parent_done.poll(None)  # Returns when the parent closes its end, or dies.
        os._exit(1)

    threading.Thread(target=leave_with_parent, daemon=True).start()


def _run_in_worker(number: int, batch: Batch) -> Finished:
    return _run(number, batch, _shares, None)


def _in_workers(
    batches: list[Batch], workers: int, show: Callable[[Any], None]
) -> Iterator[Finished]:
    context = multiprocessing.get_context("spawn")
    shares = context.RawArray("d", len(batches))
    parent_done, lifeline = context.Pipe(duplex=False)
    pool = ProcessPoolExecutor(workers, context, _start_worker, (shares, parent_done))
    try:
        waiting, running = list(enumerate(batches))[::-1], set()
        while waiting or running:
            while waiting and len(running) < 2 * workers:
                running.add(pool.submit(_run_in_worker, *waiting.pop()))
            done, running = wait(running, 0.2, FIRST_COMPLETED)
            show(np.frombuffer(shares))
            yield from (future.result() for future in done)
    except BrokenProcessPool:
        raise NASGymError(
            "a worker process died. It may have run out of memory; or, in a script, the call "
            "is not under `if __name__ == '__main__':`"
        ) from None
    finally:
        lifeline.close()
        pool.shutdown(cancel_futures=True)
        parent_done.close()
