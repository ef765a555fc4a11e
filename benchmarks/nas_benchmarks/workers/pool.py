"""Hand jobs to workers, local or remote, and survive the loss of any of them."""

import math
import queue
import time
from collections import deque
from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol, Self

import cloudpickle

from nas_benchmarks.workers.context import capture
from nas_benchmarks.workers.worker import Reply
from nas_gym import ArgumentError, NASGymError
from nas_gym.kernels.jit import say_compiling
from nas_gym.trials import settings
from nas_gym.trials.running import timed_out

ATTEMPTS = 2  # A job whose worker dies gets another: the job itself may not be to blame.
_TICK_SECONDS = 0.2


class Lost(NamedTuple):
    """In place of the result of a job that no worker finished."""

    reason: str


class Worker(Protocol):
    """Answers each message, and its own start, with one `Reply`: "done", "error" or "died".

    Before that it may send "progress".
    """

    def send(self, kind: str, number: int, payload: bytes) -> None: ...

    def kill(self) -> None: ...


Post = Callable[[Reply], None]  # How a worker reports, from any thread.


@dataclass(eq=False)
class Job:
    ticket: Hashable
    function: Callable[[Any], Any]  # A worker keeps its last, so one that holds data is sent once.
    argument: Any
    time_limit: float | None = None
    thread: Hashable = None  # Jobs with the same one go to one worker, until that takes another.
    farewell: "Job | None" = None  # What that worker runs before it leaves the thread.
    ends_thread: bool = False  # Whether this is a farewell.
    afresh: Callable[[], Any] | None = None  # Gives the argument for a worker new to the thread.
    # Of a result: "replace" if it may have harmed the worker, and "repeat" if a harmed worker may
    # have caused it.
    judge: Callable[[Any], str] = lambda _: ""
    catching_up: int = 1  # Multiplies the time limit on a worker that must redo the thread.
    attempts: int = 0
    failed_at: int | None = None  # The index of a worker whose device may be at fault.

    @property
    def may_repeat(self) -> bool:
        """A farewell means nothing to another worker."""
        return self.attempts < ATTEMPTS and not self.ends_thread


class _Slot:
    worker: Worker
    stage = "starting"  # Then "idle", "loading" or "running".
    function: object = None
    job: Job | None = None
    argument: object = None
    thread: Hashable = None
    farewell: Job | None = None
    allowed = math.inf
    deadline = math.inf
    asked = 0  # The number of the message that awaits its answer.
    used = False

    def __init__(self, index: int) -> None:
        self.index = index

    def send(self, stage: str, kind: str, payload: bytes) -> None:
        self.stage = stage
        self.asked += 1
        self.worker.send(kind, self.asked, payload)


