"""What runs inside a worker. It imports little, so that thirty start quickly."""

import contextlib
import logging
import os
import pickle
import queue
import sys
import threading
import traceback
from collections.abc import Callable
from typing import Any, BinaryIO, NamedTuple

import cloudpickle

from nas_benchmarks.workers import context
from nas_gym.trials import settings

_progress: list[Callable[[float], None]] = []


def report_progress(share: float) -> None:
    """A job calls this to tell the driver how far it has come."""
    for post in _progress:
        post(share)


class Reply(NamedTuple):
    kind: str
    number: int  # That of the message which it answers.
    value: Any = None


class Host:
    """Loads a function, and runs it on each argument sent. Messages come only from our driver."""

    def answer(self, kind: str, number: int, payload: bytes) -> Reply:
        value = None
        try:
            if kind == "load":
                callers, packed, library_settings = pickle.loads(payload)
                context.adopt(callers)
                self._function = pickle.loads(packed)
                context.verify(callers, self._function)
                settings.take_over(library_settings)
            elif kind == "run":
                value = self._function(pickle.loads(payload))
            return Reply("done", number, value)
        except (Exception, SystemExit) as error:
            error.add_note("In a worker:\n" + "".join(traceback.format_tb(error.__traceback__)))
            try:
                return Reply("error", number, pickle.loads(cloudpickle.dumps(error)))
            except Exception:
                text = "".join(traceback.format_exception(error))
                return Reply("error", number, RuntimeError(text))


def _die_with_driver(lifeline: int) -> None:
    """When the driver's end of the pipe closes, Linux kills this whole process group.

    That works even while a trial is stuck in native code, and takes the trial's children too.
    """
    import fcntl
    import signal

    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpgrp())
    fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


def _listen(source: BinaryIO, messages: "queue.SimpleQueue[Any]") -> None:
    with contextlib.suppress(EOFError, pickle.UnpicklingError):
        while True:
            messages.put(pickle.load(source))
    os._exit(0)  # The driver is gone.


def main() -> None:
    """Standard input and output are the pipes to the driver."""
    source = os.fdopen(os.dup(0), "rb")
    sink = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # What a job prints must not mix with results.
    sys.stdout = sys.stderr
    if len(sys.argv) > 1:
        _die_with_driver(int(sys.argv[1]))
    messages: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(source, messages), daemon=True).start()

    process = os.getpid()

    def post(reply: Reply) -> None:
        if os.getpid() != process:  # A child that a job forked has no say.
            os._exit(0)
        try:
            sink.write(cloudpickle.dumps(reply))
            sink.flush()
        except BrokenPipeError:
            os._exit(0)

    host = Host()
    number = 0
    _progress.append(lambda share: post(Reply("progress", number, share)))

    def forward(_: logging.LogRecord) -> bool:
        """The driver says that kernels are compiling, once for all its workers."""
        post(Reply("compiling", number))
        return False

    compiler_log = logging.getLogger("nas_gym.kernels.jit")
    compiler_log.setLevel(logging.INFO)
    compiler_log.addFilter(forward)
    post(Reply("done", number))
    while True:
        kind, number, payload = messages.get()
        post(host.answer(kind, number, payload))
