"""Trials on a pool of workers."""

import re
from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from pathlib import Path

from nas_benchmarks.workers.pool import Job, Lost, Pool
from nas_gym.outcome import Outcome, Trial
from nas_gym.search.executors import Done
from nas_gym.task import TrainedTask
from nas_gym.trial_folders import FOLDER, read_files, write_files
from nas_gym.trials.running import prepare, show_failure

_DEVICE_FAULT = re.compile(r"cuda|cudnn|cublas|nccl|\bhip\b|\bxla|out of memory", re.IGNORECASE)


def _judge(outcome: Outcome) -> str:
    """An exception may leave its process broken for good, as a CUDA error does, so that worker is
    replaced. A device's fault may also be the late effect of an earlier trial."""
    if "traceback" not in outcome.details:
        return ""
    return "repeat" if _DEVICE_FAULT.search(outcome.fault.rpartition(" (")[0]) else "replace"


class Pooled:
    """The executor of one search. Waiting on it serves every search that shares its pool.

    `held` is shared too: the trials that wait for their task to prepare, which it does once the
    pool is idle, so that no trial runs while the clocks are stopped.
    """

    def __init__(self, pool: Pool, held: list[Job], task: TrainedTask, remote: bool) -> None:
        self._remote = remote  # Then a trial's files travel with it.
        self._pool = pool
        self._held = held
        self._task = task
        self.size = pool.size
        self._tickets: set[Done] = set()
        self._threads: set[Hashable] = set()  # One for each training that goes epoch by epoch.

    def submit(self, trial: Trial, done: Done) -> None:
        def ticket(outcome: Outcome) -> None:
            self._tickets.remove(ticket)
            done(self._task.completed(trial, _with_files_written(trial, outcome)))

        self._tickets.add(ticket)
        if self._task.ready(trial.choices):
            self._send(ticket, trial)
        else:
            self._held.append(Job(ticket, partial(self._prepare, ticket), trial))

    def _prepare(self, ticket: Done, trial: Trial) -> None:
        prepare(self._task, trial)
        self._send(ticket, trial)

    def _send(self, ticket: Done, trial: Trial) -> None:
        job = self._job(ticket, trial)
        if trial.epoch:
            job.thread = (self, *trial.training)
            job.catching_up = trial.epoch
            self._threads.add(job.thread)
        if trial.epoch and self._task.pauses:
            stop = trial._replace(stop=True)
            farewell = self._job(partial(self._stopped, stop), stop)
            job.farewell = replace(farewell, thread=job.thread, ends_thread=True)
        self._pool.submit(job)

    def _job(self, ticket: Done, trial: Trial) -> Job:
        job = Job(ticket, self._task.attempt, trial, self._task.time_limit, judge=_judge)
        if self._remote and trial.folder:  # The worker that ran its last epoch has its files.
            job.argument = trial._replace(files={})
            job.afresh = lambda: trial._replace(files=read_files(Path(trial.folder)))
        return job

    def _stopped(self, trial: Trial, outcome: Outcome) -> None:
        show_failure(self._task, trial, _with_files_written(trial, outcome))

    def wait(self) -> None:
        if not self._pool.busy:
            while self._held:
                job = self._held.pop(0)
                job.function(job.argument)
        for ticket, result in self._pool.wait():
            ticket(Outcome(fault=result.reason) if isinstance(result, Lost) else result)

    def cancel(self) -> None:
        self._held[:] = [job for job in self._held if job.ticket not in self._tickets]
        self._pool.cancel(self._tickets)
        self._tickets.clear()
        while self._pool.end_threads(self._threads):
            self.wait()


def _with_files_written(trial: Trial, outcome: Outcome) -> Outcome:
    """Bring the files of a trial that ran on another machine to its folder on this one."""
    if outcome.files is not None and FOLDER in outcome.details:
        Path(trial.folder).mkdir(parents=True, exist_ok=True)
    write_files(Path(trial.folder), outcome.files or {})
    return replace(outcome, files=None)