class Pool:
    """`start` makes the worker for an index, from 0. `patience` bounds the wait for a first one."""

    def __init__(
        self,
        size: int,
        start: Callable[[int, Post], Worker],
        pack: Callable[[Any], bytes] = cloudpickle.dumps,
        patience: float = math.inf,
    ) -> None:
        self.size = size
        self._start = start
        self._pack = pack
        self._patience = patience
        self.progress: dict[Hashable, float] = {}
        self._events: queue.SimpleQueue[tuple[_Slot, Reply]] = queue.SimpleQueue()
        self._waiting: deque[Job] = deque()
        self._slots: list[_Slot] = []
        self._settings = settings.for_workers()  # Before any agent has changed them.
        self._packed: tuple[object, bytes] = (None, b"")
        self._false_starts = 0
        self._last_manned = time.monotonic()

    @property
    def busy(self) -> bool:
        return bool(self._waiting) or any(slot.job for slot in self._slots)

    def submit(self, job: Job) -> None:
        """It starts during a `wait`."""
        self._waiting.append(job)

    def wait(self) -> list[tuple[Any, Any]]:
        """Return the tickets and results of the jobs that have ended, after at most a tick."""
        self._dispatch()
        ended: list[tuple[Any, Any]] = []
        try:
            event = self._events.get(self.busy, _TICK_SECONDS)
            while True:
                self._handle(*event, ended)
                event = self._events.get_nowait()
        except queue.Empty:
            pass
        now = time.monotonic()
        for slot in self._slots.copy():
            if slot.job and now > slot.deadline:
                ended.append((slot.job.ticket, Lost(timed_out(slot.allowed))))
                self._drop(slot)
        if not self._waiting or any(slot.stage != "starting" for slot in self._slots):
            self._last_manned = now
        elif now > self._last_manned + self._patience:
            raise NASGymError(f"no worker could be started for {self._patience:g} s")
        return ended

    def cancel(self, tickets: Collection[Hashable]) -> None:
        self._waiting = deque(job for job in self._waiting if job.ticket not in tickets)
        for slot in self._slots.copy():
            if slot.job and slot.job.ticket in tickets:
                self._drop(slot)

    def end_threads(self, threads: Collection[Hashable]) -> bool:
        """Begin the farewells of those threads, and say whether any has yet to end."""
        slots = [slot for slot in self._slots if slot.thread in threads]
        for slot in slots:
            if slot.farewell and not slot.job:
                self._give(slot, slot.farewell)
        return any(slot.job for slot in slots)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for slot in self._slots.copy():
            self._drop(slot)

    def _drop(self, slot: _Slot) -> None:
        self._slots.remove(slot)
        slot.worker.kill()

    def _handle(self, slot: _Slot, reply: Reply, ended: list[tuple[Any, Any]]) -> None:
        job = slot.job
        kind, number, value = reply
        if slot not in self._slots or (kind != "died" and number != slot.asked):
            return
        if kind == "error":
            self._drop(slot)
            if slot.stage == "loading" and not isinstance(value, ArgumentError):
                cause = f"{type(value).__name__}: {value}"
                raise NASGymError(f"a worker could not load the task or agent: {cause}") from value
            raise value
        if kind == "died":
            self._drop(slot)
            if slot.stage == "starting":
                self._false_starts += 1
            if self._false_starts > self.size + ATTEMPTS:
                raise NASGymError(f"workers keep dying as they start: {value}")
            if job and job.may_repeat:
                self._waiting.appendleft(job)
            elif job:
                ended.append((job.ticket, Lost(value)))
        elif kind == "compiling":
            say_compiling()
        elif kind == "progress" and job:
            self.progress[job.ticket] = value
        elif slot.stage == "loading":
            self._run(slot)
        else:
            verdict = job.judge(value) if job else ""
            doubtful = verdict == "repeat" and (slot.used or self.size > 1)
            if job and doubtful and job.may_repeat:
                job.failed_at = slot.index if self.size > 1 else None
                self._waiting.appendleft(job)
            elif job:
                ended.append((job.ticket, value))
            self._false_starts = 0
            slot.stage = "idle"
            slot.job = None
            slot.deadline = math.inf
            slot.used = job is not None
            if job and job.ends_thread:
                slot.thread = None
            if verdict:
                self._drop(slot)

    def _dispatch(self) -> None:
        homes = {slot.thread: slot for slot in self._slots if slot.thread is not None}
        for job in [job for job in self._waiting if job.thread in homes]:
            if homes[job.thread].stage == "idle":
                self._give(homes[job.thread], job)
        free = [job for job in self._waiting if job.thread not in homes]
        idle = [slot for slot in self._slots if slot.stage == "idle"]
        for slot in sorted(idle, key=lambda slot: slot.farewell is not None):
            if next_job := next((job for job in free if job.failed_at != slot.index), None):
                free.remove(next_job)
                self._give(slot, slot.farewell or next_job)
        starting = sum(slot.stage == "starting" for slot in self._slots)
        for _ in range(min(self.size - len(self._slots), len(self._waiting) - starting)):
            slot = _Slot(min(set(range(self.size)) - {slot.index for slot in self._slots}))
            slot.worker = self._start(slot.index, partial(self._post, slot))
            self._slots.append(slot)

    def _post(self, slot: _Slot, reply: Reply) -> None:
        self._events.put((slot, reply))

    def _give(self, slot: _Slot, job: Job) -> None:
        if not job.ends_thread:
            self._waiting.remove(job)
        slot.job = job
        job.attempts += 1
        slot.allowed = job.time_limit or math.inf
        slot.argument = job.argument
        if job.thread is None or job.thread != slot.thread:
            slot.allowed *= job.catching_up
            if job.afresh:
                slot.argument = job.afresh()
        slot.thread = job.thread
        slot.farewell = job.farewell
        if slot.function is job.function:
            self._run(slot)
        else:
            slot.function = job.function
            slot.send("loading", "load", self._bytes_of(job.function))

    def _run(self, slot: _Slot) -> None:
        assert slot.job
        slot.deadline = time.monotonic() + slot.allowed
        slot.send("running", "run", cloudpickle.dumps(slot.argument))

    def _bytes_of(self, function: object) -> bytes:
        if self._packed[0] is not function:
            try:
                parts = (capture(function), self._pack(function), self._settings)
                self._packed = function, cloudpickle.dumps(parts)
            except Exception as error:  # Pickling raises whatever the object does.
                raise ArgumentError(
                    f"the task or agent cannot be sent to a worker process ({error}); "
                    "workers=0 runs it in this one"
                ) from None
        return self._packed[1]
