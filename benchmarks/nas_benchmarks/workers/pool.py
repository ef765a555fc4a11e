"""Hand jobs to workers, local or remote, and survive the loss of any of them."""

import math
import queue
import time
from collections import deque
from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self

import cloudpickle

from nas_gym import ArgumentError, NASGymError

ATTEMPTS = 2  # A job whose worker dies gets another: the job itself may not be to blame.
_TICK_SECONDS = 0.2


class Lost(NamedTuple):
    """In place of the result of a job that no worker finished."""

    reason: str


class Worker(Protocol):
    """Answers each message, and its own start, with one event: "done", "error" or "died".

    Before that it may send "progress" events.
    """

    def send(self, kind: str, payload: bytes) -> None: ...

    def kill(self) -> None: ...


Post = Callable[[str, Any], None]  # How a worker reports an event, from any thread.


@dataclass(eq=False)
class _Job:
    ticket: Hashable
    function: Callable[[Any], Any]
    argument: Any
    time_limit: float | None
    attempts: int = 0


class _Slot:
    worker: Worker
    stage = "starting"  # Then "idle", "loading" or "running".
    function: object = None
    job: _Job | None = None
    deadline = math.inf


class Pool:
    """With no `start`, jobs run in this process. `patience` bounds the wait for a first worker."""

    def __init__(
        self,
        size: int,
        start: Callable[[Post], Worker] | None = None,
        pack: Callable[[Any], bytes] = cloudpickle.dumps,
        patience: float = math.inf,
    ) -> None:
        self.size, self._start, self._pack, self._patience = size, start, pack, patience
        self.progress: dict[Hashable, float] = {}
        self._events: queue.SimpleQueue[tuple[_Slot, str, Any]] = queue.SimpleQueue()
        self._waiting: deque[_Job] = deque()
        self._slots: list[_Slot] = []
        self._packed: tuple[object, bytes] = (None, b"")
        self._false_starts, self._last_manned = 0, time.monotonic()

    def submit(
        self,
        ticket: Hashable,
        function: Callable[[Any], Any],
        argument: Any,
        time_limit: float | None = None,
    ) -> None:
        """A worker keeps its last function, so one that holds data is sent only once."""
        self._waiting.append(_Job(ticket, function, argument, time_limit))
        self._dispatch()

    def wait(self) -> list[tuple[Any, Any]]:
        """The tickets and results of the jobs that have ended, after a short wait at most."""
        if self._start is None and self._waiting:
            job = self._waiting.popleft()
            return [(job.ticket, job.function(job.argument))]
        ended: list[tuple[Any, Any]] = []
        busy = self._waiting or any(slot.job for slot in self._slots)
        try:
            event = self._events.get(bool(busy), _TICK_SECONDS)
            while True:
                self._handle(*event, ended)
                event = self._events.get_nowait()
        except queue.Empty:
            pass
        now = time.monotonic()
        for slot in self._slots.copy():
            if slot.job and now > slot.deadline:
                ended.append((slot.job.ticket, Lost(f"timed out after {slot.job.time_limit:g} s")))
                self._drop(slot)
        if not self._waiting or any(slot.stage != "starting" for slot in self._slots):
            self._last_manned = now
        elif now > self._last_manned + self._patience:
            raise NASGymError(f"no worker could be started for {self._patience:g} s")
        self._dispatch()
        return ended

    def cancel(self, tickets: Collection[Hashable]) -> None:
        self._waiting = deque(job for job in self._waiting if job.ticket not in tickets)
        for slot in self._slots.copy():
            if slot.job and slot.job.ticket in tickets:
                self._drop(slot)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for slot in self._slots.copy():
            self._drop(slot)

    def _drop(self, slot: _Slot) -> None:
        self._slots.remove(slot)
        slot.worker.kill()

    def _handle(self, slot: _Slot, kind: str, value: Any, ended: list[tuple[Any, Any]]) -> None:
        job = slot.job
        if slot not in self._slots:
            return
        if kind == "error" and slot.stage == "loading":
            cause = f"{type(value).__name__}: {value}"
            raise NASGymError(f"a worker could not load the task or agent: {cause}") from value
        if kind == "error":
            raise value
        if kind == "died":
            self._drop(slot)
            self._false_starts += slot.stage == "starting"
            if self._false_starts > self.size + ATTEMPTS:
                raise NASGymError(f"workers keep dying as they start: {value}")
            if job and job.attempts < ATTEMPTS:
                self._waiting.appendleft(job)
            elif job:
                ended.append((job.ticket, Lost(value)))
        elif kind == "progress" and job:
            self.progress[job.ticket] = value
        elif slot.stage == "loading":
            self._run(slot)
        else:
            ended += [(job.ticket, value)] if job else []
            slot.stage, slot.job, slot.deadline, self._false_starts = "idle", None, math.inf, 0

    def _dispatch(self) -> None:
        if self._start is None:
            return
        for slot in self._slots:
            if slot.stage == "idle" and self._waiting:
                slot.job = job = self._waiting.popleft()
                job.attempts += 1
                if slot.function is job.function:
                    self._run(slot)
                else:
                    slot.stage, slot.function = "loading", job.function
                    slot.worker.send("load", self._bytes_of(job.function))
        starting = sum(slot.stage == "starting" for slot in self._slots)
        for _ in range(min(self.size - len(self._slots), len(self._waiting) - starting)):
            self._add_slot(self._start)

    def _add_slot(self, start: Callable[[Post], Worker]) -> None:
        slot = _Slot()
        slot.worker = start(lambda kind, value: self._events.put((slot, kind, value)))
        self._slots.append(slot)

    def _run(self, slot: _Slot) -> None:
        assert slot.job
        slot.stage, slot.deadline = "running", time.monotonic() + (slot.job.time_limit or math.inf)
        slot.worker.send("run", cloudpickle.dumps(slot.job.argument))

    def _bytes_of(self, function: object) -> bytes:
        if self._packed[0] is not function:
            try:
                self._packed = function, self._pack(function)
            except Exception as error:  # Pickling raises whatever the object does.
                raise ArgumentError(
                    f"the task or agent cannot be sent to a worker process ({error}); "
                    "workers=0 runs it in this one"
                ) from None
        return self._packed[1]
