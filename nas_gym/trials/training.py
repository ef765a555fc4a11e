"""A function that yields or reports its epochs, run one epoch at a time."""

import ctypes
import os
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

from nas_gym.outcome import Trial, end_if_forked
from nas_gym.trials.epochs import EpochLoop, Stopped
from nas_gym.trials.isolation import Isolation

_SECONDS_TO_NOTICE = 0.2  # Ctrl-C, at the latest.
_SECONDS_TO_UNWIND = 2  # After Ctrl-C. A function that is deep in native code is left behind.


class Training:
    """The function has a thread of its own, so a `with` block around its loop holds for it alone.

    That thread runs only while the caller waits for it, so the two never run side by side.

    Attributes:
        ended: Whether the function has returned or raised.
        returned: What it returned.
        overran: Whether it gave a result after its last epoch.
    """

    def __init__(self, function: Callable[[EpochLoop], Any], epochs: int, trial: Trial) -> None:
        self._function = function
        self._epochs_left = epochs
        self._isolation = Isolation(trial.seed)
        self.loop = EpochLoop(self._report, trial.folder, epochs)
        self._thread = threading.Thread(target=self._run, name="trial", daemon=True)
        self._process = os.getpid()
        self._results: SimpleQueue[Any] = SimpleQueue()
        self._turns: SimpleQueue[None] = SimpleQueue()
        self._stopped = False
        self._error: BaseException | None = None
        self.ended = False
        self.returned: Any = None
        self.overran = False

    def advance(self) -> Any:
        """Return the next result, or run to the end. The function's error is raised."""
        with self._isolation.turn():
            try:
                if self._thread.ident is None:
                    self._thread.start()
                else:
                    self._turns.put(None)
                result = self._next_result()
            except BaseException:
                self._interrupt()
                raise
            if self.ended:
                self._thread.join()
        if self._error:
            raise self._error
        return result

    def stop(self) -> None:
        """Tell the function to stop, and wait until it has. Its error is raised."""
        self._stopped = True
        if not self.ended:
            self.advance()

    def _next_result(self) -> Any:
        """A signal that comes just as a wait begins does not end it, so no wait may be long."""
        while True:
            with suppress(Empty):
                return self._results.get(timeout=_SECONDS_TO_NOTICE)

    def _interrupt(self) -> None:
        """Only the main thread hears Ctrl-C, and the trial must not train on behind it."""
        self._stopped = True
        if self._thread.is_alive() and not self.ended:
            thread = ctypes.c_ulong(self._thread.ident or 0)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(KeyboardInterrupt))
            self._turns.put(None)
            self._thread.join(_SECONDS_TO_UNWIND)

    # The rest runs in the trial's thread.

    def _run(self) -> None:
        try:
            self.returned = self._isolation.call(self._train)
        except Stopped:
            pass
        except BaseException as error:
            self._error = error
        end_if_forked(self._process, self._error or SystemExit())
        self.ended = True
        self._results.put(None)

    def _train(self) -> Any:
        try:
            returned = self._function(self.loop)
            if isinstance(returned, Iterator):
                returned = self._report_each(returned)
        except Exception:
            self.loop.finish()
            raise
        self.loop.finish()
        return returned

    def _report_each(self, results: Iterator[Any]) -> Any:
        """Report what a generator yields, and return what it returns."""
        try:
            while not self._stopped:
                self.loop.report(next(results))
        except StopIteration as end:
            return end.value
        finally:
            if isinstance(results, Generator):
                results.close()
        return None

    def _report(self, result: Any) -> bool:
        end_if_forked(self._process, SystemExit())
        if self._stopped:
            raise Stopped
        if not self._epochs_left:
            self.overran = True
            raise Stopped
        self._epochs_left -= 1
        self._results.put(result)
        self._turns.get()
        return not self._stopped and self._epochs_left > 0
